"""Where a search sends `sample_weight`, `groups` and other metadata."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.model_selection import GroupKFold
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fasttree._base import BaseTree
from fasttree._input.targets import read_weights
from fasttree._search.scorers import Scorers


class Metadata(NamedTuple):
    """The keyword arguments of each call that a search makes, for all rows."""

    tree_weights: Any
    splitter: dict[str, Any]
    scorers: dict[str | None, dict[str, Any]]
    requested: bool  # whether the scorers asked for theirs, or are only offered the weights

    def with_checked_weights(self, n_rows: int) -> Metadata:
        """The same with weights as arrays. Weights that were one object become one array."""
        given = [self.tree_weights, *(each.get("sample_weight") for each in self.scorers.values())]
        distinct = {id(weights): weights for weights in given}
        arrays = {key: read_weights(weights, n_rows) for key, weights in distinct.items()}
        scorers = {key: each.copy() for key, each in self.scorers.items()}
        for each in scorers.values():
            if "sample_weight" in each:
                each["sample_weight"] = arrays[id(each["sample_weight"])]
        return self._replace(tree_weights=arrays[id(self.tree_weights)], scorers=scorers)


def build_router(owner: str, estimator: BaseTree, cv: Any, scorers: Scorers) -> MetadataRouter:
    """A search's tree, splitter and scorers, as scikit-learn's routing sees them."""
    scoring = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    return (
        MetadataRouter(owner=owner)
        .add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        .add(
            splitter=GroupKFold() if cv is None else cv,  # the default folds take `groups`
            method_mapping=MethodMapping().add(caller="fit", callee="split"),
        )
        .add(**{_route(key): each.call for key, each in scorers.items()}, method_mapping=scoring)
    )


def for_fit(search: Any, scorers: Scorers, given: dict[str, Any]) -> Metadata:
    """Follow the requests if routing is on. If not, weigh the trees and the scores alike."""
    given = _checked(given, "fit", ("groups", "sample_weight"))
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **given)
        return Metadata(
            routed["estimator"]["fit"].get("sample_weight"),
            dict(routed["splitter"]["split"]),
            {key: dict(routed[_route(key)]["score"]) for key in scorers},
            requested=True,
        )
    groups = given.pop("groups", None)
    offers = dict.fromkeys(scorers, given)
    return Metadata(given.get("sample_weight"), {"groups": groups}, offers, requested=False)


def for_score(search: Any, key: str | None, given: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments of the scorer `key` in the search's `score`."""
    given = _checked(given, "score", ("sample_weight",))
    if get_config()["enable_metadata_routing"]:
        return dict(process_routing(search, "score", **given)[_route(key)]["score"])
    return given


def _route(key: str | None) -> str:
    return "scorer" if key is None else f"scorer {key}"


def _checked(given: dict[str, Any], method: str, usual: tuple[str, ...]) -> dict[str, Any]:
    """The metadata that were really passed."""
    if (others := given.keys() - usual) and not get_config()["enable_metadata_routing"]:
        raise TypeError(
            f"{method} got the unexpected arguments {sorted(others)}. Metadata other than "
            f"{' and '.join(usual)} need sklearn.set_config(enable_metadata_routing=True)."
        )
    return {name: value for name, value in given.items() if value is not None}
