"""A CART tree as one of scikit-learn's own, for tools that demand that class."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.tree._tree import NODE_DTYPE
from sklearn.tree._tree import Tree as SklearnTree
from sklearn.utils import check_array

from fasttree._describe.named import NamedTree
from fasttree._tree import Tree

_FITTED = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "classes_",
    "n_classes_",
)
_BY_LEVEL = ("nominal", "ordered")
_PRINTED_GAPS = frozenset({"None", "nan", "<NA>", "NaT"})

HAS_CATEGORIES = "left_cat_bitset" in NODE_DTYPE.names  # from scikit-learn 1.10
MOST_CATEGORIES = 256  # the bits of that field


def to_sklearn(subject: NamedTree, own: Mapping[str, Any]) -> Any:
    """A fitted scikit-learn tree that sends every training row to the same leaf.

    `own` holds the attributes of the estimator whose tree it is.
    """
    kind = DecisionTreeRegressor if subject.classes is None else DecisionTreeClassifier
    twin = bare_tree(subject, own, kind)
    vars(twin).update(encoding_of(subject))
    return twin


def bare_tree(subject: NamedTree, own: Mapping[str, Any], kind: type[Any]) -> Any:
    """That tree as the given class, without the encoding, which a forest does for its trees."""
    _check_features(subject)
    tree, twin = subject.tree, kind()
    copy_attributes(twin, own, ["max_features_"])
    sizes, counts = [tree.n_features, tree.n_classes.copy(), tree.n_outputs], _counts(subject)
    if HAS_CATEGORIES:
        sizes.append(counts)
    twin.tree_ = SklearnTree(*sizes)
    twin.tree_.__setstate__(
        {
            "max_depth": tree.max_depth,
            "node_count": tree.node_count,
            "nodes": _nodes(subject, ~tree.is_leaf & np.isin(tree.feature, np.where(counts >= 0))),
            "values": tree.value.copy(),
        }
    )
    return twin


def copy_attributes(twin: Any, own: Mapping[str, Any], others: Iterable[str]) -> None:
    """Give a twin its own copy of the parameters, of what describes the data, and of `others`."""
    names = (*vars(twin), *_FITTED, *others)
    vars(twin).update({name: deepcopy(own[name]) for name in names if name in own})


def _counts(subject: NamedTree) -> NDArray[np.intp]:
    """Each feature's number of levels, or -1."""
    return np.array([len(f.levels) if f.kind in _BY_LEVEL else -1 for f in subject.features])


def _check_features(subject: NamedTree) -> None:
    tested = set(subject.tree.feature.tolist())
    for index, (name, feature) in enumerate(zip(subject.names, subject.features, strict=True)):
        if feature.unit is not None:
            problem = f"take no dates or times, but column {name!r} is {feature.kind}"
        elif feature.kind not in _BY_LEVEL:
            continue
        elif not HAS_CATEGORIES:
            problem = f"take only numbers before version 1.10, but column {name!r} is categorical"
        elif index in tested and len(feature.levels) > MOST_CATEGORIES:
            problem = (
                f"split at most {MOST_CATEGORIES} levels, but column {name!r} has "
                f"{len(feature.levels):,}"
            )
        elif not any(
            all(isinstance(each, kind) for each in feature.levels) for kind in (str, Real)
        ):
            problem = f"take levels that are all text or all numbers, unlike column {name!r}"
        else:
            continue
        raise ValueError(f"scikit-learn's trees {problem}. Encode it as numbers and refit.")


def encoding_of(subject: NamedTree) -> dict[str, Any]:
    """The attributes by which scikit-learn turns levels into our codes, and others into NaN."""
    if not HAS_CATEGORIES:
        return {}
    counts = _counts(subject)
    is_categorical = counts >= 0
    if not is_categorical.any():
        names = ("is_categorical_", "_categorical_encoder", "_categorical_counts", "_preprocessor")
        return dict.fromkeys(names)
    # The encoder needs a category even for an identifier, which has no levels and no splits.
    categories = [
        np.array(subject.features[index].levels or ("",), object)
        for index in np.flatnonzero(is_categorical)
    ]
    encoder = OrdinalEncoder(
        categories=categories,
        dtype=np.float32,
        handle_unknown="use_encoded_value",
        unknown_value=np.nan,
    )
    # As arrays, the columns lose their names, which the encoder would miss from its fit.
    as_objects = FunctionTransformer(np.asarray, kw_args={"dtype": object})
    as_levels = ColumnTransformer(
        [(str(index), _as_levels(levels), [index]) for index, levels in enumerate(categories)]
    )
    as_floats = FunctionTransformer(
        check_array, kw_args={"dtype": np.float32, "ensure_all_finite": False}
    )
    preprocessor = ColumnTransformer(
        [
            ("categorical", make_pipeline(as_objects, as_levels, encoder), is_categorical),
            ("numerical", as_floats, ~is_categorical),
        ]
    )
    row = np.zeros((1, len(counts)), object)
    row[0, is_categorical] = [levels[0] for levels in categories]
    preprocessor.set_output(transform="default").fit(row)
    return {
        "categorical_features": is_categorical.tolist(),
        "is_categorical_": is_categorical,
        "_categorical_encoder": preprocessor.named_transformers_["categorical"][-1],
        "_categorical_counts": counts,
        "_preprocessor": preprocessor,
    }


def _as_levels(levels: NDArray[Any]) -> Any:
    """A step that prints a column's values if its levels are text, as those of intervals are."""
    if isinstance(levels[0], str) and _PRINTED_GAPS.isdisjoint(levels):
        return FunctionTransformer(np.asarray, kw_args={"dtype": str})
    return "passthrough"


def _nodes(subject: NamedTree, by_level: NDArray[np.bool_]) -> NDArray[Any]:
    tree = subject.tree
    fields = {
        "left_child": tree.children_left,
        "right_child": tree.children_right,
        "feature": tree.feature,
        "threshold": np.where(by_level, -np.inf, _float32_thresholds(subject)),
        "impurity": tree.impurity,
        "n_node_samples": tree.n_node_samples,
        "weighted_n_node_samples": tree.covers,
        "missing_go_to_left": tree.missing_go_to_left,
        "left_cat_bitset": _left_bitsets(tree, np.flatnonzero(by_level)),
        "split_kind": np.where(by_level, 1, tree.split_kind),  # an ordered feature's too
    }
    if unknown := set(NODE_DTYPE.names) - fields.keys():
        raise ValueError(
            f"scikit-learn {sklearn.__version__} has node fields that fasttree does not know: "
            f"{sorted(unknown)}."
        )
    nodes = np.zeros(tree.node_count, NODE_DTYPE)
    for name in NODE_DTYPE.names:
        nodes[name] = fields[name]
    return nodes


def _left_bitsets(tree: Tree, splits: NDArray[np.intp]) -> NDArray[np.uint32]:
    """For each node, a bit for each code that goes left, in words of 32."""
    thresholds = tree.nodes["threshold"][splits, None]
    # A level that a nominal split does not list follows the missing values.
    goes_left = np.where(
        np.isnan(thresholds),
        tree.missing_go_to_left[splits, None] == 1,
        np.arange(MOST_CATEGORIES) <= thresholds,
    )
    listed = tree.levels
    goes_left[splits.searchsorted(listed["node"]), listed["code"]] = listed["branch"] == 0
    bitsets = np.zeros((tree.node_count, MOST_CATEGORIES // 32), np.uint32)
    bitsets[splits] = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
    return bitsets


def _float32_thresholds(subject: NamedTree) -> NDArray[np.float64]:
    """Thresholds that still part the training values after scikit-learn has rounded those."""
    nodes = subject.tree.nodes
    threshold = nodes["threshold"]
    # A threshold that was set by hand has no value below it, and stands for its own left side.
    is_by_hand = np.isnan(nodes["below"]) & (threshold < nodes["above"])
    sides = np.where(is_by_hand, threshold, nodes["below"]), nodes["above"]
    is_fitted = (sides[0] <= threshold) & (threshold < sides[1])  # and not moved in the arrays
    with np.errstate(over="ignore"):
        below, above = (side.astype(np.float32).astype(float) for side in sides)
    for faulty, reason in (
        (is_fitted & (np.isinf(below) | np.isinf(above)), "cannot hold"),
        (is_fitted & (below == above), "cannot tell apart"),
    ):
        if faulty.any():
            node = faulty.argmax()
            raise ValueError(
                f"scikit-learn rounds its input to float32, which {reason} the values "
                f"{sides[0][node]} and {sides[1][node]} of column "
                f"{subject.names[nodes['feature'][node]]!r} that node {node} separates. "
                "Shift or scale the column and refit."
            )
    is_passed = is_fitted & ((threshold < below) | (threshold >= above))
    return np.where(is_passed, np.where(is_by_hand, below, below / 2 + above / 2), threshold)
