"""Turns y, sample_weight and class_weight into `Targets`."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fasttree._core.records import Rules, Targets
from fasttree._core.values import plain, plain_values, sorted_values
from fasttree._input.cells import (
    CODED,
    EXACT_INTEGERS,
    TEMPORAL,
    Cells,
    as_numbers,
    first_rows,
    recode,
    used_positions,
)
from fasttree._input.columns import column_cells, label_cells
from fasttree._input.frames import open_source
from fasttree._input.levels import as_coded

# A tree holds a float64 for each node, output and class.
_MOST_BYTES_NEEDED = 4 * 2**30
_MOST_BYTES_RISKED = 16 * 2**30

_MISSING_Y = "Input y contains NaN or another missing value. Drop the rows that have no target."
_INFINITE_Y = "Input y contains infinity or a value too large for dtype('float64')."

# scikit-learn's tests match words in these three: some for its trees, and others for its forests.
_NEGATIVE_COUNTS = "Some value(s) of y are negative which is not allowed for Poisson regression."
_NO_COUNTS = (
    "Sum of y is not strictly positive which is necessary for Poisson regression. If y is not "
    "positive in any row that has weight, there is no Poisson rate to fit."
)
_SPARSE_Y = (
    "Sparse data was passed for y, but dense data is required: even a sparse multilabel-indicator "
    "for y is not supported. Use y.toarray()."
)


class SparseTargetError(TypeError, ValueError):
    """A sparse y, for which scikit-learn's trees raise TypeError and its forests ValueError."""


def read_labels(
    y: Any,
    n_rows: int,
    sample_weight: Any = None,
    class_weight: Any = None,
    fitted: list[NDArray[Any]] | None = None,
) -> tuple[Targets, list[NDArray[Any]]]:
    """Class codes and weights, and each output's sorted labels, unless those are `fitted`."""
    outputs = [encode_labels(column) for column in read_outputs(y, n_rows, keep_types=True)]
    by_output, classes = map(list, zip(*outputs, strict=True))
    if fitted is not None:
        check_outputs(len(classes), len(fitted))
        positions, classes = class_positions(classes, fitted, "y"), fitted
        by_output = [
            recode(own, new, -1, np.int32) for own, new in zip(by_output, positions, strict=True)
        ]
    codes = by_output[0][None] if len(by_output) == 1 else np.stack(by_output)
    n_classes = tuple(map(len, classes))
    weights = read_weights(sample_weight, n_rows)
    if class_weight is not None:
        factors = class_factors(class_weight, map(np.bincount, codes), classes)
        weights = weigh_classes(factors, codes, weights)
    if fitted is None and n_rows > 20 and max(n_classes) > round(n_rows / 2):
        warnings.warn(
            "The number of unique classes is greater than 50% of the number of samples. "
            "If y is a quantity, use a regressor.",
            UserWarning,
            stacklevel=2,
        )
    return Targets(codes, n_classes, weights), classes


def label_codes(y: Any, classes: Sequence[NDArray[Any]], n_rows: int) -> NDArray[np.int32]:
    """Each label's position in its output's `classes`, or -1, in the shape (outputs, rows)."""
    columns = read_outputs(y, n_rows, keep_types=True)
    check_outputs(len(columns), len(classes))
    positions = np.empty((len(classes), n_rows), np.int32)
    for output, (column, known) in enumerate(zip(columns, classes, strict=True)):
        # Keep objects as they are: decimals read as floats might no longer equal their classes.
        is_objects = isinstance(column.dtype, np.dtypes.ObjectDType)
        codes, labels = encode_labels(np.asarray(column) if is_objects else column)
        positions[output] = recode(codes, _positions_among(labels, known), -1, np.int32)
    return positions


def plain_labels(classes: NDArray[Any], *, keep_text: bool) -> NDArray[Any]:
    """Labels that any metric reads: one for each class, in order, and one for the code -1.

    Text and whole numbers keep their values, so that a metric's `pos_label` keeps its meaning.
    Other labels become their positions.
    """
    labels = list(classes)
    if keep_text and all(isinstance(label, str) for label in labels):
        return np.array([*labels, max(labels) + "?"])
    is_whole = classes.dtype.kind != "m" and all(map(_is_exact_integer, labels))
    numbers = [*map(int, labels)] if is_whole else [*range(len(labels))]
    return np.array([*numbers, max(numbers) + 1])


def _is_exact_integer(label: Any) -> bool:
    is_in_range = isinstance(label, Real | Decimal) and abs(float(label)) < EXACT_INTEGERS
    return is_in_range and label == round(label)


def check_outputs(n_given: int, n_fitted: int) -> None:
    """Refuses targets that do not have a fitted model's outputs."""
    if n_given != n_fitted:
        raise ValueError(
            f"y has {n_given} outputs, but the model has {n_fitted}. Give it the same outputs."
        )


def class_positions(
    some: Sequence[NDArray[Any]], classes: Sequence[NDArray[Any]], owner: str
) -> list[NDArray[np.intp]]:
    """For each output, where `some` labels are in `classes`, which must hold them all."""
    positions = [
        np.array(found, np.intp) for found in map(_positions_among, some, classes, strict=True)
    ]
    for labels, found in zip(some, positions, strict=True):
        if unknown := labels[found < 0].tolist():
            raise ValueError(
                f"A fitted model cannot add classes, but {owner} has the classes {unknown!r:.200}, "
                "which the model lacks. Fit afresh, on a table that has them all."
            )
    return positions


def _positions_among(labels: NDArray[Any], known: NDArray[Any]) -> list[int]:
    position_of = {key: position for position, key in enumerate(_label_keys(known))}
    return [position_of.get(key, -1) for key in _label_keys(labels)]


def _label_keys(labels: NDArray[Any]) -> list[Any]:
    """Labels in a form that is equal for equal labels, whichever library typed them."""
    keys = (plain(label) if isinstance(label, np.generic) else label for label in labels)
    return [datetime.combine(key, time()) if type(key) is date else key for key in keys]


def read_values(
    y: Any, n_rows: int, sample_weight: Any = None, *, poisson: bool = False, is_part: bool = False
) -> Targets:
    """Regression targets and weights. In a part of a table, all counts may be zero."""
    # As in scikit-learn, whose tests rely on it, Poisson's checks come before that of the length.
    outputs = read_outputs(y, None if poisson else n_rows, keep_types=False)
    columns = [_quantities(column, "y") for column in outputs]
    values = columns[0][None] if len(columns) == 1 else np.stack(columns)
    if not np.isfinite(values).all():
        raise ValueError(_MISSING_Y if np.isnan(values).any() else _INFINITE_Y)
    if poisson and (values < 0).any():
        raise ValueError(_NEGATIVE_COUNTS)
    if poisson and not is_part:
        check_counts(values)
    _check_length(values.shape[1], n_rows)
    weights = read_weights(sample_weight, n_rows)
    if poisson and weights is not None:
        check_counts(values.max(axis=1, where=weights > 0, initial=0))
    return Targets(values, None, weights)


def check_counts(values: NDArray[np.float64]) -> None:
    """Refuses Poisson targets that are all zero."""
    if not values.any():
        raise ValueError(_NO_COUNTS)


def read_weights(
    sample_weight: Any, n_rows: int, *, is_part: bool = False
) -> NDArray[np.float64] | None:
    """One finite weight a row, none negative and, in a whole table, some positive."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Number):
        sample_weight = np.full(n_rows, sample_weight)
    source = open_source(sample_weight, "sample_weight")
    if not source.shape:
        # scikit-learn's tests match these words.
        raise TypeError(
            "Input should have at least 1 dimension i.e. satisfy `len(x.shape) > 0`, got scalar "
            f"`{np.asarray(sample_weight, np.float64)!r}` instead."
        )
    if source.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {source.shape}, expected {(n_rows,)}.")
    (column,) = source.columns()
    return _checked_weights(_quantities(column, "sample_weight"), "sample_weight", is_part)


def check_class_memory(targets: Targets, rules: Rules, n_trees: int = 1) -> None:
    """Refuses so many classes that a leaf for each would fill the memory, and warns of a risk."""
    if targets.n_classes is None:
        return
    n_classes = max(targets.n_classes)
    max_nodes = most_nodes(rules, targets.n_rows)
    node_bytes = 8 * len(targets.n_classes) * n_classes
    # Pure leaves need one for each class, and a tree at worst has one for each row.
    needed = node_bytes * min(max_nodes, 2 * n_classes - 1)
    risked = node_bytes * min(max_nodes, 2 * targets.n_rows - 1)
    model = "tree"
    if n_trees * needed > risked:
        model, risked = "forest", n_trees * needed
    if risked <= _MOST_BYTES_RISKED and needed <= _MOST_BYTES_NEEDED:
        return
    cause = f"y has {n_classes:,} classes, and every node holds a share for each"
    advice = "If y is a quantity, use a regressor; otherwise set max_depth or max_leaf_nodes."
    if needed > _MOST_BYTES_NEEDED:
        raise ValueError(
            f"{cause}: the tree would need {needed / 2**30:,.1f} GiB of memory, and the limit is "
            f"{_MOST_BYTES_NEEDED // 2**30} GiB. {advice}"
        )
    warnings.warn(
        f"{cause}: the {model} may need up to {risked / 2**30:,.0f} GiB of memory. {advice}",
        UserWarning,
        stacklevel=2,
    )


def most_nodes(rules: Rules, n_rows: int) -> int:
    """A bound on the size of the tree."""
    leaves = min(n_rows // rules.min_samples_leaf, rules.max_leaf_nodes or n_rows)
    if rules.max_depth is not None and not rules.multiway:
        leaves = min(leaves, 2 ** min(rules.max_depth, n_rows.bit_length()))
    return 2 * leaves + 1


def _check_length(n_labels: int, n_rows: int) -> None:
    if n_labels != n_rows:
        raise ValueError(f"Number of labels={n_labels} does not match number of samples={n_rows}.")


def read_outputs(y: Any, n_rows: int | None, *, keep_types: bool) -> list[Any]:
    """The columns of y."""
    if y is None:
        raise ValueError("Fitting a tree requires y to be passed, but the target y is None.")
    if issparse(y):
        raise SparseTargetError(_SPARSE_Y)
    source = open_source(y, "y", keep_types=keep_types)
    shape = source.shape
    if len(shape) not in (1, 2) or 0 in shape[1:]:
        raise ValueError(f"y should be a 1d array, or have a column an output. Got shape {shape}.")
    if n_rows is not None:
        _check_length(shape[0], n_rows)
    return list(source.columns())


def _quantities(column: Any, label: str) -> NDArray[np.float64]:
    cells = column_cells(column, label)
    if cells.content in TEMPORAL:
        numbers = np.where(np.isnat(cells.data), np.nan, cells.data.astype(np.float64))
    else:
        numbers = as_numbers(cells, label)
    return np.ascontiguousarray(numbers, np.float64)


def encode_labels(column: Any) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Each row's code, and the sorted labels."""
    if type(column) is np.ndarray and column.dtype.kind in "US":
        return _encode_array(column)
    cells = label_cells(column, "y")
    if cells.gaps is not None and cells.gaps.any():
        raise ValueError(_MISSING_Y)
    is_array = cells.zone is None and cells.content != "time" and cells.data.dtype.kind != "O"
    if is_array and cells.content not in CODED:
        return _encode_array(cells.data)
    return _encode_values(as_coded(cells, "y"))


def _encode_array(array: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]:
    codes, firsts = first_rows(array)
    distinct = array[firsts]
    kind = distinct.dtype.kind
    if kind in "fMm" and np.isnan(distinct).any():
        raise ValueError(_MISSING_Y)
    if kind == "f":
        _check_whole(distinct)
    if kind in "US":
        # Narrow the dtype to the longest label, as loading a saved file would.
        distinct = np.array(distinct.tolist())
    classes = np.unique(distinct).astype(distinct.dtype.newbyteorder("="), copy=False)
    return recode(codes, classes.searchsorted(distinct), -1, np.int32), classes


def _encode_values(cells: Cells) -> tuple[NDArray[np.int32], NDArray[Any]]:
    used, has_missing = used_positions(cells)
    if has_missing:
        raise ValueError(_MISSING_Y)
    labels = sorted_values(dict.fromkeys(map(cells.values.__getitem__, used)))
    if any(isinstance(label, complex | np.complexfloating) for label in labels):
        raise ValueError("Complex data not supported: y holds complex numbers.")
    floats = np.array([label for label in labels if isinstance(label, float | np.floating)])
    _check_whole(floats)
    code_of = {label: code for code, label in enumerate(labels)}.get
    codes = recode(cells.data, [code_of(value, -1) for value in cells.values], -1, np.int32)
    classes = np.fromiter(labels, object, len(labels))
    if all(isinstance(label, int | float | np.number | np.bool_) for label in labels):
        # scikit-learn's metrics refuse numbers in object arrays.
        numbers = np.array(labels)
        made_floats = numbers.dtype.kind == "f" and len(floats) < len(labels)
        if not made_floats or np.abs(numbers).max() < EXACT_INTEGERS:
            classes = numbers
    return codes, classes


def _check_whole(labels: NDArray[Any]) -> None:
    if np.isinf(labels).any():
        raise ValueError(_INFINITE_Y)
    fractions = labels[labels != np.floor(labels)]
    if len(fractions):
        raise ValueError(
            f"Unknown label type: continuous. y holds {fractions[0]}, but a classifier needs "
            "discrete labels. If y is a quantity, use a regressor."
        )


def _checked_weights(weights: NDArray[np.float64], name: str, is_part: bool) -> NDArray[np.float64]:
    least, most = weights.min(), weights.max()
    if not (math.isfinite(least) and math.isfinite(most)):
        raise ValueError(f"Input {name} contains NaN or infinity.")
    if least < 0:
        raise ValueError(f"Negative values in {name} are not allowed; found {least}.")
    if most == 0 and not is_part:
        raise no_weight_error(name)
    return weights


def no_weight_error(name: str) -> ValueError:
    """The error for a table in which no row has weight."""
    return ValueError(f"Every row has weight zero under {name}; some must be positive.")


def class_factors(
    class_weight: Any, counts: Iterable[NDArray[Any]], classes: list[NDArray[Any]]
) -> list[NDArray[np.float64]]:
    """Each class's weight in each output, given the classes' numbers of rows."""
    if isinstance(class_weight, list | tuple):
        choices = list(class_weight)
    elif isinstance(class_weight, str) or len(classes) == 1:
        choices = [class_weight] * len(classes)
    else:
        raise ValueError("For multi-output, class_weight should be a list of dicts or 'balanced'.")
    if len(choices) != len(classes):
        raise ValueError(
            "For multi-output, number of elements in class_weight should match number of outputs. "
            f"Got {len(choices)} for {len(classes)}."
        )
    return list(map(_factors_of_output, choices, counts, classes, strict=True))


def weigh_classes(
    factors: list[NDArray[np.float64]],
    codes: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    *,
    is_part: bool = False,
) -> NDArray[np.float64]:
    """The rows' weights times those of their classes."""
    name = "class_weight" if weights is None else "sample_weight times class_weight"
    product = np.ones(codes.shape[1]) if weights is None else weights.copy()
    with np.errstate(over="ignore", invalid="ignore"):
        for own, output in zip(factors, codes, strict=True):
            product *= own[output]
    return _checked_weights(product, name, is_part)


def _factors_of_output(choice: Any, counts: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    if choice is None:
        return np.ones(len(labels))
    if isinstance(choice, str) and choice == "balanced":
        return np.asarray(counts.sum() / (np.count_nonzero(counts) * counts.clip(min=1)))
    if not isinstance(choice, Mapping):
        raise ValueError(f"class_weight takes a dict or 'balanced'. Got {choice!r:.80} instead.")
    for label, factor in choice.items():
        if not (isinstance(factor, Real) and 0 <= float(factor) < math.inf):
            raise ValueError(
                f"class_weight for {label!r} must be finite and not negative. Got {factor!r:.80}."
            )
    factors = dict(zip(plain_values(list(choice)), choice.values(), strict=True))
    known = plain_values(list(labels))
    unlisted = [label for label in known if label not in factors]
    # A fold may lack a class, so an unknown key is taken for a typo only beside an unlisted class.
    if unlisted and (unknown := factors.keys() - known):
        raise ValueError(
            f"The classes, {unlisted!r:.200}, are not in class_weight, whose keys "
            f"{sorted_values(unknown)!r:.200} are not classes."
        )
    return np.array([factors.get(label, 1) for label in known], np.float64)
