"""A tree as the collapsible outline that a notebook shows."""

from html import escape

from fasttree._describe.captions import Captions
from fasttree._describe.literals import counted
from fasttree._describe.named import NamedTree

MOST_ENDS = 64
MOST_DEPTH = 20
UNFOLDED_DEPTH = 4

# Inline styles survive the viewers that strip style sheets. Text keeps the theme's colour.
_INDENT = "margin-left:.35em;padding-left:1.1em;border-left:1px solid #8886"
_BADGE = "color:#111;padding:0 .45em;border:1px solid #8886;border-radius:.35em"
_FAINT = "opacity:.7"


def inert(text: str) -> str:
    """Text as HTML. A dollar gets its own span, or MathJax would typeset what lies between two."""
    return escape(text).replace("$", "<span>$</span>")


def to_html(subject: NamedTree, title: str) -> str:
    """The top of a fitted tree as HTML, without scripts."""
    captions = Captions(subject, decimals=3)
    tree, wording = subject.tree, captions.wording
    shown = subject.branches.top(0, MOST_ENDS, MOST_DEPTH)
    size = f"{counted(tree.n_leaves, 'leaf', 'leaves')}, depth {tree.max_depth}"
    if len(shown) < tree.node_count:
        size += f"; showing the top {len(shown)} of {tree.node_count} nodes"
    parts = [
        '<div style="font-family:sans-serif;line-height:1.7;text-align:left">',
        f'<div><code>{escape(title)}</code> <span style="{_FAINT}">{size}</span></div>',
    ]
    n_unclosed = 0
    for node, depth, condition, is_open in subject.branches.walk(among=shown):
        parts.append("</div></details>" * (n_unclosed - depth))
        n_unclosed = depth + 1 if is_open else depth
        branch = "all rows"
        if condition:
            name, test = wording.name(condition.feature), wording.branch(condition)
            branch = f"<b>{inert(name)}</b> {inert(test)}"
        line = (
            f'{branch} <span style="{_BADGE};background:{captions.colour(node)}">'
            f"{inert(wording.prediction(node))}</span> "
            f'<span style="{_FAINT}">{escape(wording.support(node))}</span>'
        )
        if is_open:
            parts.append(
                f"<details{' open' if depth < UNFOLDED_DEPTH else ''}>"
                f'<summary style="display:list-item">{line}</summary><div style="{_INDENT}">'
            )
        else:
            parts.append(f"<div>{line}{'' if tree.is_leaf[node] else ' &hellip;'}</div>")
    return "".join([*parts, "</div></details>" * n_unclosed, "</div>"])
