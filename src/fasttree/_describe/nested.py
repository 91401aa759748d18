"""A tree as the nested dictionaries of the textbooks."""

from typing import Any

from fasttree._describe.branches import Condition
from fasttree._describe.named import NamedTree, one_or_all
from fasttree._describe.wording import Wording


def to_dict(subject: NamedTree) -> Any:
    """`{feature: {branch: subtree or prediction}}`, or the prediction of a lone leaf."""
    wording = Wording(subject, decimals=3)
    open_splits: list[dict[Any, Any]] = [{}]
    for node, depth, condition, is_open in subject.branches.walk():
        del open_splits[depth + 1 :]
        key = None if condition is None else _key(wording, condition)
        if is_open:
            open_splits.append({})
            open_splits[depth][key] = {subject.names[subject.tree.feature[node]]: open_splits[-1]}
        else:
            open_splits[depth][key] = one_or_all(subject.predictions(node))
    return open_splits[0][None]


def _key(wording: Wording, condition: Condition) -> Any:
    """The level of a branch that has just one, None for missing values, or else its words."""
    if not condition.present:
        return None
    codes = list(condition.codes or ())
    if len(codes) == 1 and not condition.missing and wording.subject.tree.multiway:
        return wording.subject.features[condition.feature].levels[codes[0]]
    return wording.branch(condition)
