"""Cross-validated score against tree size."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from fasttree._describe.literals import counted, number_text
from fasttree._search import TreeSearchCV
from fasttree.plot._style import ACCENT, LINE, add_legend, axes_or_current, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE = "#0072b2"
MOST_MARKERS = 60


def plot_pruning(search: Any, *, ax: "Axes | None" = None, metric: str | None = None) -> "Axes":
    """Draw a search's mean score and its standard error against tree size, and mark the choice.

    Needs matplotlib, which ``pip install ".[plot]"`` in a clone of fasttree brings.

    Parameters
    ----------
    search : TreeSearchCV
        A fitted search, or a Pipeline that ends in one. A cost-complexity path is drawn as a
        curve, and the candidates of a grid as points, at their mean size over the folds.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    metric : str, optional
        Which of several metrics to show; by default the one that chose.

    Returns
    -------
    matplotlib.axes.Axes
        The axes. Their first new line holds the sizes and the mean scores.
    """
    from matplotlib.ticker import LogLocator, NullFormatter

    while isinstance(search, Pipeline):
        search = search[-1]
    if not isinstance(search, TreeSearchCV):
        raise TypeError(
            "plot_pruning needs a TreeSearchCV, whose results give the size of each tree. "
            f"Got {type(search).__name__} instead."
        )
    check_is_fitted(search)
    results = search.cv_results_
    metric = _chosen_metric(search, metric)
    sizes = results.get("n_leaves", results["mean_n_leaves"])
    means, errors = results[f"mean_test_{metric}"], results[f"sem_test_{metric}"]
    if not np.isfinite(means).any():
        raise ValueError(f"There is nothing to draw: no candidate has a finite mean {metric}.")
    order = np.argsort(sizes, kind="stable")
    x, y, error = sizes[order], means[order], errors[order]

    ax = axes_or_current(ax)
    spread: Any
    if search.param_grid is None:
        (curve,) = ax.plot(x, y, color=CURVE, marker="o" if len(x) <= MOST_MARKERS else "", ms=3)
        spread = ax.fill_between(x, y - error, y + error, color=CURVE, alpha=0.18, linewidth=0)
    else:
        (curve,) = ax.plot(x, y, "o", color=CURVE, ms=4)
        spread = ax.vlines(x, y - error, y + error, color=CURVE, alpha=0.35)
    entries: list[tuple[Any, str]] = [((spread, curve), "mean ± standard error")]
    best = results[f"rank_test_{metric}"].argmin()
    floor = ax.axhline(means[best] - errors[best], color=LINE, linestyle=":", linewidth=1)
    entries.append((floor, "best less one standard error"))
    chosen = getattr(search, "best_index_", None)
    if chosen is not None and np.isfinite(means[chosen]):
        (mark,) = ax.plot(sizes[chosen], means[chosen], "o", ms=10, mew=2, mfc="none", mec=ACCENT)
        leaves = counted(round(float(sizes[chosen])), "leaf", "leaves")
        entries.append((mark, f"chosen: {leaves}, {number_text(float(means[chosen]), 3)}"))

    if np.nanmax(sizes) > 20 * np.nanmin(sizes):
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3) if np.nanmax(sizes) < 3000 else (1,)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.locator_params("x", integer=True)
    ax.set_xlabel("leaves" if "n_leaves" in results else "leaves, mean over the folds")
    name = search.scoring if isinstance(search.scoring, str) else metric
    ax.set_ylabel(f"cross-validated {name}", **literal(name))
    ax.grid(alpha=0.25)
    add_legend(ax, entries, len(x))
    return ax


def _chosen_metric(search: TreeSearchCV, metric: str | None) -> str:
    known = [key.removeprefix("sem_test_") for key in search.cv_results_ if "sem_test_" in key]
    if metric is None:
        return search.refit if isinstance(search.refit, str) and search.refit in known else known[0]
    if metric not in known:
        raise ValueError(f"metric must be one of {known}. Got {metric!r} instead.")
    return metric
