"""Quinlan's multiway tree."""

from collections.abc import Mapping
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metadata_routing import UNUSED

from fasttree._base import BaseTreeClassifier
from fasttree._core.parameters import CLASS_WEIGHT, EVERY_TREE, ClassWeight, Constraint, one_of
from fasttree._core.records import Criterion, Rules, Table, Targets


class ID3Classifier(BaseTreeClassifier, ClassifierMixin, BaseEstimator):
    """A decision tree with one branch for each level of a nominal feature.

    Other features are cut in two at their best threshold. The first of equally good features
    wins. A row whose level has no branch at a node gets that node's class distribution.

    Parameters
    ----------
    criterion : {"information_gain", "gain_ratio"}, default="information_gain"
        How a node chooses its feature. "gain_ratio" is C4.5's rule: the best ratio of gain to
        split information among the features with at least the average gain.
    max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        Limits on the tree's size, as in `DecisionTreeClassifier`.
    max_leaf_nodes : int, optional
        Grow best-first, and stop at the first split that would exceed this many leaves.
    min_impurity_decrease, ccp_alpha : float, default=0.0
        The least gain of a split, times the node's share of the weight, and the cost of a leaf
        in cost-complexity pruning. Both are in bits.
    class_weight : dict, list of dicts or "balanced", optional
        As in `DecisionTreeClassifier`.
    categorical_features : "from_dtype", None or array-like, default="from_dtype"
        The nominal columns, by name, index or mask. By default they are the text, boolean and
        category columns, and the integer columns with at most 10 distinct values.
    smoothing, n_jobs, verbose
        As in `DecisionTreeClassifier`.

    Attributes
    ----------
    tree_, schema_, classes_, n_classes_, feature_importances_, feature_names_in_, \
n_features_in_, n_outputs_, is_categorical_
        As in `DecisionTreeClassifier`.

    Examples
    --------
    >>> from fasttree import ID3Classifier
    >>> model = ID3Classifier().fit([["sun"], ["rain"], ["snow"]], ["walk", "read", "ski"])
    >>> model.get_depth(), model.get_n_leaves()
    (1, 3)
    """

    # `check_input` is no metadata. The CART estimators inherit the same from scikit-learn's.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    _constraints: ClassVar[Mapping[str, Constraint]] = {
        "criterion": one_of("information_gain", "gain_ratio"),
        "class_weight": CLASS_WEIGHT,
        **EVERY_TREE,
    }
    _nominal_integers: ClassVar[bool] = True

    def __init__(
        self,
        *,
        criterion: str = "information_gain",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        categorical_features: ArrayLike | None = "from_dtype",
        smoothing: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._store_arguments(locals())

    def _rules(self, table: Table, targets: Targets) -> Rules:
        by_ratio = self.criterion == "gain_ratio"
        return self._size_rules(
            Criterion("entropy"), targets.n_rows, multiway=True, gain_ratio=by_ratio
        )
