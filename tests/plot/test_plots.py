import itertools
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    TreeSearchCV,
    plot_decision_boundary,
    plot_pruning,
    plot_tree,
)

from view_tables import (
    ESTIMATORS,
    HOSTILE,
    chain,
    fit_to_noise,
    hostile_model,
    mixed_frame,
    rare_events,
)

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def assert_readable(ax):
    ax.figure.draw_without_rendering()
    artists = [text.get_bbox_patch() or text for text in ax.texts] + [ax.get_legend()]
    extents = [artist.get_window_extent() for artist in artists]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(extents, 2))
    frame = ax.get_window_extent().padded(1)
    assert all(frame.contains(*e.min) and frame.contains(*e.max) for e in extents)
    assert {text.get_fontsize() for text in ax.texts} == {9}


def boxes(texts):
    return [text for text in texts if "samples" in text.get_text()]


def all_text(ax):
    return " ".join(text.get_text().replace("\n", " ") for text in ax.texts)


def legend_text(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_thirty_leaves_do_not_overlap(estimator):
    X = mixed_frame()
    X["text"] = [f"a rather long level {index % 25}" for index in range(len(X))]
    model = fit_to_noise(estimator, X, max_leaf_nodes=30)
    assert len(boxes(plot_tree(model))) == model.tree_.node_count
    assert_readable(plt.gca())


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_given_axes_grow_with_their_figure(layout):
    model = fit_to_noise(DecisionTreeClassifier, mixed_frame(), n_outputs=2, max_depth=3)
    _, (other, ax) = plt.subplots(1, 2, figsize=(3, 2), dpi=50, layout=layout)
    plt.sca(other)
    assert {text.axes for text in plot_tree(model, ax=ax)} == {ax}
    assert_readable(ax)


@pytest.mark.parametrize("drawn_at", [80, 200])
def test_nothing_overlaps_when_saved_at_another_dpi(drawn_at):
    X = pd.DataFrame({"text": [f"{'little filial ' * 2}{index % 12}" for index in range(300)]})
    ax = plt.figure(dpi=drawn_at).gca()
    plot_tree(fit_to_noise(DecisionTreeClassifier, X, max_depth=3), ax=ax)
    for dpi in (60, 70, 100, 300):
        ax.figure.set_dpi(dpi)
        assert_readable(ax)


def test_legend_explains_the_colours_of_a_rare_class():
    model = rare_events([1, 5, 24])
    plot_tree(model)
    assert legend_text(plt.gca())[:2] == ["bad > 10%", "good > 90%"]
    root = plot_tree(model, event="bad")[0]
    assert root.get_text().startswith("P(bad) = 10%\nsamples = 300")
    assert legend_text(plt.gca())[:3] == ["P(bad) = 0%", "P(bad) = 10%", "P(bad) = 100%"]
    usual = plt.gca().get_legend().get_patches()[1]
    assert usual.get_facecolor() == root.get_bbox_patch().get_facecolor()
    assert_readable(plt.gca())


def test_edges_colours_and_legend():
    model = DecisionTreeClassifier().fit([[1], [np.nan], [2], [3]], ["a", "a", "b", "b"])
    _, left, right, name, *edges = plot_tree(model, feature_names=["size"])
    assert [text.get_text() for text in (name, *edges)] == ["size", "<= 1.5 or missing", "> 1.5"]
    assert legend_text(plt.gca()) == ["a", "b", "missing values"]
    fills = [to_hex(box.get_bbox_patch().get_facecolor()) for box in (left, right)]
    assert fills == [to_hex(each.get_facecolor()) for each in plt.gca().get_legend().get_patches()]
    (dashed,) = (each for each in plt.gca().collections if each.get_linestyle()[0][1])
    assert [tuple(segment[-1]) for segment in dashed.get_segments()] == [left.xy]


def test_huge_trees_show_their_top_and_say_so():
    levels = np.array([f"level {index}" for index in range(2000)] * 2)[:, None]
    wide = ID3Classifier().fit(levels, np.arange(4000) % 2)
    deep = chain(1500)[0]
    for model in (fit_to_noise(DecisionTreeRegressor, mixed_frame()), deep, wide):
        n_shown = len(boxes(plot_tree(model)))
        assert n_shown < 40
        assert f"{n_shown} of {model.tree_.node_count} nodes" in all_text(plt.gca())
        assert_readable(plt.gca())
    with pytest.raises(ValueError, match="more than 2000 nodes"):
        plot_tree(deep, max_depth=2000)


def test_subtree_and_highlighted_path():
    X = mixed_frame()
    model = fit_to_noise(DecisionTreeClassifier, X)
    path = model.decision_path(X.iloc[[0]]).indices.tolist()

    def marked(**options):
        drawn = boxes(plot_tree(model, highlight=X.iloc[0], node_ids=True, **options))
        lit = [box for box in drawn if box.get_bbox_patch().get_linewidth() > 2]
        return [int(box.get_text().split()[1][1:]) for box in lit]

    assert marked() == path[:31]
    assert marked(root=path[2], max_depth=1) == path[2:4]
    assert f"subtree at node {path[2]}" in all_text(plt.gca())
    with pytest.raises(ValueError, match="does not pass through"):
        marked(root=min({*range(model.tree_.node_count)} - {*path}))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_hostile_text_stays_text():
    model, X = hostile_model()
    shown = sorted(name.replace("\n", "\\n") for name in HOSTILE)
    plot_tree(model)
    assert_readable(plt.gca())
    assert legend_text(plt.gca())[: len(shown)] == shown
    assert all(f"class = {name}" in all_text(plt.gca()) for name in shown)

    X = X[[HOSTILE[0], HOSTILE[3]]]
    ax = plot_decision_boundary(model.fit(X, HOSTILE * 2), X, ax=plt.subplots()[1])
    ax.figure.draw_without_rendering()
    assert legend_text(ax) == shown
    assert all(
        name in tick.get_text() for name, tick in zip(shown, ax.get_xticklabels(), strict=True)
    )
    assert ax.get_ylabel() == HOSTILE[3]


def rectangles(ax):
    return np.array([path.get_extents().extents for path in ax.collections[0].get_paths()])


def assert_tiles_the_axes(ax):
    x0, y0, x1, y1 = rectangles(ax).T
    assert ((x1 - x0) * (y1 - y0)).sum() == pytest.approx(ax.viewLim.width * ax.viewLim.height)


def test_rectangles_are_the_leaves_exactly():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = fit_to_noise(DecisionTreeRegressor, X, min_samples_leaf=3)
    ax = plot_decision_boundary(model, X, X[:, 0])
    assert_tiles_the_axes(ax)
    found = rectangles(ax)
    assert len(found) == model.get_n_leaves()
    for corners in (np.nextafter(found[:, :2], np.inf), found[:, 2:]):
        assert_array_equal(model.predict(corners), ax.collections[0].get_array())
    assert_array_equal(ax.collections[-1].get_offsets(), X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "kinds", [["text", "category"], ["ordered", "zoned"], ["boolean", "date"], ["duration", "time"]]
)
def test_boundary_over_levels_and_times(estimator, kinds):
    X = mixed_frame(kinds, n=40)
    ax = plot_decision_boundary(fit_to_noise(estimator, X, n_outputs=2), X, target=1)
    assert_tiles_the_axes(ax)
    assert f"not shown: {X.isna().any(axis=1).sum()} rows" in all_text(ax)
    if "date" in kinds:
        assert all(pd.Timestamp(text.get_text()).year < 1971 for text in ax.get_yticklabels())


def test_one_feature():
    X, y = [[0], [2], [6]], [5, 7, 6]
    (curve,) = plot_decision_boundary(DecisionTreeRegressor().fit(X, y), X, y).lines
    assert curve.get_xydata()[1:-1].tolist() == [[1, 5], [1, 7], [4, 7], [4, 6]]
    ax = plot_decision_boundary(DecisionTreeClassifier().fit(X, y), X, y, ax=plt.subplots()[1])
    assert rectangles(ax)[1:, 0].tolist() == [1, 4]


def test_boundary_of_a_wider_table():
    X, y = load_iris(return_X_y=True)
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=2)).fit(X, y)
    assert len(rectangles(plot_decision_boundary(model, X, y))) == 3
    with pytest.raises(ValueError, match="y has shape"):
        plot_decision_boundary(model, X, y[1:])
    with pytest.raises(ValueError, match="room for two features"):
        plot_decision_boundary(fit_to_noise(DecisionTreeClassifier, X), X)


@pytest.mark.parametrize("grid", [None, {"max_depth": [3, 1, 2]}])
def test_pruning_curve_marks_the_choice(grid):
    search = TreeSearchCV(DecisionTreeClassifier(), grid, select="1se")
    ax = plot_pruning(make_pipeline(search).fit(*load_iris(return_X_y=True)))
    results = search.cv_results_
    sizes, means = results["mean_n_leaves" if grid else "n_leaves"], results["mean_test_score"]
    assert ax.lines[0].get_xydata().tolist() == sorted(np.c_[sizes, means].tolist())
    assert ax.lines[-1].get_xydata().tolist() == [[sizes[search.best_index_], search.best_score_]]
    drawn = np.concatenate([path.vertices[:, 1] for path in ax.collections[0].get_paths()])
    assert drawn.max() == (means + results["sem_test_score"]).max()


@pytest.mark.filterwarnings("ignore:.*(fits failed|non-finite)")
def test_pruning_curve_of_failed_fits():
    X, y = np.arange(20)[:, np.newaxis], np.arange(20) < 2
    grid = {"criterion": ["poisson", "squared_error"]}
    search = TreeSearchCV(
        DecisionTreeRegressor(), grid, cv=5
    )  # unshuffled: one fold has only zeros
    assert plot_pruning(search.fit(X, y)).has_data()
    with pytest.raises(ValueError, match="no candidate has a finite mean"):
        plot_pruning(search.set_params(param_grid={"criterion": ["poisson"]}).fit(X, y))


def test_pruning_curve_of_several_metrics():
    search = TreeSearchCV(DecisionTreeClassifier(), scoring=["accuracy", "f1_macro"], refit=False)
    search.fit(*load_iris(return_X_y=True))
    assert "f1_macro" in plot_pruning(search, metric="f1_macro").get_ylabel()
    with pytest.raises(ValueError, match="metric must be one of"):
        plot_pruning(search, metric="r2")
    with pytest.raises(TypeError, match="needs a TreeSearchCV"):
        plot_pruning(search.estimator)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_runs_and_matches_the_tutorial(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(example)
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    pictures = [path.name for path in tmp_path.glob("*.png")]
    assert pictures
    assert all(f"(images/{name})" in tutorial for name in pictures)
    assert all(line in tutorial for line in capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    ("estimator", "colours", "fills"),
    [
        (DecisionTreeClassifier, ["red", (0, 0, 1)], ["#ff0000", "#0000ff"]),
        (DecisionTreeRegressor, ["red"], ["#ffffff", "#ff0000"]),
    ],
)
def test_leaves_and_legend_have_the_chosen_colours(estimator, colours, fills):
    leaves = plot_tree(estimator().fit([[0], [1]], [0, 1]), fill_colors=colours)[1:3]
    assert [to_hex(leaf.get_bbox_patch().get_facecolor()) for leaf in leaves] == fills
    assert [to_hex(each.get_facecolor()) for each in plt.gca().get_legend().get_patches()] == fills


def test_long_levels_do_not_stretch_a_picture():
    texts = ["a" * 3000, "b" * 3000]
    X, y = [[text] for text in texts] * 5, texts * 5
    model = DecisionTreeClassifier().fit(X, y)
    plot_tree(model)
    assert plt.gcf().get_figwidth() < 12
    ax = plot_decision_boundary(model, X, y, ax=plt.figure().gca())
    drawn = [*ax.get_xticklabels(), *ax.get_yticklabels(), *ax.get_legend().get_texts()]
    assert {len(text.get_text()) for text in drawn} == {40}
