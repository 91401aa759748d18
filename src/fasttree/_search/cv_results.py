"""The table of a search's results, in GridSearchCV's form, and the choice of a row."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import FitFailedWarning

from fasttree._search.folds import FoldResult
from fasttree._search.ranking import Floats

Results = dict[str, Any]


def path_columns(alphas: Floats, n_leaves: NDArray[np.intp]) -> Results:
    """The columns that describe the candidates on a cost-complexity path."""
    return {
        "param_ccp_alpha": np.ma.array(alphas, mask=False),
        "params": [{"ccp_alpha": alpha} for alpha in alphas.tolist()],
        "n_leaves": n_leaves,
    }


def grid_columns(candidates: list[dict[str, Any]]) -> Results:
    """`params`, and a column for each parameter, masked where a candidate does not set it."""
    columns: Results = {}
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        rows = [index for index, candidate in enumerate(candidates) if name in candidate]
        values = [candidates[row][name] for row in rows]
        numeric = all(isinstance(value, (int, float, np.number)) for value in values)
        given = np.array(values) if numeric else np.fromiter(values, object, len(values))
        column = np.ma.array(np.zeros(len(candidates), given.dtype), mask=True)
        column[rows] = given
        columns[f"param_{name}"] = column
    return columns | {"params": candidates}


def tabulate(folds: list[FoldResult], parameters: Results, keys: list[str | None]) -> Results:
    """The whole of `cv_results_`, for the scorers `keys`."""
    _report_failures(folds)
    results: Results = {}
    _summarise(results, "fit_time", [fold.fit_times for fold in folds])
    _summarise(results, "score_time", [fold.score_times for fold in folds])
    results.update(parameters)
    failed = np.full(len(folds[0].n_leaves), np.nan)
    for key in keys:
        name = f"test_{key or 'score'}"
        scores = [fold.scores.get(key, failed) for fold in folds]
        results.update({f"split{index}_{name}": each for index, each in enumerate(scores)})
        mean, deviation = _summarise(results, name, scores)
        results[f"sem_{name}"] = deviation / np.sqrt(max(len(folds) - 1, 1))
        results[f"rank_{name}"] = _ranks(mean)
        if not np.isfinite(mean).all():
            message = f"One or more of the test scores are non-finite: {mean}"
            warnings.warn(message, UserWarning, stacklevel=3)
    results["mean_n_leaves"] = sum(fold.n_leaves for fold in folds) / len(folds)
    return results


def choose(results: Results, metric: str, select: str) -> int:
    """The first of the best candidates, or the smallest within a standard error of that."""
    ranks = results[f"rank_test_{metric}"]
    best = int(ranks.argmin())
    means = results[f"mean_test_{metric}"]
    close = np.flatnonzero(means >= means[best] - results[f"sem_test_{metric}"][best])
    if select == "best" or not len(close):
        return best
    sizes = results["n_leaves" if "n_leaves" in results else "mean_n_leaves"][close]
    smallest = close[sizes == sizes.min()]
    return int(smallest[ranks[smallest].argmin()])


def _report_failures(folds: list[FoldResult]) -> None:
    """As GridSearchCV does: warn if some fits failed, and raise if all did."""
    errors = "\n".join(dict.fromkeys(error for fold in folds for error in fold.failures))
    if not errors:
        return
    failed = np.isnan([fold.n_leaves for fold in folds])
    if failed.all():
        raise ValueError(f"All the {failed.size} fits failed:\n{errors}")
    message = f"{failed.sum()} fits failed out of {failed.size}, and score NaN:\n{errors}"
    warnings.warn(message, FitFailedWarning, stacklevel=5)


def _summarise(results: Results, name: str, folds: list[Floats]) -> tuple[Floats, Floats]:
    table = np.array(folds)
    if len(folds) >= 8:
        # From eight terms NumPy adds a row in another order than a column. GridSearchCV adds
        # rows, and its last digit settles ties.
        table = np.asfortranarray(table)
    with np.errstate(invalid="ignore", over="ignore"):
        mean, deviation = table.mean(axis=0), table.std(axis=0)
    results[f"mean_{name}"], results[f"std_{name}"] = mean, deviation
    return mean, deviation


def _ranks(means: Floats) -> NDArray[np.int32]:
    """Ranks from 1 for the highest. Equals share the best of theirs, and NaN comes last."""
    order = np.argsort(-means)
    ordered = -means[order]
    ranks = np.empty(len(means), np.int32)
    ranks[order] = ordered.searchsorted(ordered) + 1
    return ranks
