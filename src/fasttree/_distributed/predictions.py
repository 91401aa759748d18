"""A fitted model applied to a Dask table, partition by partition."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from fasttree._distributed.alignment import RawPart, aligned_parts, whole_rows
from fasttree._distributed.scheduling import constant, task
from fasttree._input.targets import check_outputs, read_values, read_weights


def _for_tasks(model: Any) -> Any:
    """A copy that nothing can change later. Dask runs a task a core, so it uses one thread."""
    model._require_fit()
    own = copy.copy(model)
    own.n_jobs = 1
    if hasattr(own, "estimators_"):
        own.estimators_ = [*map(copy.copy, own.estimators_)]
    return own


def lazily(model: Any, method: Callable[..., Any], X: Any) -> Any:
    """What a method returns for X, yet to be computed: with a frame's index, or as arrays."""
    X, model = whole_rows(X), _for_tasks(model)
    # A row of missing values shows the result's form, and at once any column that X lacks.
    row = np.full((1, X.shape[1]), np.nan)
    example = method(model, pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row)
    shared = constant(model)  # one node of the graph, which all the tasks use
    has_classes = method.__name__.endswith("proba")
    labels = model._class_lists() if has_classes else [None]
    if not isinstance(example, list):
        return _mapped(X, shared, _Call(method, example[:0], None, labels[0]))
    return [
        _mapped(X, shared, _Call(method, each[:0], output, labels[output]))
        for output, each in enumerate(example)
    ]


@dataclass(frozen=True, eq=False)
class _Call:
    """A method's result for a partition, or for one of its outputs."""

    method: Callable[..., Any]
    empty: NDArray[Any]
    output: int | None
    columns: NDArray[Any] | None  # their labels in a frame, if not their positions

    def __call__(self, X: Any, model: Any) -> Any:
        result = self.empty
        if len(X):
            result = self.method(model, X)
            result = result if self.output is None else result[self.output]
        if not isinstance(X, pd.DataFrame):
            return result
        dtype = object if result.dtype.kind in "OSU" else None  # or each partition would infer one
        if result.ndim == 1:
            return pd.Series(result, X.index, dtype)
        return pd.DataFrame(result, X.index, self.columns, dtype)


def _mapped(X: Any, model: Delayed, call: _Call) -> Any:
    if not isinstance(X, da.Array):
        return X.map_partitions(call, model, meta=call(X._meta, None), enforce_metadata=False)
    options = {"meta": call.empty, "dtype": call.empty.dtype}
    if call.empty.ndim == 1:
        return X.map_blocks(call, model, drop_axis=1, **options)
    return X.map_blocks(call, model, chunks=(X.chunks[0], call.empty.shape[1:]), **options)


def rows_for_report(model: Any, transform: Callable[[Any], Any], *table: Any) -> list[Any]:
    """Each row's node, target and weight, in memory. `table` is X, y and the weights."""
    shared = constant(_for_tasks(model)), constant(transform)
    parts = dask.compute(*(task(_routed, *shared, part) for part in aligned_parts(*table)))
    filled = [part for part in parts if part is not None]
    if not filled:
        raise ValueError("There is nothing to report: the Dask table has no rows.")
    return [*map(_joined, zip(*filled, strict=True))]


def _routed(model: Any, transform: Callable[[Any], Any], part: RawPart) -> RawPart | None:
    return part._replace(X=model.apply(transform(part.X))) if part.n_rows else None


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], pd.Series | pd.DataFrame):
        return pd.concat(pieces)
    return np.concatenate(pieces) if np.ndim(pieces[0]) else pieces[0]


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A classifier's score."""
    weights, scores = _from_each_part(_accuracy_of_part, model, X, y, sample_weight)
    return float(np.average(scores, weights=weights))


def r2(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """A regressor's score. As in scikit-learn, a constant y scores 1 if it is met, and else 0."""
    weights, means, variances, errors = _from_each_part(
        _moments_of_part, model, X, y, sample_weight
    )
    means = means - means[0]  # so that equal means have no variance at all
    between = (means - np.average(means, 0, weights)) ** 2
    variance, error = (np.average(each, 0, weights) for each in (variances + between, errors))
    unexplained = np.divide(error, variance, out=(error > 0) * 1.0, where=variance > 0)
    return float(np.mean(1 - unexplained))


def _from_each_part(measure: Any, model: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """An array of each figure that `measure` gives, over the parts that have weight."""
    shared = constant(_for_tasks(model))
    tasks = [task(_measured, measure, shared, part) for part in aligned_parts(X, y, sample_weight)]
    figures = [each for each in dask.compute(*tasks) if each is not None]
    if not figures:
        raise ValueError("There is nothing to score: no row of the Dask table has weight.")
    return map(np.array, zip(*figures, strict=True))


def _measured(measure: Any, model: Any, part: RawPart) -> tuple[Any, ...] | None:
    weights = read_weights(part.weights, part.n_rows, is_part=True) if part.n_rows else None
    total = part.n_rows if weights is None else weights.sum()
    return (total, *measure(model, part, weights)) if total else None


def _accuracy_of_part(model: Any, part: RawPart, weights: Any) -> tuple[float]:
    return (model.score(part.X, part.y, weights),)


def _moments_of_part(model: Any, part: RawPart, weights: Any) -> tuple[Any, ...]:
    truth = read_values(part.y, part.n_rows).values.T
    predicted = model.predict(part.X).reshape(part.n_rows, -1)
    check_outputs(truth.shape[1], predicted.shape[1])
    mean = truth[0] + np.average(truth - truth[0], 0, weights)
    return mean, *(np.average((truth - each) ** 2, 0, weights) for each in (mean, predicted))
