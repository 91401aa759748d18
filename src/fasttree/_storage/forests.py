"""A forest as the parts of a saved file, and back. Its trees' arrays follow one another."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree
from fasttree._core.records import MAX_ROWS
from fasttree._forest import BaseForest
from fasttree._forest.sampling import Sampling
from fasttree._input.targets import read_weights
from fasttree._storage.headers import check_keys
from fasttree._storage.parameters import estimator_from_data, estimator_to_data
from fasttree._storage.tables import from_rows, to_rows
from fasttree._storage.trees import TreeReader, tree_arrays, tree_to_data
from fasttree._storage.versions import MEMBER_KEYS, SAMPLING_KEYS, SavedModel, held_in
from fasttree._tree.packed import PackedTree

_NO_ROWS = np.empty((0, 1))


def forest_content(forest: BaseForest) -> SavedModel:
    """All but what the file says of the training data."""
    forest._require_alike("save")
    members = forest.estimators_
    samplings, places = _distinct([getattr(member, "_sampling", None) for member in members])
    parts = [tree_arrays(member) for member in members]
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    weights = [each.weights[:, None] for each in samplings if each.weights is not None]
    arrays |= {"weights": np.concatenate([_NO_ROWS, *weights]), "out_of_bag": _NO_ROWS}

    # A function is code, which no file holds.
    header = estimator_to_data(forest, {"oob_score": True} if callable(forest.oob_score) else {})
    header["trees"] = [
        tree_to_data(member)
        | {"n_nodes": len(part["nodes"]), "n_levels": len(part["levels"]), "sampling": place}
        for member, part, place in zip(members, parts, places, strict=True)
    ]
    header["samplings"] = [
        {"n_rows": each.n_rows, "n_draws": each.n_draws, "weighted": each.weights is not None}
        for each in samplings
    ]
    header["oob_score"] = []
    if hasattr(forest, "oob_score_"):
        if not isinstance(forest.oob_score_, Real):
            raise ValueError(f"oob_score_ must be a number, not {forest.oob_score_!r:.80}.")
        (header["oob_score"],) = to_rows(np.array([[forest.oob_score_]], float))
        value = forest._oob_value()
        arrays["out_of_bag"] = value.reshape(len(value), -1)
    return SavedModel(header, arrays)


def fitted_forest(forest: BaseForest, reader: TreeReader, content: SavedModel) -> BaseForest:
    """The inverse of `forest_content`. Anything that it would not write is a ValueError."""
    header, arrays = content
    entries = _objects(header["trees"], held_in(header["version"], MEMBER_KEYS), "trees")
    if not entries:
        raise ValueError("a forest needs at least one tree")
    samplings = _samplings(header["samplings"], arrays["weights"])
    sizes = {"nodes": "n_nodes", "values": "n_nodes", "levels": "n_levels"}
    parts = {
        name: _divided(arrays[name], [entry[size] for entry in entries], name)
        for name, size in sizes.items()
    }
    if "unsmoothed" in arrays:
        counts = [entry["n_nodes"] if _is_smoothed(entry) else 0 for entry in entries]
        parts["unsmoothed"] = _divided(arrays["unsmoothed"], counts, "unsmoothed values")
    members = []
    for position, entry in enumerate(entries):
        try:
            member = estimator_from_data(entry, header["version"])
            if not isinstance(member, BaseTree):
                raise ValueError("it is not a tree")
            tree = reader.tree(member, {name: part[position] for name, part in parts.items()})
            members.append(reader.fitted(member, PackedTree(tree), entry))
            _give_sampling(member, entry["sampling"], samplings)
        except ValueError as error:
            raise ValueError(f"in tree {position}, {error}") from None

    scores = from_rows([header["oob_score"]], np.dtype(float), "oob_score")[0]
    value = reader.shaped(arrays["out_of_bag"], "out_of_bag")
    if len(scores) != (1 if len(value) else 0) or np.isinf(value).any():
        raise ValueError("oob_score must hold one score if out_of_bag has rows, none infinite")
    out_of_bag = forest._oob_from(float(scores[0]), np.array(value, float)) if len(scores) else {}
    return forest._adopt(members, reader.schema, reader.classes, out_of_bag)


def _is_smoothed(entry: dict[str, Any]) -> bool:
    parameters = entry["parameters"]  # these are not checked yet
    return type(parameters) is dict and bool(parameters.get("smoothing"))


def _distinct(samplings: list[Sampling | None]) -> tuple[list[Sampling], list[int | None]]:
    """The samplings that differ, and the place of each among those."""
    found: dict[Sampling, int] = {}
    places = [None if each is None else found.setdefault(each, len(found)) for each in samplings]
    return list(found), places


def _objects(data: Any, keys: Collection[str], part: str) -> list[dict[str, Any]]:
    if type(data) is not list or any(type(entry) is not dict for entry in data):
        raise ValueError(f"the {part} must be a list of objects")
    for entry in data:
        check_keys(entry, keys, f"one of the {part}")
    return data


def _divided(array: NDArray[Any], sizes: list[Any], part: str) -> list[NDArray[Any]]:
    if any(type(size) is not int or size < 0 for size in sizes) or sum(sizes) != len(array):
        raise ValueError(f"the numbers of {part} must add up to the {len(array):,} that it has")
    return np.split(array, np.cumsum(sizes[:-1], dtype=np.intp))


def _samplings(data: Any, weights: NDArray[np.float64]) -> list[Sampling]:
    entries = _objects(data, SAMPLING_KEYS, "samplings")
    for entry in entries:
        counts = [entry["n_rows"], 1 if entry["n_draws"] is None else entry["n_draws"]]
        if any(type(count) is not int or not 0 < count <= MAX_ROWS for count in counts):
            raise ValueError(f"a sampling's rows and draws must be from 1 to {MAX_ROWS:,}")
        if type(entry["weighted"]) is not bool:
            raise ValueError("weighted must be true or false")
    if weights.shape[1] != 1:
        raise ValueError("the weights must be lists of 1 number")
    sizes = [entry["n_rows"] if entry["weighted"] else 0 for entry in entries]
    parts = _divided(np.array(weights[:, 0], float), sizes, "weights")
    return [
        Sampling(entry["n_rows"], entry["n_draws"], read_weights(part, size) if size else None)
        for entry, part, size in zip(entries, parts, sizes, strict=False)
    ]


def _give_sampling(member: BaseTree, place: Any, samplings: list[Sampling]) -> None:
    if place is None:
        return
    if type(place) is not int or not 0 <= place < len(samplings):
        raise ValueError("sampling must be null or a place among the samplings")
    member._sampling = samplings[place]
