"""What the pictures share: their axes, inks, and text that is never read as markup."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

INK = "#222222"
LINE = "#777777"
ACCENT = "#c1121f"

MOST_LEGEND_CLASSES = 30

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes_or_current(ax: "Axes | None") -> "Axes":
    """The caller's axes, or pyplot's current ones."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def add_legend(ax: "Axes", entries: Sequence[tuple[Any, str]], **options: Any) -> "Legend":
    """A legend of (handle, name) pairs."""
    # Names go in afterwards: matplotlib may drop one that starts with an underscore.
    legend = ax.legend([handle for handle, _ in entries], [" "] * len(entries), **options)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **LITERAL)
    return legend
