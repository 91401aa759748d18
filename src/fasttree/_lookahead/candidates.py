"""The cuts that are worth trying at a node. The engine finds them all."""

import numpy as np

from fasttree._core.records import LEAF
from fasttree._lookahead.budget import Breadth
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.objectives import Rows
from fasttree._tree import growth
from fasttree._tree.cuts import Cut, cut_at

# With no more levels than this, a feature has at most 15 subsets: fewer than a column of numbers
# has thresholds. With more, it must win a search under `level_penalty` to be tried at all.
FEW_LEVELS = 5


def candidate_cuts(drafter: Drafter, rows: Rows, breadth: Breadth) -> list[Cut]:
    """The cuts of a deeper greedy tree, and then each feature's best, both by falling gain.

    A cut that greedy growth wants later is often better made first. The others find features
    that show nothing alone.
    """
    targets, rules = drafter.objective.targets_of(rows), drafter.rules_at(rows)
    deeper = drafter.grow(rows, targets, rules._replace(max_leaf_nodes=breadth.n_lifted + 1))
    splits = np.flatnonzero(~deeper.is_leaf).tolist()
    cuts = [cut_at(deeper.nodes, deeper.levels, node) for node in splits]

    (nodes, _, levels), _ = growth.cut_each_feature(
        drafter.sample_of(rows), targets, rules, n_threads=drafter.n_threads
    )
    drafter.budget.spend(drafter.budget.work_of_growing(len(rows), n_levels=2, n_nodes=0))
    admitted = nodes["feature"] != LEAF
    if rules.level_penalty and len(levels):
        admitted &= np.bincount(levels["node"], minlength=len(nodes)) <= FEW_LEVELS
    features = np.flatnonzero(admitted)
    features = features[np.argsort(-nodes["gain"][features], kind="stable")[: breadth.n_features]]
    return cuts + [cut_at(nodes, levels, feature) for feature in features.tolist()]
