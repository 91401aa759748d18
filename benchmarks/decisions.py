"""Times SHAP values beside the shap package, and one row in each form beside a numeric row.

`python -m benchmarks.decisions` prints a table, and fails if a target is missed.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import shap

import fasttree
from benchmarks.datasets import seeded
from benchmarks.report import duration, targets_table
from benchmarks.results import Figure
from benchmarks.targets import Checks, at_least, at_most

SHAP_TOLERANCE = 1e-9


def best_times(*calls: Callable[[], object], number: int, rounds: int) -> list[float]:
    """Each call's least time. They take turns, so that a busy moment favours none."""
    times = [[timeit.timeit(call, number=number) for call in calls] for _ in range(rounds)]
    return [min(each) / number for each in zip(*times, strict=True)]


def shap_checks() -> Checks:
    """On one thread, as shap runs, and without the time that it takes to read the model."""
    rng = seeded()
    X = rng.normal(size=(100_000, 20)).astype(np.float32)  # shap would round float64 to this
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
        task = f"`shap_values`, {name}, {n_rows:,} rows: {duration(seconds)}"
        peer = f"{duration(baseline)} in shap {shap.__version__}"
        yield at_least(2, f"{task}, beside {peer}", Figure(baseline / seconds))


def row_checks() -> Checks:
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
        forms = ("dict", dicts[0], 10), ("list of one dict", dicts, 10), ("pandas frame", frame, 20)
        for form, row, target in forms:
            predict = partial(model.predict, row)
            seconds, baseline = best_times(predict, numeric_row, number=500, rounds=15)
            what = f"`predict`, {kind} {form}: {duration(seconds)}, over {duration(baseline)}"
            yield at_most(target, f"{what} for a row of an array", Figure(seconds / baseline))


def main() -> int:
    checks = [check for check in (*shap_checks(), *row_checks()) if check]
    print(targets_table(checks))
    return 0 if all(check.met for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
