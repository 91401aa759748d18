"""One lookahead fit: from the greedy tree, through the search, to an ordinary `Tree`."""

import numpy as np

from fasttree._core.progress import Progress
from fasttree._core.records import Rules, Table, Targets
from fasttree._lookahead.budget import Budget
from fasttree._lookahead.drafting import Drafter
from fasttree._lookahead.drafts import Draft, Room, better, draft_of
from fasttree._lookahead.exhaustion import best_of_all
from fasttree._lookahead.objectives import Objective, Rows
from fasttree._lookahead.polishing import Polisher
from fasttree._lookahead.search import Search
from fasttree._tree import Tree, growth, pruning
from fasttree._tree.assembly import assemble
from fasttree._tree.samples import Sample, SharedTable

# The search works node by node in Python, and recurses once a level.
MOST_LEAVES = 1 << 15
MOST_LEVELS = 100

# A tree is taken to need no more leaves than so many times the greedy one's, and so many more.
# That bounds each completion where only `ccp_alpha` limits the size.
_TIMES_THE_GREEDY_LEAVES = 4
_SPARE_LEAVES = 64

_SHALLOW_DEPTHS = 2, 3


def search_tree(
    rows: Table | Sample,
    targets: Targets,
    rules: Rules,
    *,
    objective_type: type[Objective],
    effort: float,
    n_threads: int,
    progress: Progress | None,
) -> Tree:
    """Return the best tree found, which costs no more than any pruning of the greedy tree."""
    sample, targets = _rows_with_weight(rows, targets)
    objective = objective_type(targets, rules)
    # The objective's units differ from the user's by powers of two, so this is CART's own tree.
    greedy = growth.grow(sample, objective.targets, rules, n_threads=n_threads)
    start = _first_draft(greedy, objective)
    most_leaves = _TIMES_THE_GREEDY_LEAVES * start.n_leaves + _SPARE_LEAVES
    room = Room.within(
        min(rules.max_depth or MOST_LEVELS, MOST_LEVELS),
        min(rules.max_leaf_nodes or most_leaves, most_leaves),
    )
    n_levels = min(room.depth, room.leaves.bit_length())
    budget = Budget(effort, targets.n_rows, sample.shared.table.n_features, n_levels, progress)
    drafter = Drafter(sample, objective, rules, budget, n_threads)
    best = _best_draft(drafter, start, np.arange(targets.n_rows), room)
    return assemble(best, sample, targets, rules, greedy)


def _best_draft(drafter: Drafter, draft: Draft, rows: Rows, room: Room) -> Draft:
    if (best := best_of_all(drafter, rows, room)) is not None:
        return better(draft, best)
    budget, search = drafter.budget, Search(drafter)
    draft = search.improved(draft, rows, room, budget.total, is_top=True)

    # The search stops at the first tree without loss, and a far smaller one may do as well.
    for depth in _SHALLOW_DEPTHS:
        if draft.cost == 0 and depth < room.depth and draft.n_leaves > depth + 1:
            less = Room.within(depth, draft.n_leaves - 1)
            start = drafter.greedy(rows, less)
            draft = better(draft, search.improved(start, rows, less, budget.total, is_top=True))

    if room.is_rationed and budget.work_of_trimming(draft.n_leaves) > budget.total:
        return draft
    # This also reaches the nodes of a large tree for which the search had no work left.
    return better(draft, Polisher(drafter, is_thorough=True).polished(draft, rows, room))


def _rows_with_weight(rows: Table | Sample, targets: Targets) -> tuple[Sample, Targets]:
    if not isinstance(rows, Sample):
        rows = Sample(SharedTable(rows), np.arange(rows.n_rows, dtype=np.int32))
    if targets.weights is None or targets.weights.all():
        return rows, targets
    places = np.flatnonzero(targets.weights)
    return Sample(rows.shared, rows.rows[places]), targets.at(places)


def _first_draft(greedy: Tree, objective: Objective) -> Draft:
    """The greedy tree's best pruning, unless that is too large to search."""
    by_loss = pruning.with_impurities(greedy, objective.node_losses(greedy))
    tree = pruning.keep_splits(greedy, pruning.collapse_alphas(by_loss) > objective.leaf_price)
    if tree.n_leaves > MOST_LEAVES or tree.max_depth > MOST_LEVELS:
        raise ValueError(
            f"Lookahead is for small trees, of at most {MOST_LEAVES:,} leaves and {MOST_LEVELS} "
            f"levels, but these limits allow one of {tree.n_leaves:,} leaves and {tree.max_depth} "
            "levels. Lower max_depth or max_leaf_nodes, or use a greedy DecisionTree estimator."
        )
    return draft_of(tree, objective.leaves_of(tree), objective.leaf_price)
