"""Labels, weights and predictions reach their own rows, or the call is refused."""

import cloudpickle
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fasttree import DecisionTreeRegressor, RandomForestRegressor, leaf_report

pytestmark = pytest.mark.unsanitized

N_ROWS, FEATURES = 400, ["a", "b"]


@pytest.fixture(scope="module")
def frame():
    """So wide that Dask fuses the partitions of a few of its columns in Parquet."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((N_ROWS, 23)), columns=[*FEATURES, *range(21)]).add_suffix("")
    return frame.assign(y=10 * frame["a"], weight=1 + frame["b"], key=np.arange(N_ROWS) % 37)


@pytest.fixture(scope="module")
def tables(frame, tmp_path_factory):
    """Each makes a Dask table of the frame's rows."""
    folder, table = tmp_path_factory.mktemp("tables"), dd.from_pandas(frame, npartitions=8)
    table.to_parquet(folder / "indexed")
    table.to_parquet(folder / "bare", write_index=False)
    table.to_csv(folder / "text" / "*.csv", index=False)
    keys = dd.from_pandas(pd.DataFrame({"key": range(37), "other": 1}), npartitions=3)
    return {
        "pandas": lambda: table,
        "unsorted": lambda: dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=3),
        "parquet": lambda: dd.read_parquet(folder / "indexed"),
        "bare parquet": lambda: dd.read_parquet(folder / "bare"),
        "csv": lambda: dd.read_csv(folder / "text" / "*.csv"),
        "shuffled": lambda: table.shuffle("key"),
        "merged": lambda: table.merge(keys, on="key", broadcast=False),
        "keyed": lambda: table.set_index("key"),
    }


def column(table, name):
    return table[FEATURES if name == "X" else name]


# How X, or y and the weights, may be taken from a table. `frame` has the rows as they were given.
FORMS = {
    "column": lambda table, frame, name: column(table, name),
    "persisted": lambda table, frame, name: column(table, name).persist(),
    "repartitioned": lambda table, frame, name: column(table, name).repartition(npartitions=2),
    "values": lambda table, frame, name: column(table, name).values,
    "series": lambda table, frame, name: column(frame, name),
    "array": lambda table, frame, name: column(frame, name).to_numpy(),
    "chunks": lambda table, frame, name: da.from_array(column(frame, name).to_numpy(), 70),
}
IN_ORDER = ["pandas", "parquet", "bare parquet", "csv"]


def must_be_accepted(source, form_of_X, form_of_y):
    forms = {form_of_X, form_of_y}
    if source in ("parquet", "bare parquet", "csv") or forms in ({"column"}, {"chunks", "array"}):
        return True
    if forms <= {"column", "persisted", "series"}:  # which have an index
        return source not in ("merged", "keyed")
    if source == "pandas" and form_of_X == "column":
        return True
    return source in ("pandas", "unsorted") and forms <= {"column", "repartitioned", "values"}


@pytest.mark.parametrize("form_of_y", FORMS)
@pytest.mark.parametrize("form_of_X", ["column", "persisted", "values", "chunks"])
@pytest.mark.parametrize("source", [*IN_ORDER, "unsorted", "shuffled", "merged", "keyed"])
def test_rows_are_paired_rightly_or_not_at_all(source, form_of_X, form_of_y, tables, frame):
    table, model = tables[source](), DecisionTreeRegressor(max_depth=2)
    given = frame.sample(frac=1, random_state=0) if source == "unsorted" else frame
    X = FORMS[form_of_X](table, given, "X")
    y, weights = (FORMS[form_of_y](table, given, name) for name in ("y", "weight"))
    try:
        model.fit(X, y, weights)
    except ValueError as error:
        refusal = str(error)
    else:
        expected = DecisionTreeRegressor(max_depth=2).fit(frame[FEATURES], frame.y, frame.weight)
        assert_allclose(model.tree_.value, expected.tree_.value)
        return
    assert "not aligned" in refusal
    assert "from one Dask table" in refusal
    assert not must_be_accepted(source, form_of_X, form_of_y)
    assert not hasattr(model, "tree_")


@pytest.mark.parametrize("source", ["unsorted", "shuffled", "merged", "keyed"])
def test_scores_and_reports_pair_their_rows_too(source, tables, frame):
    table = tables[source]()
    in_memory = frame[FEATURES], frame["y"]
    model = DecisionTreeRegressor(max_depth=2).fit(*in_memory)
    expected = leaf_report(model, *in_memory, sample_weight=frame["weight"]).to_frame()
    for labels in [table, frame] if source in ("unsorted", "shuffled") else [table]:
        X, y, weights = table[FEATURES], labels["y"], labels["weight"]
        assert_allclose(model.score(X, y, weights), model.score(*in_memory, frame["weight"]))
        report = leaf_report(model, X, y, sample_weight=weights).to_frame()
        pd.testing.assert_frame_equal(report, expected)


def test_an_array_from_a_persisted_table_keeps_its_order(tables, frame):
    table = tables["merged"]().persist()
    model = DecisionTreeRegressor().fit(table[FEATURES], table["y"].values)
    assert_array_equal(model.predict(frame), frame["y"])


def test_a_partitions_rows_are_put_in_order_by_their_index(tables, frame):
    table = tables["pandas"]()
    backwards = table["y"].map_partitions(lambda part: part[::-1])
    assert_array_equal(
        DecisionTreeRegressor().fit(table[FEATURES], backwards).predict(frame), frame.y
    )


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda y: y[y > 1], "rows in one"),
        (lambda y: y.map_partitions(lambda part: part.set_axis(part.index + 1)), "index differs"),
        (lambda y: y.compute().to_numpy()[1:], "400 rows, but y has 399"),
        (lambda y: y.compute().set_axis(range(1, N_ROWS + 1)), "do not name the same rows"),
    ],
)
def test_targets_of_other_rows_are_refused(change, problem, tables):
    table = tables["pandas"]()
    with pytest.raises(ValueError, match=problem):
        DecisionTreeRegressor().fit(table[FEATURES], change(table["y"]))


@pytest.mark.parametrize("source", [*IN_ORDER, "unsorted", "shuffled", "merged", "keyed"])
def test_predictions_go_back_into_their_table(source, tables, frame):
    table, model = tables[source](), DecisionTreeRegressor().fit(frame[FEATURES], frame["y"])
    scored = table.assign(guess=model.predict(table[FEATURES]))[["guess", "y"]].compute()
    assert len(scored) == N_ROWS
    assert_array_equal(scored["guess"], scored["y"])


class CountsItsPickles(RandomForestRegressor):
    n_pickles = 0

    def __getstate__(self):
        CountsItsPickles.n_pickles += 1
        return super().__getstate__()


@pytest.mark.parametrize("as_array", [False, True])
def test_a_graph_holds_the_model_once_and_as_it_was(as_array, frame):
    X = frame[FEATURES].to_numpy() if as_array else frame[FEATURES]
    forest = CountsItsPickles(3, random_state=0).fit(X, frame["y"])
    expected = forest.predict(X)
    lazy = forest.predict(da.from_array(X, 20) if as_array else dd.from_pandas(X, npartitions=20))
    forest.estimators_.pop().fit(X, -frame["y"])
    CountsItsPickles.n_pickles = 0
    for step in dict((lazy if as_array else lazy.optimize()).__dask_graph__()).values():
        cloudpickle.dumps(step)
    assert CountsItsPickles.n_pickles == 1
    assert_array_equal(lazy.compute(), expected)
    assert_array_equal(lazy.persist().compute(), expected)
