"""A tree as a list of rules, one a leaf."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals as nw

from fasttree._describe.literals import LINE_WIDTH, folded, number_text, one_line
from fasttree._describe.named import one_or_all
from fasttree._describe.wording import Wording, shares_text
from fasttree.export._foreign import drawable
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
        return _rule_text(f"leaf {self.leaf}: {outcome} ({support})", self.conditions)


class WeightedRule(Rule):
    """A `Rule` whose probability is a share of the leaf's weight, and not of its rows."""

    __slots__ = ()


class EventRule(NamedTuple):
    """One leaf of a tree, with the rate of a chosen class.

    Attributes
    ----------
    leaf, conditions, n_rows, prediction
        As in `Rule`.
    probability : float
        The event's share of the leaf's weight, whichever class is predicted.
    event : label
        The chosen class.
    is_weighted : bool
        Whether the fit had weights, so that `probability` is not a share of the rows.
    """

    leaf: int
    conditions: tuple[str, ...]
    n_rows: int
    prediction: Any
    probability: float
    event: Any
    is_weighted: bool

    def __str__(self) -> str:
        rate = shares_text([self.probability], weighted=self.is_weighted)
        outcome = f"P({one_line(str(self.event))}) = {rate}"
        return _rule_text(f"leaf {self.leaf}: {outcome} (n = {self.n_rows})", self.conditions)


def _rule_text(head: str, conditions: tuple[str, ...]) -> str:
    if not conditions:
        return f"{head} always"
    line = f"{head} if {' and '.join(conditions)}"
    if len(line) <= LINE_WIDTH:
        return line
    clauses = ("\n          ".join(folded(each)) for each in conditions)
    return f"{head}\n     if " + "\n    and ".join(clauses)


class RuleList(list[Rule | EventRule]):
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
    event: Any = None,
) -> RuleList:
    """List a tree's leaves, each with the merged conditions that lead to it.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a Pipeline or search that ends in one; or one of scikit-learn's trees.
    feature_names : list of str, optional
        Names to use instead of the fitted ones.
    decimals : int, default=3
        The decimals of a threshold. It gets more if it needs them to part the training values.
    show_missing : bool, default=False
        Say wherever a missing value passes. By default only conditions on features that had
        gaps in training say so.
    event : label, optional
        A class whose rate to give as each rule's `probability`. With several outputs, a class of
        the first.

    Returns
    -------
    RuleList
        A `Rule` for each leaf or, with `event`, an `EventRule`. The list prints as text, and has
        a `to_frame` method.

    Examples
    --------
    >>> from fasttree import DecisionTreeClassifier, export_rules
    >>> model = DecisionTreeClassifier().fit([[1], [2], [3]], ["a", "b", "a"])
    >>> export_rules(model, feature_names=["size"])
    leaf 1: a (100%, n = 1) if size <= 1.5
    leaf 3: b (100%, n = 1) if 1.5 < size <= 2.5
    leaf 4: a (100%, n = 1) if size > 2.5
    >>> print(export_rules(model, feature_names=["size"], event="b")[0])
    leaf 1: P(b) = 0% (n = 1) if size <= 1.5
    """
    subject = Subject(drawable(model), feature_names)
    wording = Wording(subject, decimals, show_missing=show_missing)
    tree, is_weighted = subject.tree, subject.is_weighted
    code = None if event is None else subject.class_code(event, "event")
    rule = WeightedRule if is_weighted else Rule
    rules, likeliest = RuleList(), tree.value.max(axis=2)
    for (node, _, _, is_open), conditions in wording.paths():
        if is_open:
            continue
        n_rows, prediction = int(tree.n_node_samples[node]), one_or_all(subject.predictions(node))
        if code is None:
            probability = one_or_all(likeliest[node].tolist()) if subject.classes else None
            rules.append(rule(node, conditions, n_rows, prediction, probability))
        else:
            rate, label = float(tree.value[node, 0, code]), subject.labels[0][code]
            rules.append(EventRule(node, conditions, n_rows, prediction, rate, label, is_weighted))
    return rules
