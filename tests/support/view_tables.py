"""Tables and models that the tests of exports and plots share."""

import re
from datetime import date, time, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestRegressor,
    Tree,
)

ESTIMATORS = [DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier]

HOSTILE = [
    "it's",
    '12" pipe',
    "back\\slash\\N\\",
    "$x^2$ $\\bad{$",
    "<b>R&D &amp; <5</b>",
    "a; DROP TABLE t; --",
    "two\nlines",
    "决策树",
    "`tick` [x] %s ?",
    "_hidden",
]


def column_of(kind, n, random):
    """A column whose values crowd around the places where conversions go wrong."""
    steps = random.integers(0, 40, n)
    moments = pd.Timestamp("2021-03-27 23:59:59.9996")
    match kind:
        case "float64":
            return pd.Series(random.normal(size=n) * 10.0 ** random.integers(-5, 5, n))
        case "float32":
            return pd.Series((0.1 + steps * 2.0**-27).astype(np.float32))
        case "neighbours":
            return pd.Series(0.1 + steps * np.spacing(0.1))
        case "extremes":
            values = [-np.inf, -1.7e308, -1e-300, 0, 5e-324, 1e-323, 3e-310, 1e300, np.inf]
            return pd.Series(random.choice(values, n))
        case "few_integers":
            return pd.Series(steps % 5 - 1, dtype="Int64")
        case "big_integers":
            return pd.Series(2**60 + steps * 64, dtype="Int64")
        case "boolean":
            return pd.Series(steps % 2 == 0, dtype="boolean")
        case "text":
            return pd.Series(random.choice(list("abcdefg"), n))
        case "category":
            return pd.Series(random.choice(list("uvwxyz"), n), dtype="category")
        case "ordered":
            sizes = ["small", "medium", "large", "huge"]
            return pd.Series(pd.Categorical(random.choice(sizes, n), sizes, ordered=True))
        case "date":
            return pd.Series([date(1969, 12, 1) + timedelta(int(3 * step)) for step in steps])
        case "datetime":
            return pd.Series(moments + pd.to_timedelta(steps * 100, "us"))
        case "nanoseconds":
            return pd.Series(moments + pd.to_timedelta(steps * 301, "ns"))
        case "zoned":  # across a change to summer time
            hours = pd.Series(moments + pd.to_timedelta(steps * 10, "min"))
            return hours.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
        case "time":
            return pd.Series([time(step % 3 * 11, 59, 59, step * 25_000) for step in steps])
        case "duration":
            return pd.Series(pd.to_timedelta((steps - 20) * 7 * 3600 * 10**6 + 1, "us"))
    raise ValueError(kind)


KINDS = [
    *("float64", "float32", "neighbours", "extremes", "few_integers", "big_integers", "boolean"),
    *("text", "category", "ordered", "date", "datetime", "nanoseconds", "zoned", "time"),
    "duration",
]


def mixed_frame(kinds=KINDS, n=300, seed=0, gaps=0.1):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({kind: column_of(kind, n, random) for kind in kinds})
    for kind in kinds:
        missing = None if frame[kind].dtype == object else np.nan
        frame[kind] = frame[kind].mask(random.random(n) < gaps, missing)
    return frame


def with_unseen_levels(frame):
    frame = frame.copy()
    for name in {"text", "category", "ordered"} & {*frame}:
        frame[name] = frame[name].astype("str").mask(np.arange(len(frame)) % 7 == 0, "new")
    if "few_integers" in frame:
        frame.loc[::9, "few_integers"] = 17
    return frame


def fit_to_noise(estimator, X, n_outputs=1, **parameters):
    """Random targets make a tree use every kind of split, many times over."""
    y = np.random.default_rng(1).integers(0, 3, (len(X), n_outputs))
    y = y / 7 if estimator is DecisionTreeRegressor else np.array(["no", "yes", "maybe"])[y]
    return estimator(**parameters).fit(X, y)


def forest_that_stops(kind=RandomForestRegressor):
    """A forest, its training table, and new rows of which many stop at a split.

    Two columns have gaps, and one has too many levels for routing's masks.
    """
    random, n = np.random.default_rng(0), 800
    counts = {"shop": 70, "city": 12, "line": 20}
    codes = {name: random.integers(0, count, n) for name, count in counts.items()}
    X = pd.DataFrame({name: [f"{name}{code}" for code in own] for name, own in codes.items()})
    X["size"] = random.integers(0, 40, n) / 4
    X[["shop", "city"]] = X[["shop", "city"]].mask(random.random((n, 2)) < 0.15)
    y = sum(random.normal(size=70)[own] for own in codes.values()) + random.normal(size=n)
    y = y if is_regressor(kind()) else np.where(y > 0, "yes", "no")
    new = X[600:].mask(random.random((200, 4)) < 0.1)
    new[[*counts]] = new[[*counts]].mask(random.random((200, 3)) < 0.1, "new")
    return kind(4, random_state=0).fit(X[:600], y[:600]), (X[:600], y[:600]), new


def hostile_model(estimator=ID3Classifier):
    """Every hostile text as a column name, a level and a class, and all of them in the tree."""
    n = len(HOSTILE)
    X = pd.DataFrame(np.tril(np.ones((n, n))) * 1.5, columns=HOSTILE)
    X[HOSTILE[0]] = HOSTILE[0]
    by_level = pd.DataFrame(-1.5, index=range(n), columns=HOSTILE).assign(**{HOSTILE[0]: HOSTILE})
    X = pd.concat([X, by_level], ignore_index=True)
    return estimator().fit(X, HOSTILE * 2), X


def rare_events(counts, **parameters):
    """A tree with a leaf of 100 rows for each count, of which that many are "bad"."""
    X = np.arange(len(counts)).repeat(100)[:, None]
    y = np.where((np.arange(100) < np.c_[counts]).ravel(), "bad", "good")
    return DecisionTreeClassifier(**parameters).fit(X, y)


def chain(depth):
    X = np.arange(depth + 1.0).reshape(-1, 1)
    return DecisionTreeClassifier().fit(X, np.arange(depth + 1) % 2), X


def with_threshold(model, threshold, node=0):
    """The model, with one threshold moved by hand."""
    tree, nodes = model.tree_, model.tree_.nodes.copy()
    nodes["threshold"][node] = threshold
    sizes = {"n_features": tree.n_features, "n_classes": tree.class_counts}
    model.tree_ = Tree(nodes, tree.value, tree.levels, multiway=tree.multiway, **sizes)
    return model


def satisfies(X, condition):
    """Read a rule's condition as a person would."""
    body, *extras = condition.strip("()").split(" or ")
    low, name, sign, rest = re.fullmatch(
        r"(?:(\S+) < )?(\w+) (<=|>|=|!=|in|not in|is) (.+)", body
    ).groups()
    column = X[name]
    unseen = column == "new"
    if sign == "is":
        passes = {"missing": column.isna(), "not missing": column.notna(), "unseen": unseen}[rest]
    elif sign in ("<=", ">"):
        column = column.astype(float)
        passes = column <= float(rest) if sign == "<=" else column > float(rest)
        passes &= column > float(low) if low else True
    else:
        listed = column.astype(str).isin(rest.strip("{}").split(", "))
        passes = column.notna() & (listed if sign in ("=", "in") else ~listed)
    for extra in extras:
        passes |= {"missing": column.isna(), "unseen": unseen}[extra]
    return passes.fillna(False).to_numpy(bool)


def only_in(*dialects):
    """Run a test that takes the `database` fixture in these databases alone."""
    return pytest.mark.parametrize("database", dialects, indirect=True)
