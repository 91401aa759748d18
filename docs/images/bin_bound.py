"""Draws bin_bound.png, beside this file: where a cut can go while it moves through one bin."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

PATH_INK, REGION_INK, CONTOUR_INK = "#222222", "#1f6fb2", "#999999"
BOUND_INK = "#c1121f"

# The node's total weight is 1. The bin is far wider than a real one, so that it can be seen.
N_ROWS, ROW_WEIGHT, WEIGHT_BEFORE = 24, 0.01, 0.2
LEFT = WEIGHT_BEFORE + ROW_WEIGHT * np.arange(N_ROWS + 1)


def term(left, deviation):
    """A channel's part of the gain under Gini or squared error."""
    return deviation**2 / (left * (1 - left))


def path_of(deviations, before):
    """S at each cut, from the bin's first edge to its last."""
    return before + ROW_WEIGHT * np.concatenate([[0], np.cumsum(deviations)])


def parallelogram(in_class, share, path):
    """The edges, and the cuts reached if the class's rows come first or last."""
    own, rest = ROW_WEIGHT * in_class.sum(), ROW_WEIGHT * (~in_class).sum()
    return [
        (LEFT[0], path[0]),
        (LEFT[0] + own, path[-1] + share * rest),
        (LEFT[-1], path[-1]),
        (LEFT[0] + rest, path[0] - share * rest),
    ]


def box(deviations, path):
    """Within half of the most that the absolute deviations can add up to, either way."""
    reach = ROW_WEIGHT * np.sqrt(N_ROWS * (deviations**2).sum())
    low, high = (path[0] + path[-1] - reach) / 2, (path[0] + path[-1] + reach) / 2
    return [(LEFT[0], low), (LEFT[0], high), (LEFT[-1], high), (LEFT[-1], low)]


def draw(ax, title, path, corners):
    """One region, with the path inside it and the contour through its highest corner."""
    left, deviation = np.transpose(corners)
    margin = 0.25 * np.ptp(deviation)
    grid = np.meshgrid(
        np.linspace(LEFT[0] - 0.06, LEFT[-1] + 0.06, 200),
        np.linspace(deviation.min() - margin, deviation.max() + margin, 200),
    )
    peak, best = term(left, deviation).argmax(), term(LEFT, path).argmax()
    bound, gain = term(left[peak], deviation[peak]), term(LEFT[best], path[best])
    levels, beside = bound * np.array([0.05, 0.2, 0.45, 0.7]), LEFT[-1] + 0.035
    contours = ax.contour(*grid, term(*grid), levels, colors=CONTOUR_INK, linewidths=0.7)
    places = [(beside, np.sqrt(level * beside * (1 - beside))) for level in levels]
    ax.clabel(contours, fmt="%.3f", fontsize=8, manual=places)
    ax.contour(*grid, term(*grid), [bound], colors=BOUND_INK, linewidths=1, linestyles="dashed")
    ax.fill(left, deviation, facecolor=(REGION_INK, 0.12), edgecolor=REGION_INK, label="region")
    ax.plot(LEFT, path, ".-", color=PATH_INK, markersize=4, linewidth=1, label="the cut's path")
    ax.plot(LEFT[[0, -1]], path[[0, -1]], "s", color=PATH_INK, label="the bin's edges")
    ax.plot(LEFT[best], path[best], "*", color=PATH_INK, markersize=13, label="best cut")
    ax.plot(left[peak], deviation[peak], "o", color=BOUND_INK, label="highest corner")
    ax.plot([], [], color=CONTOUR_INK, linewidth=0.7, label="contours of the term")
    ax.set(title=f"{title}: best {gain:.3f}, bound {bound:.3f}", xlabel="left weight", ylabel="S")


def main():
    """Both bins hold a best cut that neither edge shows."""
    rng = np.random.default_rng(5)
    figure, (for_class, for_output) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")

    share, in_class = 0.4, rng.random(N_ROWS) < np.linspace(0.95, 0.05, N_ROWS)
    path = path_of(in_class - share, before=0.07)
    draw(for_class, "A class", path, parallelogram(in_class, share, path))

    deviations = rng.normal(np.linspace(1.5, -1.3, N_ROWS))
    path = path_of(deviations, before=0.17)
    draw(for_output, "A real output", path, box(deviations, path))

    entries = for_class.get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)


if __name__ == "__main__":
    main()
