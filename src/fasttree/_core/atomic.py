"""Writing a file so that it is either whole or untouched."""

import os
import shutil
from pathlib import Path
from uuid import uuid4


def write_atomically(path: str | os.PathLike[str], content: bytes | memoryview) -> None:
    """Replace the file at `path` in one step, keeping its permissions and links to it."""
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(content)  # a pipe or a device must not be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # the caller knows nothing of the draft
        raise
    finally:
        draft.unlink(missing_ok=True)
