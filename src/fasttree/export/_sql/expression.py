"""A tree as one SQL expression: a flat CASE over the columns.

CASE takes its first true WHEN. The first few give NULL for cells that `predict` would refuse.
Each node's default branch comes after its siblings, so it needs no test of its own, and gets
NULLs and unseen levels because they fail every other test.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from fasttree._describe.branches import Branches, Condition, Region, Threshold, narrowed
from fasttree._describe.literals import NANOSECONDS
from fasttree._schema import Feature
from fasttree._unwrap import whole_tree
from fasttree.export._foreign import drawable
from fasttree.export._sql.columns import SqlColumn, one_of, read_column
from fasttree.export._sql.dialects import Dialect, DuckDB, Postgres
from fasttree.export._sql.sqlite import SQLite
from fasttree.export._subject import Subject

MOST_TERMS = 32  # in one chain of ANDs: parsers count each as a level of nesting


def export_sql(
    model: Any,
    *,
    dialect: str = "sqlite",
    output: str = "prediction",
    feature_names: Iterable[str] | None = None,
    class_label: Any = None,
    target: int | None = None,
    duration_unit: str | None = None,
) -> str:
    """Write a tree as one SQL expression that agrees with `predict` on every row.

    NULL and NaN go where missing values do, and unseen levels where `predict` sends them.
    A cell that `predict` would refuse, in a column that the tree tests, gives NULL or an error.
    Needs sqlglot, which ``pip install ".[sql]"`` in a clone of fasttree brings.

    Parameters
    ----------
    model : estimator
        A fitted tree or search, or one of scikit-learn's trees. A Pipeline must have no step that
        transforms the columns.
    dialect : {"sqlite", "duckdb", "postgres"}, default="sqlite"
        The database.
    output : {"prediction", "probability", "leaf"}, default="prediction"
        What the expression gives: the result of `predict`, one column of `predict_proba`, or the
        result of `apply`.
    feature_names : list of str, optional
        The table's column names. By default the fitted names, or else x0, x1 and so on.
    class_label : label, optional
        The class whose probability is wanted. With two classes, by default the second.
    target : int, optional
        Which output to predict, if there are several.
    duration_unit : {"D", "s", "ms", "us", "ns"}, optional
        What the integers in a column of durations count. Only SQLite needs it.

    Returns
    -------
    str
        The expression, for use as in ``SELECT <expression> FROM rows``.

    Examples
    --------
    >>> import sqlite3
    >>> from fasttree import DecisionTreeClassifier, export_sql
    >>> model = DecisionTreeClassifier().fit([[1], [2], [None]], ["a", "b", "b"])
    >>> expression = export_sql(model, feature_names=["size"])
    >>> database = sqlite3.connect(":memory:")
    >>> rows = "SELECT 1 AS size UNION ALL VALUES (NULL), ('n/a')"
    >>> database.execute(f"SELECT {expression} FROM ({rows})").fetchall()
    [('a',), ('b',), (None,)]
    >>> database.close()
    """
    subject = Subject(whole_tree(drawable(model, exact=True), "export_sql"), feature_names)
    sql = _dialect_named(dialect, duration_unit, subject.tree.n_leaves)
    result = _result_writer(subject, sql, output, class_label, target)
    tested = sorted(set(subject.tree.feature[~subject.tree.is_leaf].tolist()))
    # The prefix keeps an alias from hiding its column.
    aliases = {i: f"{i}:{subject.names[i]}" for i in tested}
    columns = {
        i: read_column(sql, subject.names[i], aliases[i], subject.features[i]) for i in tested
    }

    @cache
    def tests(condition: Condition) -> list[str]:
        index = condition.feature
        return _tests(sql, columns[index], subject.features[index], condition)

    *whens, (last, _) = _ends(subject.branches)
    lines = [f"  WHEN {each.refusal} THEN NULL" for each in columns.values() if each.refusal]
    lines += [
        f"  WHEN {_all_of([test for each in region.values() for test in tests(each)])} "
        f"THEN {result(node)}"
        for node, region in whens
    ]
    text = "\n".join(["CASE", *lines, f"  ELSE {result(last)}", "END"]) if lines else result(last)
    costly = {
        aliases[i]: each.reading for i, each in columns.items() if each.operand != each.reading
    }
    if costly:
        text = sql.with_aliases(text, costly)
    is_float = output == "probability" or (output == "prediction" and subject.classes is None)
    return f"CAST({text} AS {sql.double})" if is_float else text


def _dialect_named(name: str, duration_unit: str | None, n_leaves: int) -> Dialect:
    if name == "sqlite":
        return SQLite(duration_unit, n_leaves)
    if name == "duckdb":
        return DuckDB()
    if name in ("postgres", "postgresql"):
        return Postgres()
    raise ValueError(f"dialect must be 'sqlite', 'duckdb' or 'postgres'. Got {name!r} instead.")


def _ends(branches: Branches) -> Iterator[tuple[int, Region]]:
    """Each node at which rows end, and what sets them apart from those of later ends."""
    stack: list[tuple[int, Region, bool]] = [(0, {}, False)]
    while stack:
        node, region, stops = stack.pop()
        children = [] if stops else branches.of(node)
        if not children:
            yield node, region
            continue
        default = next((child for child, each in children if each.is_default), node)
        stack.append((default, region, default == node))
        stack.extend(
            (child, narrowed(region, condition), False)
            for child, condition in reversed(children)
            if child != default
        )


def _result_writer(
    subject: Subject, sql: Dialect, output: str, class_label: Any, target: int | None
) -> Callable[[int], str]:
    if output not in ("prediction", "probability", "leaf"):
        raise ValueError(
            f"output must be 'prediction', 'probability' or 'leaf'. Got {output!r} instead."
        )
    if class_label is not None and output != "probability":
        raise ValueError("class_label applies only to output='probability'.")
    if output == "leaf":
        return str
    chosen = subject.chosen_output(target)
    if output == "prediction":
        literal = cache(sql.value)
        return lambda node: literal(subject.predictions(node)[chosen])
    if subject.classes is None:
        raise ValueError("output='probability' is for classifiers: a regressor has no classes.")
    code = subject.class_code(class_label, "class_label", chosen)
    return lambda node: sql.number(float(subject.tree.value[node, chosen, code]))


def _tests(sql: Dialect, column: SqlColumn, feature: Feature, condition: Condition) -> list[str]:
    """The comparisons that make up a condition which is not a default."""
    operand, low, high = column.operand, condition.low, condition.high
    codes = None if condition.codes is None else sorted(condition.codes)
    if not condition.present:
        return [f"{operand} IS NULL" if condition.missing else one_of(operand, ())]
    if feature.kind == "ordered":
        least = low.threshold if low else -1
        most = high.threshold if high else math.inf
        codes = [code for code in range(len(feature.levels)) if least < code <= most]
    if codes is not None:
        test = one_of(operand, (each for code in codes for each in column.literals[code]))
        return [f"({test} OR {operand} IS NULL)" if condition.missing else test]
    if not (low or high):
        return [f"{operand} IS NOT NULL"]
    sides = ((">", low), ("<=", high))
    return [f"{operand} {sign} {_bound(sql, feature, cut)}" for sign, cut in sides if cut]


def _bound(sql: Dialect, feature: Feature, cut: Threshold) -> str:
    if feature.unit is None:
        return sql.number(cut.threshold)
    return sql.time((_last_below(cut) + feature.origin) * NANOSECONDS[feature.unit], feature)


def _last_below(cut: Threshold) -> int:
    """The greatest integer whose float64 is at most the threshold."""
    last = math.floor(cut.threshold) + int(math.ulp(cut.threshold) / 2)
    return last if float(last) <= cut.threshold else last - 1


def _all_of(tests: list[str]) -> str:
    while len(tests) > MOST_TERMS:
        starts = range(0, len(tests), MOST_TERMS)
        tests = [f"({' AND '.join(tests[start : start + MOST_TERMS])})" for start in starts]
    return " AND ".join(tests)
