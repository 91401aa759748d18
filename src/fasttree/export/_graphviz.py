"""A tree in Graphviz's DOT language."""

import html
import os
from collections.abc import Iterable
from typing import IO, Any

from fasttree._core.atomic import write_atomically
from fasttree._describe.captions import INK, Captions, ink_on
from fasttree._describe.literals import one_line
from fasttree._describe.named import check_integer
from fasttree.export._foreign import drawable
from fasttree.export._subject import Subject


def export_graphviz(
    decision_tree: Any,
    out_file: str | os.PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Iterable[str] | None = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool | None = None,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
    event: Any = None,
) -> str | None:
    """Write a tree as a DOT graph, which ``dot -Tsvg`` draws.

    A split's box names its feature and each edge carries its condition. Missing values follow
    the dashed edge.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, or a Pipeline or search that ends in one; or one of scikit-learn's trees.
    out_file : path or text file, optional
        Where to write. By default the graph is returned.
    max_depth : int, optional
        The depth of the last nodes shown. By default all are.
    feature_names, class_names
        As for `export_text`.
    label, impurity, node_ids, proportion, precision, event
        As for `plot_tree`.
    filled : bool, optional
        Colour the boxes as `plot_tree` does. By default only an `event` brings colour.
    leaves_parallel : bool, default=False
        Put all leaves in the last rank.
    rotate : bool, default=False
        Grow from left to right.
    rounded : bool, default=False
        Round the corners of the boxes.
    special_characters : bool, default=False
        Use HTML-like labels, with bold feature names and a true less-or-equal sign.
    fontname : str, default="helvetica"
        The font of all text.
    fill_colors : list of colours, optional
        A matplotlib colour for each class, or one for a regressor. Only with `filled`, and
        it needs matplotlib.

    Returns
    -------
    str or None
        The graph, unless it went to `out_file`.
    """
    check_integer("max_depth", max_depth, optional=True)
    subject = Subject(drawable(decision_tree), feature_names, class_names, unnamed="x[{}]")
    criterion = subject.estimator.criterion if impurity else None
    filled = (event is not None) if filled is None else filled
    colours = fill_colors if filled else None
    code = None if event is None else subject.class_code(event, "event")
    captions = Captions(subject, precision, label, criterion, node_ids, proportion, colours, code)
    as_label = _html_label if special_characters else _plain_label
    style = ", ".join(name for name, is_on in [("filled", filled), ("rounded", rounded)] if is_on)
    font = f'fontname="{_escaped(one_line(fontname))}"'
    lines = ["digraph Tree {", f'node [shape=box, style="{style}", {font}] ;', f"edge [{font}] ;"]
    lines.append(f"graph [ordering=out, rankdir={'LR' if rotate else 'TB'}] ;")
    tree, ends = subject.tree, []
    for node, _, condition, is_open in subject.branches.walk(max_depth=max_depth):
        box = captions.box(node, is_top=node == 0)
        if not is_open:
            ends.append(node)
            if not tree.is_leaf[node]:
                box.append("(...)")
        title = None if tree.is_leaf[node] else captions.wording.name(tree.feature[node])
        fill = _fill(captions.colour(node)) if filled else ""
        lines.append(f"{node} [label={as_label(box, title)}{fill}] ;")
        if condition:
            edge = as_label([f" {line}" for line in captions.edge(condition)], None)
            dashes = ", style=dashed" if condition.missing else ""
            lines.append(f"{tree.parents[node]} -> {node} [label={edge}{dashes}] ;")
    if leaves_parallel:
        lines.append(f"{{rank=same ; {'; '.join(map(str, ends))}}} ;")
    dot = "\n".join([*lines, "}\n"])
    if out_file is None:
        return dot
    if isinstance(out_file, str | os.PathLike):
        write_atomically(out_file, dot.encode())
    else:
        out_file.write(dot)
    return None


def _fill(colour: str) -> str:
    ink = ink_on(colour)
    return f', fillcolor="{colour}"' + ("" if ink == INK else f', fontcolor="{ink}"')


def _escaped(text: str) -> str:
    # Graphviz expands entities, and escapes such as \N, even in quoted labels.
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _plain_label(lines: list[str], title: str | None) -> str:
    text = _escaped("\n".join(lines if title is None else [title, *lines]))
    return '"' + text.replace("\n", "\\n") + '"'


def _html_label(lines: list[str], title: str | None) -> str:
    def escaped(text: str) -> str:
        return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")

    texts = [escaped(line) for line in lines]
    if texts[0].startswith(" &lt;= "):
        texts[0] = texts[0].replace("&lt;=", "&le;", 1)
    if title and title.strip():
        texts.insert(0, f"<b>{escaped(title)}</b>")
    return f"<{'<br/>'.join(texts)}>"
