"""Small tables with a column of every kind, and a way to run a model in onnxruntime."""

import sys
from datetime import date, time, timedelta

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.base import is_classifier

from fasttree import export_onnx


def every_kind(n_rows, seed, *, new_levels=False):
    """A frame with gaps in each column but the last."""
    rng = np.random.default_rng(seed)

    def draw(*values, new=()):
        choices = [*values, None, *(new if new_levels else ())]
        return [choices[place] for place in rng.integers(len(choices), size=n_rows)]

    start = pd.Timestamp("2024-03-01 12:00")
    seconds = pd.to_timedelta(draw(*range(9)), "s")
    return pd.DataFrame(
        {
            # float32 cannot tell these numbers apart.
            "number": np.array(draw(*(1 + 1e-12 * np.arange(9)), np.inf, -np.inf), float),
            "count": pd.array(draw(1, 2, 5, new=[3]), "Int64"),
            "flag": pd.array(draw(True, False), "boolean"),
            "text": draw("ash", "birch", "cedar", "élm", "fir", new=["oak"]),
            "code": pd.Categorical(draw(10, 20, 30, new=[15])),
            "size": pd.Categorical(draw("S", "M", "L"), ["S", "M", "L"], ordered=True),
            "day": draw(date(1969, 12, 31), date(2024, 2, 29), date(2024, 3, 1)),
            "moment": start + seconds,
            "zoned": (start + seconds[::-1]).tz_localize("Asia/Tokyo"),
            "instant": start.as_unit("ns") + pd.to_timedelta(draw(*range(9)), "ns"),
            "clock": draw(time(0, 0), time(9, 30), time(9, 30, 0, 1)),
            "wait": pd.to_timedelta(draw(timedelta(-1), timedelta(0), timedelta(0, 0, 1))),
            "score": rng.normal(size=n_rows),
        }
    )


def run_onnx(model, inputs):
    exported = export_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    if sys.version_info >= (3, 15):
        pytest.importorskip("onnxruntime", reason="it has no build for this Python")
    from onnxruntime import InferenceSession

    return InferenceSession(exported.SerializeToString()).run(None, inputs)


def assert_onnx_agrees(model, X, inputs):
    predicted, *shares = run_onnx(model, inputs)
    assert predicted.tolist() == model.predict(X).tolist()
    expected = model.predict_proba(X) if is_classifier(model) else []
    expected = expected if isinstance(expected, list) else [expected]
    assert [each.tolist() for each in shares] == [each.tolist() for each in expected]
