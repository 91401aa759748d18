"""A fitted model applied to a Dask table, partition by partition."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fasttree._distributed.alignment import RawPart, aligned_parts, whole_rows
from fasttree._distributed.scheduling import constant, task
from fasttree._input.targets import read_values, read_weights


def _for_tasks(model: Any) -> Any:
    """A copy that a later fit cannot change. Dask runs a task a core, so it uses one thread."""
    own = copy.copy(model)
    own.n_jobs = 1
    return own


def lazily(model: Any, method: Callable[..., Any], X: Any) -> Any:
    """What a method returns for X, as Dask Arrays that have yet to be computed."""
    X, call = whole_rows(X), partial(method, _for_tasks(model))
    # A row of missing values shows the result's form, and at once any column that X lacks.
    row = np.full((1, X.shape[1]), np.nan)
    example = call(pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row)
    if isinstance(example, list):
        return [_mapped(X, _Call(call, each[:0], output)) for output, each in enumerate(example)]
    return _mapped(X, _Call(call, example[:0], None))


class _Call:
    """A method's result for a partition, or for one of its outputs."""

    def __init__(self, method: Any, empty: NDArray[Any], output: int | None) -> None:
        self.method, self.empty, self.output = method, empty, output

    def __call__(self, X: Any) -> Any:
        if len(X) == 0:
            return self.empty
        return self.method(X) if self.output is None else self.method(X)[self.output]


def _mapped(X: Any, call: _Call) -> Any:
    if not isinstance(X, da.Array):
        return X.map_partitions(call, meta=call.empty, enforce_metadata=False)
    if call.empty.ndim == 1:
        return X.map_blocks(call, drop_axis=1, meta=call.empty, dtype=call.empty.dtype)
    chunks = X.chunks[0], call.empty.shape[1:]
    return X.map_blocks(call, chunks=chunks, meta=call.empty, dtype=call.empty.dtype)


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
    model._require_fit()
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
    if predicted.shape != truth.shape:
        raise ValueError(f"y has {truth.shape[1]} outputs, but the model has {predicted.shape[1]}.")
    mean = truth[0] + np.average(truth - truth[0], 0, weights)
    return mean, *(np.average((truth - each) ** 2, 0, weights) for each in (mean, predicted))
