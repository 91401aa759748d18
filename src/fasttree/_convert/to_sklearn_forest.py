"""A forest as one of scikit-learn's own."""

from collections.abc import Mapping, Sequence
from typing import Any

from fasttree._convert.to_sklearn import bare_tree, copy_attributes, encoding_of
from fasttree._describe.named import NamedTree

_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")
_ENCODERS = ("_preprocessor", "_categorical_encoder")
_SAMPLING = ("_n_samples", "_n_samples_bootstrap", "_sample_weight")


def to_sklearn_forest(
    kind: type[Any], own: Mapping[str, Any], members: Sequence[tuple[NamedTree, Mapping[str, Any]]]
) -> Any:
    """A fitted forest of that kind. `own`, and each member's mapping, hold their attributes."""
    twin = kind()
    copy_attributes(twin, own, _OUT_OF_BAG + _SAMPLING)
    twin.estimator_ = twin.estimator
    twin.estimators_ = [bare_tree(*member, type(twin.estimator)) for member in members]
    encoding = encoding_of(members[0][0])
    for tree in twin.estimators_:  # the forest hands them bare arrays, which it has encoded
        vars(tree).update(encoding, **dict.fromkeys(encoding.keys() & _ENCODERS))
        vars(tree).pop("feature_names_in_", None)
    vars(twin).update(encoding)
    return twin
