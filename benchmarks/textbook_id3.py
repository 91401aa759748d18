"""ID3 as textbooks write it: recursion over lists of rows, each ending in its label."""

from collections import Counter, defaultdict
from math import log2
from typing import Any, NamedTuple, Self

Row = list[Any]


class Node(NamedTuple):
    label: Any
    feature: int | None
    branches: dict[Any, Node]


class TextbookID3:
    def fit(self, X: Any, y: Any) -> Self:
        rows = X.assign(label=y).to_numpy().tolist()
        self.root = grow(rows, list(range(X.shape[1])))
        return self

    def predict(self, X: Any) -> list[Any]:
        return [classify(self.root, row) for row in X.to_numpy().tolist()]


def entropy(rows: list[Row]) -> float:
    shares = (count / len(rows) for count in Counter(row[-1] for row in rows).values())
    return -sum(share * log2(share) for share in shares)


def split(rows: list[Row], feature: int) -> dict[Any, list[Row]]:
    parts = defaultdict(list)
    for row in rows:
        parts[row[feature]].append(row)
    return parts


def grow(rows: list[Row], features: list[int]) -> Node:
    labels = Counter(row[-1] for row in rows)
    majority = labels.most_common(1)[0][0]
    if len(labels) == 1 or not features:
        return Node(majority, None, {})
    best = min(features, key=lambda f: sum(len(p) * entropy(p) for p in split(rows, f).values()))
    others = [feature for feature in features if feature != best]
    branches = {level: grow(part, others) for level, part in split(rows, best).items()}
    return Node(majority, best, branches)


def classify(node: Node, row: Row) -> Any:
    while node.feature is not None and row[node.feature] in node.branches:
        node = node.branches[row[node.feature]]
    return node.label
