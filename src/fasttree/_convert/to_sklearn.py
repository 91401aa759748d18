"""Trees and forests as scikit-learn's own, their *twins*, for tools that demand those classes.

This rests on scikit-learn's private layout, so it is imported only when a twin is asked for.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.tree._tree import Tree as SklearnTree

from fasttree._convert.twin_columns import TwinColumns
from fasttree._convert.twin_nodes import tree_state
from fasttree._describe.named import NamedTree

_FITTED = ("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_")
_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")
_ENCODERS = ("_preprocessor", "_categorical_encoder")
_SAMPLING = ("_n_samples", "_n_samples_bootstrap", "_sample_weight")


def twin_tree(model: Any, **implied: Any) -> Any:
    """A fitted scikit-learn tree that sends every training row to the same leaf.

    `implied` holds attributes that scikit-learn's tree has and the model lacks.
    """
    subject = model._named_tree()
    kind = DecisionTreeRegressor if subject.classes is None else DecisionTreeClassifier
    columns = TwinColumns([subject])
    twin = _bare_tree(kind, subject, vars(model) | implied, columns)
    vars(twin).update(columns.encoding())
    return twin


def twin_forest(kind: type[Any], own: Mapping[str, Any], members: Sequence[Any]) -> Any:
    """A fitted forest of that kind, with the attributes in `own` that scikit-learn's has."""
    twin = kind()
    _copy_attributes(twin, own, _OUT_OF_BAG + _SAMPLING)
    subjects = [member._named_tree() for member in members]
    columns = TwinColumns(subjects)
    twin.estimator_ = twin.estimator
    twin.estimators_ = [
        _bare_tree(type(twin.estimator), subject, vars(member), columns)
        for subject, member in zip(subjects, members, strict=True)
    ]
    encoding = columns.encoding()
    for tree in twin.estimators_:  # the forest hands them bare arrays, which it has encoded
        vars(tree).update(encoding, **dict.fromkeys(encoding.keys() & _ENCODERS))
        vars(tree).pop("feature_names_in_", None)
    vars(twin).update(encoding)
    return twin


def _bare_tree(
    kind: type[Any], subject: NamedTree, own: Mapping[str, Any], columns: TwinColumns
) -> Any:
    """A twin without the encoding of levels, which a forest does for its trees."""
    tree, twin = subject.tree, kind()
    _copy_attributes(twin, own, ["max_features_"])
    twin.tree_ = SklearnTree(
        tree.n_features, tree.n_classes.copy(), tree.n_outputs, columns.n_codes
    )
    twin.tree_.__setstate__(tree_state(tree, columns.thresholds(subject), columns.n_codes >= 0))
    return twin


def _copy_attributes(twin: Any, own: Mapping[str, Any], others: Iterable[str]) -> None:
    """Give a twin its own copy of the parameters, of what describes the data, and of `others`."""
    names = (*vars(twin), *_FITTED, *others)
    vars(twin).update({name: deepcopy(own[name]) for name in names if name in own})
