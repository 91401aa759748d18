"""A tree as indented text."""

from collections.abc import Iterable
from typing import Any

from fasttree._describe.literals import folded
from fasttree._describe.named import check_integer
from fasttree._describe.wording import Wording
from fasttree.export._foreign import drawable
from fasttree.export._subject import Subject


def export_text(
    decision_tree: Any,
    *,
    feature_names: Iterable[str] | None = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
    show_missing: bool = False,
) -> str:
    """Write a tree as indented text, with a line for each branch and each leaf.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree, or a Pipeline or search that ends in one; or one of scikit-learn's trees.
    feature_names : list of str, optional
        Names to use instead of the fitted ones.
    class_names : list of str, optional
        Names to use instead of the labels, in the order of `classes_`; a list of such lists
        for several outputs.
    max_depth : int or None, default=10
        The depth of the last splits shown, the root's being 0. None shows all.
    spacing : int, default=3
        The width of an indent.
    decimals : int, default=2
        The decimals to show. A threshold gets more if it needs them to part the training values.
    show_weights : bool, default=False
        Show each class's weight in a leaf.
    show_missing : bool, default=False
        Say where missing values go at every split. By default only splits on features that had
        gaps in training say so.

    Returns
    -------
    str
        The lines, each ending in a newline.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, export_text
    >>> model = DecisionTreeClassifier().fit([[1], [2], [None]], ["a", "b", "b"])
    >>> print(export_text(model, feature_names=["size"]), end="")
    |--- size <= 1.50
    |   |--- class: a (100%, 1 row)
    |--- size > 1.50 or missing
    |   |--- class: b (100%, 2 rows)
    """
    check_integer("max_depth", max_depth, optional=True)
    check_integer("spacing", spacing, least=1)
    subject = Subject(drawable(decision_tree), feature_names, class_names, unnamed="feature_{}")
    wording = Wording(subject, decimals, padded=True, show_missing=show_missing)
    lines = []

    def add(depth: int, text: str) -> None:
        indent = "|" + " " * spacing
        first, *rest = folded(text)
        lines.append(f"{indent * depth}|{'-' * spacing} {first}\n")
        lines.extend(f"{indent * (depth + 1)}     {line}\n" for line in rest)

    last = None if max_depth is None else max_depth + 1
    for node, depth, condition, is_open in subject.branches.walk(max_depth=last):
        if condition:
            add(depth - 1, f"{wording.name(condition.feature)} {wording.branch(condition)}")
        if not is_open:
            add(depth, _outcome(wording, node, show_weights))
    return "".join(lines)


def _outcome(wording: Wording, node: int, show_weights: bool) -> str:
    subject = wording.subject
    kind = "value" if subject.classes is None else "class"
    text = f"{kind}: {wording.prediction(node)} ({wording.support(node)})"
    if show_weights and subject.classes is not None:
        lists = (
            f"[{', '.join(map(wording.number, subject.class_weights(node, output)))}]"
            for output in range(subject.tree.n_outputs)
        )
        text = f"weights: {' '.join(lists)} {text}"
    return text if subject.tree.is_leaf[node] else f"truncated branch, {text}"
