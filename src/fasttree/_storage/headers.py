"""The JSON that both formats hold: how it is encoded, read strictly, and sealed by a checksum."""

import hashlib
import json
from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from fasttree._storage.versions import VERSION

FORMAT = "fasttree"

encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def checksum(document: dict[str, Any], tail: Iterable[Any] = ()) -> str:
    """A digest of the content, which white space and the order of keys do not change.

    `tail` holds the buffers of whatever the file keeps outside the JSON.
    """
    content = {key: part for key, part in document.items() if key != "sha256"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    digest = hashlib.sha256(text.encode())
    for buffer in tail:
        digest.update(buffer)
    return digest.hexdigest()


def check_checksum(document: dict[str, Any], tail: Iterable[Any] = ()) -> None:
    if document["sha256"] != checksum(document, tail):
        raise ValueError("it was edited or damaged: its content does not match its checksum")


def check_keys(found: Collection[str], expected: Collection[str], owner: str = "it") -> None:
    if odd := sorted(set(found).symmetric_difference(expected)):
        fault = "lacks the" if odd[0] in expected else "has an unknown"
        raise ValueError(f"{owner} {fault} {odd[0]!r:.80}")


def parse(content: bytes) -> dict[str, Any]:
    """The object in strict JSON, if it is a model in a version that this release reads."""
    try:
        document = json.loads(content, parse_constant=_refuse_constant, object_pairs_hook=_object)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        start, ours = b"".join(content[:64].split()), f'{{"format":"{FORMAT}"'.encode()
        if start.startswith(ours) or ours.startswith(start):
            raise ValueError(f"it is cut short or damaged, and not valid JSON ({error})") from None
        raise ValueError(f"it is not a fasttree model, nor valid JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a fasttree model: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"its version, {version!r:.80}, is not a positive integer")
    if version > VERSION:
        raise ValueError(
            f"its format is version {version}, newer than the {VERSION} that this release "
            "reads. Upgrade fasttree"
        )
    return document


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it is not strict JSON: it holds {name}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("it is not strict JSON: an object repeats a key")
    return members
