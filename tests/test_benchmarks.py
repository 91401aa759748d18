"""The benchmark's own trees must be real rivals, and its report must tell the truth."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree

from benchmarks import datasets
from benchmarks.numpy_tree import NumpyTree
from benchmarks.textbook_id3 import TextbookID3
from fasttree import ID3Classifier

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


@pytest.mark.parametrize(
    ("data", "classify"),
    [
        (datasets.classes(2_000), True),
        (datasets.classes(2_000, n_classes=5), True),
        (datasets.weighted(2_000), True),
        (datasets.regression(2_000), False),
        (datasets.four_outputs(2_000), False),
        (datasets.mostly_one_value(2_000), True),
    ],
)
@pytest.mark.parametrize("max_depth", [3, None])
def test_the_numpy_tree_predicts_as_scikit_learn_does(data, classify, max_depth):
    kind = tree.DecisionTreeClassifier if classify else tree.DecisionTreeRegressor
    expected = kind(max_depth=max_depth, random_state=0).fit(data.X, data.y, data.weights)
    model = NumpyTree(classify=classify, max_depth=max_depth).fit(data.X, data.y, data.weights)
    assert_allclose(model.predict(data.X), expected.predict(data.X), atol=1e-7)


def test_the_textbook_id3_is_as_accurate_as_ours():
    X, y, *_ = datasets.categories(3_000)
    textbook = np.asarray(TextbookID3().fit(X, y).predict(X))
    assert_array_equal(np.sum(textbook == y), np.sum(ID3Classifier().fit(X, y).predict(X) == y))


def run_benchmark(folder, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--output", folder, *arguments]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))["rows"]


@linux_only
@pytest.mark.unsanitized
def test_a_partial_run_adds_to_the_results_and_reports_a_timeout(tmp_path):
    name = "classes-depth-10"
    first = run_benchmark(tmp_path, name, "--peers", "fasttree", "numpy")[name]["peers"]
    assert first["numpy"]["error"] == pytest.approx(first["fasttree"]["error"], abs=1e-3)
    second = run_benchmark(tmp_path, name, "--peers", "scikit-learn", "--limit", "0.001")
    assert second[name]["peers"] == first | {"scikit-learn": {"fit": 0.001, "timed_out": True}}
    assert "over 0.001 s" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "headline.png").exists()


@linux_only
def test_the_report_marks_misses_and_disagreements():
    from benchmarks import report
    from benchmarks.results import Results

    def row(floor, error):
        peers = {"fasttree": {"fit": 2, "error": 0.1}, "scikit-learn": {"fit": 20, "error": error}}
        return {"section": "variants", "floor": floor, "reference": "scikit-learn", "peers": peers}

    peers = {"scikit-learn": {"title": "scikit-learn", "version": None, "exact": True}}
    results = Results("a machine", 1, peers, {"easy": row(10, 0.1), "hard": row(11, 0.2)})
    assert report.targets_table(results).splitlines()[2:] == [
        "| `easy` beside scikit-learn | 10.0x | at least 10x | met |",
        "| `hard` beside scikit-learn | 10.0x | at least 11x | **missed** |",
    ]
    assert report.cell(results, "easy", "scikit-learn") == "20.0 s (10.0x)"
    assert report.cell(results, "hard", "scikit-learn") == "20.0 s (10.0x), error 0.2000"
