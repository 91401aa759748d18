"""What a picture of a tree says in each box, and in which colour."""

import colorsys
import math
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fasttree._describe.branches import Condition
from fasttree._describe.literals import folded, remembered
from fasttree._describe.named import NamedTree
from fasttree._describe.wording import Wording, percent, shares_text

MOST_LEVELS = 30  # on one edge
LONGEST_TEXT = 40  # characters of one level or class
MOST_CLASSES = 4  # in one box
MOST_LEGEND_CLASSES = 30
WRAP_WIDTH = 22

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
_PALETTE = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#f0e442", "#d55e00", "#0072b2")
VALUE_COLOUR = "#4a9fd8"
EVENT_COLOUR = "#f0803c"  # light enough for dark text
INK = "#222222"
STRONGEST = 0.75  # the tint of these colours in a pure node
PALEST = 0.16  # the share of that tint that is left where the classes tie

_IMPURITY_NAMES = {
    "information_gain": "entropy",
    "gain_ratio": "entropy",
    "quantile": "pinball_loss",
}


def class_colour(code: int) -> str:
    """A class's colour. Past the palette, golden-ratio steps keep neighbouring hues apart."""
    if code < len(_PALETTE):
        return _PALETTE[code]
    return _hex(colorsys.hsv_to_rgb(code * 0.618034 % 1, 0.35 + 0.15 * (code % 3), 0.85))


@remembered
def tint(colour: str, strength: float) -> str:
    """A colour mixed with white."""
    strength = float(strength)  # a NumPy scalar rounds several times slower
    return _hex(tuple(1 - strength * (1 - part / 255) for part in bytes.fromhex(colour[1:])))


@remembered
def ink_on(fill: str) -> str:
    """The colour of text that can be read on a fill."""
    red, green, blue = bytes.fromhex(fill[1:])
    luma = (0.299 * red + 0.587 * green + 0.114 * blue) / 255
    return INK if luma > 0.45 else "#ffffff"


def against(share: float, usual: float) -> float:
    """A share on a scale that keeps 0 and 1, and on which the usual share is a half.

    Its odds are divided by the usual odds. Where 5% is usual, 1% gives 0.16 and 25% gives 0.86,
    so that the nodes of a rare class spread over the whole scale.
    """
    more, less = share * (1 - usual), usual * (1 - share)
    return more / (more + less) if more + less else share


def _hex(parts: tuple[float, ...]) -> str:
    return "#" + bytes(round(255 * part) for part in parts).hex()


def wrapped(text: str) -> list[str]:
    """Text as short lines, broken inside a name only if that is long. Long text gets wider."""
    if len(text) <= WRAP_WIDTH and text == text.strip():
        return [text]
    width = max(WRAP_WIDTH, round(2 * math.sqrt(len(text))))
    wrapper = textwrap.TextWrapper(2 * width, break_long_words=False, break_on_hyphens=False)
    return [part for line in folded(text, width) for part in wrapper.wrap(line) or [line]]


@dataclass
class Captions:
    """The contents of a picture's boxes. The options are those of scikit-learn's pictures."""

    subject: NamedTree
    decimals: int
    label: str = "all"
    criterion: str | None = None  # whose impurity to show, if any
    node_ids: bool = False
    proportion: bool = False
    fill_colors: Any = None  # matplotlib's colours, one for each class of the first output
    event: int | None = None  # the code of the first output's class whose rate to show

    def __post_init__(self) -> None:
        self.wording = Wording(
            self.subject, self.decimals, most_levels=MOST_LEVELS, longest_text=LONGEST_TEXT
        )
        if self.label not in ("all", "root", "none"):
            raise ValueError(f"label must be 'all', 'root' or 'none'. Got {self.label!r} instead.")
        n_classes = self.subject.tree.n_classes[0]
        if self.fill_colors is not None and len(self.fill_colors) != n_classes:
            raise ValueError(
                f"fill_colors has {len(self.fill_colors)} elements but tree has {n_classes} "
                "classes. Give one colour for each class, or one in all for a regressor."
            )

    def edge(self, condition: Condition) -> list[str]:
        """The lines beside a branch."""
        return wrapped(self.wording.branch(condition))

    def box(self, node: int, *, is_top: bool) -> list[str]:
        """The lines in a node's box: its prediction or the event's rate, then the evidence."""
        counts = self.subject.tree.n_node_samples
        rows = percent(counts[node] / counts[0]) if self.proportion else counts.item(node)
        fields = [self._outcome(node), ("samples", str(rows))]
        if self.criterion:
            name = _IMPURITY_NAMES.get(self.criterion, self.criterion)
            fields.append((name, self.wording.number(self.subject.tree.impurity[node])))
        labelled = self.label == "all" or (self.label == "root" and is_top)
        lines = [f"{name} = {text}" if labelled else text for name, text in fields]
        if self.criterion and labelled and len(lines[-1]) > WRAP_WIDTH:
            lines[-1:] = lines[-1].rsplit(" ", 1)  # or this line alone would set the box's width
        lines[:1] = wrapped(lines[0])
        outputs = range(len(self.subject.class_names))
        amounts = [line for output in outputs for line in self._class_lines(node, output)]
        if amounts and self.subject.is_weighted:
            lines.append("weighted:")
        lines += amounts
        return [f"node #{node}" if labelled else f"#{node}", *lines] if self.node_ids else lines

    def _outcome(self, node: int) -> tuple[str, str]:
        if self.event is not None:
            return self._event_name(self.event), percent(self.subject.shares(node)[self.event])
        prediction = self.wording.prediction(node)
        if self.subject.classes is None:
            return "value", prediction
        if self.subject.is_smoothed and not self.proportion:  # counts would not give this share
            shares = self.subject.tree.value[node].max(axis=1).tolist()
            return "class", f"{prediction} ({shares_text(shares, weighted=False)})"
        return "class", prediction

    def _event_name(self, event: int) -> str:
        return f"P({self.wording.class_name(0, event)})"

    def _class_lines(self, node: int, output: int) -> list[str]:
        # The amounts are a list, since NumPy is slow on so few numbers.
        if self.proportion:
            amounts = self.subject.shares(node, output).tolist()
        else:
            amounts = self.subject.class_weights(node, output)
        present = (code for code, amount in enumerate(amounts) if amount)
        largest = sorted(present, key=amounts.__getitem__, reverse=True)
        listed = largest if len(largest) <= MOST_CLASSES else largest[: MOST_CLASSES - 1]
        entries = [
            (self.wording.class_name(output, each), amounts[each]) for each in sorted(listed)
        ]
        if others := largest[len(listed) :]:
            entries.append((f"{len(others)} others", sum(amounts[code] for code in others)))
        prefix = f"y{output} " if self.subject.tree.n_outputs > 1 else ""
        write = percent if self.proportion else self.wording.number
        return [f"{prefix}{name}: {write(amount)}" for name, amount in entries]

    @cached_property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest value of the first output."""
        values = self.subject.tree.value[:, 0, 0]
        return float(values.min()), float(values.max())

    @cached_property
    def palette(self) -> list[str]:
        """The fill of a pure node of each class of the first output, or of the greatest value."""
        if self.fill_colors is not None:
            from matplotlib.colors import to_hex

            return [to_hex(colour) for colour in self.fill_colors]
        if self.subject.classes is None:
            return [VALUE_COLOUR]
        n_classes = self.subject.tree.n_classes[0]
        if self.event is not None:
            return [EVENT_COLOUR] * n_classes
        return [tint(class_colour(code), STRONGEST) for code in range(n_classes)]

    def colour(self, node: int) -> str:
        """A node's fill: by the first output's value, the event's rate, or the leading class."""
        shares = self.subject.shares(node)
        if self.subject.classes is None:
            least, most = (each / 2 for each in self.value_range)  # halves cannot overflow
            return tint(self.palette[0], (shares[0] / 2 - least) / ((most - least) or 1))
        if self.event is not None:
            return self._event_colour(self.event, shares[self.event])
        code, lead = self._leader(node)
        return tint(self.palette[code], PALEST + (1 - PALEST) * lead)

    def key(self, nodes: list[int]) -> list[tuple[str, str]]:
        """The fills that explain a picture of these nodes, each with its meaning."""
        wording, palette, usual = self.wording, self.palette, self.subject.shares(0)
        if self.subject.classes is None:
            least, most = map(wording.number, self.value_range)
            return [("#ffffff", least), (palette[0], most)]
        if self.event is not None:
            name = self._event_name(self.event)
            return [
                (self._event_colour(self.event, rate), f"{name} = {percent(rate)}")
                for rate in sorted({0, usual[self.event], 1})
            ]
        leaders = [self._leader(node)[0] for node in nodes]
        codes = range(len(palette)) if len(palette) <= MOST_LEGEND_CLASSES else sorted({*leaders})
        if leaders == self.subject.tree.winners[nodes, 0].tolist():
            return [(palette[code], wording.class_name(0, code)) for code in codes]
        # Some box is not in its predicted class's colour, so say what the colours compare with.
        return [
            (palette[code], f"{wording.class_name(0, code)} > {percent(usual[code])}")
            for code in codes
        ]

    def _event_colour(self, event: int, rate: float) -> str:
        return tint(self.palette[event], against(rate, self.subject.shares(0)[event]))

    def _leader(self, node: int) -> tuple[int, float]:
        """The class that colours a node, and its lead from 0 to 1.

        Of two classes it is the one that is commoner than at the root, since a rare class may be
        predicted nowhere. For an even root that is the predicted class.
        """
        shares, winner = self.subject.shares(node), int(self.subject.tree.winners[node, 0])
        if len(shares) == 2:
            lead = 2 * against(shares[winner], self.subject.shares(0)[winner]) - 1
            return (winner if lead >= 0 else 1 - winner), abs(lead)
        second, first = np.sort(np.append(shares, 0))[-2:]
        return winner, first - second
