"""TreeSearchCV against GridSearchCV, which regrows the tree for every candidate and fold."""

import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster, get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, TreeSearchCV
from fasttree._tree import growth, pruning, samples

N_ROWS = 80
DEPTHS = {"max_depth": [1, 3, None]}
WEIGHTS = np.random.default_rng(0).choice([0, 0.3, 1, 4], N_ROWS)

EVERY_TREE = {
    "max_depth": [None, 1, 2, 3, 5],
    "min_samples_split": [2, 5, 12, 0.1, 0.3, 1.0],
    "min_impurity_decrease": [0.0, 0.005, 0.03],
    "max_leaf_nodes": [None, 2, 5, 11],
    "ccp_alpha": [0.0, 1e-9, 0.01, 0.04],
    "min_samples_leaf": [1, 4, 0.07],
    "categorical_features": ["from_dtype", ["colour", "count"]],
}
CART = EVERY_TREE | {
    "max_features": [None, 2],
    "splitter": ["best", "random"],
    "level_penalty": [0, 1.25],
}
CLASS_WEIGHT = {"class_weight": [None, "balanced", {0: 3}]}
CHOICES = {
    DecisionTreeClassifier: CART | CLASS_WEIGHT | {"criterion": ["gini", "entropy"]},
    DecisionTreeRegressor: CART | {"criterion": ["squared_error", "absolute_error"]},
    ID3Classifier: EVERY_TREE | CLASS_WEIGHT | {"criterion": ["information_gain", "gain_ratio"]},
}


def table(seed=0):
    """Rare levels, and a column with 11 integers of which a fold may lack one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
            "colour": rng.choice([*"rgbkw"], N_ROWS, p=[0.4, 0.3, 0.26, 0.02, 0.02]),
            "count": np.append(10, np.arange(N_ROWS - 1) % 10),
        }
    )
    return X, X["size"].fillna(1) + (X["colour"] == "g") + X["count"] % 2 + rng.normal(size=N_ROWS)


def labels(values):
    return (values > 1).astype(int)


def assert_equals_grid_search(estimator, grid, X, y, fit_arguments=None, **options):
    options.setdefault("cv", 5)
    ours = TreeSearchCV(estimator, grid, **options).fit(X, y, **fit_arguments or {})
    if grid is None:
        grid = {"ccp_alpha": [each["ccp_alpha"] for each in ours.cv_results_["params"]]}
    theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **fit_arguments or {})
    for name, expected in theirs.cv_results_.items():
        if name.startswith("param"):
            assert list(map(str, ours.cv_results_[name])) == list(map(str, expected))
        elif name.endswith("_time") or name.startswith("rank"):
            assert ours.cv_results_[name].shape == expected.shape
        else:
            assert_allclose(ours.cv_results_[name], expected, rtol=1e-12, atol=1e-13, err_msg=name)
    return ours, theirs


def grids(tree):
    def values(name):
        return st.lists(st.sampled_from(CHOICES[tree][name]), min_size=1, max_size=3)

    names = st.lists(st.sampled_from([*CHOICES[tree]]), max_size=3, unique=True)
    grid = names.flatmap(lambda names: st.fixed_dictionaries({n: values(n) for n in names}))
    return st.lists(grid, min_size=1, max_size=2)


@pytest.mark.parametrize("tree", CHOICES)
@settings(max_examples=30)
@given(
    data=st.data(),
    seed=st.integers(0, 99),
    weighted=st.booleans(),
)
def test_random_grids(tree, data, seed, weighted):
    X, y = table(seed)
    own = {name: each[-1] for name, each in data.draw(grids(tree))[0].items()}
    if tree is not ID3Classifier:
        own["random_state"] = seed
    ours, theirs = assert_equals_grid_search(
        tree(**own),
        data.draw(grids(tree)),
        X,
        y if tree is DecisionTreeRegressor else labels(y),
        {"sample_weight": WEIGHTS} if weighted else {},
        cv=3,
    )
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    if not weighted:
        assert_array_equal(*(each.cv_results_["rank_test_score"] for each in (ours, theirs)))
        assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_metrics_of_values(weights, n_outputs):
    X, y = table()
    y = 1e6 + (y if n_outputs == 1 else np.column_stack([y, X["count"]]))
    errors = ["mean_absolute", "mean_squared", "root_mean_squared", "mean_squared_log"]
    scoring = ["r2", *(f"neg_{name}_error" for name in errors)]
    arguments = {"sample_weight": weights}
    tree = DecisionTreeRegressor()
    assert_equals_grid_search(tree, DEPTHS, X, y, arguments, scoring=scoring, refit="r2")


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
def test_metrics_of_labels(tree, weights):
    X, y = table()
    names = ["accuracy", "balanced_accuracy", "neg_log_loss", "neg_brier_score", "roc_auc"]
    scoring = {name: name for name in [*names, "f1", "precision", "recall"]}
    scoring["macro"] = make_scorer(f1_score, average="macro")
    arguments = {"sample_weight": weights}
    ours, theirs = assert_equals_grid_search(
        tree(), DEPTHS, X, labels(y), arguments, scoring=scoring, refit="roc_auc"
    )
    assert ours.score(X, labels(y)) == theirs.score(X, labels(y))
    assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))


AVERAGED = [
    f"{name}_{average}"
    for name in ("precision", "recall", "f1")
    for average in ("micro", "macro", "weighted")
]
RANKED = ["roc_auc_ovr", "roc_auc_ovr_weighted"]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.parametrize(
    ("classes", "scoring"),
    [
        ([-1, 1], ["roc_auc", "average_precision", "f1", "neg_brier_score", "roc_auc_ovr"]),
        (["no", "yes"], ["roc_auc", "matthews_corrcoef"]),
        (["a", "b", "c"], [*AVERAGED, *RANKED, "matthews_corrcoef"]),
    ],
)
@pytest.mark.filterwarnings("ignore:Precision is ill-defined")
def test_a_whole_path_is_scored_without_building_it(monkeypatch, tree, weights, classes, scoring):
    X, y = table()
    y = np.take(classes, pd.qcut(y, len(classes), labels=False))
    options = {"scoring": scoring, "refit": False, "cv": 2}
    assert_equals_grid_search(tree(), None, X, y, {"sample_weight": weights}, **options)
    monkeypatch.delattr(pruning, "cut_back")
    TreeSearchCV(tree(), **options).fit(X, y, sample_weight=weights)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scores_do_not_depend_on_the_unit_of_weight(unit):
    X, y = table()
    search = TreeSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2]}, scoring="roc_auc")
    plain, scaled = (
        search.fit(X, labels(y), sample_weight=WEIGHTS * each).cv_results_["mean_test_score"]
        for each in (1, unit)
    )
    assert_allclose(scaled, plain)


def test_a_fit_that_fails_on_a_fold_scores_nan():
    X, _ = table()
    y = np.where(np.arange(N_ROWS) < 10, 1.0, 0.0)  # the first fold trains on zeros alone
    grid = DEPTHS | {"criterion": ["poisson", "squared_error"]}
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours, theirs = assert_equals_grid_search(DecisionTreeRegressor(), grid, X, y)
    ours_said, _ = (str(each.message) for each in caught if each.category is FitFailedWarning)
    assert "3 fits failed out of 30" in ours_said
    assert "Poisson" in ours_said
    assert ours.best_params_ == theirs.best_params_
    one_fold = [(np.arange(10, N_ROWS), np.arange(10))]
    with pytest.raises(ValueError, match=r"All the \d+ fits failed:\n.*Poisson"):
        TreeSearchCV(DecisionTreeRegressor(criterion="poisson"), cv=one_fold).fit(X, y)


def test_several_label_outputs():
    X, y = table()
    Y = np.column_stack([labels(y), X["count"] % 2])
    assert_equals_grid_search(DecisionTreeClassifier(), DEPTHS, X, Y)


def test_a_perfect_tree_has_no_error_at_all():
    X = np.arange(60)[:, np.newaxis] % 4
    search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS, scoring="neg_root_mean_squared_error")
    assert search.fit(X, np.array([0.125, 1e9, 3.5, -7])[X[:, 0]]).best_score_ == 0


@pytest.mark.parametrize(
    "scoring", ["accuracy", "balanced_accuracy", "neg_log_loss", *AVERAGED[-2:], *RANKED[:1]]
)
def test_a_class_that_a_fold_lacks(scoring):
    X, y = table()
    y = np.where(y > 1, "high", "low")
    y[:2] = "few"
    tree = DecisionTreeClassifier(class_weight="balanced")
    with warnings.catch_warnings(action="ignore"):
        options = {"scoring": {"tried": scoring, "sure": "accuracy"}, "refit": "sure"}
        assert_equals_grid_search(tree, DEPTHS, X, y, cv=KFold(4), **options)


def test_a_scorer_that_fails_or_ignores_weights_is_reported():
    search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS, scoring=["r2", "f1"], refit="r2")
    with pytest.warns(UserWarning, match="Scoring failed|non-finite"):
        search.fit(*table())
    assert np.isnan(search.cv_results_["mean_test_f1"]).all()
    for scoring in ("neg_max_error", lambda model, X, y: model.score(X, y)):
        search.set_params(scoring=scoring, refit=True)
        with pytest.warns(UserWarning, match="takes no sample_weight") as caught:
            search.fit(*table(), sample_weight=WEIGHTS)
        assert len(caught) == 1
        assert np.isfinite(search.best_score_)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scoring": "f1"}, "continuous"),
        ({"scoring": ["r2", "f1"], "refit": "f1"}, "continuous"),
        ({"scoring": lambda model, X, y: np.nan, "refit": False}, "returned NaN"),
    ],
)
def test_a_search_whose_every_score_is_nan_raises(options, cause):
    search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS, **options)
    with pytest.raises(ValueError, match=f"Every score is NaN.*\n.*{cause}"):
        search.fit(*table())
    assert not hasattr(search, "cv_results_")


def test_a_fold_that_scores_no_candidate_leaves_the_choice_to_the_others():
    def scoring(model, X, y):
        return np.nan if 0 in X.index else -abs(model.get_depth() - 3)

    with pytest.warns(UserWarning, match="non-finite"):
        search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS, scoring=scoring).fit(*table())
    assert search.best_params_ == {"max_depth": 3}


def test_default_folds_are_shuffled_and_repeat():
    x = np.linspace(0, 1, 500)[:, np.newaxis]
    search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS)
    assert search.fit(x, x[:, 0]).best_score_ == search.fit(x, x[:, 0]).best_score_ > 0.99
    assert search.set_params(cv=5).fit(x, x[:, 0]).best_score_ < 0


@pytest.mark.parametrize("n_groups", [2, 5, 20])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_default_folds_keep_groups_whole(tree, n_groups):
    def rows_per_group(model, X, y):
        return len(X) / X["group"].nunique()

    X, y = table()
    X["group"] = np.arange(N_ROWS) % n_groups
    search = TreeSearchCV(tree(), DEPTHS, scoring=rows_per_group).fit(
        X, labels(y), groups=X["group"]
    )
    assert (search.best_score_, search.n_splits_) == (N_ROWS / n_groups, min(n_groups, 5))


@pytest.mark.parametrize("grid", [None, DEPTHS])
def test_an_unseeded_search_draws_once_for_its_folds_and_its_refit(grid, grown):
    search = TreeSearchCV(DecisionTreeRegressor(splitter="random"), grid)
    for n_searches in (1, 2):
        search.fit(*table())
        assert len({rules.seed for rules in grown}) == n_searches
    assert search.best_estimator_.random_state is None
    if grid is None:
        sizes = search.cv_results_["n_leaves"]
        assert search.best_estimator_.get_n_leaves() == sizes[search.best_index_]


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(splitter="random", random_state=0),
        ID3Classifier(),
    ],
)
def test_an_identifier_is_left_out_with_one_warning(tree):
    X, y = (pd.concat([part] * 5, ignore_index=True) for part in table())
    search = TreeSearchCV(tree, DEPTHS, scoring="jaccard")
    with pytest.warns(UserWarning, match="customer") as caught:
        search.fit(X.assign(customer=[f"c{row}" for row in X.index]), labels(y))
    assert len(caught) == 1


def test_a_grid_keeps_an_identifier_only_where_the_level_penalty_is_0():
    def n_levels(model, X, y):
        return len(model.schema_.features[0].levels)

    X = pd.DataFrame({"customer": [f"c{row}" for row in range(400)], "x": range(400)})
    search = TreeSearchCV(DecisionTreeRegressor(), {"level_penalty": [1, 0]}, scoring=n_levels)
    with pytest.warns(UserWarning, match="customer"):
        search.fit(X, X["x"])
    assert search.cv_results_["mean_test_score"].tolist() == [0, 400]
    assert len(search.best_estimator_.schema_.features[0].levels) == 400


def test_a_callable_sees_each_candidate_and_may_return_several_metrics():
    def scoring(model, X, y):
        return {"fit": model.score(X, y), "limit": model.max_depth, "size": model.get_n_leaves()}

    grid = {"max_depth": [2, 40, 50]}
    tree = DecisionTreeRegressor()
    ours, _ = assert_equals_grid_search(tree, grid, *table(), scoring=scoring, refit="fit")
    assert_allclose(ours.cv_results_["mean_n_leaves"], ours.cv_results_["mean_test_size"])


@pytest.mark.parametrize(
    "cv",
    [
        GroupKFold(3),
        ShuffleSplit(9, random_state=0),
        TimeSeriesSplit(3),
        [(np.arange(N_ROWS) < 50, np.arange(N_ROWS) >= 50)],
    ],
)
def test_splitters(cv):
    groups = {"groups": np.arange(N_ROWS) % 7} if isinstance(cv, GroupKFold) else {}
    assert_equals_grid_search(DecisionTreeRegressor(), DEPTHS, *table(), groups, cv=cv)


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, sparse.coo_array, pl.DataFrame])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
def test_containers(tree, container):
    X, y = table()
    X = container(X[["size", "count"]].fillna(0).to_numpy())
    assert_equals_grid_search(tree(), DEPTHS, X, labels(y).tolist())


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_levels_that_a_fold_lacks(splitter):
    X, y = table()
    rng = np.random.default_rng(0)
    X["colour"] = pd.Categorical(rng.integers(40, size=N_ROWS))
    X["grade"] = pd.Categorical(rng.integers(30, size=N_ROWS), ordered=True)
    assert_equals_grid_search(
        DecisionTreeRegressor(splitter=splitter, random_state=0), DEPTHS, X, y
    )


@pytest.mark.parametrize("scoring", ["accuracy", "jaccard"])
@pytest.mark.parametrize("tree", [DecisionTreeClassifier, ID3Classifier])
def test_a_rare_spelling_is_a_level_that_a_fold_lacks(tree, scoring):
    search, y = TreeSearchCV(tree(), scoring=scoring), np.arange(61) % 2
    alike, unlike = (
        search.fit(pd.DataFrame({"job": ["pilot", "clerk"] * 30 + [rare]}), y).best_score_
        for rare in ("Pilot", "judge")
    )
    assert alike == unlike > 0.9


def test_a_generator_seeds_every_fit_alike():
    tree = DecisionTreeRegressor(splitter="random", random_state=np.random.RandomState(1))
    X, y = table()
    ours, theirs = assert_equals_grid_search(tree, DEPTHS | {"min_samples_leaf": [1, 3]}, X, y)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("tree", CHOICES)
@pytest.mark.parametrize("fast", [True, False], ids=["usual metric", "other metric"])
def test_the_whole_path(tree, fast):
    X, y = table()
    y, other = (y, "neg_max_error") if tree is DecisionTreeRegressor else (labels(y), "jaccard")
    estimator = tree(min_samples_leaf=3, ccp_alpha=9.0)
    ours, theirs = assert_equals_grid_search(estimator, None, X, y, scoring=None if fast else other)
    assert ours.best_params_ == theirs.best_params_
    assert_array_equal(ours.best_estimator_.apply(X), theirs.best_estimator_.apply(X))

    def n_leaves(alpha):
        return clone(estimator).set_params(ccp_alpha=alpha).fit(X, y).get_n_leaves()

    sizes = ours.cv_results_["n_leaves"].tolist()
    assert sizes == [n_leaves(alpha) for alpha in ours.cv_results_["param_ccp_alpha"]]
    path = estimator.cost_complexity_pruning_path(X, y).ccp_alphas
    assert sizes == sorted({n_leaves(alpha) for alpha in [*path, 1e-300]})


@pytest.mark.parametrize(("y", "sizes"), [([1, 1, 1, 1], [1]), ([0, 1, 0, 1], [1, 2])])
def test_the_path_of_a_tree_that_gains_nothing(y, sizes):
    search = TreeSearchCV(DecisionTreeClassifier(), cv=2).fit([[0], [0], [1], [1]], y)
    assert search.cv_results_["n_leaves"].tolist() == sizes


@pytest.mark.parametrize("grid", [None, {"max_leaf_nodes": range(30, 1, -1)}])
def test_one_standard_error_rule(grid):
    search = TreeSearchCV(DecisionTreeRegressor(), grid, select="1se").fit(*table(3))
    results = pd.DataFrame(search.cv_results_)
    assert_allclose(results["sem_test_score"], results.filter(like="split").sem(axis=1))
    best = results.loc[results["mean_test_score"].idxmax()]
    close = results[results["mean_test_score"] >= best["mean_test_score"] - best["sem_test_score"]]
    assert (
        search.best_index_ == close["mean_n_leaves" if grid else "n_leaves"].idxmin() != best.name
    )
    assert search.best_score_ == results["mean_test_score"][search.best_index_]


def test_refit_options():
    search = TreeSearchCV(DecisionTreeRegressor(), DEPTHS, refit=lambda results: 2).fit(*table())
    assert search.best_estimator_.max_depth is None
    assert not hasattr(search, "predict_proba")
    search.set_params(refit=False).fit(*table())
    assert search.best_params_ == search.cv_results_["params"][search.best_index_]
    assert not hasattr(search, "best_estimator_")
    assert not hasattr(search, "predict")


def test_as_a_pipelines_last_step():
    X, y = table()
    X, y = X[["size", "count"]], labels(y)
    pipeline = make_pipeline(StandardScaler(), TreeSearchCV(DecisionTreeClassifier())).fit(X, y)
    expected = pipeline[-1].best_estimator_.predict(pipeline[0].transform(X))
    assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(X), expected)


@pytest.fixture
def grown(monkeypatch):
    """The rules of every tree that the engine grows."""
    rules, grow = [], growth.grow

    def record(*arguments, **options):
        rules.append(arguments[-1])
        return grow(*arguments, **options)

    monkeypatch.setattr(growth, "grow", record)
    return rules


def test_limits_are_answered_without_regrowing(grown):
    grid = {name: EVERY_TREE[name][:3] for name in [*EVERY_TREE][:6]}
    TreeSearchCV(DecisionTreeRegressor(), grid, cv=2).fit(*table())
    assert len(grown) == len(grid["min_samples_leaf"]) * 2 + 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"param_grid": {"depth": [1]}}, "Invalid parameter 'depth'"),
        ({"param_grid": {"max_depth": [3, 0]}}, "'max_depth' parameter"),
        ({"param_grid": {"max_depth": []}}, "non-empty"),
        ({"param_grid": {"max_depth": 3}}, "needs to be a list"),
        ({"param_grid": []}, "'param_grid' parameter"),
        ({"param_grid": {"monotonic_cst": [None, [1]]}}, "monotonic_cst has shape"),
        ({"param_grid": {"criterion": ["squared_error", "poisson"]}}, "negative"),
        ({"param_grid": {"categorical_features": ["from_dtype", ["shape"]]}}, "shape"),
        ({"scoring": "best"}, "'scoring' parameter"),
        ({"scoring": ["r2", "neg_max_error"]}, "refit must be one of"),
        ({"select": "2se"}, "'select' parameter"),
        ({"cv": []}, "at least one fold"),
        ({"estimator": make_pipeline(DecisionTreeRegressor())}, "last step"),
    ],
)
def test_a_bad_search_is_refused_before_any_fit(grown, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        TreeSearchCV(**{"estimator": DecisionTreeRegressor()} | options).fit(*table())
    assert not grown


def mean_scores(**options):
    search = TreeSearchCV(DecisionTreeRegressor(), **options).fit(*table())
    return search.cv_results_["mean_test_score"]


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_workers_and_the_progress_bar(backend, capsys):
    expected = mean_scores()
    with joblib.parallel_config(backend=backend):
        assert_array_equal(mean_scores(n_jobs=2, verbose=True), expected)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.unsanitized
def test_folds_run_on_a_dask_cluster():
    expected = mean_scores()
    loopback = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with (
        LocalCluster(host="127.0.0.1", n_workers=1, processes=True, **loopback) as cluster,
        Client(cluster) as client,
        get_task_stream(client) as tasks,
        joblib.parallel_config(backend="dask"),
    ):
        assert_array_equal(mean_scores(n_jobs=-1, verbose=True), expected)
    assert any("score_fold" in task["key"] for task in tasks.data)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier])
@pytest.mark.parametrize("grid", [None, {"min_samples_leaf": [1, 5]}])
def test_folds_and_candidates_share_one_prepared_table(kind, grid, monkeypatch):
    X = np.random.default_rng(0).normal(size=(6000, 3))
    prepared, prepare = [], samples.PreparedTable
    for module in samples, growth:
        monkeypatch.setattr(
            module, "PreparedTable", lambda *given: prepared.append(given[0]) or prepare(*given)
        )
    TreeSearchCV(kind(max_depth=4), grid).fit(X, X[:, 0] > X[:, 1])
    assert [np.shares_memory(table.data, X) for table in prepared] == [True]


@pytest.mark.filterwarnings("ignore:.*identifier")
def test_a_column_that_is_an_identifier_only_within_folds_scores_as_in_grid_search():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"code": [f"c{n}" for n in rng.permutation(1000) % 730], "x": rng.random(1000)}
    )
    y, grid = rng.normal(size=1000) + X["x"], {"max_depth": [3]}
    ours, theirs = (
        kind(DecisionTreeRegressor(level_penalty=0.01), grid, cv=5).fit(X, y).best_score_
        for kind in (TreeSearchCV, GridSearchCV)
    )
    assert ours == pytest.approx(theirs)
