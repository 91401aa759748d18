"""Each feature's part in each prediction of a tree or forest."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import roots_sh_legendre

from fasttree._core.records import SparseRows
from fasttree._core.threads import for_each_span
from fasttree._input.sparse import as_matrix
from fasttree._kernels.fitted.shapley import Explainer
from fasttree._tree import Tree
from fasttree._unwrap import trees_of, whole_model

_POINTS_PER_WALK = 16  # more take several walks, which bounds the memory and the wait for Ctrl-C


def shap_values(model: Any, X: Any, *, return_base: bool = False) -> Any:
    """Divide each row's prediction among its features, by exact path-dependent TreeSHAP.

    A row's values add up to its prediction, or probability, less the *base*: the mean of the
    leaves' values under their training weight, and in a forest the mean of that over the trees.
    A categorical column is one feature, however many levels it has.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or search, whose `n_jobs` sets the threads. A Pipeline must have no
        step that transforms the columns.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows, as for `predict`.
    return_base : bool, default=False
        Return the base too.

    Returns
    -------
    values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
        The values, with the features in their fitted order. With several outputs, a regressor's
        last axis holds those, and a classifier gives a list with one array for each.
    base : float, or ndarray of shape (n_classes or n_outputs,)
        Only with `return_base`. It is a list if the values are.

    Examples
    --------
    >>> from fasttree import DecisionTreeRegressor, shap_values
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> model = DecisionTreeRegressor().fit(X, [0, 2, 10, 12])
    >>> shap_values(model, [[1, 0]]).round(6)
    array([[ 5., -1.]])
    >>> print(shap_values(model, [[1, 0]], return_base=True)[1])
    6.0
    """
    estimator = whole_model(model, "shap_values")
    trees, n_threads = trees_of(estimator, "shap_values"), estimator._thread_count()
    data, n_rows, n_features, _ = estimator._read(X)
    # A dense copy is no larger than the result.
    dense = as_matrix(data, n_features).toarray() if isinstance(data, SparseRows) else data
    sums = np.zeros((n_rows, n_features, *trees[0].value.shape[1:]))
    for tree in trees:
        _add_tree(tree, 1 / len(trees), dense, sums.reshape(n_rows, n_features, -1), n_threads)
    values = _by_output(sums, trees[0].class_counts)
    if not return_base:
        return values
    base = np.sum([_mean_prediction(tree) / len(trees) for tree in trees], axis=0)
    return values, _by_output(base, trees[0].class_counts)


def _by_output(array: NDArray[np.float64], class_counts: tuple[int, ...] | None) -> Any:
    """An array whose last axes are outputs and classes, in the shap package's shape."""
    if class_counts is None:
        return array[..., 0, 0][()] if array.shape[-2] == 1 else array[..., 0]
    by_output = [array[..., output, :count] for output, count in enumerate(class_counts)]
    return by_output[0] if len(by_output) == 1 else by_output


def _mean_prediction(tree: Tree) -> NDArray[np.float64]:
    """The mean of the nodes' values, each under the training weight that stops there."""
    covers = tree.covers
    stopping = _weight_shares(tree._records["parent"], covers)[:, 1]
    return np.tensordot(covers / covers[0] * stopping, tree.value, axes=1)


def _add_tree(
    tree: Tree, share: float, data: Any, sums: NDArray[np.float64], n_threads: int
) -> None:
    nodes, values = tree._records, tree.value.reshape(tree.node_count, -1)
    if np.isinf(nodes["weight"][0]):
        raise ValueError("The total training weight overflows. Refit with smaller sample_weight.")
    shares = _weight_shares(nodes["parent"], tree.covers)
    explainer = Explainer(nodes, tree.levels, values, shares, tree.n_features)
    if not explainer.most_features:
        return
    # A path with n features gives a polynomial of degree n - 1, and k points are exact to 2k - 1.
    points, weights = _gauss_legendre((explainer.most_features + 1) // 2)
    steps_per_row = tree.node_count + int(np.count_nonzero(values))
    for first in range(0, len(points), _POINTS_PER_WALK):
        some = slice(first, first + _POINTS_PER_WALK)
        add = partial(explainer.add, data, points[some], share * weights[some], sums)
        # Each node takes about as long as routing a row down a whole tree.
        for_each_span(add, len(sums), steps_per_row, n_threads, n_trees=tree.node_count)


def _weight_shares(parents: NDArray[np.int32], covers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each node's share of its parent's weight, and the share of its own that no child has."""
    arriving = np.append(1, covers[1:] / covers[parents[1:]])
    leaving = np.bincount(parents[1:], arriving[1:], len(parents))
    return np.column_stack([arriving, np.maximum(1 - leaving, 0)])


@lru_cache
def _gauss_legendre(n_points: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The points and weights for integrals from 0 to 1."""
    points, weights = roots_sh_legendre(n_points)
    return points, weights
