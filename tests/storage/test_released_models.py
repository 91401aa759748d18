"""What each released version stored must open, whole, and answer as it did."""

import json
import pickle
from datetime import date
from itertools import product

import pytest
from matplotlib.figure import Figure
from sklearn.base import clone

import fasttree

from stored_models import FORESTS, LOOKAHEADS, SMOOTHED, STOPPING, STORED, TREES, answers, table

VERSIONS = sorted(folder.name for folder in STORED.iterdir())
FILES = [
    *product(["version_1"], TREES, ["json", "pickle"]),
    *product(["version_2"], TREES + LOOKAHEADS + FORESTS, ["json", "npz", "pickle"]),
    *product(["version_3"], TREES + LOOKAHEADS + FORESTS + SMOOTHED, ["json", "npz", "pickle"]),
    *product(
        ["version_4"], TREES + LOOKAHEADS + FORESTS + SMOOTHED + STOPPING, ["json", "npz", "pickle"]
    ),
]


def opened(version, name, suffix):
    path = STORED / version / f"{name}.{suffix}"
    return pickle.loads(path.read_bytes()) if suffix == "pickle" else fasttree.load(path)


@pytest.mark.parametrize(("version", "name", "suffix"), FILES)
def test_a_stored_model_answers_as_it_did(version, name, suffix, tmp_path):
    model = opened(version, name, suffix)
    expected = json.loads((STORED / version / f"{name}_answers.json").read_text())
    assert answers(model) == expected
    assert repr(clone(model)) == repr(model)
    assert all(map(fasttree.export_text, getattr(model, "estimators_", [model])))
    for again in "again.json", "again.npz":
        fasttree.save(model, tmp_path / again)
        assert answers(fasttree.load(tmp_path / again)) == expected
    assert answers(pickle.loads(pickle.dumps(model))) == expected


@pytest.mark.parametrize("suffix", ["json", "pickle"])
def test_a_stored_model_explains_rows_and_is_cut_back(suffix):
    model = opened("version_1", "customers", suffix)
    for row in json.loads((STORED / "version_1" / "customers_rows.json").read_text()):
        leaf, label = row.pop("leaf"), row.pop("label")
        found = fasttree.explain(model, row | {"joined": date.fromisoformat(row["joined"])})
        assert (found.leaf, found.prediction) == (leaf, label)
    assert model.pruned(max_leaf_nodes=2).get_n_leaves() == 2


@pytest.mark.parametrize("suffix", ["json", "pickle"])
@pytest.mark.parametrize("name", ["classifier", "regressor", "search"])
def test_models_from_before_the_level_penalty_say_that_they_had_none(name, suffix):
    model = opened("version_1", name, suffix)
    for tree in getattr(model, "best_estimator_", model), getattr(model, "estimator", model):
        assert tree.get_params()["level_penalty"] == 0


@pytest.mark.parametrize("suffix", ["json", "npz", "pickle"])
@pytest.mark.parametrize("name", ["regressor", "lookahead_regressor", "extra_trees"])
def test_models_from_before_smoothing_have_none_and_can_be_given_some(name, suffix):
    model = opened("version_2", name, suffix)
    assert model.get_params()["smoothing"] == 0
    tree = getattr(model, "estimators_", [model])[0]
    assert tree.pruned(smoothing=50).tree_.value.std() < tree.tree_.value.std()


@pytest.mark.parametrize("version", VERSIONS)
def test_a_pickled_search_scores_and_plots(version):
    search, (X, y) = opened(version, "search", "pickle"), table()
    assert search.score(X, y % 2) == (search.predict(X) == y % 2).mean()
    assert search.best_estimator_.is_categorical_[X.columns.get_loc("shop")]
    ax = fasttree.plot_pruning(search, ax=Figure().subplots())
    assert sorted(ax.lines[0].get_ydata()) == sorted(search.cv_results_["mean_test_score"])


@pytest.mark.parametrize("suffix", ["json", "npz", "pickle"])
def test_earlier_forests_send_unseen_levels_with_the_missing_values(suffix):
    forest, (X, _) = opened("version_3", "extra_trees", suffix), table()
    assert {model.unseen_levels for model in (forest, *forest)} == {"missing"}
    new, gaps = (X[:10].assign(shop=value, code=value) for value in ("new", None))
    assert forest.apply(new).tolist() == forest.apply(gaps).tolist()
