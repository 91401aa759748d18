"""Edits that take data: setting a split by hand, and refitting the values."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from fasttree._base.estimator import BaseTree
from fasttree._base.evidence import Evidence
from fasttree._base.hand_splits import HandSplit, read_node, read_split
from fasttree._core.records import Start
from fasttree._tree import Tree, pruning
from fasttree._tree.adjusting import adjusted, is_adjustment
from fasttree._tree.cuts import ColumnReader
from fasttree._tree.grafting import grafted
from fasttree._tree.growth import start_of
from fasttree._tree.samples import Sample, SharedTable
from fasttree._tree.smoothing import smoothed


class EditableTree(BaseTree):
    """Each edit returns a new estimator, which knows that no fit need give its tree."""

    def refreshed(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the splits, and recompute every node's figures from these rows.

        Every row goes to the node that it went to before. A node that none of these rows reaches
        predicts as its parent does.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, with the fitted columns and no new class.

        Returns
        -------
        estimator
            A new fitted estimator.

        Examples
        --------
        >>> from fasttree import DecisionTreeRegressor
        >>> model = DecisionTreeRegressor().fit([[1], [9]], [10, 90])
        >>> model.refreshed([[2], [3], [8]], [20, 30, 80]).predict([[1], [9]])
        array([25., 80.])
        """
        evidence = self._read_evidence(X, y, sample_weight)
        return self._edited_to(evidence.refresh(self.tree_))

    def with_split(
        self,
        X: Any,
        y: ArrayLike,
        *,
        node: int = 0,
        feature: int | str,
        threshold: Any = None,
        levels: Iterable[Any] | None = None,
        missing: Literal["left", "right"] | None = None,
        regrow: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Set one node's split, and recompute every node's figures.

        If the node splits on that feature already, the splits below it are kept. Otherwise the
        tree below it is regrown, under the estimator's limits. Those do not bind the split itself.

        Parameters
        ----------
        X, y
            As for `refreshed`: all the rows, and not only the node's.
        node : int, default=0
            The id of a split or a leaf. It keeps its id, as do all the nodes before it.
        feature : int or str
            The column's index or name.
        threshold : number, date, time or ordered level, optional
            A row goes left when its value is at most this.
        levels : list, optional
            The levels that go left, in place of a threshold. With neither, `ID3Classifier` gives
            each level a branch.
        missing : {"left", "right"}, optional
            The side for missing values. By default they stay where they are if the splits below
            are kept. If not, they take the better side, or the larger if the node has no such row.
        regrow : bool, default=False
            Regrow the tree below the node even if its feature stays the same.
        sample_weight : float or array-like of shape (n_samples,), optional
            As for `fit`.

        Returns
        -------
        estimator
            A new fitted estimator.

        Raises
        ------
        ValueError
            If the split does not suit the column, or does not part the node's rows.

        Examples
        --------
        >>> from fasttree import DecisionTreeRegressor
        >>> X, y = [[1], [2], [8], [9]], [1, 3, 11, 13]
        >>> model = DecisionTreeRegressor(max_depth=1).fit(X, y)
        >>> model.with_split(X, y, node=0, feature=0, threshold=8).predict([[8], [9]])
        array([ 5., 13.])
        """
        tree = self._fitted_tree().unsmoothed
        node = read_node(node, tree)
        split = read_split(
            self.schema_, feature, threshold, levels, missing, multiway=tree.multiway
        )
        evidence = self._read_evidence(X, y, sample_weight)
        rest = pruning.snipped(tree, [node])
        inside = evidence.in_node(rest, node)
        column = ColumnReader(inside.table).values(split.feature, inside.rows)
        if split.threshold != tree.nodes["threshold"][node]:
            split = split.in_precision_of(column)
        stump = _best_stump(split, column, tree, inside, node)
        if not regrow and is_adjustment(tree, node, stump):
            keeps_missing = missing is None and split.threshold != np.inf
            moved = adjusted(tree, node, stump, column, keeps_missing=keeps_missing)
            return self._edited_to(evidence.refresh(moved))

        top = grafted(rest, [node], [stump])
        if evidence.rules.monotonic is not None:
            top = evidence.refresh(top)  # for the bounds
        starts = [start_of(top, child, evidence.rules) for child in top.children(node).tolist()]
        budget = evidence.rules.max_leaf_nodes
        if budget is not None:
            budget = max(budget - rest.n_leaves + 1, stump.n_leaves)
        subtree = self._regrown(stump, starts, budget, inside, evidence)
        return self._edited_to(evidence.refresh(grafted(rest, [node], [subtree])))

    def _read_evidence(self, X: Any, y: Any, sample_weight: Any) -> Evidence:
        self._require_fit()
        self._check_parameters(vars(self))
        table = self._read(X)
        targets = self._read_new_targets(y, table.n_rows, sample_weight)
        rules = clone(self)._rules(table, targets)  # which may advance a generator
        rows = np.arange(table.n_rows, dtype=np.int32)
        evidence = Evidence(table, rows, targets, rules, self._thread_count())
        return evidence if targets.weights is None else evidence.at(targets.weights.nonzero()[0])

    def _edited_to(self, tree: Tree) -> Self:
        model: Self = clone(self)
        tree = smoothed(tree, self.smoothing)
        return model._adopt(tree, self.schema_, self._class_lists(), edited=True)

    def _regrown(
        self,
        stump: Tree,
        starts: list[Start],
        budget: int | None,
        inside: Evidence,
        whole: Evidence,
    ) -> Tree:
        """The stump with a subtree on each branch, and with at most `budget` leaves in all."""
        shared, stops = SharedTable(whole.table_for_growth()), inside.stops(stump)
        branches = range(1, stump.node_count)
        own_budget = None if budget is None else budget - len(branches) + 1
        alphas, subtrees = [], []
        for branch, start in zip(branches, starts, strict=True):
            part = inside.at(np.flatnonzero(stops == branch))
            rules = whole.rules_for(part)._replace(max_leaf_nodes=own_budget)
            if start.depth >= (rules.max_depth or np.inf) or own_budget == 1:
                subtrees.append(pruning.snipped(stump, [0]))  # a leaf, whose figures come later
            else:
                subtrees.append(
                    self._grow_by(rules, Sample(shared, part.rows), part.targets, start)
                )
            alphas.append(rules.ccp_alpha)
        if budget is not None:  # the branches compete for it
            joint = inside.refresh(grafted(stump, branches, subtrees))
            splits = pruning.kept_splits(joint, max_leaf_nodes=budget)
            masks = np.split(splits, joint.children(0))[1:]
            subtrees = [*map(pruning.keep_splits, subtrees, masks, strict=True)]
        return grafted(stump, branches, map(self._prune, subtrees, alphas, strict=True))


def _best_stump(
    split: HandSplit, column: NDArray[Any], tree: Tree, inside: Evidence, node: int
) -> Tree:
    """The split as a tree of the node's rows, with missing values on the side that gains more."""
    stumps = [inside.refresh(stump) for stump in split.stumps(tree, node, column)]
    if not (parting := [stump for stump in stumps if stump.n_node_samples.all()]):
        raise ValueError(
            f"That split of {split.label} would leave a branch of node {node} empty: it does not "
            f"part the values of the node's {len(inside.rows):,} rows."
        )
    return max(parting, key=lambda stump: stump.nodes["gain"][0])
