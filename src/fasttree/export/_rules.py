"""A tree as a list of rules, one a leaf."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals as nw

from fasttree._describe.literals import LINE_WIDTH, folded, number_text, one_line
from fasttree._describe.named import one_or_all
from fasttree._describe.wording import Wording, shares_text
from fasttree.export._subject import Subject


class Rule(NamedTuple):
    """One leaf of a tree.

    Attributes
    ----------
    leaf : int
        The id that `apply` gives.
    conditions : tuple of str
        What a row must satisfy to reach the leaf: one condition for each feature on its path.
    n_rows : int
        The number of training rows in the leaf.
    prediction : label or float
        What `predict` gives; a tuple for several outputs.
    probability : float or None
        The predicted class's share of the leaf's weight; a tuple for several outputs, and None
        for regression.
    """

    leaf: int
    conditions: tuple[str, ...]
    n_rows: int
    prediction: Any
    probability: Any

    def __str__(self) -> str:
        support = f"n = {self.n_rows}"
        if self.probability is None:
            outcome = ", ".join(number_text(each, 3) for each in _each(self.prediction))
        else:
            outcome = ", ".join(one_line(str(each)) for each in _each(self.prediction))
            weighted = isinstance(self, WeightedRule)
            support = f"{shares_text(_each(self.probability), weighted=weighted)}, {support}"
        head = f"leaf {self.leaf}: {outcome} ({support})"
        if not self.conditions:
            return f"{head} always"
        line = f"{head} if {' and '.join(self.conditions)}"
        if len(line) <= LINE_WIDTH:
            return line
        clauses = ("\n          ".join(folded(each)) for each in self.conditions)
        return f"{head}\n     if " + "\n    and ".join(clauses)


class WeightedRule(Rule):
    """A `Rule` whose probability is a share of the leaf's weight, and not of its rows."""

    __slots__ = ()


class RuleList(list[Rule]):
    """The rules of a tree, in the order of its branches: a list that prints as text."""

    def __repr__(self) -> str:
        return "\n".join(map(str, self))

    def to_frame(self, library: Any = "pandas") -> Any:
        """Return a table with a row for each rule, and its conditions joined by "and".

        Parameters
        ----------
        library : {"pandas", "polars", "pyarrow"}, default="pandas"
            The kind of table.

        Returns
        -------
        data frame
            The fields of `Rule`. With several outputs, `prediction` and `probability` become
            `prediction_0`, `prediction_1` and so on. Regression has no `probability`.
        """
        columns: dict[str, Any] = {
            "leaf": [rule.leaf for rule in self],
            "conditions": [" and ".join(rule.conditions) for rule in self],
            "n_rows": [rule.n_rows for rule in self],
        }
        for field in ("prediction", "probability"):
            outputs = list(zip(*(_each(getattr(rule, field)) for rule in self), strict=True))
            for index, values in enumerate(outputs):
                if values[0] is not None:
                    columns[f"{field}_{index}" if len(outputs) > 1 else field] = list(values)
        return nw.from_dict(columns, backend=library).to_native()


def _each(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def export_rules(
    model: Any,
    *,
    feature_names: Iterable[str] | None = None,
    decimals: int = 3,
    show_missing: bool = False,
) -> RuleList:
    """List a tree's leaves, each with the merged conditions that lead to it.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one.
    feature_names : list of str, optional
        Names to use instead of the fitted ones.
    decimals : int, default=3
        The decimals of a threshold. It gets more if it needs them to part the training values.
    show_missing : bool, default=False
        Say wherever a missing value passes. By default only conditions on features that had
        gaps in training say so.

    Returns
    -------
    RuleList
        A `Rule` for each leaf. The list prints as text, and has a `to_frame` method.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, export_rules
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["a", "b", "a"])
    >>> export_rules(model, feature_names=["size"])
    leaf 1: a (100%, n = 1) if size <= 1.5
    leaf 3: b (100%, n = 1) if 1.5 < size <= 2.5
    leaf 4: a (100%, n = 1) if size > 2.5
    """
    subject = Subject(model, feature_names)
    wording = Wording(subject, decimals, show_missing=show_missing)
    rules, tree = RuleList(), subject.tree
    rule = WeightedRule if subject.is_weighted else Rule
    for (node, _, _, is_open), conditions in wording.paths():
        if not is_open:
            rules.append(
                rule(
                    node,
                    conditions,
                    int(tree.n_node_samples[node]),
                    one_or_all(subject.predictions(node)),
                    subject.classes and one_or_all(tree.value[node].max(axis=1).tolist()),
                )
            )
    return rules
