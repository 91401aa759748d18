"""The benchmark's own trees must be real rivals, and its report must tell the truth."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree

import fasttree
from benchmarks import compare, datasets, lookahead, readme, report, shapes, targets
from benchmarks.__main__ import PUBLISHED, main
from benchmarks.measure import training_error
from benchmarks.numpy_tree import NumpyTree
from benchmarks.results import Results, Row
from benchmarks.textbook_id3 import TextbookID3
from benchmarks.workloads import catalogue
from fasttree import ID3Classifier
from fasttree._kernels.vectors import RUNNABLE

REPOSITORY = Path(__file__).parents[1]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


@pytest.mark.parametrize(
    ("data", "classify"),
    [
        (datasets.cut(datasets.regression(2_000)), True),
        (datasets.cut(datasets.regression(2_000), 5), True),
        (datasets.regression(2_000), False),
        (datasets.cut(shapes.mostly_one_value(2_000)), True),
    ],
)
@pytest.mark.parametrize("max_depth", [3, None])
def test_the_numpy_tree_predicts_as_scikit_learn_does(data, classify, max_depth):
    kind = tree.DecisionTreeClassifier if classify else tree.DecisionTreeRegressor
    expected = kind(max_depth=max_depth, random_state=0).fit(data.X, data.y)
    model = NumpyTree(classify=classify, max_depth=max_depth).fit(data.X, data.y)
    assert_allclose(model.predict(data.X), expected.predict(data.X), atol=1e-7)


def test_the_numpy_tree_fits_a_table_with_gaps_and_leaves_it_alone():
    X, y, *_ = datasets.gaps(500, 0.3)
    X = np.asfortranarray(X)  # the tree could transpose this without making a copy
    before = X.copy()
    assert_allclose(NumpyTree(classify=False).fit(X, y).predict(X), y)
    assert_array_equal(X, before)


def test_the_textbook_id3_is_as_accurate_as_ours():
    X, y, *_ = datasets.categories(3_000)
    textbook = np.asarray(TextbookID3().fit(X, y).predict(X))
    assert_array_equal(np.sum(textbook == y), np.sum(ID3Classifier().fit(X, y).predict(X) == y))


def dense(X):
    return X.toarray() if hasattr(X, "toarray") else np.asarray(X)


@pytest.mark.parametrize("workload", catalogue(50, None), ids=lambda w: w.name)
def test_a_workload_is_seeded_and_has_the_traits_that_choose_its_peers(workload):
    data, again = workload.load(), workload.load()
    X, y = dense(data.X), np.asarray(data.y)
    assert np.array_equal(X, dense(again.X), equal_nan=X.dtype.kind == "f")
    assert_array_equal(y, again.y)
    assert len(np.unique(y)) > 1
    assert workload.classify == (y.dtype.kind != "f")
    found = {
        "many_classes": workload.classify and len(np.unique(y)) > 2,
        "nan": X.dtype.kind == "f" and np.isnan(X).any(),
        "nominal": X.dtype.kind == "O" and workload.job != "id3",
        "outputs": y.ndim == 2,
        "sparse": hasattr(data.X, "toarray"),
        "weights": data.weights is not None,
    }
    assert set(workload.traits) == {trait for trait, present in found.items() if present}


def test_workloads_have_names_of_their_own_and_regression_beside_classes():
    names = [workload.name for workload in catalogue(1, None, huge=True)]
    assert len(set(names)) == len(names)
    classes, regression = (
        {name.removeprefix(task) for name in names if name.startswith(task)}
        for task in ("classes-", "regression-")
    )
    assert classes == regression


def run(module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, check=False, cwd=REPOSITORY, capture_output=True, text=True)


def run_benchmark(folder, *arguments, status=0):
    finished = run("benchmarks", "--output", folder, *arguments)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return json.loads((folder / "results.json").read_text(encoding="utf-8"))


@linux_only
@pytest.mark.unsanitized
def test_a_run_times_each_instruction_set_and_the_next_run_replaces_it(tmp_path):
    name = "classes-depth-10"
    first = run_benchmark(tmp_path, "--quick", name, "--peers", "fasttree*", "numpy")
    peers = first["rows"][name]["peers"]
    assert first["vectors"] == os.environ.get("FASTTREE_VECTORS", RUNNABLE[-1])
    others = [f"fasttree-{vectors}" for vectors in RUNNABLE if vectors != first["vectors"]]
    for peer in "numpy", *others:
        assert peers[peer]["error"] == pytest.approx(peers["fasttree"]["error"], abs=1e-3)

    second = run_benchmark(tmp_path, "--quick", name, "--peers", "scikit-learn", "--limit", "0.001")
    assert second["rows"][name]["peers"] == {"scikit-learn": {"fit": 0.001, "timed_out": True}}
    assert "over 0.001 s" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert (tmp_path / "headline.png").exists()


@linux_only
@pytest.mark.unsanitized
def test_a_real_table_is_timed_as_an_array_and_as_a_frame(tmp_path):
    X, y, *_ = shapes.nominal(2_000, 4)
    X.assign(target=y).to_parquet(tmp_path / "shop.parquet")
    peers = ["fasttree", "fasttree-reading", "scikit-learn"]
    results = run_benchmark(tmp_path, "--quick", "shop*", "--data", tmp_path, "--peers", *peers)
    assert {name: list(row["peers"]) for name, row in results["rows"].items()} == {
        "shop": ["fasttree", "scikit-learn"],
        "shop-frame": peers,
    }
    written = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "| Geometric mean |" in written
    assert "reading's share of the fit" in written


@linux_only
@pytest.mark.unsanitized
def test_a_forest_is_timed_scored_weighed_and_saved(tmp_path):
    arguments = (
        "--quick",
        "extra-classes",
        "two-million-nodes",
        "--peers",
        "fasttree",
        "scikit-learn",
    )
    rows = run_benchmark(tmp_path, *arguments)["rows"]
    ours, theirs = rows["extra-classes"]["peers"].values()
    assert ours["n_trees"] == theirs["n_trees"] == 10
    assert np.mean(ours["scores"]) == pytest.approx(np.mean(theirs["scores"]), abs=0.03)
    # scikit-learn's forest holds little but arrays, so it is about as large as its pickle.
    assert theirs["memory"]["used"] == pytest.approx(theirs["memory"]["pickled"], rel=0.1)
    assert ours["memory"]["fitted"] < ours["memory"]["used"] < theirs["memory"]["used"]
    written = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "Extra trees: predicting many rows" in written
    assert "`two-million-nodes`, load as an archive" in written


@linux_only
@pytest.mark.unsanitized
def test_lookahead_is_held_to_listed_optima_and_to_held_out_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(lookahead, "LARGE_ROWS", 2_000)
    monkeypatch.setattr(lookahead, "PATIENCE", 0)
    X = pd.DataFrame(datasets.regression(600, 10).X).add_prefix("x")
    table = X.assign(target=X["x0"] * X["x1"] > 0)
    (tmp_path / "uci").mkdir()
    table.to_parquet(tmp_path / "uci" / "board.parquet")
    table[:50].to_parquet(tmp_path / "short.parquet")
    (tmp_path / "uci" / "depth3.csv").write_text("table,optimal_errors\nboard,0\n")
    main(["lookahead", "--data", str(tmp_path), "--output", str(tmp_path)])
    found = Results.load(tmp_path).lookahead
    assert found["whole"]["board"]["greedy"] < found["whole"]["board"]["optimal"] == 1
    assert list(found["held_out"]) == ["board"]
    written = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "closed on the UCI tables | 100% | at least 97% | met" in written
    assert "Lookahead beside scikit-learn's greedy tree" in written


@linux_only
@pytest.mark.unsanitized
def test_a_fit_that_does_not_finish_fails_even_a_quick_run(tmp_path):
    arguments = "--quick", "regression-full", "--peers", "fasttree", "--limit", "0.000001"
    run_benchmark(tmp_path, *arguments, status=1)
    assert "fasttree ran out of time" in (tmp_path / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("part", [["--quick"], ["headline"], ["--peers", "numpy"], ["--report"]])
def test_only_a_whole_run_is_published(part, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["--publish", "--data", str(tmp_path), *part])
    assert "one whole run" in capsys.readouterr().err


def test_the_published_pages_are_those_that_the_published_results_give(tmp_path):
    """`python -m benchmarks --report --output docs/results` writes them again."""
    results = Results.load(PUBLISHED)
    page = (REPOSITORY / "README.md").read_text(encoding="utf-8")
    assert [name for _, name, _ in readme.MARKED_PASSAGE.findall(page)] == ["opening", "speed"]
    assert readme.with_figures(page, results) == page
    prose = readme.MARKED_PASSAGE.sub("", page)
    assert not re.findall(r"\d(?: times|x| m?s)\b", prose), "a figure was written by hand"
    report.write(results, tmp_path)
    assert (tmp_path / "results.md").read_bytes() == (PUBLISHED / "results.md").read_bytes()


def test_the_readme_takes_no_figures_from_a_part_of_a_run():
    with pytest.raises(ValueError, match="whole run"):
        readme.with_figures("", results_of("headline", took(100)))


def test_a_share_counts_as_the_nearer_of_two_classes():
    data = datasets.Data(None, [0, 1, 1, 0])
    assert training_error([0.2, 0.9, 0.4, 0.5], data, classify=True) == 0.25


def results_of(section, *rows, name="fit", floor=None, vectors="avx2", shrink=1):
    """Each row holds some peers' measurements. By default fasttree takes one second."""
    results = Results("a machine", vectors, shrink, {section: len(rows)})
    for number, row in enumerate(rows):
        peers = {"fasttree": {"fit": 1, "error": 0.1, "shape": (4_000, 5)}} | row
        results.rows[f"{number}-{name}"] = Row(
            section=section, floor=floor, reference="scikit-learn", peers=peers
        )
        results.peers |= {peer: {"title": peer, "version": None, "exact": True} for peer in peers}
    return results


def took(seconds, peer="scikit-learn", **details):
    return {peer: {"fit": seconds, **details}}


def test_the_report_marks_misses_and_disagreements():
    results = results_of("variants", took(10, error=0.1), took(9, error=0.2), floor=10)
    assert report.targets_table(targets.checks(results)).splitlines()[2:] == [
        "| `0-fit` beside scikit-learn | 10.0x | at least 10x | met |",
        "| `1-fit` beside scikit-learn | 9.00x | at least 10x | **missed** |",
    ]
    assert report.cell(results, "0-fit", "scikit-learn") == "10.0 s (10.0x)"
    assert report.cell(results, "1-fit", "scikit-learn") == "9.00 s (9.00x), error 0.2000"


def test_a_table_has_a_mean_only_for_a_peer_that_ran_every_workload():
    results = results_of("tables", took(10) | took(3, "snapml"), took(40))
    rows = report.time_rows(results, "tables", readme.PEERS, mean_title="Mean")
    assert report.table(rows).splitlines()[-1] == "| Mean |  |  | 1.00x |  | 20.0x |"


SMALL_FIT = took(1, "fasttree", shape=(3_999, 5))


def costs(megabytes=1, score=0.8):
    """A forest beside scikit-learn's, which takes 1 MB and scores 0.8 with a deviation of 0.01."""
    ours = {"memory": {"used": megabytes}, "scores": [score - 0.01, score, score + 0.01]}
    theirs = {"memory": {"used": 1}, "scores": [0.79, 0.8, 0.81]}
    return results_of("extra", took(1, "fasttree", **ours) | took(9, **theirs))


def looking_ahead(part, lookahead=0.9, **others):
    """One table, on which greedy growth scores 0.8 and a lookahead fit takes a second."""
    table = {"greedy": 0.8, "lookahead": lookahead, "seconds": 1, **others}
    return Results("a machine", "avx2", 1, {}, lookahead={part: {"table": table}})


def on_dask(**seconds):
    return Results("a machine", "avx2", 1, {}, dask={k: {"fit": v} for k, v in seconds.items()})


VERDICTS = {
    "a quick cluster": (on_dask(cluster=4, memory=1, spark=12), True),
    "a cluster too near to Spark": (on_dask(cluster=4, spark=11), False),
    "a cluster too far from memory": (on_dask(cluster=4.1, memory=1), False),
    "the gap closed": (looking_ahead("whole", 0.898, optimal=0.9, peer_seconds=201), True),
    "the gap open": (looking_ahead("whole", 0.896, optimal=0.9), False),
    "a sample's gap closed": (looking_ahead("samples", 0.896, optimal=0.9, peer_seconds=1), True),
    "a sample's gap open": (looking_ahead("samples", 0.894, optimal=0.9), False),
    "too near ConTree's time": (looking_ahead("whole", optimal=0.9, peer_seconds=199), False),
    "worth a level": (looking_ahead("held_out", 0.796), True),
    "not worth a level": (looking_ahead("held_out", 0.794), False),
    "a slow large lookahead": (looking_ahead("large", peer_seconds=2.9), False),
    "forests met": (
        results_of("forests", took(12.1) | took(5.1, "onedal") | took(1, "snapml")),
        True,
    ),
    "forests missed": (results_of("forests", took(11.9)), False),
    "oneDAL on one table": (results_of("forests", took(1.9, "onedal"), took(99, "onedal")), False),
    "no oneDAL": (results_of("forests", {"onedal": {"failed": "a fallback"}}), False),
    "extra trees missed": (results_of("extra", took(4.9)), False),
    "a forest's second thread": (results_of("forests", took(0.55, "fasttree-2-threads")), False),
    "a forest like theirs": (costs(score=0.785), True),
    "a worse forest": (costs(score=0.775), False),
    "a larger forest": (costs(megabytes=1.01), False),
    "floor met": (results_of("shapes", took(5), floor=5), True),
    "floor missed": (results_of("shapes", took(4.9), floor=5), False),
    "floor missed in a quick run": (results_of("shapes", took(1), floor=5, shrink=50), True),
    "floor not shown": (results_of("shapes", took(2, timed_out=True), floor=5), False),
    "real mean met": (results_of("tables", took(13), took(31)), True),
    "real mean missed": (results_of("tables", took(13), took(30)), False),
    "headline with AVX2": (results_of("headline", took(139)), True),
    "headline with AVX-512": (results_of("headline", took(139), vectors="avx512"), False),
    "second thread met": (results_of("headline", took(0.57, "fasttree-2-threads")), True),
    "second thread missed": (results_of("headline", took(0.58, "fasttree-2-threads")), False),
    "Snap ML": (results_of("shapes", took(4, "snapml")), False),
    "Snap ML on few rows": (results_of("shapes", took(4, "snapml") | SMALL_FIT), True),
    "Snap ML's lesser tree": (results_of("shapes", took(4, "snapml", error=0.2)), True),
    "cheap reading": (results_of("frames", took(0.4, "fasttree-reading")), True),
    "dear reading": (results_of("frames", took(0.6, "fasttree-reading")), False),
    "little memory": (
        results_of("scale", took(1, "fasttree", bytes_per_cell=3.4), name="memory"),
        True,
    ),
    "much memory": (
        results_of("scale", took(1, "fasttree", bytes_per_cell=3.6), name="memory"),
        False,
    ),
    "a worse tree": (results_of("shapes", took(9, error=0.09), shrink=50), False),
    "a better tree": (results_of("shapes", took(9, error=0.11)), True),
    "no reference": (results_of("shapes", {"scikit-learn": {"failed": "exit status 1"}}), False),
}


@pytest.mark.parametrize(("results", "passes"), VERDICTS.values(), ids=VERDICTS)
def test_a_miss_or_a_fault_fails_the_run(results, passes):
    assert targets.passed(results) == passes


@pytest.mark.parametrize(
    ("commit", "head_seconds", "n_misses"),
    [("0123abc", 1.09, 0), ("0123abc", 1.11, 4), ("c18da1e5", 0.66, 0), ("c18da1e5", 0.67, 1)],
)
def test_the_head_must_be_no_slower_than_its_base(commit, head_seconds, n_misses):
    headline = [workload for workload in catalogue(1, None) if workload.section == "headline"]
    comparisons = [compare.Comparison(workload, 1, head_seconds) for workload in headline]
    assert len(list(compare.misses(comparisons, commit))) == n_misses


@linux_only
@pytest.mark.unsanitized
@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="the base is named by a commit")
def test_each_side_of_a_comparison_imports_its_own_package(tmp_path):
    arguments = "benchmarks.compare", "HEAD", "iris", "--quick", "--built"
    same = run(*arguments, Path(fasttree.__file__).parents[1])
    assert same.returncode == 0, same.stdout + same.stderr
    assert same.stdout.splitlines()[-1].endswith("x")

    (tmp_path / "fasttree").mkdir()
    (tmp_path / "fasttree" / "__init__.py").touch()
    empty = run(*arguments, tmp_path)
    assert empty.returncode == 1
    assert "The base finished no workload." in empty.stdout
    assert "iris did not finish." not in empty.stdout
