"""The JSON format, with a line for each feature and each node."""

from collections.abc import Iterable
from typing import Any

from fasttree._storage.headers import check_checksum, check_keys, checksum, encode, parse
from fasttree._storage.tables import from_rows, to_rows
from fasttree._storage.versions import SavedModel, dtype_in, names_in


def to_text(content: SavedModel) -> bytes:
    document = content.header | {name: to_rows(array) for name, array in content.arrays.items()}
    document["sha256"] = checksum(document)
    text = _block("{", (f'"{key}": {_laid_out(part)}' for key, part in document.items()), "}\n")
    # A lone surrogate has no UTF-8, and its Python escape is also its JSON escape.
    return text.encode(errors="backslashreplace")


def from_text(data: bytes) -> SavedModel:
    document = parse(data)
    keys, names = names_in(document)
    check_keys(document, [*keys, *names])
    check_checksum(document)
    version = document["version"]
    arrays = {name: from_rows(document.pop(name), dtype_in(version, name), name) for name in names}
    return SavedModel(document, arrays)


def _block(opening: str, lines: Iterable[str], closing: str) -> str:
    return opening + "\n" + ",\n".join(lines) + "\n" + closing


def _laid_out(part: Any) -> str:
    if isinstance(part, dict):
        return _block("{", (f' "{key}": {encode(item)}' for key, item in part.items()), "}")
    if isinstance(part, list) and part:
        return _block("[", (f" {encode(item)}" for item in part), "]")
    return encode(part)
