"""What each parameter accepts, and how fractions of rows and features become counts."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state

from fasttree._core.records import MAX_ROWS, Table, Targets

ClassWeight = dict[Any, float] | list[dict[Any, float]] | str | None

SEED_LIMIT = 2**31 - 1  # seeds are drawn below it, as scikit-learn draws them


class InvalidParameterError(ValueError, TypeError):
    """A bad parameter. It is both kinds of error because scikit-learn's is."""


class Constraint(NamedTuple):
    """A test of one parameter, and the words that complete "must be"."""

    accepts: Callable[[Any], Any]
    description: str


def check_parameters(
    owner: str, values: Mapping[str, Any], constraints: Mapping[str, Constraint]
) -> None:
    """Refuse the first of `values` that breaks its constraint."""
    for name, (accepts, description) in constraints.items():
        if name in values and not accepts(values[name]):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {description}. "
                f"Got {values[name]!r} instead."
            )


# Built-in types are tested first: the abstract ones are slow enough to show in a small fit.
def _is_int(value: Any) -> bool:
    return isinstance(value, (int, Integral))


def _is_real(value: Any) -> bool:
    return isinstance(value, (float, int, Real))


def _is_fraction(value: Any) -> bool:
    return _is_real(value) and not _is_int(value) and 0 < value <= 1


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or np.ndim(value) == 1


def one_of(*options: str) -> Constraint:
    """The constraint of a parameter that names one of a few options."""
    return Constraint(
        lambda value: isinstance(value, str) and value in options,
        "a str among {" + ", ".join(map(repr, options)) + "}",
    )


def _optional_count(least: int) -> Constraint:
    return Constraint(
        lambda value: value is None or (_is_int(value) and value >= least),
        f"an int in the range [{least}, inf) or None",
    )


_NOT_NEGATIVE = Constraint(
    lambda value: _is_real(value) and 0 <= value < math.inf, "a float in the range [0.0, inf)"
)

EXECUTION = {
    "n_jobs": Constraint(
        lambda value: (
            value is None or (_is_int(value) and not isinstance(value, bool) and value != 0)
        ),
        "an int other than 0, or None",
    ),
    "verbose": Constraint(
        lambda value: (_is_int(value) or isinstance(value, np.bool_)) and value >= 0,
        "a bool or an int in the range [0, inf)",
    ),
}

EVERY_TREE = {
    "max_depth": _optional_count(1),
    "min_samples_split": Constraint(
        lambda value: value >= 2 if _is_int(value) else _is_fraction(value),
        "an int in the range [2, inf) or a float in the range (0.0, 1.0]",
    ),
    "min_samples_leaf": Constraint(
        lambda value: value >= 1 if _is_int(value) else _is_fraction(value) and value < 1,
        "an int in the range [1, inf) or a float in the range (0.0, 1.0)",
    ),
    "min_weight_fraction_leaf": Constraint(
        lambda value: _is_real(value) and 0 <= value <= 0.5, "a float in the range [0.0, 0.5]"
    ),
    "max_leaf_nodes": _optional_count(2),
    "min_impurity_decrease": _NOT_NEGATIVE,
    "ccp_alpha": _NOT_NEGATIVE,
    "smoothing": _NOT_NEGATIVE,
    "categorical_features": Constraint(
        lambda value: (
            value == "from_dtype"
            if isinstance(value, str)
            else value is None or isinstance(value, Collection)
        ),
        "'from_dtype', None, or a list of column names, indices or booleans",
    ),
    **EXECUTION,
}

CART = {
    "splitter": one_of("best", "random"),
    "max_features": Constraint(
        lambda value: (
            value is None
            or (isinstance(value, str) and value in {"sqrt", "log2"})
            or (value >= 1 if _is_int(value) else _is_fraction(value))
        ),
        "an int in the range [1, inf), a float in the range (0.0, 1.0], "
        "a str among {'sqrt', 'log2'} or None",
    ),
    "random_state": Constraint(
        lambda value: (
            value is None
            or (0 <= value < 2**32 if _is_int(value) else isinstance(value, np.random.RandomState))
        ),
        "an int in the range [0, 4294967295], an instance of 'numpy.random.RandomState' or None",
    ),
    "monotonic_cst": Constraint(
        lambda value: value is None or _is_list(value), "an array-like or None"
    ),
    "level_penalty": _NOT_NEGATIVE,
    "unseen_levels": one_of("missing", "average"),
    **EVERY_TREE,
}

REGRESSION = {
    "criterion": one_of("squared_error", "absolute_error", "poisson", "quantile"),
    "quantile": Constraint(
        lambda value: _is_real(value) and 0 < value < 1, "a float in the range (0.0, 1.0)"
    ),
}

CONFIDENCE = Constraint(
    lambda value: value is None or (_is_real(value) and 0 < value <= 1 / 2),
    "a float in the range (0.0, 0.5] or None",
)

CLASS_WEIGHT = Constraint(
    lambda value: (
        value is None
        or (value == "balanced" if isinstance(value, str) else isinstance(value, (dict, list)))
    ),
    "a dict, a list of dicts, 'balanced' or None",
)

_FLAG = Constraint(lambda value: isinstance(value, bool | np.bool_), "an instance of 'bool'")

FOREST = {
    "n_estimators": Constraint(
        lambda value: _is_int(value) and value >= 1, "an int in the range [1, inf)"
    ),
    "bootstrap": _FLAG,
    "oob_score": Constraint(
        lambda value: (
            value in get_scorer_names()
            if isinstance(value, str)
            else _FLAG.accepts(value) or callable(value)
        ),
        "a bool, a name from sklearn.metrics.get_scorer_names() or a callable",
    ),
    "warm_start": _FLAG,
    "max_samples": Constraint(
        lambda value: value is None or (_is_real(value) and 0 < value < math.inf),
        "None, a float in the range (0.0, inf) or an int in the range [1, inf)",
    ),
    **{name: constraint for name, constraint in CART.items() if name != "splitter"},
}

FOREST_CLASS_WEIGHT = Constraint(
    lambda value: (
        CLASS_WEIGHT.accepts(value) or (isinstance(value, str) and value == "balanced_subsample")
    ),
    "a dict, a list of dicts, 'balanced', 'balanced_subsample' or None",
)


def row_count(limit: float, n_rows: int, least: int) -> int:
    """A limit given in rows or as a fraction of them, in rows."""
    if _is_int(limit):
        return min(int(limit), MAX_ROWS + 1)
    return max(least, math.ceil(limit * n_rows))


def size_limit(limit: int | None) -> int | None:
    """A limit on depth or leaves as a built-in int that the kernels can hold."""
    return None if limit is None else min(int(limit), MAX_ROWS + 1)


def feature_count(max_features: float | str | None, n_features: int) -> int:
    """The number of features that a node draws."""
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        count = math.sqrt(n_features) if max_features == "sqrt" else math.log2(n_features)
        return max(1, int(count))
    if _is_int(max_features):
        return int(max_features)
    return max(1, int(max_features * n_features))


def seed_of(random_state: int | np.random.RandomState | None, *, draws: bool) -> int:
    """The engine's seed. A generator advances by one draw.

    None stands for NumPy's global generator if the fit `draws` features or cuts. Otherwise the
    seed only settles ties, and None is 0, so that the fit repeats.
    """
    if isinstance(random_state, np.random.RandomState) or (random_state is None and draws):
        return int(check_random_state(random_state).randint(SEED_LIMIT))
    return int(random_state or 0)


def monotonic_signs(monotonic_cst: Any, table: Table, targets: Targets) -> NDArray[np.int8] | None:
    """A checked copy of `monotonic_cst`, or None if it constrains nothing."""
    if monotonic_cst is None:
        return None
    if len(targets.values) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    signs = np.asarray(monotonic_cst)
    if signs.shape != (table.n_features,):
        shape = " x ".join(map(str, signs.shape))
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has {table.n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {signs}"
        )
    if targets.n_classes is not None and targets.n_classes[0] > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification."
        )
    signs = signs.astype(np.int8)
    if table.n_levels is not None and signs[table.n_levels >= 0].any():
        column = np.flatnonzero((signs != 0) & (table.n_levels >= 0))[0]
        raise ValueError(
            "Categorical features cannot have monotonic constraints, but monotonic_cst constrains "
            f"column {column}, whose categories have no order. Give it 0, or make it an ordered "
            "category."
        )
    return signs if signs.any() else None
