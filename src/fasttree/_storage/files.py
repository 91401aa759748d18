"""Saving a model, and loading it without running any code."""

import os
from pathlib import Path
from typing import Any

from fasttree._base import BaseModel, BaseTree
from fasttree._core.atomic import write_atomically
from fasttree._forest import BaseForest
from fasttree._storage.archives import ARCHIVE_START, from_archive, to_archive
from fasttree._storage.forests import fitted_forest, forest_content
from fasttree._storage.headers import FORMAT
from fasttree._storage.parameters import estimator_from_data
from fasttree._storage.text import from_text, to_text
from fasttree._storage.trees import TreeReader, data_description, tree_arrays, tree_to_data
from fasttree._storage.versions import VERSION, SavedModel
from fasttree._unwrap import whole_model


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted tree or forest to a file.

    The file appears whole or not at all. Equal models give equal bytes.

    Parameters
    ----------
    model : estimator
        A fitted tree or forest, or a search, whose best model is saved. A Pipeline must have no
        step that transforms the columns.
    path : str or path
        The file to write or replace. If it ends in ".npz" it is a NumPy archive, which suits large
        models. Otherwise it is JSON, with a line for each feature and each node.

    See Also
    --------
    load : Read the file back.
    """
    content = _content(whole_model(model, "save"))
    is_archive = Path(path).name.lower().endswith(".npz")
    write_atomically(path, to_archive(content) if is_archive else to_text(content))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Nothing in the file is ever run.

    Parameters
    ----------
    path : str or path
        The file, whose format is told by its content.

    Returns
    -------
    estimator
        The fitted tree or forest, whose predictions equal the original's bit for bit.

    Raises
    ------
    ValueError
        If the file was cut short or edited, is not a fasttree model, is in a newer format, or
        would unpack to an absurd size.
    """
    data = Path(path).read_bytes()
    try:
        return _model(from_archive(data) if data.startswith(ARCHIVE_START) else from_text(data))
    except RecursionError:
        cause = "it is not a fasttree model: its JSON is nested too deeply"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise ValueError(f"Cannot load {os.fspath(path)!r}: {cause}.")


def _content(model: BaseTree | BaseForest) -> SavedModel:
    if isinstance(model, BaseForest):
        own, arrays = forest_content(model)
    else:
        own, arrays = tree_to_data(model), tree_arrays(model)
    header = {"format": FORMAT, "version": VERSION, **own, **data_description(model)}
    return SavedModel(header, arrays)


def _model(content: SavedModel) -> BaseModel:
    header, arrays = content
    model = estimator_from_data(header, header["version"])
    reader = TreeReader.from_header(header, model)
    if isinstance(model, BaseForest) and "trees" in header:
        return fitted_forest(model, reader, content)
    if isinstance(model, BaseTree) and "merged" in header:
        return reader.fitted(model, reader.tree(model, arrays), header)
    raise ValueError(f"its keys are not those of a {type(model).__name__}")
