"""The table of a search's results, in GridSearchCV's form, and the choice of a row."""

import warnings
from collections.abc import Iterable
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from fasttree._search.folds import FoldResult
from fasttree._search.ranking import Floats
from fasttree._search.scorers import Scorers

Results = dict[str, Any]

_MOST_ERRORS_SHOWN = 10  # each candidate on a long path may fail in its own words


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
    results: Results = {}
    _summarise(results, "fit_time", [fold.fit_times for fold in folds])
    _summarise(results, "score_time", [fold.score_times for fold in folds])
    results.update(parameters)
    for key in keys:
        name = f"test_{key or 'score'}"
        scores = [fold.scores[key] for fold in folds]
        results.update({f"split{index}_{name}": each for index, each in enumerate(scores)})
        _summarise_scores(results, name, scores)
    results["mean_n_leaves"] = sum(fold.n_leaves for fold in folds) / len(folds)
    return results


def report_failures(
    folds: list[FoldResult], results: Results, scorers: Scorers, metrics: list[str]
) -> None:
    """Raise if no fit worked or none of `metrics` gave a score, and warn of lesser failures."""
    fit_errors = _distinct(error for fold in folds for error in fold.failures)
    scoring_errors = _distinct(error for fold in folds for error in fold.scoring_errors)
    failed = np.isnan(np.stack([fold.n_leaves for fold in folds]))
    if failed.all():
        raise ValueError(f"All the {failed.size} fits failed:\n{fit_errors}")
    if all(np.isnan(np.stack(_fold_scores(results, metric))).all() for metric in metrics):
        cause = scoring_errors or "The scorer returned NaN, as R² does for a fold of one row."
        raise ValueError(f"Every score is NaN, so the candidates cannot be compared:\n{cause}")

    warn = partial(warnings.warn, stacklevel=4)
    if fit_errors:
        message = f"{failed.sum()} fits failed out of {failed.size}, and score NaN:\n{fit_errors}"
        warn(message, FitFailedWarning)
    if scoring_errors:
        warn(f"Scoring failed, so some scores are NaN:\n{scoring_errors}")
    for key, scorer in scorers.items():
        if any(key in fold.unweighted for fold in folds):
            warn(f"The scorer {scorer.call} takes no sample_weight, so it ignores the weights.")
    for name, means in results.items():
        if name.startswith("mean_test_") and not np.isfinite(means).all():
            warn(f"One or more of the test scores are non-finite: {means}")


def choose(results: Results, metric: str, select: str) -> int:
    """The first of the best candidates, or the smallest within a standard error of that."""
    if np.isnan(results[f"mean_test_{metric}"]).all():
        # A fold that no candidate could be scored on must not hide what the others show.
        scored = [fold for fold in _fold_scores(results, metric) if not np.isnan(fold).all()]
        results = results.copy()
        _summarise_scores(results, f"test_{metric}", scored)
    ranks = results[f"rank_test_{metric}"]
    best = int(ranks.argmin())
    means = results[f"mean_test_{metric}"]
    close = np.flatnonzero(means >= means[best] - results[f"sem_test_{metric}"][best])
    if select == "best" or not len(close):
        return best
    sizes = results["n_leaves" if "n_leaves" in results else "mean_n_leaves"][close]
    smallest = close[sizes == sizes.min()]
    return int(smallest[ranks[smallest].argmin()])


def _distinct(errors: Iterable[str]) -> str:
    return "\n".join([*dict.fromkeys(errors)][:_MOST_ERRORS_SHOWN])


def _fold_scores(results: Results, metric: str) -> list[Floats]:
    names = (f"split{index}_test_{metric}" for index in count())
    return [results[name] for name in takewhile(results.__contains__, names)]


def _summarise_scores(results: Results, name: str, folds: list[Floats]) -> None:
    mean, deviation = _summarise(results, name, folds)
    results[f"sem_{name}"] = deviation / np.sqrt(max(len(folds) - 1, 1))
    # The highest mean has rank 1. Equals share the best of their ranks, and NaN comes last.
    ranks = rankdata(np.where(np.isnan(mean), np.inf, -mean), method="min")
    results[f"rank_{name}"] = ranks.astype(np.int32)


def _summarise(results: Results, name: str, folds: list[Floats]) -> tuple[Floats, Floats]:
    # Lay the table out as GridSearchCV does, since the order of addition can settle a tie.
    table = np.column_stack(folds)
    with np.errstate(invalid="ignore", over="ignore"):
        mean, deviation = table.mean(axis=1), table.std(axis=1)
    results[f"mean_{name}"], results[f"std_{name}"] = mean, deviation
    return mean, deviation
