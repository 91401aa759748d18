"""The models kept in `storage/stored` for each format version, and the table behind them.

Run this file with a folder's name to store them with the installed release, beside its answers.
A file that is there already is never written again.
"""

import json
import pickle
import sys
import warnings
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

import fasttree

STORED = Path(__file__).parents[1] / "storage" / "stored"
TREES = ["classifier", "regressor", "id3", "search"]
LOOKAHEADS = ["lookahead_classifier", "lookahead_regressor"]
FORESTS = ["random_forest", "extra_trees"]
SMOOTHED = ["smoothed_classifier", "smoothed_quantile_forest", "smoothed_and_edited"]
STOPPING = ["stopping_forest"]


def table():
    """Every kind of column, by arithmetic alone, so that no library's generator can change it."""
    row = np.arange(120)
    days = [date(2024, 1, 1) + timedelta(int(step)) for step in row * 11 % 50]
    X = pd.DataFrame(
        {
            "amount": np.where(row % 13 == 0, np.nan, row * 37 % 101 / 4),
            "visits": row * 7 % 5,
            "member": row % 3 == 0,
            "shop": pd.Series([f"shop {step}" for step in row * 5 % 17]).mask(row % 19 == 0),
            "size": pd.Categorical.from_codes(row * 3 % 7 % 3, ["S", "M", "L"], ordered=True),
            "joined": days,
            "seen": pd.Timestamp("2024-03-30", tz="Europe/Paris")
            + pd.to_timedelta(row * 29 % 60, "h"),
            "age_band": pd.cut(row * 31 % 90 + 1, [0, 18, 65, 99], ordered=False, labels=[*"cas"]),
            "interval": pd.cut(row * 23 % 90 + 1, [0, 18, 65, 99]).as_unordered(),
            "code": pd.Series([[7, "7", 8, "X"][step] for step in row * 9 % 11 % 4], dtype=object),
            "day_as_text": [f"2024-02-{step + 1:02}" for step in row * 13 % 23 % 6],
            "price": pd.Categorical([Decimal(int(step)) / 10 for step in row * 17 % 29 % 5]),
            "rate": pd.Categorical((row * 19 % 31 % 4 / 10).astype(np.float32)),
        }
    )
    return X, row * row * 7 % 41


def fitted_models():
    X, y = table()
    labels = np.array(["low", "mid", "high"])[y % 3]
    weighted = fasttree.DecisionTreeClassifier(class_weight={"low": 2.0}, max_leaf_nodes=40)
    randomised = fasttree.DecisionTreeRegressor(splitter="random", random_state=0)
    grid = {"max_depth": [3, 5], "criterion": ["gini", "entropy"]}
    search = fasttree.TreeSearchCV(fasttree.DecisionTreeClassifier(), grid, cv=3)
    forest = fasttree.RandomForestClassifier(
        8, max_leaf_nodes=5, max_samples=30, oob_score=True, random_state=0
    )
    extra_trees = fasttree.ExtraTreesRegressor(2, max_depth=3, random_state=0)
    lookahead = fasttree.LookaheadTreeClassifier(loss="log_loss", max_leaf_nodes=6, effort=0.5)
    smoothed = fasttree.DecisionTreeClassifier(max_depth=3, smoothing=12.5)
    upper = fasttree.RandomForestRegressor(
        2, criterion="quantile", quantile=0.9, max_depth=2, smoothing=5, random_state=0
    )
    edited = smoothed.fit(X, labels).with_split(X, labels, feature="amount", threshold=10)
    stopping = fasttree.RandomForestClassifier(
        3, max_features=2, oob_score="f1_macro", random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # some rows get no out-of-bag vote
        stopping.fit(X, labels)
    return {
        "stopping_forest": stopping,
        "smoothed_classifier": smoothed,
        "smoothed_and_edited": edited.refreshed(X[:9], labels[:9]),
        "smoothed_quantile_forest": upper.fit(X, y / 8),
        "lookahead_classifier": lookahead.fit(X, labels),
        "lookahead_regressor": fasttree.LookaheadTreeRegressor(max_depth=3).fit(X, y / 8),
        "random_forest": forest.fit(X, labels, 1 + y % 2),
        "extra_trees": extra_trees.fit(X, np.c_[y / 8, y % 5]),
        "classifier": weighted.fit(X, labels),
        "regressor": randomised.fit(X, y / 8),
        "id3": fasttree.ID3Classifier(criterion="gain_ratio").fit(X, labels),
        "search": search.fit(X, y % 2),
    }


def answers(model):
    X, _ = table()
    tree = getattr(model, "best_estimator_", model)
    found = {"leaves": tree.apply(X).tolist(), "predictions": model.predict(X).tolist()}
    if hasattr(model, "oob_score_"):
        found["samples"] = np.array(model.estimators_samples_).tolist()
        shares = np.nan_to_num(model.oob_decision_function_, nan=-1)
        found["out_of_bag"] = [model.oob_score_, shares.tolist()]
    return found


if __name__ == "__main__":
    folder = STORED / sys.argv[1]
    folder.mkdir(exist_ok=True)
    for name, fitted in fitted_models().items():
        # Every form must hold the same model, whatever a fit would give today.
        if not (pickled := folder / f"{name}.pickle").exists():
            pickled.write_bytes(pickle.dumps(fitted, protocol=5))
        model = pickle.loads(pickled.read_bytes())
        for path in folder / f"{name}.json", folder / f"{name}.npz":
            if not path.exists():
                fasttree.save(model, path)
        if not (path := folder / f"{name}_answers.json").exists():
            path.write_text(json.dumps(answers(model)) + "\n")
