"""Measures lookahead trees beside greedy and optimal ones, on one thread.

ConTree proves the optimum. It takes seconds on small samples of the tables in `DIR/uci`, and
minutes on the whole of them, whose optima may be listed in `DIR/uci/depth3.csv` instead.
"""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn.tree
from sklearn.model_selection import ShuffleSplit, cross_val_score

from benchmarks import datasets, real_tables
from benchmarks.datasets import Data
from benchmarks.measure import best_time
from benchmarks.results import Accuracies, Findings
from fasttree import DecisionTreeClassifier, LookaheadTreeClassifier

NAME = "lookahead"
OPTIMAL_DEPTH, HELD_OUT_DEPTH, LARGE_DEPTH = 3, 4, 5
SAMPLE_SHAPE = 500, 8
LARGE_ROWS = 1_000_000
FEWEST_HELD_OUT_ROWS = 500
ONE_SPLIT_FROM = 100_000  # cells; a smaller table is split three times
PATIENCE = 0.2


def has_solver() -> bool:
    return find_spec("pycontree") is not None


def measure(folder: Path | None, shrink: int, *, solves_whole: bool) -> Findings:
    """Whatever the tables at hand allow, on one in `shrink` of their rows."""
    large = datasets.cut(datasets.regression(LARGE_ROWS // shrink))
    findings: Findings = {"large": {"classes": _beside_scikit_learn(large)}}
    if folder is None:
        return findings
    listed = folder / "uci" / f"depth{OPTIMAL_DEPTH}.csv"
    optima = {}
    if listed.exists() and shrink == 1:
        optima = pd.read_csv(listed, index_col="table")["optimal_errors"].to_dict()

    findings |= {"whole": {}, "samples": {}, "held_out": {}}
    for path in sorted(folder.glob("uci/*.parquet")):
        X, y, *_ = real_tables.frame(path, shrink)
        data = Data(X.to_numpy(np.float64), y.factorize(sort=True)[0])
        whole = findings["whole"][path.stem] = _beside_optimum(data, solves=solves_whole)
        if not solves_whole and path.stem in optima:
            whole["optimal"] = 1 - optima[path.stem] / len(y)
        if has_solver():
            findings["samples"][path.stem] = _beside_optimum(_sample_of(data), solves=True)
    for path in sorted([*folder.glob("*.parquet"), *folder.glob("uci/*.parquet")]):
        data = real_tables.frame(path, shrink)
        if len(data.y) >= FEWEST_HELD_OUT_ROWS and not real_tables.is_regression(data.y):
            findings["held_out"][path.stem] = _held_out(data)
    return findings


def _sample_of(data: Data) -> Data:
    """Some rows and columns, which make a table that the search was not tuned on."""
    random = datasets.seeded()
    rows, columns = (
        random.permutation(length)[:size]
        for length, size in zip(data.X.shape, SAMPLE_SHAPE, strict=True)
    )
    return Data(data.X[rows][:, columns], np.unique(data.y[rows], return_inverse=True)[1])


def _fit(model: Any, data: Data, patience: float = 0) -> tuple[float, float]:
    """The training accuracy, and the seconds."""
    seconds = best_time(partial(model.fit, data.X, data.y), patience)
    return float(np.mean(model.predict(data.X) == data.y)), seconds


def _beside_optimum(data: Data, *, solves: bool) -> Accuracies:
    greedy, _ = _fit(DecisionTreeClassifier(max_depth=OPTIMAL_DEPTH), data)
    ours, seconds = _fit(LookaheadTreeClassifier(max_depth=OPTIMAL_DEPTH, n_jobs=1), data, PATIENCE)
    found = Accuracies(greedy=greedy, lookahead=ours, seconds=seconds)
    if solves:
        from pycontree import ConTree

        found["optimal"], found["peer_seconds"] = _fit(ConTree(max_depth=OPTIMAL_DEPTH), data)
    return found


def _beside_scikit_learn(data: Data) -> Accuracies:
    ours, seconds = _fit(LookaheadTreeClassifier(max_depth=LARGE_DEPTH, n_jobs=1), data)
    peer = sklearn.tree.DecisionTreeClassifier(max_depth=LARGE_DEPTH, random_state=0)
    greedy, peer_seconds = _fit(peer, data)
    return Accuracies(greedy=greedy, lookahead=ours, seconds=seconds, peer_seconds=peer_seconds)


def _held_out(data: Data) -> Accuracies:
    """Greedy growth gets one level more, and so twice the leaves."""
    splits = ShuffleSplit(1 if data.X.size > ONE_SPLIT_FROM else 3, test_size=0.25, random_state=0)
    greedy, ours = (
        float(cross_val_score(model, data.X, data.y, cv=splits, error_score="raise").mean())
        for model in (
            DecisionTreeClassifier(max_depth=HELD_OUT_DEPTH + 1, n_jobs=1),
            LookaheadTreeClassifier(max_depth=HELD_OUT_DEPTH, n_jobs=1),
        )
    )
    return Accuracies(greedy=greedy, lookahead=ours)
