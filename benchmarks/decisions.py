"""Times SHAP values beside the shap package, and one row in each form beside a numeric row.

`python -m benchmarks.decisions` prints a table, and fails if a target is missed.
"""

import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shap

import fasttree
from benchmarks.datasets import seeded

LEAST_SHAP_SPEEDUP = 2
MOST_FOR_A_DICT = 10  # times the cost of one numeric row
MOST_FOR_A_FRAME = 20
SHAP_TOLERANCE = 1e-9


class Comparison(NamedTuple):
    task: str
    seconds: float
    baseline: str
    baseline_seconds: float
    most: float  # that the ratio of the two may be

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds

    @property
    def is_met(self) -> bool:
        return self.ratio <= self.most


def best_times(*calls: Callable[[], object], number: int, rounds: int) -> list[float]:
    """Each call's least time. They take turns, so that a busy moment favours none."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return [min(each) / number for each in zip(*times, strict=True)]


def shap_comparisons() -> Iterator[Comparison]:
    """On one thread, as shap runs, and without the time that it takes to read the model."""
    rng = seeded()
    X = rng.normal(size=(100_000, 20)).astype(np.float32)  # to which shap would round
    y = X[:, :5].sum(axis=1) + X[:, 5] * X[:, 6] + rng.normal(size=len(X))
    ten_classes = np.digitize(y, np.quantile(y, np.arange(1, 10) / 10))
    forest = fasttree.RandomForestClassifier(50, max_depth=10, random_state=0)
    cases: list[tuple[str, Any, Any, int]] = [
        ("depth 6, 2 classes", fasttree.DecisionTreeClassifier(max_depth=6), y > 0, 50_000),
        ("depth 12, 10 classes", fasttree.DecisionTreeClassifier(max_depth=12), ten_classes, 500),
        ("100,000 leaves, regression", fasttree.DecisionTreeRegressor(), y, 32),
        ("50 trees of depth 10, 2 classes", forest, y > 0, 64),
    ]
    for name, model, target, n_rows in cases:
        model.fit(X, target).set_params(n_jobs=1)
        ours = partial(fasttree.shap_values, model, X[:n_rows])
        explainer = shap.TreeExplainer(model.to_sklearn())
        theirs = partial(explainer.shap_values, X[:n_rows], check_additivity=False)
        np.testing.assert_allclose(ours(), theirs(), rtol=0, atol=SHAP_TOLERANCE, err_msg=name)
        seconds, baseline = best_times(ours, theirs, number=1, rounds=3)
        task = f"`shap_values`, {name}, {n_rows:,} rows"
        yield Comparison(
            task, seconds, f"shap {shap.__version__}", baseline, 1 / LEAST_SHAP_SPEEDUP
        )


def row_comparisons() -> Iterator[Comparison]:
    """One row of 20 columns. The mixed table has six of levels and one of dates."""
    rng, n_rows = seeded(), 5_000
    matrix, y = rng.normal(size=(n_rows, 20)), rng.integers(2, size=n_rows)
    numeric = pd.DataFrame(matrix).add_prefix("x")
    mixed = numeric.assign(
        **{f"x{each}": rng.choice(list("abcdef"), n_rows) for each in range(6)},
        x6=pd.to_datetime(rng.integers(18_000, 20_000, n_rows), unit="D"),
        x7=rng.integers(100, size=n_rows),
        x8=rng.random(n_rows) < 0.5,
    ).astype(dict.fromkeys(["x0", "x1", "x2"], "category"))
    new_tree = partial(fasttree.DecisionTreeClassifier, max_depth=10)
    numeric_row = partial(new_tree().fit(matrix, y).predict, matrix[:1])
    for kind, table in {"numeric": numeric, "mixed": mixed}.items():
        model, frame = new_tree().fit(table, y), table[:1]
        dicts = frame.to_dict("records")
        for form, row, most in [
            ("dict", dicts[0], MOST_FOR_A_DICT),
            ("list of one dict", dicts, MOST_FOR_A_DICT),
            ("one-row pandas frame", frame, MOST_FOR_A_FRAME),
        ]:
            seconds, baseline = best_times(
                partial(model.predict, row), numeric_row, number=500, rounds=15
            )
            yield Comparison(f"`predict`, {kind} {form}", seconds, "numeric row", baseline, most)


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.0f} ms"


def main() -> int:
    comparisons = [*shap_comparisons(), *row_comparisons()]
    print("| Task | Time | Baseline | Its time | Ratio | At most | Met |")
    print("|---|--:|---|--:|--:|--:|---|")
    for each in comparisons:
        print(
            f"| {each.task} | {duration(each.seconds)} | {each.baseline} "
            f"| {duration(each.baseline_seconds)} | {each.ratio:.2f} | {each.most:g} "
            f"| {'yes' if each.is_met else 'NO'} |"
        )
    return 0 if all(each.is_met for each in comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
