"""ONNX models, run on new rows and compared with `predict`."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
    export_onnx,
)

from serving_tables import assert_onnx_agrees, every_kind, run_onnx


def as_inputs(X):
    inputs = {name: X[name].to_numpy(object, na_value="") for name in ("text", "size")}
    for name in ("number", "count", "flag", "code", "score"):
        inputs[name] = X[name].astype(float).to_numpy()
    times = {
        "day": np.array(X["day"].tolist(), "M8[D]"),
        "moment": X["moment"].to_numpy("M8[us]"),
        "zoned": X["zoned"].dt.tz_convert(None).to_numpy("M8[us]"),
        "instant": X["instant"].to_numpy("M8[ns]"),
        "clock": pd.to_timedelta([each and str(each) for each in X["clock"]]).to_numpy("m8[us]"),
        "wait": X["wait"].to_numpy("m8[us]"),
    }
    return inputs | {name: column.view(np.int64) for name, column in times.items()}


MODELS = [
    DecisionTreeClassifier(level_penalty=0),
    DecisionTreeRegressor(level_penalty=0),
    ID3Classifier(),
    RandomForestClassifier(6, min_samples_leaf=2, random_state=0),
    RandomForestRegressor(3, random_state=0),
    ExtraTreesClassifier(4, random_state=0),  # whose votes often tie
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_numeric_model_takes_one_matrix(model, n_outputs):
    rng = np.random.default_rng(0)
    X = 1 + 1e-12 * rng.normal(size=(300, 3))  # all one number to float32
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:150, 0] = rng.normal(size=150)  # so only new rows have gaps here
    X[150:153] = np.inf, -np.inf, 1
    Y = np.c_[rng.integers(3, size=150), rng.integers(5, 7, size=150)]
    model.fit(X[:150], Y[:, :n_outputs].squeeze())
    assert_onnx_agrees(model, X, {"X": X})


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_columns_of_every_kind_with_gaps_and_new_levels(model):
    model.fit(every_kind(300, 0), np.random.default_rng(0).integers(3, size=300))
    X = every_kind(200, 1, new_levels=True)
    X.loc[:20, "score"] = np.nan
    X.loc[0, "instant"] = pd.Timestamp("1678-01-01")  # whose distance from the others overflows
    assert_onnx_agrees(model, X, as_inputs(X))


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(level_penalty=0), ID3Classifier()], ids=repr
)
def test_hundreds_of_levels_in_a_matrix(model):
    codes = np.arange(400.0)[:, None] / 10
    y = np.random.default_rng(0).integers(3, size=400)
    model.set_params(categorical_features=[0]).fit(codes, y)
    X = np.r_[codes, codes[:50].astype(np.float32), [[np.nan], [-1], [0.05]]]
    assert_onnx_agrees(model, X, {"X": X})


@pytest.mark.parametrize(
    ("levels", "texts", "gap"),
    [
        (["", "a"], ["", "a"], "None"),
        (["", "None", "nan", "<NA>", "NaT"], ["", "None", "nan", "<NA>", "NaT"], "<gap>"),
        ([2**60, 2**60 + 1], [str(2**60), str(2**60 + 1)], ""),
        ([date(2024, 1, 1), date(2024, 1, 2)], ["2024-01-01", "2024-01-02"], ""),
    ],
)
def test_levels_as_text_and_a_gap_that_is_no_level(levels, texts, gap):
    X = pd.DataFrame({"prediction": pd.Series([*levels, None], dtype=object)})
    model = ID3Classifier(categorical_features=[0]).fit(X, range(len(X)))
    graph = export_onnx(model).graph
    assert graph.input[0].doc_string == f"Text, with {gap!r} for a gap."
    assert graph.output[0].name == "prediction_"
    assert_onnx_agrees(model, X, {"prediction": np.array([*texts, gap], object)})


@pytest.mark.parametrize("labels", [["no", "sí"], [False, True], [1.0, 2.0], [-1, 2**62]])
def test_labels_keep_their_type(labels):
    X = np.array([[0.0], [1.0]])
    predicted = run_onnx(DecisionTreeClassifier().fit(X, labels), {"X": X})[0].tolist()
    assert list(map(repr, predicted)) == list(map(repr, labels))


def test_a_lone_leaf_and_a_column_that_is_left_out():
    X = pd.DataFrame({"id": [f"user {each}" for each in range(40)]})
    with pytest.warns(UserWarning, match="identifier"):
        model = DecisionTreeRegressor().fit(X, range(40))
    assert_onnx_agrees(model, X, {"id": X["id"].to_numpy(object)})


@pytest.mark.parametrize(
    ("model", "n_rows"), [(DecisionTreeRegressor(level_penalty=0), 13_000), (ID3Classifier(), 1500)]
)
def test_a_tree_too_deep_for_the_runtimes_recursion(model, n_rows):
    # Labels that alternate are peeled off one by one, in each of the groups.
    steps, groups = np.divmod(np.arange(n_rows), 3 if is_classifier(model) else 1)
    X = np.c_[steps, groups].astype(float)
    model.set_params(categorical_features=[1]).fit(X, steps % 2 + 2 * groups)
    assert model.get_depth() >= n_rows // 4
    X = np.r_[X[::7], [[np.nan, 0], [5, 9]]]
    assert_onnx_agrees(model, X, {"X": X})


def test_values_near_the_largest_float_do_not_overflow():
    X = np.array([[0.0], [1.0]])
    model = RandomForestRegressor(3, bootstrap=False).fit(X, [1e308, 1.5e308])
    assert_onnx_agrees(model, X, {"X": X})


def test_a_pipelines_earlier_steps_are_not_silently_dropped():
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="export_onnx cannot include"):
        export_onnx(model)
