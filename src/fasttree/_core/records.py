"""The plain data that passes between input, kernels and trees."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_ROWS = 2**30 - 1  # a full tree's node ids then fit in 32 bits
MAX_FEATURES = 2**30 - 1  # routing keeps two more bits beside a feature's index
MAX_LEVELS = 2**16 - 2

# Values above HUGE are divided, exactly, by HUGE_UNIT, so that sums of them cannot overflow.
HUGE = 2.0**960
HUGE_UNIT = 2.0**64

LEAF = -2
NO_BRANCH = 2**16 - 1

# One record a node. A parent precedes its children, whose order of id numbers its branches.
NODE = np.dtype(
    [
        ("threshold", "f8"),  # x <= threshold takes branch 0; -2 at leaves, NaN on nominal splits
        ("below", "f8"),  # the node's largest training value on branch 0; NaN if set by hand
        ("above", "f8"),  # its smallest on branch 1; NaN if only missing values go there
        ("impurity", "f8"),
        ("weight", "f8"),
        ("gain", "f8"),  # fall in weight * impurity, as a share of the root's; 0 at leaves
        ("parent", "i4"),  # -1 at the root
        ("feature", "i4"),  # LEAF at leaves
        ("n_rows", "i4"),
        ("missing_branch", "u2"),  # NO_BRANCH: the row stops here, as at leaves
        ("saw_missing", "u1"),  # 1 if a training row in the node lacked the feature
        ("stops_unseen", "u1"),  # 1 if a level that the split does not list stops here
    ]
)

# One record for each level present at a nominal split, sorted by node and code. Other levels
# follow the missing values, unless the node `stops_unseen`.
LEVEL = np.dtype([("node", "i4"), ("code", "u2"), ("branch", "u2")])

# What a leaf's record holds in place of a split.
NO_SPLIT = {
    "threshold": LEAF,
    "below": math.nan,
    "above": math.nan,
    "gain": 0,
    "feature": LEAF,
    "missing_branch": NO_BRANCH,
    "saw_missing": 0,
    "stops_unseen": 0,
}


def unit_of(numbers: NDArray[np.float64]) -> float:
    """A power of two near the largest size among the numbers, by which they divide exactly."""
    return math.ldexp(0.5, math.frexp(max(numbers.max(), -numbers.min()))[1])


def leaf_record(**figures: float) -> NDArray[Any]:
    """The records of a tree of one leaf, with zeros for the figures that are not given."""
    record = np.zeros(1, NODE)
    for field, value in (NO_SPLIT | {"parent": -1} | figures).items():
        record[field] = value
    return record


class Criterion(NamedTuple):
    """An impurity, by the name that `_kernels/criteria/losses.pxi` knows its loss by."""

    loss: str
    quantile: float = 0.5
    factor: float = 1.0  # on the pinball loss, which at the median is half the absolute error


_OTHER_NAMES = {"log_loss": Criterion("entropy"), "absolute_error": Criterion("quantile", factor=2)}


def criterion_named(name: str, quantile: float = 0.5) -> Criterion:
    """An estimator's criterion. Only "quantile" uses `quantile`, which lies between 0 and 1."""
    if name == "quantile":
        return Criterion("quantile", float(quantile))
    if quantile != 0.5:
        raise ValueError(
            f"quantile={quantile} needs criterion='quantile', but the criterion is {name!r}. Set "
            "both, or leave quantile out."
        )
    return _OTHER_NAMES.get(name, Criterion(name))


class SparseRows(NamedTuple):
    """A checked CSR matrix without NaN: each row's indices are in range and increase."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]


class Table(NamedTuple):
    """Features as aligned, native float32 or float64, with NaN for missing values.

    A nominal column holds level codes from 0, and -1 for a level unseen at fit.
    """

    data: NDArray[Any] | list[NDArray[Any]] | SparseRows  # 2-D, or one 1-D array a column
    n_rows: int
    n_features: int
    n_levels: NDArray[np.int32] | None = None  # -1 for a column that is cut at thresholds


class Targets(NamedTuple):
    """Finite targets, and finite weights of which none is negative and some are positive."""

    values: NDArray[Any]  # (outputs, rows) in C order: int32 class codes, or float64
    n_classes: tuple[int, ...] | None  # one an output; None for regression
    weights: NDArray[np.float64] | None

    @property
    def n_rows(self) -> int:
        return int(self.values.shape[1])

    def at(self, places: NDArray[np.intp]) -> Targets:
        """Those of some of the rows."""
        weights = None if self.weights is None else self.weights.take(places)
        return Targets(self.values.take(places, axis=1), self.n_classes, weights)

    @staticmethod
    def joined(parts: list[Targets]) -> Targets:
        """Those of several parts of a table, one after another."""
        weights = [part.weights for part in parts if part.weights is not None]
        values = np.concatenate([part.values for part in parts], axis=1)
        return Targets(values, parts[0].n_classes, np.concatenate(weights) if weights else None)


class Rules(NamedTuple):
    """An estimator's parameters, with fractions of rows and features turned into counts."""

    criterion: Criterion
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    random_splits: bool = False
    seed: int = 0
    monotonic: NDArray[np.int8] | None = None  # on the value, or the second class's share
    multiway: bool = False  # ID3: a branch per level, and the first best feature on ties
    gain_ratio: bool = False
    level_penalty: float = 0.0
    averages_unseen: bool = False  # see `_tree/unseen.py`
    ccp_alpha: float = 0.0  # which the engine leaves to pruning

    def for_part(self, times_lighter: float) -> Rules:
        """The same limits for a subtree whose rows weigh so many times less than all do.

        The engine takes limits on weight and gain as shares of the rows that it is given.
        """
        names = "min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha"
        weight, gain, alpha = (
            limit * times_lighter if (limit := getattr(self, name)) else 0.0 for name in names
        )
        return self._replace(
            min_weight_fraction_leaf=min(weight, 1.0), min_impurity_decrease=gain, ccp_alpha=alpha
        )


class Start(NamedTuple):
    """Where in a tree growth starts. With its rows, that is all that a subtree depends on."""

    path: int  # a hash of the seed and the branches taken
    depth: int = 0
    lower: float = -math.inf  # monotonic bounds on its values
    upper: float = math.inf


class Paths(NamedTuple):
    """Which code searches for cuts. Every choice gives the same tree."""

    vectors: str  # the instruction set
    bins_above: int | None = None  # rows from which a node is searched by bins
    merges_above: int = 30_000  # rows from which equal rows are merged
    screens: bool = True
    batches_up_to: int | None = None  # rows, up to which nodes are searched in batches
    ranks: bool | None = None  # whether the table is ranked, and smaller nodes searched by ranks
    sorts_plainly: bool = False  # dense ordered features by the textbook's sort-and-scan
    thins: bool = True  # a dense table of mostly usual values is searched as a sparse one
    parallel_above: int = 1 << 18  # cells from which work is worth handing to a thread
    audits: bool = False  # check every screen's bounds against the scanner
    census: Any = None  # a `Census`, which counts what ran


class Needs(NamedTuple):
    """What a tree needs of its prepared table."""

    max_bins: int = 0  # of an ordered feature; 0 for none
    ranks: bool = False
    may_thin: bool = False  # store it as a sparse table, if nearly all its cells are usual


class Request(NamedTuple):
    """All that the kernels need to grow a tree, besides its table and row store."""

    rules: Rules
    start: Start
    paths: Paths
    n_classes: tuple[int, ...] | None
    needs: Needs = Needs()
    weight_unit: float = 1.0  # from the row store's units to the user's
    value_unit: float = 1.0
    counts: NDArray[np.float64] | None = (
        None  # the rows of X in each; may be the weights themselves
    )
