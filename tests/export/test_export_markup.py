"""DOT, and the HTML that a notebook shows."""

import html
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from fasttree import DecisionTreeClassifier, ID3Classifier, export_graphviz, export_text

from view_tables import ESTIMATORS, HOSTILE, chain, fit_to_noise, hostile_model, mixed_frame

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def drawn(dot):
    """The texts of each node and edge, as Graphviz draws them."""
    result = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    assert b"Error" not in result.stderr
    groups = ElementTree.fromstring(result.stdout).findall(".//{*}g[@class]")[1:]
    return {
        group.findtext("{*}title"): [
            text.text.replace("\xa0", " ").strip() for text in group.findall("{*}text")
        ]
        for group in groups
    }


@needs_dot
@pytest.mark.parametrize("special_characters", [False, True])
def test_dot_draws_hostile_text_as_it_is(special_characters):
    model, _ = hostile_model()
    dot = export_graphviz(model, special_characters=special_characters)
    parts = drawn(dot)
    texts = {" ".join(lines) for lines in parts.values()}
    for name in HOSTILE:
        shown = name.replace("\n", "\\n")
        assert any(f"class = {shown}" in text for text in texts)
        assert {f"= {shown}", f'= "{shown}"'} & texts
    tested = {model.feature_names_in_[index] for index in model.tree_.feature if index >= 0}
    assert {name.replace("\n", "\\n") for name in tested} <= {lines[0] for lines in parts.values()}


@needs_dot
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_dot_has_the_trees_shape_under_every_option(estimator):
    model = fit_to_noise(estimator, mixed_frame(), n_outputs=2, max_leaf_nodes=25)
    flags = "filled leaves_parallel node_ids proportion rotate rounded special_characters"
    for on in (False, True):
        parts = drawn(export_graphviz(model, **dict.fromkeys(flags.split(), on)))
        edges = {f"{parent}->{node}" for node, parent in enumerate(model.tree_.parents) if node}
        assert parts.keys() == edges | {*map(str, range(model.tree_.node_count))}


def test_dot_content_and_destinations(tmp_path):
    model = DecisionTreeClassifier().fit([[1], [2], [np.nan], [3]], ["a", "b", "a", "a"])
    dot = export_graphviz(model, max_depth=1, label="root", precision=2)
    assert '0 [label="x[0]\\nclass = a\\nsamples = 4\\ngini = 0.38\\na: 3\\nb: 1"] ;' in dot
    assert '0 -> 1 [label=" <= 1.5 or missing", style=dashed] ;' in dot
    assert '2 [label="x[0]\\na\\n2\\n0.5\\na: 1\\nb: 1\\n(...)"] ;' in dot
    stream = io.StringIO()
    assert export_graphviz(model, stream) is None
    export_graphviz(model, tmp_path / "tree.dot")
    assert stream.getvalue() == (tmp_path / "tree.dot").read_text() == export_graphviz(model)
    with pytest.raises(ValueError, match="label must be"):
        export_graphviz(model, label="some")


def notebook_view(model):
    markup = model._repr_mimebundle_()["text/html"]
    strict = markup.replace("<details open>", "<details>").replace("&hellip;", "...")
    return ElementTree.fromstring(strict)


def test_notebook_shows_hostile_text_as_text():
    model, _ = hostile_model()
    view = notebook_view(model)
    assert {each.tag for each in view.iter()} == {"div", "code", "span", "details", "summary", "b"}
    assert all(name.replace("\n", "\\n") in "".join(view.itertext()) for name in HOSTILE)
    assert html.escape(HOSTILE[3]) not in model._repr_html_()  # MathJax would typeset it


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_notebook_shows_only_the_top_of_a_large_tree(estimator):
    model = fit_to_noise(estimator, mixed_frame())
    assert f"of {model.tree_.node_count} nodes" in "".join(notebook_view(model).itertext())


def test_notebook_view_is_small_for_deep_and_wide_trees():
    levels = np.array([f"level {index}" for index in range(2000)] * 2)[:, None]
    wide = ID3Classifier().fit(levels, np.arange(4000) % 2)
    assert len(wide._repr_html_()) < 50_000 > len(chain(500)[0]._repr_html_())


def test_long_levels_and_classes_are_shortened_and_stay_distinct():
    texts = [f"start {'x' * 500} {middle} {'y' * 500} end" for middle in "ab"]
    model = DecisionTreeClassifier().fit([[text] for text in texts] * 5, texts * 5)
    for view in (export_graphviz(model), model._repr_html_()):
        assert "x" * 40 not in view
        assert set(re.findall(r"start x+\.\.\.y+ end #(\d)", view)) == {"0", "1"}
    assert all(text in export_text(model) for text in texts)


@pytest.mark.parametrize("colours", [["navy", "yellow"], np.array([[0, 0, 128 / 255], [1, 1, 0]])])
def test_pure_nodes_have_the_chosen_colours(colours):
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    lines = export_graphviz(model, filled=True, fill_colors=colours).splitlines()
    assert lines[5].endswith('fillcolor="#000080", fontcolor="#ffffff"] ;')
    assert lines[7].endswith('fillcolor="#ffff00"] ;')
    assert export_graphviz(model, fill_colors=colours[:1]) == export_graphviz(model)
    with pytest.raises(ValueError, match="fill_colors has 1 elements but tree has 2 classes"):
        export_graphviz(model, filled=True, fill_colors=colours[:1])
