"""Sorting a search's candidates into the trees to grow and the cut-backs of each.

A *family* is the candidates that differ only in limits and smoothing, so one tree holds them all.
A *chain* is the members of a family that differ in one limit, so that each holds the last.
A lookahead tree holds no other, so the members of its family differ only in smoothing.
"""

import copy
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fasttree._base import BaseTree
from fasttree._core.parameters import row_count, seed_of, size_limit
from fasttree._lookahead import BaseLookahead
from fasttree._tree import Tree, pruning

LIMITS = ("max_depth", "min_samples_split", "min_impurity_decrease", "max_leaf_nodes", "ccp_alpha")
AFTER_GROWTH = (*LIMITS, "smoothing")

_NO_LIMITS = {"min_samples_split": 2}
_MOST_REGROWN_ALPHAS = 24  # each costs a fit on every fold


class Chain(NamedTuple):
    """Nested cut-backs of one tree. Each is a step, and the smallest comes first."""

    fixed: dict[str, Any]  # the limits that all steps share
    varied: str  # "max_depth" or "ccp_alpha"
    values: NDArray[np.float64]  # the varied limit at each step; inf for no limit on depth
    candidates: NDArray[np.intp]
    smoothing: float

    def limits(self, n_rows: int, step: int | None = None) -> dict[str, Any]:
        """The limits as pruning takes them: the shared ones, or all those of a step."""
        rows = row_count(self.fixed["min_samples_split"], n_rows, least=2)
        limits = self.fixed | {"min_samples_split": rows}
        if step is not None and np.isfinite(value := self.values[step]):
            limits[self.varied] = int(value) if self.varied == "max_depth" else float(value)
        return limits

    def opening_steps(self, tree: Tree, n_rows: int) -> NDArray[np.intp]:
        """The first step that splits each node; the number of steps if none does."""
        splits = pruning.kept_splits(tree, **self.limits(n_rows))
        if self.varied == "max_depth":
            opens = self.values.searchsorted(tree.depths, side="right")
        elif self.values[0] > 0:
            return _steps_of_alphas(self.values, pruning.collapse_alphas(tree, splits), splits)
        else:
            opens = np.zeros(tree.node_count, np.intp)
        return np.where(splits, opens, len(self.values))


class Family(NamedTuple):
    """An estimator with limits loose enough for all its chains."""

    estimator: BaseTree
    chains: list[Chain]

    @property
    def members(self) -> NDArray[np.intp]:
        """The indices of its candidates, chain by chain."""
        return np.concatenate([chain.candidates for chain in self.chains])

    def by_smoothing(self) -> dict[float, Family]:
        """Its parts that each have one smoothing."""
        parts: dict[float, Family] = defaultdict(lambda: Family(self.estimator, []))
        for chain in self.chains:
            parts[chain.smoothing].chains.append(chain)
        return parts

    def fix_seed(self, seed: int) -> None:
        """Make its trees draw alike on any worker, so that the refit draws as the folds did."""
        if hasattr(self.estimator, "random_state"):
            self.estimator.random_state = seed


def leaf_counts(tree: Tree, opens: NDArray[np.intp], n_steps: int) -> NDArray[np.intp]:
    """The number of leaves at each step of a chain."""
    gained = np.bincount(opens.take(tree.parents[1:]), minlength=n_steps + 1)
    gained -= np.bincount(opens, minlength=n_steps + 1)
    gained[0] += 1
    return gained[:-1].cumsum()


def grid_families(estimator: BaseTree, candidates: list[dict[str, Any]]) -> list[Family]:
    """The families of a list of checked parameter settings."""
    is_lookahead = isinstance(estimator, BaseLookahead)
    free = ("smoothing",) if is_lookahead else AFTER_GROWTH
    own = {name: getattr(estimator, name) for name in free}
    families: dict[Any, dict[int, dict[str, Any]]] = defaultdict(dict)
    for index, candidate in enumerate(candidates):
        # Some values can be neither hashed nor compared, but a grid reuses the same objects.
        key = tuple((name, id(value)) for name, value in candidate.items() if name not in free)
        families[key][index] = own | candidate
    family_of = _uncut_family if is_lookahead else _family
    return [family_of(estimator, members) for members in families.values()]


def path_steps(tree: Tree) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """A falling alpha for each tree on the cost-complexity path of `tree`, and its leaf count.

    Each is the geometric mean of the alphas between which its tree is optimal, which is
    where a fold's tree resembles it most.
    """
    splits, collapses = ~tree.is_leaf, pruning.collapse_alphas(tree)
    edges = np.sort(collapses[splits].clip(max=np.finfo(np.float64).max / 4))[::-1]
    if len(edges):
        # The root has no upper edge, and a tree rid of gainless splits has no lower one.
        edges = np.append(4 * edges[0], edges)
        upper, lower = edges[:-1], np.where(edges[1:] > 0, edges[1:], edges[:-1] / 4)
        is_distinct = lower < upper * (1 - pruning.SAME_ALPHA)
        edges = (np.sqrt(upper) * np.sqrt(lower))[is_distinct]
    alphas = np.append(edges, 0.0)
    if len(alphas) == 1 and splits.any():
        alphas = np.array([1.0, 0.0])  # no split gains anything, so any alpha leaves the root
    return alphas, leaf_counts(tree, _steps_of_alphas(alphas, collapses, splits), len(alphas))


def path_family(estimator: BaseTree, alphas: NDArray[np.float64]) -> Family:
    """The family with a candidate for each of these falling alphas."""
    chain = Chain(_NO_LIMITS, "ccp_alpha", alphas, np.arange(len(alphas)), estimator.smoothing)
    return Family(with_parameters(estimator, {"ccp_alpha": 0.0}), [chain])


def regrown_alphas(full: BaseLookahead) -> NDArray[np.float64]:
    """Falling alphas that span the path of a lookahead tree fitted with none.

    A refit may find leaves that are worth more than any of this tree's, so the alphas go on up to
    the root's whole loss, which no split can repay.
    """
    tree = full._tree_of_losses()
    alphas, _ = path_steps(tree)
    if 0 < alphas[0] < tree.costs[0] < np.inf:
        alphas = np.append(np.geomspace(tree.costs[0], alphas[0], 2, endpoint=False), alphas)
    steps = np.linspace(0, len(alphas) - 1, min(len(alphas), _MOST_REGROWN_ALPHAS))
    return alphas[steps.round().astype(np.intp)]


def with_parameters(estimator: BaseTree, parameters: dict[str, Any]) -> BaseTree:
    """A cheap `clone` and `set_params` for an unfitted estimator and checked parameters.

    A RandomState is replaced by the seed that every clone would draw from its own copy of it.
    """
    changed = copy.copy(estimator)
    changed.__dict__.update(parameters)
    if isinstance(generator := getattr(changed, "random_state", None), np.random.RandomState):
        changed.random_state = seed_of(copy.deepcopy(generator), draws=True)
    return changed


def _steps_of_alphas(
    alphas: NDArray[np.float64], collapses: NDArray[np.float64], splits: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """The first of the falling `alphas` that each split survives. All survive an alpha of 0."""
    positive = alphas[alphas > 0][::-1]
    nodes = np.flatnonzero(splits)
    nodes = nodes[collapses[nodes].argsort()]  # sorted keys make `searchsorted` faster
    opens = np.full(len(splits), len(alphas), np.intp)
    opens[nodes] = len(positive) - positive.searchsorted(collapses[nodes])
    return opens


def _uncut_family(estimator: BaseTree, members: dict[int, dict[str, Any]]) -> Family:
    """The family of a lookahead tree, in which each member is a chain of one step."""
    chains = [
        Chain(_NO_LIMITS, "max_depth", np.array([np.inf]), np.array([index]), each["smoothing"])
        for index, each in members.items()
    ]
    return Family(with_parameters(estimator, members[min(members)]), chains)


def _family(estimator: BaseTree, members: dict[int, dict[str, Any]]) -> Family:
    settings = list(members.values())
    # A leaf budget goes to other splits at another depth, so those trees are not nested.
    by_depth = not any(each["ccp_alpha"] or each["max_leaf_nodes"] for each in settings)
    varied = "max_depth" if by_depth else "ccp_alpha"
    shared = [name for name in LIMITS if name not in (varied, "ccp_alpha")]

    steps = defaultdict(list)
    for index, each in members.items():
        value = (size_limit(each["max_depth"]) or np.inf) if by_depth else each["ccp_alpha"]
        steps[each["smoothing"], *[each[name] for name in shared]].append((value, index))
    chains = []
    for (smoothing, *key), pairs in steps.items():
        values, indices = zip(*sorted(pairs, reverse=not by_depth), strict=True)
        fixed = dict(zip(shared, key, strict=True))
        chains.append(
            Chain(fixed, varied, np.array(values, np.float64), np.array(indices), smoothing)
        )
    return Family(with_parameters(estimator, settings[0] | _loosest(settings)), chains)


def _loosest(settings: list[dict[str, Any]]) -> dict[str, Any]:
    depths, split_sizes, decreases, budgets, _ = (
        {each[name] for each in settings} for name in LIMITS
    )
    # Best-first growth takes its splits in one order only if the other limits are the same.
    one_order = len(depths) == len(split_sizes) == len(decreases) == 1
    comparable = len({size <= 1 for size in split_sizes}) == 1  # all fractions, or all counts
    return {
        "max_depth": None if None in depths else max(depths),
        "min_samples_split": min(split_sizes) if comparable else 2,
        "min_impurity_decrease": min(decreases),
        "max_leaf_nodes": max(budgets) if one_order and None not in budgets else None,
        "ccp_alpha": 0.0,
    }
