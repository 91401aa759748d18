"""Conditions and predictions in words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from fasttree._describe.branches import Condition, Threshold, Visit
from fasttree._describe.literals import (
    counted,
    cut_text,
    number_text,
    one_line,
    remembered,
    shortened,
    value_text,
)
from fasttree._describe.named import NamedTree, check_integer

SHORT_LIST = 4  # a list of this many levels reads better than any negation


@dataclass(frozen=True)
class Wording:
    """The words for one tree, in one view's style."""

    subject: NamedTree
    decimals: int
    padded: bool = False  # keep trailing zeros
    show_missing: bool = False  # say where gaps go even on features that had none in training
    most_levels: int | None = None  # the most levels that one list spells out
    longest_text: int | None = None  # the most characters in a level or a class's name
    _level_names: dict[int, list[str]] = field(default_factory=dict, init=False)
    _cut_texts: dict[tuple[int, Threshold], str] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        check_integer("The number of decimals", self.decimals, most=100)

    def name(self, feature: int) -> str:
        """A feature's name."""
        return one_line(self.subject.names[feature])

    def class_name(self, output: int, code: int) -> str:
        """A class's name."""
        return self._class_names[output][code]

    def level_names(self, feature: int) -> list[str]:
        """A feature's levels, in the order of their codes."""
        if feature not in self._level_names:
            texts = [*map(value_text, self.subject.features[feature].levels)]
            self._level_names[feature] = shortened(texts, self.longest_text)
        return self._level_names[feature]

    @cached_property
    def _class_names(self) -> list[list[str]]:
        lists = self.subject.class_names
        return [shortened([*map(one_line, names)], self.longest_text) for names in lists]

    def number(self, number: float) -> str:
        """A statistic."""
        return number_text(float(number), self.decimals, padded=self.padded)

    def branch(self, condition: Condition) -> str:
        """A branch beside its siblings, less the feature's name: "<= 2.45 or missing"."""
        return " or ".join(self._alternatives(condition, alone=False))

    def clause(self, condition: Condition) -> str:
        """A condition that must be exact with no sibling in sight, and can be joined by "and"."""
        name = self.name(condition.feature)
        first, *others = self._alternatives(condition, alone=True)
        if condition.present and condition.low and condition.high:
            low, high = (self._cut(cut, condition) for cut in (condition.low, condition.high))
            first = f"{low} < {name} <= {high}"
        else:
            first = f"{name} {first}"
        return f"({' or '.join([first, *others])})" if others else first

    def paths(self) -> Iterator[tuple[Visit, tuple[str, ...]]]:
        """Visit the whole tree in pre-order, with a clause for each feature on the way there."""
        path: list[dict[int, str]] = []
        for visit, region in self.subject.branches.regions():
            del path[visit.depth :]
            clauses = {}
            if visit.condition:  # a branch changes only its own feature's clause
                feature = visit.condition.feature
                clauses = path[-1] | {feature: self.clause(region[feature])}
            path.append(clauses)
            yield visit, tuple(clauses.values())

    def prediction(self, node: int) -> str:
        """A node's classes or values."""
        if self.subject.classes is None:
            texts = [self.number(value) for value in self.subject.predictions(node)]
        else:
            texts = [self.class_name(*each) for each in enumerate(self.subject.tree.winners[node])]
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    def support(self, node: int) -> str:
        """A node's row count, after the share of each predicted class."""
        rows = counted(int(self.subject.tree.nodes["n_rows"][node]), "row")
        if self.subject.classes is None:
            return rows
        shares = self.subject.tree.value[node].max(axis=1).tolist()
        return f"{shares_text(shares, weighted=self.subject.is_weighted)}, {rows}"

    def _alternatives(self, condition: Condition, *, alone: bool) -> list[str]:
        if not condition.present:
            return ["is missing" if condition.missing else "in {}"]
        if condition.codes is not None:
            words = self._levels(condition, condition.codes, alone=alone)
        elif not (cut := condition.high or condition.low):
            return ["is not missing"]
        elif self.subject.features[condition.feature].kind == "boolean" and 0 <= cut.threshold < 1:
            words = [f"= {condition.high is None}"]
        else:
            words = [f"{'<=' if condition.high else '>'} {self._cut(cut, condition)}"]
        gappy = self.show_missing or condition.feature in self.subject.gappy_features
        return [*words, "missing"] if condition.missing and gappy else words

    def _levels(self, condition: Condition, codes: frozenset[int], *, alone: bool) -> list[str]:
        levels, barred = self.level_names(condition.feature), condition.barred

        def listing(listed: frozenset[int], one: str, many: str) -> str:
            texts = [levels[code] for code in sorted(listed)[: self.most_levels]]
            if len(listed) > len(texts):
                texts.append(f"and {len(listed) - len(texts)} more")
            return f"{one} {texts[0]}" if len(texts) == 1 else f"{many} {{{', '.join(texts)}}}"

        if barred is None:
            return [listing(codes, "=", "in")]
        complete = len(codes) + len(barred) == len(levels)
        if alone and not (complete and len(codes) <= max(len(barred), SHORT_LIST)):
            return [listing(barred, "!=", "not in")]
        rest = "unseen" if complete else "other"
        return [listing(codes, "=", "in"), rest] if codes else [f"is {rest}"]

    def _cut(self, cut: Threshold, condition: Condition) -> str:
        feature = self.subject.features[condition.feature]
        if feature.kind == "ordered":
            levels = self.level_names(condition.feature)
            return levels[int(min(max(cut.threshold, 0), len(levels) - 1))]
        # A cut is written for both its branches, and again in each range that it bounds below.
        if (key := (condition.feature, cut)) not in self._cut_texts:
            self._cut_texts[key] = cut_text(cut, feature, self.decimals, padded=self.padded)
        return self._cut_texts[key]


def shares_text(shares: Iterable[float], *, weighted: bool) -> str:
    """The share of each output's class. Beside a count of rows, one of weight must say so."""
    return " / ".join(map(percent, shares)) + (" weighted" if weighted else "")


@remembered
def percent(share: float) -> str:
    """A share that reads as 0% or 100% only if it is."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{value_text(round(100 * float(share), 1))}%"
