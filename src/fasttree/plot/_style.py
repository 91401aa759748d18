"""What the pictures share: their axes, inks, and text that is never read as markup."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

LINE = "#777777"
ACCENT = "#c1121f"

_FIRST_CHINESE = "\u2e80"
_CHINESE_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Micro Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "SimHei"),
)


def literal(*texts: str) -> dict[str, Any]:
    """The style of users' texts: no markup, and an installed font for any Chinese."""
    from matplotlib import rcParams
    from matplotlib.font_manager import get_font_names

    family = list(rcParams["font.family"])
    if max("".join(texts), default="") >= _FIRST_CHINESE:
        family += filter(set(get_font_names()).__contains__, _CHINESE_FONTS)
    return {"parse_math": False, "usetex": False, "fontfamily": family}


def axes_or_current(ax: "Axes | None") -> "Axes":
    """The caller's axes, or pyplot's current ones."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def add_legend(
    ax: "Axes", entries: Sequence[tuple[Any, str]], n_points: int = 0, **options: Any
) -> "Legend":
    """A legend of (handle, name) pairs, clear of the points if they are few enough to search."""
    options.setdefault("loc", "best" if n_points < 5000 else "upper right")
    # Names go in afterwards: matplotlib may drop one that starts with an underscore.
    legend = ax.legend([handle for handle, _ in entries], [" "] * len(entries), **options)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **literal(name))
    return legend
