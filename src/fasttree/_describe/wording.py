"""Conditions and predictions in words."""

from dataclasses import dataclass

from fasttree._describe.branches import Condition, Cut
from fasttree._describe.literals import counted, cut_text, number_text, one_line, value_text
from fasttree._describe.named import NamedTree, check_integer

SHORT_LIST = 4  # levels that read better than a negation, however short that is


@dataclass(frozen=True)
class Wording:
    """The words for one tree, in one view's style."""

    subject: NamedTree
    decimals: int
    padded: bool = False  # keep trailing zeros
    show_missing: bool = False  # even on features that had no gaps in training
    most_levels: int | None = None  # in one list

    def __post_init__(self) -> None:
        check_integer("The number of decimals", self.decimals, most=100)

    def name(self, feature: int) -> str:
        """A feature's name."""
        return one_line(self.subject.names[feature])

    def class_name(self, output: int, code: int) -> str:
        """A class's name."""
        return one_line(self.subject.class_names[output][code])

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

    def prediction(self, node: int) -> str:
        """A node's classes or values."""
        if self.subject.classes is None:
            texts = [self.number(value) for value in self.subject.predictions(node)]
        else:
            texts = [self.class_name(*each) for each in enumerate(self.subject.winners(node))]
        return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"

    def support(self, node: int) -> str:
        """A node's row count, after the share of each predicted class."""
        rows = counted(int(self.subject.tree.nodes["n_rows"][node]), "row")
        if self.subject.classes is None:
            return rows
        shares = self.subject.tree.value[node].max(axis=1).tolist()
        return f"{' / '.join(map(percent, shares))}, {rows}"

    def _alternatives(self, condition: Condition, *, alone: bool) -> list[str]:
        if not condition.present:
            return ["is missing"]
        if condition.codes is not None:
            words = self._levels(condition, condition.codes, alone=alone)
        elif not (cut := condition.high or condition.low):
            return ["is not missing"]
        elif self.subject.features[condition.feature].kind == "boolean":
            words = [f"= {condition.high is None}"]
        else:
            words = [f"{'<=' if condition.high else '>'} {self._cut(cut, condition)}"]
        gappy = self.show_missing or condition.feature in self.subject.gappy_features
        return [*words, "missing"] if condition.missing and gappy else words

    def _levels(self, condition: Condition, codes: frozenset[int], *, alone: bool) -> list[str]:
        levels, barred = self.subject.features[condition.feature].levels, condition.barred

        def listing(listed: frozenset[int], one: str, many: str) -> str:
            texts = [value_text(levels[code]) for code in sorted(listed)[: self.most_levels]]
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

    def _cut(self, cut: Cut, condition: Condition) -> str:
        feature = self.subject.features[condition.feature]
        return cut_text(cut, feature, self.decimals, padded=self.padded)


def percent(share: float) -> str:
    """A share that reads as 0% or 100% only if it is."""
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{value_text(round(100 * float(share), 1))}%"
