"""Drives a fit from the client: a survey, rounds over the large nodes, and then the subtrees.

A node is *large* while its rows would not fit in one task. The client sees only the survey
and the tree.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import dask
import numpy as np
from dask.delayed import Delayed

from fasttree._core.progress import Progress, progress_bar
from fasttree._core.records import NODE, Rules, Table, Targets, unit_of
from fasttree._distributed.alignment import aligned_parts, whole_rows
from fasttree._distributed.cells import ROWS, WEIGHT, Array
from fasttree._distributed.ledger import Ledger, Report, enter_answers, open_ranges, plan_round
from fasttree._distributed.parts import Layout, Part, Reading, learn_layout
from fasttree._distributed.rounds import Decision, FitSetup, NodeSearch
from fasttree._distributed.scheduling import Lease, Scheduler, Watchdog, constant, merged, task
from fasttree._distributed.subtrees import grow_subtrees, grow_whole
from fasttree._distributed.survey import Survey
from fasttree._distributed.tallies import Query, Units, answer_queries, merge_answers, narrowed_part
from fasttree._distributed.top import TopNode, assemble, routes_to
from fasttree._input.targets import check_class_memory, most_nodes, no_weight_error
from fasttree._tree import Tree, growth, pruning
from fasttree._tree.growth import Arrays
from fasttree._tree.unseen import averaging_unseen

_MOST_BINS = 256
_FEWEST_BINS = 16
_ANSWERS_PER_TASK = 4  # a task that merges answers, or searches them, holds about so many copies
_LEAST_ROUND_BYTES = 4 << 20
_ROUNDING_OF_WEIGHTS = 1e-11
_SHARE_WORTH_COPYING = 1 / 4
_SHARE_OF_ROUNDS = 0.8  # in the progress bar; the subtrees have the rest


def fit_tree(
    X: Any,
    y: Any,
    sample_weight: Any,
    reading: Reading,
    rules_for: Callable[[Table, Targets], Rules],
    *,
    n_threads: int,
    verbose: bool,
) -> tuple[Tree, Layout]:
    """Grow the tree that the engine would grow on the whole table in memory."""
    X, scheduler = whole_rows(X), Scheduler()
    raw = aligned_parts(X, y, sample_weight)
    layout, survey = learn_layout(X, raw, reading, has_weights=sample_weight is not None)
    shape = np.broadcast_to(0, (layout.n_outputs, survey.n_rows))
    targets = Targets(shape, layout.n_classes, None)
    rules = rules_for(layout.table(layout.empty_part().columns), targets)
    check_class_memory(targets, rules)
    shared_layout = constant(layout)
    parts = [task(Layout.convert, shared_layout, part) for part in raw]
    bar = progress_bar(survey.n_rows, "rows", shown=verbose)
    with scheduler.running() as lease, bar as progress:
        fit = _Fit(scheduler, lease, survey, FitSetup(layout, rules, root_weight=1), progress)
        return fit.grow(parts, n_threads), layout


class _Held(NamedTuple):
    """Parts with at most so many rows."""

    parts: list[Delayed]
    n_rows: int


class _Fit:
    def __init__(
        self,
        scheduler: Scheduler,
        lease: Lease,
        survey: Survey,
        setup: FitSetup,
        progress: Progress | None,
    ) -> None:
        self.scheduler, self.survey, self.setup, self.progress = scheduler, survey, setup, progress
        self.lease = lease
        task_bytes, layout = scheduler.task_bytes(), setup.layout
        node_bytes = NODE.itemsize + 8 * layout.n_outputs * max(layout.n_classes or (1,))
        tree_bytes = node_bytes * most_nodes(setup.rules, survey.n_rows) / survey.n_rows
        self.most_rows = max(int(task_bytes / (layout.row_bytes + tree_bytes)), 1)
        self.round_bytes = max(task_bytes // _ANSWERS_PER_TASK, _LEAST_ROUND_BYTES)
        self.root = TopNode(growth.root_of(setup.rules), survey.n_rows)
        self.new: dict[TopNode, NodeSearch] = {}  # large nodes that have yet to be tallied
        self.open: dict[TopNode, int] = {}  # those in the ledger, with their rows in open cells
        self.small: list[TopNode] = []

    def grow(self, parts: list[Delayed], n_threads: int) -> Tree:
        if self.root.n_rows <= self.most_rows * self.scheduler.n_tasks_in_one:
            self.root.piece = self._grow_whole(parts, n_threads)
            return assemble(self.root, self.setup.layout)[0]
        if self.scheduler.can_hold(self.root.n_rows * self.setup.layout.row_bytes):
            parts = self.scheduler.hold(parts)
        self._start_root(parts)
        self._search_large_nodes(parts)
        self._grow_small_nodes(parts)
        tree, _ = assemble(self.root, self.setup.layout)
        if self.setup.rules.averages_unseen:  # each subtree has judged its nodes by its own root
            tree = averaging_unseen(tree, self.setup.rules.seed)
        budget = self.setup.rules.max_leaf_nodes
        return tree if budget is None else pruning.cut_back(tree, max_leaf_nodes=budget)

    def _grow_whole(self, parts: list[Delayed], n_threads: int) -> Arrays:
        """Without a cluster the tree grows in this thread, which is the one that Ctrl-C reaches."""
        if self.scheduler.is_cluster:
            return cast(
                Arrays, task(grow_whole, self.setup, 1, Watchdog(self.lease), *parts).compute()
            )
        return grow_whole(self.setup, n_threads, self.progress, *dask.compute(*parts))

    def _start_root(self, parts: list[Delayed]) -> None:
        """With weights, a pass first finds how many rows have any, and how much."""
        survey, (layout, rules, _) = self.survey, self.setup
        factors = math.prod(each.max() for each in layout.factors or ())
        weight_scale = 1 / unit_of(survey.highest[-1:] * factors) if layout.has_weights else 1
        units = Units(survey.total / survey.n_rows, 1.0, weight_scale)
        weight, is_even = float(survey.n_rows), True
        if layout.has_weights:
            query = Query(units, True, {}, {})
            answer = self._ask(parts, [self.root], {0: query}).compute().get(0)
            if answer is None:
                raise no_weight_error("sample_weight times class_weight")
            self.root.n_rows = int(answer.totals.cell[ROWS])
            weight = answer.totals.cell[WEIGHT] / weight_scale
            is_even = answer.totals.lowest[-1] == answer.totals.highest[-1]
        if is_even:  # the engine then counts rows, with no allowance for rounding
            least = math.ceil(rules.min_weight_fraction_leaf * self.root.n_rows)
            rules = rules._replace(
                min_samples_leaf=max(rules.min_samples_leaf, least), min_weight_fraction_leaf=0.0
            )
        else:  # a subtree whose weights happen to be equal would make no allowance of its own
            rules = rules._replace(
                min_weight_fraction_leaf=rules.min_weight_fraction_leaf * (1 - _ROUNDING_OF_WEIGHTS)
            )
        self.setup = FitSetup(layout, rules, weight)
        self._admit(self.root, units)

    def _admit(self, node: TopNode, units: Units) -> None:
        """A node that cannot split needs only its totals, which spares moving its rows."""
        rules = self.setup.rules
        may_split = node.n_rows >= max(rules.min_samples_split, 2 * rules.min_samples_leaf) and (
            rules.max_depth is None or node.start.depth < rules.max_depth
        )
        if may_split and node.n_rows <= self.most_rows:
            self.small.append(node)
        else:
            self.new[node] = NodeSearch(node.start, node.n_rows, units, may_split)

    def _search_large_nodes(self, parts: list[Delayed]) -> None:
        """Take turns to tally all new nodes, and to settle those that a tally leaves open."""
        bins, table = self._choose_bins(), _Held(parts, self.root.n_rows)
        while self.new:
            # Starting afresh also bounds what Dask has to do again if it loses the ledger.
            self.ledger = constant(Ledger({}, {}, {}))
            n_rows = sum(node.n_rows for node in self.new)
            table = self._narrowed(table, list(self.new), n_rows, None)
            while self.new:
                self._run_round(table, list(self.new), bins)
            self.scheduler.release_readers_memory()
            near = table
            while nodes := list(self.open):
                if near is table:
                    ranges = task(open_ranges, self.ledger, [*map(id, nodes)])
                    near = self._narrowed(table, nodes, sum(self.open.values()), ranges)
                self._run_round(near, nodes, bins)

    def _narrowed(
        self, table: _Held, nodes: list[TopNode], n_rows: int, ranges: Delayed | None
    ) -> _Held:
        """A copy of the rows that are still needed, if they are few enough to repay that."""
        n_bytes = n_rows * self.setup.layout.row_bytes
        if n_rows > _SHARE_WORTH_COPYING * table.n_rows or not self.scheduler.can_hold(n_bytes):
            return table
        wanted = constant(routes_to(nodes, self.root, self.setup.layout)), constant(ranges)
        parts = [task(narrowed_part, part, *wanted) for part in table.parts]
        # Each part costs a task in every round, so small ones are joined.
        step = max(min(table.n_rows // n_rows, len(parts) // self.scheduler.n_threads), 1)
        joined = [task(Part.joined, *parts[i : i + step]) for i in range(0, len(parts), step)]
        return _Held(self.scheduler.hold(joined), n_rows)

    def _run_round(self, table: _Held, nodes: list[TopNode], bins: dict[int, Array]) -> None:
        keys = [*map(id, nodes)]
        new = {id(node): self.new[node] for node in nodes if node in self.new}
        planned = task(plan_round, self.ledger, new, keys, bins, self.round_bytes, self.setup)
        answers = self._ask(table.parts, nodes, planned.queries)
        (self.ledger,) = self.scheduler.hold(
            [task(enter_answers, planned, keys, answers, self.setup)]
        )
        for place, report in self.ledger.reports.compute().items():
            self._take(nodes[place], report)
        self._drop_what_the_budget_rules_out()
        self._report()

    def _choose_bins(self) -> dict[int, Array]:
        """Edges that share the sample evenly. A nominal feature has a cell for each level."""
        layout = self.setup.layout
        room = self.round_bytes // (self.setup.cell_bytes * layout.schema.n_features)
        shares = np.linspace(0, 1, min(max(room, _FEWEST_BINS), _MOST_BINS) + 1)[1:-1]
        bins = {}
        for place, column in enumerate(layout.columns(self.survey.sample)):
            feature, values = layout.schema.features[place], np.sort(column[~np.isnan(column)])
            if feature.kind != "nominal":
                edges = values[(shares * len(values)).astype(np.intp)] if len(values) else values
                # A value that many rows share also gets an edge just below it, and a cell alone.
                common = edges[1:][edges[1:] == edges[:-1]].astype(np.float64)
                with np.errstate(over="ignore"):
                    bins[place] = np.union1d(edges, np.nextafter(common, -np.inf))
            elif not feature.is_left_out:
                bins[place] = np.arange(len(feature.levels) - 1, dtype=np.float64)
        return bins

    def _ask(self, parts: list[Delayed], nodes: list[TopNode], queries: Any) -> Delayed:
        routes = routes_to(nodes, self.root, self.setup.layout)
        shared = list(map(constant, (routes, queries, self.setup.rules.criterion)))
        return merged([task(answer_queries, part, *shared) for part in parts], merge_answers)

    def _take(self, node: TopNode, result: Report) -> None:
        self.new.pop(node, None)
        self.open.pop(node, None)
        if isinstance(result, NodeSearch):
            self.new[node] = result
        elif isinstance(result, int):
            self.open[node] = result
        else:
            self._branch(node, result)

    def _branch(self, node: TopNode, result: Decision) -> None:
        node.piece = result.records
        for branch, (n_rows, units) in enumerate(result.children):
            node.children.append(TopNode(growth.child_of(node.start, branch), n_rows))
            self._admit(node.children[-1], units)

    def _drop_what_the_budget_rules_out(self) -> None:
        """Splits that are found later can only push a node's parent further down the order."""
        if (budget := self.setup.rules.max_leaf_nodes) is None or not self.root.children:
            return
        tree, ids = assemble(self.root, self.setup.layout)
        is_needed = pruning.kept_splits(tree, max_leaf_nodes=budget)[tree.parents]
        self.new = {node: each for node, each in self.new.items() if is_needed[ids[node]]}
        self.open = {node: each for node, each in self.open.items() if is_needed[ids[node]]}
        self.small = [node for node in self.small if is_needed[ids[node]]]

    def _report(self) -> None:
        """A row is as far on as its node has shrunk towards the size of a task."""
        if self.progress is not None:
            whole = math.log(max(self.root.n_rows / self.most_rows, 2))
            to_go = sum(
                node.n_rows * math.log(max(node.n_rows / self.most_rows, 1)) / whole
                for node in (*self.new, *self.open)
            )
            self.progress(_SHARE_OF_ROUNDS * (self.survey.n_rows - to_go))

    def _grow_small_nodes(self, parts: list[Delayed]) -> None:
        if not self.small:
            return
        routes = routes_to(self.small, self.root, self.setup.layout)
        for_each_thread = sum(node.n_rows for node in self.small) // self.scheduler.n_threads
        most_rows = min(self.most_rows, for_each_thread)
        groups = grow_subtrees(parts, routes, self.small, self.setup, most_rows, self.lease)
        pieces = [piece for group in dask.compute(*groups) for piece in group]
        for node, piece in zip(self.small, pieces, strict=True):
            node.piece = piece
