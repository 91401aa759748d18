"""The `tree_` object: routing, scikit-learn's attributes, pickles and the checks on its arrays."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fasttree import Tree
from fasttree._core.records import LEAF, LEVEL, NO_BRANCH, NODE, Table
from fasttree._core.threads import thread_count
from fasttree._tree.packed import PackedTree
from fasttree._tree.pruning import cut_back, pruning_path

N_FEATURES = 5
CODES = [0, 1, 2, 3, 47, 48, 49, 64, 1000, 65_533]  # of feature 0, where it is nominal
CUTS = [-np.inf, -1.0, 0.0, 0.1, 1.0, np.inf]
KINDS = ["numeric", "subsets", "multiway"]


def random_tree(kind, n_splits=60, seed=0):
    """Any shape and numbering that the format allows, most of which no fit would give."""
    rng = np.random.default_rng(seed)
    leaf = (LEAF, np.nan, np.nan, 0.5, 1, 0, -1, LEAF, 1, NO_BRANCH, 0, 0)
    nodes, levels, open_nodes, n_nodes = np.array([leaf] * (8 * n_splits + 1), NODE), [], [0], 1
    for _ in range(n_splits):
        node = open_nodes.pop(rng.integers(max(len(open_nodes) - 4, 0), len(open_nodes)))
        feature, threshold, n_branches = rng.integers(N_FEATURES), rng.choice(CUTS), 2
        if feature == 0 and kind != "numeric":
            codes = np.sort(
                rng.choice(CODES[: rng.integers(6, 11)], rng.integers(2, 7), replace=False)
            )
            threshold, n_branches = np.nan, len(codes) if kind == "multiway" else 2
            branches = rng.permutation(len(codes)) % n_branches
            levels += [(node, *level) for level in zip(codes, branches, strict=True)]
            nodes["stops_unseen"][node] = kind == "multiway" or rng.random() < 1 / 2
        missing = rng.choice([*range(n_branches), *[NO_BRANCH] * nodes["stops_unseen"][node]])
        nodes[["feature", "threshold", "missing_branch"]][node] = feature, threshold, missing
        nodes["gain"][node] = rng.random() / n_splits
        children = slice(n_nodes, n_nodes + n_branches)
        nodes["parent"][children] = node
        nodes["weight"][children] = nodes["weight"][node] * rng.dirichlet([5] * n_branches)
        open_nodes += range(n_nodes, n_nodes + n_branches)
        n_nodes += n_branches
    nodes["n_rows"][:n_nodes] = 50 * nodes["weight"][:n_nodes] + 1
    return Tree(
        nodes[:n_nodes],
        rng.dirichlet([1, 1], (n_nodes, 1)),
        np.array(sorted(levels), LEVEL),
        n_features=N_FEATURES,
        n_classes=(2,),
        multiway=kind == "multiway",
    )


def random_rows(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.choice([*CUTS, -0.0, 0.5, -3, np.nextafter(1, 2), np.nan], (n_rows, N_FEATURES))
    X[:, 0] = rng.choice([*CODES, -1, 7, 65_535, 65_536, 1e30, np.inf, np.nan], n_rows)
    return X


def next_node(tree, node, x):
    """One step, as the format describes it; None where the row stops."""
    record = tree.nodes[node]
    branch = record["missing_branch"]
    if np.isnan(record["threshold"]) and not np.isnan(x):
        known = {float(code): to for owner, code, to in tree.levels.tolist() if owner == node}
        branch = known.get(x, NO_BRANCH if record["stops_unseen"] else branch)
    elif record["feature"] != LEAF and not np.isnan(x):
        branch = int(float(x) > record["threshold"])
    return None if branch == NO_BRANCH else np.flatnonzero(tree.nodes["parent"] == node)[branch]


def path_of(tree, row):
    path = [0]
    while node := next_node(tree, path[-1], row[tree.feature[path[-1]]]):
        path.append(node)
    return path


def stops_of(tree, X):
    return [path_of(tree, row)[-1] for row in X]


def restored(state):
    tree = Tree.__new__(Tree)
    tree.__setstate__(state)
    return tree


def editable_state(tree):
    return copy.deepcopy(tree.__getstate__())


@given(st.sampled_from(KINDS), st.integers(0, 80), st.integers(1, 140), st.integers(0, 999))
def test_rows_follow_the_splits(kind, n_splits, n_rows, seed):
    tree, X = random_tree(kind, n_splits, seed), random_rows(n_rows, seed)
    paths = [path_of(tree, row) for row in X]
    assert_array_equal(tree.apply(X), [path[-1] for path in paths])
    assert tree.decision_path(X).tolil().rows.tolist() == paths
    assert_array_equal(tree.predict(X), tree.value[tree.apply(X), 0])


@pytest.mark.parametrize("kind", KINDS)
def test_every_layout_routes_alike(kind):
    tree, X = random_tree(kind), random_rows(300)
    narrow = X.astype(np.float32)
    for cells in (X, narrow):
        expected = stops_of(tree, cells)
        reversed_twice = cells[::-1, ::-1].copy()[::-1, ::-1]
        for layout in (cells, np.asfortranarray(cells), reversed_twice):
            assert_array_equal(tree.apply(layout), expected)
    columns = [(X, narrow)[feature % 2][:, feature] for feature in range(N_FEATURES)]
    expected = stops_of(tree, np.column_stack(columns))
    assert_array_equal(tree.route(Table(columns, 300, N_FEATURES)), expected)


@pytest.mark.parametrize("n_features", [N_FEATURES, 300_000, 3_000_000])
def test_sparse_rows_route_as_dense_ones(n_features):
    tree, X = random_tree("subsets"), np.nan_to_num(random_rows(300), posinf=0, neginf=0)
    wide = restored(editable_state(tree) | {"n_features": n_features})
    rows = sparse.csr_array(X)
    rows.resize(300, n_features)
    assert_array_equal(wide.apply(rows), stops_of(tree, X))


def test_threads_split_the_rows_and_share_the_tree():
    X = random_rows(200_001)
    expected = random_tree("multiway").apply(X)
    tree = random_tree("multiway")
    with ThreadPoolExecutor(4) as pool:
        for stops in pool.map(tree.route, [Table(X, *X.shape)] * 4, [1, 2, 3, 64]):
            assert_array_equal(stops, expected)


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="X has 4 features"):
        random_tree("numeric").apply(np.zeros((3, 4)))


def test_paths_follow_the_sparse_interface_setting():
    tree, X = random_tree("numeric"), random_rows(3)
    assert isinstance(tree.decision_path(X), sparse.csr_matrix)
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(tree.decision_path(X), sparse.csr_array)


@pytest.mark.parametrize("kind", KINDS)
def test_partial_dependence_routes_targets_and_averages_the_rest(kind):
    tree, targets, grid = random_tree(kind), [0, 3], random_rows(40)[:, [0, 3]]

    def mean(node, point):
        if tree.feature[node] in targets:
            child = next_node(tree, node, point[targets.index(tree.feature[node])])
            return mean(child, point) if child else tree.value[node, 0, 0]
        if tree.feature[node] == LEAF:
            return tree.value[node, 0, 0]
        children = tree.children(node)
        means = [mean(child, point) for child in children]
        return np.average(means, weights=tree.weighted_n_node_samples[children])

    out = np.ones(len(grid))
    tree.compute_partial_dependence(grid, targets, out)
    assert_allclose(out, [1 + mean(0, point) for point in grid])
    with pytest.raises(ValueError, match="Target features"):
        tree.compute_partial_dependence(grid, [0, N_FEATURES], out)
    with pytest.raises(ValueError, match="grid has shape"):
        tree.compute_partial_dependence(grid, [0], out)


def test_a_chain_of_50_000_levels():
    depth = 50_000
    state = editable_state(random_tree("numeric", 1))
    nodes = state["nodes"][[0, *[1, 0] * (depth - 1), 1, 1]]
    nodes["parent"][1:] = np.arange(depth).repeat(2) * 2
    nodes["threshold"][:-1:2] = np.arange(depth)
    nodes["gain"][:-1:2] = np.linspace(2, 1, depth) / depth / 1.5
    chain = restored(state | {"nodes": nodes, "value": np.ones((len(nodes), 1, 2)) / 2})
    chain = pickle.loads(pickle.dumps(chain))
    assert chain.max_depth == depth
    X = np.tile([[0], [777], [depth]], N_FEATURES)
    assert chain.apply(X).tolist() == [1, 2 * 777 + 1, 2 * depth]
    assert chain.decision_path(X).nnz == 2 + 779 + depth + 1
    alphas = pruning_path(chain).ccp_alphas
    assert_allclose(alphas[:0:-1], chain.decreases[:-1:2])
    assert cut_back(chain, ccp_alpha=alphas[1000]).max_depth == depth - 1000


def test_scikit_learns_arrays_and_sizes():
    tree = random_tree("numeric")
    splits = np.flatnonzero(tree.feature >= 0)
    left, right = tree.children_left[splits], tree.children_right[splits]
    assert (left < right).all()
    assert_array_equal(tree.nodes["parent"][[left, right]], [splits, splits])
    assert (np.delete([tree.children_left, tree.children_right], splits, axis=1) == -1).all()
    assert_array_equal(tree.missing_go_to_left, tree.nodes["missing_branch"] == 0)
    depths = tree.compute_node_depths()
    assert_array_equal(depths[left], depths[splits] + 1)
    assert (depths[0], depths.max()) == (1, tree.max_depth + 1)
    assert (tree.node_count, tree.capacity, tree.n_leaves) == (121, 121, 61)
    assert (tree.n_outputs, tree.max_n_classes, tree.n_classes.tolist()) == (1, 2, [2])
    for array in (left, right, tree.feature, tree.n_node_samples, tree.n_classes):
        assert array.dtype == np.intp
    raw = tree.compute_feature_importances(normalize=False)
    assert_allclose(raw[2], tree.nodes["gain"][tree.feature == 2].sum() * tree.impurity[0])
    assert_allclose(tree.compute_feature_importances(), raw / raw.sum())
    assert random_tree("numeric", 0).compute_feature_importances().tolist() == [0.0] * N_FEATURES


def test_arrays_that_would_misdescribe_a_tree_are_withheld():
    with pytest.raises(ValueError, match="categorical splits"):
        random_tree("subsets").threshold  # noqa: B018
    for name in ("children_left", "children_right", "missing_go_to_left"):
        assert hasattr(random_tree("subsets"), name)
        assert not hasattr(random_tree("multiway"), name)


def test_edits_are_refused():
    tree = random_tree("numeric")
    arrays = [name for name in dir(tree) if isinstance(getattr(tree, name), np.ndarray)]
    assert {"nodes", "value", "threshold", "children_left", "parents"} <= set(arrays)
    for name in arrays:
        array = getattr(tree, name)
        with pytest.raises(ValueError, match="read-only"):
            array[:] = array
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
        with pytest.raises(AttributeError, match="immutable"):
            setattr(tree, name, array.copy())


def test_a_valid_edit_of_the_state_takes_effect_and_later_ones_do_not():
    state = editable_state(random_tree("numeric", 1))
    state["nodes"]["threshold"][0] = 5
    tree = restored(state)
    state["nodes"]["feature"][0] = 10**6
    assert tree.apply(np.tile([[5], [6]], N_FEATURES)).tolist() == [1, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_pickles_load_from_any_buffer_and_do_not_depend_on_use(kind, tmp_path):
    tree, X = random_tree(kind), random_rows(50)
    unused = pickle.dumps(tree)
    expected = tree.apply(X)
    assert pickle.dumps(tree) == unused
    joblib.dump(tree, tmp_path / "tree")
    state = editable_state(tree)
    for name in ("nodes", "value", "levels"):
        state[name] = state[name].astype(state[name].dtype.newbyteorder())
    mapped = joblib.load(tmp_path / "tree", mmap_mode="r")
    for loaded in (pickle.loads(unused), mapped, restored(state), copy.deepcopy(tree)):
        assert_array_equal(loaded.apply(X), expected)
        assert loaded.nodes.tobytes() == tree.nodes.tobytes()


@pytest.mark.parametrize(
    ("array", "field", "index", "wrong", "complaint"),
    [
        ("nodes", "parent", 0, 0, "root"),
        ("nodes", "parent", 3, 3, "node 3 has a parent that is not an earlier node"),
        ("nodes", "parent", 3, -1, "not an earlier node"),
        ("nodes", "parent", 1, 10**6, "not an earlier node"),
        ("nodes", "parent", -1, 0, "fewer than two children"),
        ("nodes", "feature", 0, N_FEATURES, "feature out of range"),
        ("nodes", "feature", 0, -1, "feature out of range"),
        ("nodes", "feature", 0, LEAF, "leaf with children"),
        ("nodes", "feature", -1, 0, "fewer than two children"),
        ("nodes", "threshold", 0, np.nan, "either a threshold or levels"),
        ("nodes", "threshold", -1, 0.5, "leaf whose threshold"),
        ("nodes", "missing_branch", 0, 2, "missing values"),
        ("nodes", "missing_branch", 0, NO_BRANCH, "missing values"),
        ("nodes", "n_rows", 0, 0, "no rows"),
        ("nodes", "weight", 2, 0, "weight"),
        ("nodes", "impurity", 2, np.nan, "impurity"),
        ("nodes", "gain", 0, -1, "gain"),
        ("levels", "node", -1, 10**6, "node out of range"),
        ("levels", "code", -1, 65_535, "code out of range"),
        ("levels", "code", 1, 0, "out of order"),
        ("levels", "branch", 0, 2, "branch out of range"),
        ("value", ..., 4, np.inf, "node 4 has a value that is not finite"),
        ("value", ..., 4, -0.5, "negative class share"),
    ],
)
def test_corrupt_cells_are_named(array, field, index, wrong, complaint):
    state = editable_state(random_tree("subsets"))
    state[array][field][index] = wrong
    with pytest.raises(ValueError, match=complaint):
        restored(state)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 3}, "format 3"),
        ({"nodes": np.zeros(0, NODE)}, "must have 1 to"),
        ({"nodes": np.zeros(3)}, "nodes must be"),
        ({"levels": []}, "levels must be"),
        ({"value": np.ones((3, 1, 2))}, "value must have shape"),
        ({"n_classes": None}, "value must have shape"),
        ({"n_classes": (0,)}, "n_classes"),
        ({"n_features": 2**40}, "n_features"),
        ({"multiway": "no"}, "multiway"),
        ({"multiway": False}, "too many children"),
    ],
)
def test_corrupt_states_are_named(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        restored(editable_state(random_tree("multiway")) | change)


@given(st.sampled_from(KINDS), st.sampled_from(["nodes", "levels"]), st.randoms())
def test_a_tree_with_a_flipped_bit_is_refused_or_routes_as_it_reads(kind, array, random):
    state, X = editable_state(random_tree(kind, 12, seed=1)), random_rows(20)
    cells = state[array if len(state[array]) else "nodes"].view(np.uint8)
    cells[random.randrange(len(cells))] ^= 1 << random.randrange(8)
    try:
        tree = restored(state)
    except ValueError:
        return
    assert_array_equal(tree.apply(X), stops_of(tree, X))


@given(st.sampled_from(KINDS), st.integers(0, 60), st.integers(0, 99))
def test_packing_loses_nothing(kind, n_splits, seed):
    tree, X = random_tree(kind, n_splits, seed), random_rows(20, seed)
    for packed in PackedTree(tree), pickle.loads(pickle.dumps(PackedTree(tree))):
        assert_array_equal(packed.apply(X), tree.apply(X))
        assert packed.nodes.tobytes() == tree.nodes.tobytes()
        assert not packed.nodes.flags.writeable


def test_a_tree_packed_in_the_other_byte_order_is_read():
    tree = random_tree("subsets")
    words, other = (
        tree.nodes.astype(NODE.newbyteorder()).view("V4"),
        {"little": "big", "big": "little"},
    )
    every_word = b"".join(b"\xff\xff" + node.tobytes() for node in words.reshape(-1, 16))
    packed = PackedTree(tree)
    packed.__setstate__(
        packed.__getstate__() | {"nodes": (every_word + bytes(4), other[sys.byteorder])}
    )
    assert packed.nodes.tobytes() == tree.nodes.tobytes()


@given(st.data())
def test_damaged_packed_nodes_are_refused_or_route_as_they_read(data):
    packed, X = PackedTree(random_tree("subsets", 3)), random_rows(20)
    state = packed.__getstate__()
    content, byte_order = state["nodes"]
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.sampled_from([start + 1, len(content)]))
    content = content[:start] + data.draw(st.binary(max_size=2)) + content[end:]
    try:
        packed.__setstate__(state | {"nodes": (content, byte_order)})
    except ValueError as error:
        assert "Invalid tree" in str(error)  # noqa: PT017
    else:
        assert_array_equal(packed.apply(X), stops_of(packed, X))


def test_thread_counts(monkeypatch):
    cores = joblib.cpu_count()
    for setting, expected in [("1", 1), ("1,4", 1), ("9999", cores), ("0", cores), ("x", cores)]:
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert thread_count(None) == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(n) for n in (3, np.int8(2), -1, -9999)] == [3, 2, cores, 1]
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert thread_count(None) == cores
