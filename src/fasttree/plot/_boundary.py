"""A tree's regions over one or two features, drawn exactly and not from a grid."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fasttree._core.records import Table
from fasttree._describe.branches import Condition, narrowed
from fasttree._describe.captions import INK, LONGEST_TEXT, MOST_LEGEND_CLASSES, class_colour, tint
from fasttree._describe.literals import NANOSECONDS, counted, one_line, shortened, value_text
from fasttree._input.table import column_of
from fasttree._schema import Feature
from fasttree.export._subject import Subject
from fasttree.plot._style import ACCENT, LINE, add_legend, axes_or_current, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_TICKS = 30

Span = tuple[float, float]


class Scale:
    """One axis: a feature's numbers, with a band of width 1 for each level."""

    def __init__(self, name: str, feature: Feature, numbers: NDArray[Any], seed: int) -> None:
        self.name, self.feature = name, feature
        self.levels = (False, True) if feature.kind == "boolean" else feature.levels
        self.numbers = numbers.astype(float)
        self.drawable = np.isfinite(numbers)
        if self.levels:
            self.drawable &= numbers >= 0
            self.limits = -0.5, len(self.levels) - 0.5
            # Rows of one level would hide each other.
            self.numbers += np.random.default_rng(seed).uniform(-0.3, 0.3, len(numbers))
        else:
            finite = self.numbers[self.drawable]
            least, most = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
            margin = 0.05 * ((most - least) or abs(most) or 1)
            self.limits = least - margin, most + margin

    def spans(self, condition: Condition | None) -> list[Span]:
        """The stretches of the axis that pass a condition."""
        start, stop = self.limits
        if condition is None:
            return [self.limits]
        if not condition.present:
            return []
        if condition.codes is not None:
            codes = condition.codes
            if condition.barred is not None:
                codes = frozenset(range(len(self.levels))) - condition.barred
            # Within a run of consecutive codes, each is the same distance from its position.
            runs = groupby(enumerate(sorted(codes)), lambda pair: pair[1] - pair[0])
            bands = ([code for _, code in run] for _, run in runs)
            return [(band[0] - 0.5, band[-1] + 0.5) for band in bands]
        if condition.low:
            start = max(start, self._edge(condition.low.threshold))
        if condition.high:
            stop = min(stop, self._edge(condition.high.threshold))
        return [(start, stop)] if start < stop else []

    def _edge(self, threshold: float) -> float:
        return math.floor(threshold) + 0.5 if self.levels else threshold

    def label(self, axis: Any) -> None:
        """Name a matplotlib axis, and write its ticks in the user's values."""
        axis.set_label_text(one_line(self.name), **literal(self.name))
        ticks: Any = range(0, len(self.levels), 1 + len(self.levels) // MOST_TICKS)
        texts = shortened([*map(value_text, self.levels)], LONGEST_TEXT)[:: ticks.step]
        if self.feature.unit is not None:
            ticks, texts = self._time_ticks()
        if texts:
            slant = axis.axis_name == "x" and sum(map(len, texts)) > 40
            style = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if slant else {}
            axis.set_ticks(ticks, texts, **literal(*texts), **style)

    def _time_ticks(self) -> tuple[NDArray[np.float64], list[str]]:
        """About five ticks, at whole days, hours, minutes or seconds if the span allows."""
        feature, (start, stop) = self.feature, self.limits
        tick = NANOSECONDS[str(feature.unit)]
        sizes = (seconds * 1e9 / tick for seconds in (86_400, 3600, 60, 1, 1e-3))
        size = int(next((each for each in sizes if 1 <= each <= (stop - start) / 3), 1))
        step = size * max(round((stop - start) / size / 5), 1)
        to_first_whole = -(math.ceil(start) + feature.origin) % size
        ticks = np.ceil(np.arange(start + to_first_whole, stop, step))
        return ticks, [value_text(feature.value(tick)) for tick in ticks]


def plot_decision_boundary(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    ax: "Axes | None" = None,
    feature_names: Iterable[str] | None = None,
    class_names: Any = None,
    target: int | None = None,
) -> "Axes":
    """Draw each leaf's exact rectangle under the rows of X, or a step curve over one feature.

    The tree may be fitted on any number of features, but must split on at most two. Rows with a
    missing, infinite or unseen value have no place on the axes, and a note counts them.
    Needs matplotlib, which ``pip install ".[plot]"`` in a clone of fasttree brings.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one. The axes are the features as the
        tree receives them.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The points, which also set the limits of the axes.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
        Their labels or values; by default the predicted ones.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default the current axes.
    feature_names, class_names
        As for `export_text`.
    target : int, optional
        Which output to show, if there are several.

    Returns
    -------
    matplotlib.axes.Axes
        The axes. Their first new collection is the rectangles, or their new line the step curve,
        and their last collection is the points.
    """
    subject = Subject(model, feature_names, class_names, unnamed="x[{}]")
    output = subject.chosen_output(target)
    indices = _axis_features(subject)
    table = subject.estimator._read(subject.transform(X))
    scales = [
        Scale(subject.names[index], subject.features[index], column_of(table, index), index)
        for index in indices
    ]
    outcomes = _outcomes(subject, table, y, output)
    tiles = list(_tiles(subject, indices, scales))
    if len(scales) == 1 and subject.classes is not None:
        classes = Feature(kind="nominal", levels=tuple(subject.class_names[output]))
        scales.append(Scale("class", classes, outcomes, indices[0] + 1))
        tiles = [(node, (*spans, scales[1].limits)) for node, spans in tiles]
    drawable = np.logical_and.reduce([scale.drawable for scale in scales])
    points = [scale.numbers[drawable] for scale in scales]

    ax = axes_or_current(ax)
    if len(scales) == 1:
        _draw_steps(ax, subject, output, tiles, points[0], outcomes[drawable])
    else:
        _draw_rectangles(ax, subject, output, tiles, points, outcomes[drawable])
        ax.set_ylim(scales[1].limits)
    ax.set_xlim(scales[0].limits)
    for scale, axis in zip(scales, (ax.xaxis, ax.yaxis), strict=False):
        scale.label(axis)
    if n_hidden := int((~drawable).sum()):
        note = f"not shown: {counted(n_hidden, 'row')}, missing or off the axes"
        text = ax.text(0.98, 0.02, note, transform=ax.transAxes, ha="right", size="small", zorder=6)
        text.set_bbox({"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1.5})
    return ax


def _axis_features(subject: Subject) -> list[int]:
    tree = subject.tree
    if tree.n_features <= 2:
        return list(range(tree.n_features))
    used: list[int] = np.unique(tree.feature[~tree.is_leaf]).tolist()
    if len(used) > 2:
        raise ValueError(
            f"A boundary has room for two features, but this tree splits on {len(used)}. "
            "Fit a tree on the two that you want to see."
        )
    return used or [0]


def _outcomes(subject: Subject, table: Table, y: Any, output: int) -> NDArray[Any]:
    """Each row's value or class code; -1 for a label that the tree does not know."""
    tree = subject.tree
    if y is None:
        predictions: Any = tree.value[:, :, 0] if subject.classes is None else tree.winners
        return np.asarray(predictions[tree.route(table), output])
    given = np.asarray(y)
    if given.shape[:1] != (table.n_rows,) or given.size != table.n_rows * tree.n_outputs:
        raise ValueError(
            f"y has shape {given.shape}, but X has {counted(table.n_rows, 'row')} and the tree "
            f"has {counted(tree.n_outputs, 'output')}."
        )
    given = given.reshape(table.n_rows, -1)[:, output]
    if subject.classes is None:
        return given.astype(float)
    codes = {label: code for code, label in enumerate(subject.classes[output])}
    return np.array([codes.get(label, -1) for label in given])


Tile = tuple[int, tuple[Span, ...]]


def _tiles(subject: Subject, indices: list[int], scales: list[Scale]) -> Iterator[Tile]:
    """The pieces of the axes, each with the node at which its rows end."""
    for (node, _, _, is_open), region in subject.branches.regions():
        if is_open and not subject.tree.nodes["stops_unseen"][node]:
            continue
        ending = narrowed(region, _no_branch(subject, node)) if is_open else region
        sides = (s.spans(ending.get(index)) for index, s in zip(indices, scales, strict=True))
        yield from ((node, spans) for spans in product(*sides))


def _no_branch(subject: Subject, node: int) -> Condition:
    """The levels that no branch of a split takes."""
    passed = [condition for _, condition in subject.branches.of(node)]
    taken = frozenset[int]().union(*(each.codes or () for each in passed))
    return Condition(passed[0].feature, missing=False, codes=frozenset(), barred=taken)


def _marker_size(n_points: int) -> float:
    return float(np.clip(6000 / max(n_points, 1), 2, 26))


def _draw_steps(
    ax: "Axes", subject: Subject, output: int, tiles: list[Tile], x: Any, y: Any
) -> None:
    tiles = sorted(tiles, key=lambda tile: tile[1])
    edges = [edge for _, (span,) in tiles for edge in span]
    values = subject.tree.value[[node for node, _ in tiles], output, 0].repeat(2)
    (curve,) = ax.plot(edges, values, color=ACCENT, linewidth=2)
    ax.scatter(x, y, s=_marker_size(len(x)), color=LINE, alpha=0.6, linewidths=0)
    ax.set_ylabel("value")
    add_legend(ax, [(curve, "prediction")], len(x))


def _draw_rectangles(
    ax: "Axes", subject: Subject, output: int, tiles: list[Tile], points: list[Any], outcomes: Any
) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import Normalize, to_rgba_array
    from matplotlib.lines import Line2D

    corners = [[(x0, y0), (x1, y0), (x1, y1), (x0, y1)] for _, ((x0, x1), (y0, y1)) in tiles]
    regions = PolyCollection(corners, edgecolors="white", linewidths=0.8 if len(tiles) < 200 else 0)
    ax.add_collection(regions, autolim=False)
    nodes = [node for node, _ in tiles]
    size = _marker_size(len(outcomes))
    dots: dict[str, Any] = {"s": size, "edgecolors": INK, "linewidths": size / 50}
    if subject.classes is None:
        values, norm = subject.tree.value[nodes, output, 0], Normalize()
        norm.autoscale(np.concatenate([values, outcomes[np.isfinite(outcomes)]]))
        regions.set(array=values, norm=norm)
        ax.scatter(points[0], points[1], c=outcomes, norm=norm, **dots)
        ax.figure.colorbar(regions, ax=ax, label="value")
        return
    names = shortened([*map(one_line, subject.class_names[output])], LONGEST_TEXT)
    colours = [class_colour(code) for code in range(len(names))]
    fills = to_rgba_array([tint(colour, 0.3) for colour in colours])
    regions.set_facecolor(fills[subject.tree.winners[nodes, output]].tolist())
    ax.scatter(points[0], points[1], c=to_rgba_array([*colours, LINE])[outcomes], **dots)
    if len(names) <= MOST_LEGEND_CLASSES:
        entries = [
            (Line2D([], [], marker="o", linestyle="", color=colour, mec=INK, mew=0.5), name)
            for colour, name in zip(colours, names, strict=True)
        ]
        add_legend(ax, entries, len(outcomes))
