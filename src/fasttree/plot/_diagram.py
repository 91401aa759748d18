"""Drawing a tree's boxes and edges at full size, on a canvas that grows to hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Annotation
from matplotlib.textpath import text_to_path

from fasttree._describe.branches import Visit
from fasttree._describe.captions import INK, Captions, ink_on, wrapped
from fasttree.plot._layout import tidy_centres
from fasttree.plot._style import ACCENT, LINE, add_legend, literal

# Lengths are in font sizes.
PADDING = 0.4  # inside a box
GAP = 0.7  # between neighbours
STEM = 0.9  # the bare line on either side of a label
MOST_STRETCH = 1.4  # the most by which a small tree spreads out to fill large axes

DASHES = (0, (3, 2))

# A raster fits each glyph to whole pixels, so a text's size depends on the dpi at which it is
# saved, which is not known yet. A glyph may gain half a pixel: at 60 dpi, this many points.
GLYPH_SLACK = 0.5 * 72 / 60
LINE_HEIGHT = 1.25  # in font sizes, before that slack


@dataclass
class Diagram:
    """Some nodes of a tree, in pre-order.

    Each node is a column of up to three texts: the condition that leads to it, its box, and the
    feature that it tests. The nodes of one depth share a band, and edges turn between the bands,
    so nothing can cross a text.
    """

    ax: Axes
    captions: Captions
    visits: list[Visit]
    highlighted: set[int]
    fontsize: float
    filled: bool
    rounded: bool

    def draw(self, note: str | None) -> list[Annotation]:
        """Draw everything, and return the texts with the boxes first."""
        self.ax.set_axis_off()
        tree, em = self.captions.subject.tree, self.fontsize
        position = {visit.node: index for index, visit in enumerate(self.visits)}
        parents = [position.get(int(tree.parents[visit.node]), -1) for visit in self.visits]
        depths = np.array([visit.depth for visit in self.visits])
        n_shown = np.bincount(parents[1:], minlength=len(parents)).tolist()
        columns = [
            (self._condition(visit), self._box(visit), self._question(visit, n_children))
            for visit, n_children in zip(self.visits, n_shown, strict=True)
        ]
        # The axes of `sizes` are the node, the text in its column, and width or height.
        sizes = np.array([[_room(text) for text in column] for column in columns])
        sizes[:, 1] += 2 * PADDING * em
        x = tidy_centres(parents, (sizes[:, :, 0].max(axis=1) + GAP * em).tolist())

        # The height of each band, above and below the top of its boxes.
        above, below = np.zeros((2, depths.max() + 1))
        np.maximum.at(above, depths, sizes[:, 0, 1] + np.where(depths > 0, 2 * STEM * em, 0))
        np.maximum.at(below, depths, sizes[:, 1:, 1].sum(axis=1) + 1.5 * STEM * em)
        tops = (np.cumsum(above + below) - below)[depths]  # measured downwards
        for (condition, box, question), centre, top, size in zip(
            columns, x, tops, sizes, strict=True
        ):
            offsets = (STEM * em, -PADDING * em, -size[1, 1] - STEM * em / 2)
            for text, offset in zip((condition, box, question), offsets, strict=True):
                if text is not None:
                    text.xy, text.xyann = (centre, top), (0, offset)
        self._draw_edges(parents, x, tops, tops - above[depths])
        self._fit_canvas((x + sizes[:, :, 0].max(axis=1) / 2).max(), (above + below).sum(), note)
        return [text for part in (1, 2, 0) for column in columns if (text := column[part])]

    def _text(self, lines: Sequence[str], **style: Any) -> Annotation:
        backing = {"boxstyle": "square,pad=0.12", "facecolor": "white", "edgecolor": "none"}
        style = {"va": "top", "color": INK, "bbox": backing, **literal(*lines), **style}
        return self.ax.annotate(
            "\n".join(lines),
            (0, 0),
            (0, 0),
            textcoords="offset points",
            ha="center",
            fontsize=self.fontsize,
            annotation_clip=False,
            in_layout=False,
            **style,
        )

    def _condition(self, visit: Visit) -> Annotation | None:
        if visit.condition is None:
            return None
        colour = ACCENT if visit.node in self.highlighted else INK
        return self._text(self.captions.edge(visit.condition), va="bottom", color=colour)

    def _box(self, visit: Visit) -> Annotation:
        lit = visit.node in self.highlighted
        fill = self.captions.colour(visit.node) if self.filled else "#ffffff"
        frame = {
            "boxstyle": f"{'round' if self.rounded else 'square'},pad={PADDING}",
            "facecolor": fill,
            "edgecolor": ACCENT if lit else LINE,
            "linewidth": 2.2 if lit else 0.8,
        }
        lines = self.captions.box(visit.node, is_top=visit.depth == 0)
        return self._text(lines, bbox=frame, color=ink_on(fill))

    def _question(self, visit: Visit, n_shown: int) -> Annotation | None:
        tree = self.captions.subject.tree
        if tree.is_leaf[visit.node]:
            return None
        if not visit.is_open:
            return self._text([f"(...) node {visit.node}"], color=LINE)
        lines = wrapped(self.captions.wording.name(tree.feature[visit.node]))
        if n_shown < (n_branches := len(tree.children(visit.node))):
            lines.append(f"({n_shown} of {n_branches} branches)")
        return self._text(lines, fontweight="bold")

    def _size(self, artist: Any) -> tuple[float, float]:
        """An artist's width and height in points."""
        if artist is None:
            return 0.0, 0.0
        extent, scale = artist.get_window_extent(), 72 / self.ax.figure.dpi
        return extent.width * scale, extent.height * scale

    def _draw_edges(self, parents: list[int], x: Any, tops: Any, turns: Any) -> None:
        lines, styles = [], []
        for child, parent in enumerate(parents[1:], 1):
            node, _, condition, _ = self.visits[child]
            lit = node in self.highlighted
            fork = (x[parent], turns[child])
            # Lines start behind the boxes, so they stay attached if the axes are resized.
            lines += [[(x[parent], tops[parent]), fork]]
            lines += [[fork, (x[child], turns[child]), (x[child], tops[child])]]
            styles += [(lit, False), (lit, bool(condition and condition.missing))]
        for lit, dashed in sorted(set(styles)):
            edges = LineCollection(
                [line for line, style in zip(lines, styles, strict=True) if style == (lit, dashed)],
                colors=ACCENT if lit else LINE,
                linewidths=2.2 if lit else 1.0,
                linestyles=[DASHES if dashed else "solid"],
                clip_on=False,
            )
            self.ax.add_collection(edges, autolim=False)

    def _legend_entries(self) -> list[tuple[Any, str]]:
        prefix = "y0: " if self.captions.subject.tree.n_outputs > 1 else ""
        colours = self.captions.key([visit.node for visit in self.visits]) if self.filled else []
        entries: list[tuple[Any, str]] = [
            (Patch(facecolor=colour, edgecolor=LINE), prefix + name) for colour, name in colours
        ]
        if any(visit.condition and visit.condition.missing for visit in self.visits):
            entries.append((Line2D([], [], color=LINE, linestyle=DASHES), "missing values"))
        if self.highlighted:
            entries.append((Line2D([], [], color=ACCENT, linewidth=2.2), "the row's path"))
        return entries

    def _fit_canvas(self, width: float, height: float, note: str | None) -> None:
        """Add the legend and the note, and grow the figure until a data unit is a point or more."""
        ax, em = self.ax, self.fontsize
        legend = footer = None
        if entries := self._legend_entries():
            legend = add_legend(
                ax, entries, loc="upper center", ncols=6, fontsize=em, frameon=False, borderpad=0
            )
            legend.set_in_layout(False)
        if note:
            footer = ax.text(0.5, 0, note, ha="center", va="bottom", transform=ax.transAxes)
            footer.set(fontsize=em, color=INK, fontstyle="italic", in_layout=False)
        (legend_width, header), (note_width, foot) = self._size(legend), self._size(footer)
        needed = np.array([max(width, legend_width, note_width), header + height + foot]) + 2 * em

        figure = ax.figure.figure
        assert figure is not None
        if engine := figure.get_layout_engine():
            engine.execute(figure)  # the room that the axes have is known only afterwards
        elif figure.axes == [ax] and ax.get_subplotspec():
            # Margins that grew with the figure would be vast. This one leaves room for a title.
            tall = max(figure.get_figheight() * 72, needed[1] + 30)
            ax.set_position((0, 0, 1, 1 - 30 / tall))
        if (growth := needed / self._size(ax)).max() > 1:
            figure.set_size_inches(figure.get_size_inches() * np.maximum(growth, 1))
        span = np.maximum(needed, np.array(self._size(ax)) / MOST_STRETCH)
        ax.set_xlim((width - span[0]) / 2, (width + span[0]) / 2)
        top = -header - 1.5 * em
        ax.set_ylim(top + span[1], top)


def _room(text: Annotation | None) -> tuple[float, float]:
    """The width and height in points that hold a text, whatever the figure's dpi."""
    if text is None:
        return 0.0, 0.0
    font, lines = text.get_fontproperties(), text.get_text().split("\n")
    width = max(
        text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]
        + GLYPH_SLACK * len(line)
        for line in lines
    )
    return width, len(lines) * (LINE_HEIGHT * font.get_size_in_points() + GLYPH_SLACK)
