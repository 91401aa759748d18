"""Views of one class's rate, and the colours of a class that no leaf predicts."""

import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    export_graphviz,
    export_rules,
    plot_tree,
)

from view_tables import fit_to_noise, mixed_frame, rare_events

COUNTS = [0, 1, 3, 6, 12, 26]  # in 100 rows each, so 8% in all


def leaf_fills(model, **options):
    """The red, green and blue of each leaf, from left to right."""
    dot = export_graphviz(model, filled=True, **options)
    fills = dict(re.findall(r'^(\d+) .*fillcolor="#(\w+)"', dot, re.MULTILINE))
    return np.array([[*bytes.fromhex(fills[str(rule.leaf)])] for rule in export_rules(model)])


def test_default_colours_tell_risky_leaves_from_safe_ones():
    model = rare_events(COUNTS)
    assert {rule.prediction for rule in export_rules(model)} == {"good"}
    red, _, blue = leaf_fills(model).T
    assert_array_equal(red > blue, np.array(COUNTS) > 8)
    assert np.diff(red - blue).min() > 15


@pytest.mark.parametrize(("event", "direction"), [("bad", -1), ("good", 1)])
def test_colours_darken_with_the_events_rate(event, direction):
    model = rare_events(COUNTS)
    assert (direction * np.diff(leaf_fills(model, event=event).sum(axis=1))).min() > 30
    rates = [count if event == "bad" else 100 - count for count in COUNTS]
    dot = export_graphviz(model, event=event)
    assert re.findall(rf'label="P\({event}\) = (\d+)%', dot) == [*map(str, rates)]


def test_an_event_colours_a_graph_unless_that_is_turned_off():
    model = rare_events(COUNTS)
    assert export_graphviz(model, event="bad") == export_graphviz(model, event="bad", filled=True)
    assert "fill" not in export_graphviz(model) + export_graphviz(model, event="bad", filled=False)


def test_an_event_takes_its_chosen_colour_and_name():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    fills = leaf_fills(model, event=0, fill_colors=["red", "blue"])
    assert fills.tolist() == [[255, 0, 0], [255, 255, 255]]
    assert "P(lost) = 50%" in export_graphviz(model, event=0, class_names=["lost", "won"])


@pytest.mark.parametrize("options", [{}, {"event": 0}, {"event": 1}])
def test_a_class_of_no_weight_still_has_colours(options):
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1], sample_weight=[1, 0])
    assert leaf_fills(model, **options).shape == (1, 3)


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ID3Classifier])
def test_rules_give_the_events_probability(estimator):
    X = mixed_frame(["float64", "text"])
    model = fit_to_noise(estimator, X, max_depth=3)
    frame = export_rules(model, event="no").to_frame().set_index("leaf").loc[model.apply(X)]
    assert_array_equal(frame["probability"], model.predict_proba(X)[:, 1])
    assert_array_equal(frame["prediction"], model.predict(X))


def test_rules_print_the_events_rate():
    rules = export_rules(rare_events([1, 25]), event="bad")
    assert str(rules[1]) == "leaf 2: P(bad) = 25% (n = 100) if x0 > 0.5"
    assert repr(pickle.loads(pickle.dumps(rules))) == repr(rules)
    rules = export_rules(rare_events([1, 25], class_weight={"bad": 3}), event="bad")
    assert "P(bad) = 50% weighted (n = 100)" in str(rules[1])


@pytest.mark.parametrize("view", [export_rules, export_graphviz, plot_tree])
def test_an_event_must_be_a_class(view):
    with pytest.raises(ValueError, match=r"event must be one of \['bad', 'good'\]. Got 1"):
        view(rare_events([1, 25]), event=1)
    with pytest.raises(ValueError, match="event is for classifiers"):
        view(DecisionTreeRegressor().fit([[0], [1]], [0, 1]), event=1)
