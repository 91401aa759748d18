import hashlib
import json
import os
import pickle
from collections import deque
from contextlib import suppress
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fasttree
from fasttree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    load,
    save,
)

from forests import FORESTS, fingerprint, frame_problem
from stored_models import STORED
from view_tables import (
    ESTIMATORS,
    chain,
    fit_to_noise,
    hostile_model,
    mixed_frame,
    with_unseen_levels,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


@pytest.fixture(params=[".json", ".npz"])
def either_path(path, request):
    return path.with_suffix(request.param)


@pytest.fixture(scope="module")
def texts(path):
    X = mixed_frame(["float64", "text", "ordered", "zoned", "boolean"], n=40)
    found = []
    for estimator in ESTIMATORS:
        save(fit_to_noise(estimator, X, max_depth=3), path)
        found.append(path.read_text())
    forest = RandomForestClassifier(3, max_depth=2, max_samples=4, oob_score=True, random_state=0)
    save(forest.fit(X[:12], np.arange(12) % 2, np.arange(12.0)), path)
    found.append(path.read_text())
    return found


def reloaded(model, path):
    save(model, path)
    return load(path)


def resealed(document):
    """The checksum, as the format's documentation defines it."""
    content = {key: part for key, part in document.items() if key != "sha256"}
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return json.dumps(content | {"sha256": hashlib.sha256(text.encode()).hexdigest()})


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_round_trip_is_bit_identical(estimator, n_outputs, either_path):
    path = either_path
    model = fit_to_noise(estimator, mixed_frame(), n_outputs, min_samples_leaf=2)
    loaded, content = reloaded(model, path), path.read_bytes()
    new = with_unseen_levels(mixed_frame(seed=1))
    assert type(loaded) is estimator
    assert loaded.get_params() == model.get_params()
    assert loaded.schema_ == model.schema_
    assert loaded.tree_.value.tobytes() == model.tree_.value.tobytes()
    assert_array_equal(loaded.apply(new), model.apply(new))
    assert_array_equal(loaded.predict(new), model.predict(new), strict=True)
    assert loaded.pruned(max_depth=2).to_dict() == model.pruned(max_depth=2).to_dict()
    if path.suffix == ".json":
        json.loads(content, parse_constant=pytest.fail)
    save(loaded, path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([2**64 - 1, 2**64 - 2], np.uint64),
        np.array([1, 2], np.int8),
        np.array([1, 2], np.float32),
        np.array(["1", "\ud800"]),
        np.array(["1", "two"], object),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([date(2020, 1, 1), date(2021, 1, 1)]),
        np.array([Decimal(1), Decimal(2)]),
        np.array([2**70, 2**70 + 1]),
    ],
)
def test_labels_keep_their_types(labels, either_path):
    X = [[0], [1]]
    predicted = reloaded(DecisionTreeClassifier().fit(X, labels), either_path).predict(X)
    assert_array_equal(predicted, labels, strict=True)
    assert [*map(type, predicted)] == [*map(type, labels)]


@pytest.mark.parametrize(
    "kind", [fasttree.LookaheadTreeClassifier, fasttree.LookaheadTreeRegressor]
)
def test_a_lookahead_tree_comes_back_as_one(kind, either_path):
    X, y = frame_problem(kind, 80)
    model = kind(max_depth=2).fit(X, y)
    loaded = reloaded(model, either_path)
    assert repr(loaded) == repr(model)
    assert loaded.tree_.nodes.tobytes() == model.tree_.nodes.tobytes()
    assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


def test_parameters_survive(path):
    model = DecisionTreeClassifier(
        class_weight={np.int64(0): 2.5, 1: 1},
        monotonic_cst=np.array([1, 0]),
        categorical_features=(1,),
        max_depth=np.int64(3),
        random_state=np.random.RandomState(0),
    ).fit([[0, 1], [1, 2]], [0, 1])
    plain = {"monotonic_cst": [1, 0], "categorical_features": [1], "random_state": None}
    assert reloaded(model, path).get_params() == model.get_params() | plain
    with pytest.raises(ValueError, match="merged"):
        reloaded(model.pruned(merge_same_class=True), path).pruned(max_depth=1)


@pytest.mark.parametrize("columns", [["a", "c"], [0, 2]])
@pytest.mark.parametrize(
    "collect",
    [set, frozenset, deque, np.array, pd.Index, pl.Series, lambda each: dict.fromkeys(each).keys()],
)
def test_any_collection_of_categorical_features_is_saved_as_a_list(collect, columns, path):
    X = pd.DataFrame({"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    model = DecisionTreeClassifier(categorical_features=collect(columns)).fit(X, [0, 1])
    assert reloaded(model, path).categorical_features == columns


def test_the_order_of_a_set_or_dict_does_not_change_the_bytes(path):
    contents = set()
    for order in ([0, 8], [8, 0]):  # these collide in a small set, which then keeps their order
        unordered = {"categorical_features": set(order), "class_weight": dict.fromkeys(order, 2)}
        save(DecisionTreeClassifier(**unordered).fit(np.eye(2, 9), [0, 8]), path)
        contents.add(path.read_bytes())
    assert len(contents) == 1


@pytest.mark.parametrize(
    ("name", "first"),
    [("level_penalty", 2), ("smoothing", 3), ("quantile", 3), ("unseen_levels", 4)],
)
def test_a_parameter_is_in_its_first_version_and_in_no_earlier_one(name, first, path):
    def stored(version):
        return json.loads((STORED / f"version_{version}" / "regressor.json").read_text())

    earlier, later = stored(first - 1), stored(first)
    earlier["parameters"][name] = later["parameters"].pop(name)
    for document in earlier, later:
        path.write_text(resealed(document))
        with pytest.raises(ValueError, match=f"in version {document['version']} the parameters"):
            load(path)


def test_a_file_holds_every_field_of_the_tree(texts):
    """A new field needs a new version of the format, or saving would lose it."""
    tree, fields = chain(3)[0].tree_, json.loads(texts[0])["fields"]
    assert set(fields["nodes"]) == set(tree.nodes.dtype.names)
    assert set(fields["levels"]) == set(tree.levels.dtype.names)


def test_hostile_text_deep_trees_and_searches(path):
    for model, X in (hostile_model(), chain(1500)):
        assert_array_equal(reloaded(model, path).predict(X), model.predict(X))
    search = fasttree.TreeSearchCV(DecisionTreeRegressor()).fit(X[:50], X[:50, 0])
    assert_array_equal(reloaded(search, path).predict(X), search.predict(X))


@pytest.mark.parametrize("name", ["model.json", "model.npz"])
def test_a_failed_save_leaves_the_old_file(name, tmp_path, monkeypatch):
    model, path = chain(3)[0], tmp_path / name
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=f"No space.*{name}"):
        save(model, path)
    assert [*tmp_path.iterdir()] == [path]
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "model.json", tmp_path / "latest.json"
    target.touch(0o600)
    link.symlink_to(target)
    save(chain(3)[0], link)
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777) == 0o600
    assert load(target).get_depth() == 3


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: text.replace('"max_depth": 3', '"max_depth": 4'), "edited"),
        (lambda text: text.replace('"version": 4', '"version": 5'), "version 5, newer"),
        (lambda text: text.replace('"version": 4', '"version": true'), "not a positive integer"),
        (lambda text: text.replace("null", "NaN"), "not strict JSON"),
        (lambda text: text.replace('"merged"', '"version": 1, "merged"'), "repeats a key"),
        (lambda text: text.replace('"merged": false,', ""), "lacks.*merged"),
        (lambda text: '{"learner": {}}', "not a fasttree model"),
        (lambda text: "a,b\n1,2", "not a fasttree model"),
        (lambda text: "[" * 100_000, "not a fasttree model"),
    ],
    ids=range(11),
)
def test_bad_files_name_their_cause(texts, path, edit, cause):
    path.write_text(edit(texts[0]))
    with pytest.raises(ValueError, match=cause):
        load(path)


def test_a_pickle_is_not_run(path):
    path.write_bytes(pickle.dumps(chain(3)[0]))
    with pytest.raises(ValueError, match="not a fasttree model"):
        load(path)


def test_reformatting_is_not_an_edit(texts, path):
    path.write_text(json.dumps(json.loads(texts[0]), indent=4, sort_keys=True))
    assert load(path).get_depth() == 3
    path.write_text(resealed(json.loads(texts[0]) | {"merged": True}))
    assert load(path).get_depth() == 3


@settings(max_examples=200)
@given(data=st.data())
def test_fuzzed_bytes_are_refused_or_harmless(texts, path, data):
    text = data.draw(st.sampled_from(texts))
    content = text.encode()
    start = data.draw(st.integers(0, len(content)))
    stop = start + data.draw(st.integers(0, 3))
    path.write_bytes(content[:start] + data.draw(st.binary(max_size=3)) + content[stop:])
    with suppress(ValueError):
        save(load(path), path)
        assert path.read_text() == text


ODD_VALUES = [
    *(None, True, -2, -1, 0, 1, 2, 3, 65535, 2**31, 10**30, -2.0, 0.0, 0.5, 9.5, 1e308, -1e308),
    *("", "inf", "-inf", "nominal", "ordered", "number", "ns", "U", "i8", "ID3Classifier"),
    *("DecisionTreeRegressor", "ExtraTreesClassifier"),
    *([], [[]], [[1], 2], {}, {"dict": [[[], 1]]}, {"dict": 1}, {"float": "inf"}),
]


def places(part):
    """Every (container, key) in a document."""
    keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
    return [place for key in keys for place in [(part, key), *places(part[key])]]


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_content_with_a_valid_checksum_is_refused_or_usable(texts, path, seed):
    random = np.random.default_rng(seed)
    X = mixed_frame(["float64", "text", "ordered", "zoned", "boolean"], n=10)
    n_refused = 0
    for _ in range(400):
        document = json.loads(texts[seed])
        options = places(document)
        container, key = options[random.integers(len(options))]
        if random.random() < 0.15:
            del container[key]
        else:
            container[key] = ODD_VALUES[random.integers(len(ODD_VALUES))]
        path.write_text(resealed(document))
        try:
            model = load(path)
        except ValueError:
            n_refused += 1
            continue
        for tree in getattr(model, "estimators_", [model]):
            assert fasttree.export_text(tree)
            assert fasttree.export_sql(tree, output="leaf")
        with suppress(ValueError):  # the edit may have renamed a column
            assert len(model.predict(X)) == len(X)
    assert 200 < n_refused < 400


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_forest_comes_back_whole_and_can_grow_on(kind, n_outputs, either_path):
    X, y = frame_problem(kind, 60, n_outputs=n_outputs, n_classes=2)
    forest = kind(
        5, max_depth=3, bootstrap=True, max_samples=12, warm_start=True, random_state=0
    ).fit(X, y)
    forest.set_params(n_estimators=8, oob_score=lambda *_, **__: np.nan).fit(X, y, np.arange(60.0))
    loaded, content = reloaded(forest, either_path), either_path.read_bytes()
    assert type(loaded) is kind
    assert loaded.get_params() == forest.get_params() | {"oob_score": True}
    assert [tree.get_params() for tree in loaded] == [tree.get_params() for tree in forest]
    assert fingerprint(loaded) == fingerprint(forest)
    assert_array_equal(loaded.predict(X), forest.predict(X), strict=True)
    for name in vars(forest).keys() - {"estimators_", "estimator_", "_cache", "oob_score"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(forest, name), err_msg=name)
    assert_array_equal(loaded.estimators_samples_, forest.estimators_samples_)
    save(loaded, either_path)
    assert either_path.read_bytes() == content
    grown = [each.set_params(n_estimators=9).fit(X, y) for each in (loaded, forest)]
    assert fingerprint(grown[0]) == fingerprint(grown[1])


def test_a_forest_is_saved_with_its_members_as_they_stand(either_path):
    X, y = frame_problem(RandomForestClassifier)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    forest.estimators_[1:] = [forest[2].pruned(max_depth=1, merge_same_class=True)]
    loaded = reloaded(forest, either_path)
    assert fingerprint(loaded) == fingerprint(forest)
    assert [tree.max_depth for tree in loaded] == [None, 1]
