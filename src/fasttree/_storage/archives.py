"""The binary format: a NumPy archive of the arrays, with the rest as JSON in one more.

`numpy.load` allocates whatever an array's header asks for. So the entries are read here as bytes,
of which there can be only so many, and the arrays are views of those.
"""

import io
import json
import math
import tokenize
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from fasttree._storage.headers import check_checksum, check_keys, checksum, parse
from fasttree._storage.versions import SavedModel, dtype_in, names_in

ARCHIVE_START = b"PK"  # every zip file starts with this, and no JSON does

_HEADER = "header"

# `save` does not compress, but another tool may have. Trees shrink some 3 to 20 times, and a run of
# zeros 1,000 times.
_MOST_EXPANSION = 50
_ALWAYS_UNPACKED = 2**20  # this many bytes are unpacked however small the file is
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others unpack without a bound

# What `zipfile` raises on damage. RuntimeError includes encryption and features that it lacks.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError)
# What NumPy lets through from parsing an array's header as a Python literal.
_NPY_ERRORS = (ValueError, TypeError, LookupError, SyntaxError, MemoryError, tokenize.TokenError)


def to_archive(content: SavedModel) -> memoryview:
    arrays: dict[str, Any] = {
        name: np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        for name, array in content.arrays.items()
    }
    header = content.header | {"sha256": checksum(content.header, _buffers(arrays))}
    text = json.dumps(header, allow_nan=False).encode()
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)
    return file.getbuffer()


def from_archive(data: bytes) -> SavedModel:
    entries = _unpacked(data)
    header = parse(_array(entries, _HEADER, np.dtype("u1")).tobytes())
    keys, names = names_in(header)
    check_keys(header, keys)
    check_keys(entries, [f"{name}.npy" for name in (_HEADER, *names)])
    arrays = {name: _array(entries, name, dtype_in(header["version"], name)) for name in names}
    check_checksum(header, _buffers(arrays))
    return SavedModel(header, arrays)


def _buffers(arrays: dict[str, NDArray[Any]]) -> list[NDArray[np.uint8]]:
    """What the checksum covers of each array: its length in 8 bytes, and then its data."""
    parts = (part for array in arrays.values() for part in (np.array(len(array), "<i8"), array))
    return [part.reshape(-1).view(np.uint8) for part in parts]


def _unpacked(data: bytes) -> dict[str, bytes]:
    """Each entry's bytes, by its name."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            _check_entries(entries, len(data))
            # Asking for a size stops the unpacking there, even if the entry lied about it.
            return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    except _ZIP_ERRORS as error:
        raise ValueError(f"it is cut short or damaged, and not a valid archive ({error})") from None


def _check_entries(entries: list[zipfile.ZipInfo], n_bytes: int) -> None:
    names = [entry.filename for entry in entries]
    if f"{_HEADER}.npy" not in names:
        raise ValueError(f"it is not a fasttree model: it is an archive with no {_HEADER!r}")
    if len(set(names)) < len(names):
        raise ValueError("its archive repeats a name")
    if any(entry.compress_type not in _METHODS for entry in entries):
        raise ValueError("its archive is compressed in a way that NumPy's are not")
    size = sum(entry.file_size for entry in entries)
    if size > max(_MOST_EXPANSION * n_bytes, _ALWAYS_UNPACKED):
        raise ValueError(
            f"it would unpack to {size:,} bytes, over {_MOST_EXPANSION} times its own size"
        )


def _array(entries: dict[str, bytes], name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    entry, dtype = entries[f"{name}.npy"], dtype.newbyteorder("<")
    file, ndim = io.BytesIO(entry), (2 if dtype.kind == "f" else 1)
    try:
        npy.read_magic(file)
        shape, is_by_column, found = npy.read_array_header_1_0(file)
    except _NPY_ERRORS:
        raise ValueError(f"its {name} is damaged, and not a NumPy array") from None
    if found != dtype or len(shape) != ndim or is_by_column:
        raise ValueError(f"its {name} must be a {ndim}-dimensional array of {dtype}, in C order")
    n_bytes = len(entry) - file.tell()
    has_sane_width = all(0 < width < 2**31 for width in shape[1:])
    if not has_sane_width or math.prod(shape) * dtype.itemsize != n_bytes:
        raise ValueError(f"its {name} does not hold the data of its shape, {shape!r:.80}")
    return np.frombuffer(entry, dtype, offset=file.tell()).reshape(shape)
