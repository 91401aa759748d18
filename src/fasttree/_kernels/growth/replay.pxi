# Replays given splits on a plan's rows, so that edited trees get their figures as grown ones do.
#
# The rows are divided and summed just as in growth, so replaying a tree on its own rows gives the
# same records to the last bit. Other rows may leave a node empty, or stop at a split.
#
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary, mean_of, summarize, weight_of
# From criteria/scanner.pxi: Sequence, scan, unlimited_sequence
# From search/cuts.pxi: Cut, set_threshold
# From search/columns.pxi: gather_node, mark_values
# From growth/planning.pxi: Plan
# From growth/partition.pxi: divide_rows
# From growth/fragments.pxi: extend
# From growth/recording.pxi: bound_value, bounded_value, make_leaf, record_of, write_record
# From growth/nodes.pxi: Task, has_final_gains, larger_branch, pop_node, share_gained
# From growth/loops.pxi: Grower

from libc.math cimport NAN, fmin, isnan
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.records cimport (
    LEAF, LevelRecord, NodeRecord, find_level, unseen_branch
)
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_int32s, take_uint16s, take_zeroed
)
from fasttree._kernels.runtime.worker cimport Scratch, Team, Worker, intp
from fasttree._kernels.table.prepared cimport SparseRows
from fasttree._kernels.vectors.loops cimport MAX_LANES, PADDING


cdef struct Seat:  # what a parent leaves for one of its children
    intp start, n_rows
    double lower, upper, parent_cost


cdef struct Script:  # a checked tree, whose nodes are replayed in the order of their ids
    const NodeRecord* nodes
    const LevelRecord* levels
    const intp* level_starts
    const int32_t* child_starts
    const int32_t* child_ids
    intp n_nodes
    # Each cut is put as growth would put it for these rows: midway between their nearest values, or
    # by the levels that they hold. Otherwise it stays, and its gap can only narrow.
    bint restates
    Seat* seats


cdef inline double sparse_value(const SparseRows* rows, intp row, intp feature) noexcept nogil:
    cdef intp low = rows.starts[row], high = rows.starts[row + 1], end = high, middle
    while low < high:
        middle = (low + high) // 2
        if rows.features[middle] < feature:
            low = middle + 1
        else:
            high = middle
    return rows.values[low] if low < end and rows.features[low] == feature else 0


cdef double* read_column(
    Worker* worker, const Problem* problem, const Node* node, intp feature
) except NULL nogil:
    """Like `gather_node`, for sparse X too."""
    if problem.table.columns:
        return gather_node(worker, problem, node, feature)
    cdef const int32_t* ids = problem.store.ids + node.start
    cdef double* values = take_doubles(worker, node.n_rows + MAX_LANES)
    cdef intp row
    for row in range(node.n_rows):
        values[row] = sparse_value(
            &problem.table.sparse, problem.store.source_rows[ids[row]], feature
        )
    for row in range(MAX_LANES):
        values[node.n_rows + row] = NAN
    return values


cdef void replay_threshold(
    const Problem* problem, const double* values, intp n, bint restates, NodeRecord* record,
    uint16_t* branches
) noexcept nogil:
    """Marks the rows' branches, and records their gaps and their values beside the threshold."""
    cdef Cut cut
    cdef intp row, n_gaps = 0, n_right = 0
    cut.threshold, cut.branches = record.threshold, branches
    cut.choice.missing_branch = record.missing_branch
    mark_values(&problem.table, values, n, &cut)
    for row in range(n):
        n_gaps += isnan(values[row])
        n_right += values[row] > cut.threshold
    cdef double below = cut.below if n_gaps + n_right < n else NAN
    cdef double above = cut.above if n_right else NAN
    record.saw_missing = n_gaps > 0
    if restates:
        set_threshold(&cut, below, above)
        record.threshold, record.below, record.above = cut.threshold, cut.below, cut.above
    else:
        record.above = fmin(record.above, above)
        if below > record.below:  # which is NaN, and stays so, if the threshold was set by hand
            record.below = below


cdef int replay_levels(
    Task* task, const Script* script, intp index, const double* codes, intp n_branches,
    uint16_t* branches
) except -1 nogil:
    """Marks the rows' branches, with `n_branches` for those that stop, and records the levels."""
    cdef NodeRecord* record = record_of(task.records, index)
    cdef const LevelRecord* listed = script.levels + script.level_starts[index]
    cdef intp n_listed = script.level_starts[index + 1] - script.level_starts[index], row, i
    cdef uint8_t* is_held = <uint8_t*>take_zeroed(&task.worker, n_listed, sizeof(uint8_t))
    cdef const LevelRecord* level
    for row in range(task.node.n_rows):
        level = find_level(listed, n_listed, codes[row])
        if level:
            branches[row], is_held[level - listed] = level.branch, True
        elif isnan(codes[row]):
            branches[row], record.saw_missing = min(record.missing_branch, n_branches), True
        else:
            branches[row] = min(unseen_branch(record), n_branches)
    for i in range(n_listed):
        if is_held[i] or not script.restates:
            (<LevelRecord*>extend(&task.records.levels, 1, sizeof(LevelRecord)))[0] = listed[i]
    return 0


cdef double replay_gain(
    Worker* worker, Summary* summary, const uint16_t* branches, intp n_branches, double* cost
) except -1 nogil:
    """Returns a split's gain as it stands before the children take their costs from it.

    Rows that stop keep their share of the `cost`. If the gain is final, the cost becomes 0.
    """
    cdef intp n = summary.n_rows, row, n_left = 0, n_right = 0
    cdef double stopped = 0
    for row in range(n):
        n_left, n_right = n_left + (branches[row] == LEFT), n_right + (branches[row] == RIGHT)
    if n_left + n_right < n:
        for row in range(n):
            stopped += weight_of(summary, row) * (branches[row] == n_branches)
        return cost[0] * max(1 - stopped / summary.totals[WEIGHT], 0.0)
    if not (has_final_gains(summary.problem) and cost[0] and n_left and n_right):
        return cost[0]

    cdef int32_t position = n_left
    cdef Sequence sequence = unlimited_sequence(take_int32s(worker, n), &position)
    cdef intp[2] next_place = [0, n_left]
    cdef Cut cut
    for row in range(n):
        sequence.items[next_place[branches[row]]] = row
        next_place[branches[row]] += 1
    sequence.n_items, sequence.n_present, sequence.n_cuts = n, n, 1
    scan(worker, summary, &sequence, &cut.choice)
    cdef double gain = cost[0] * share_gained(summary, &cut)
    cost[0] = 0
    return gain


cdef inline double* value_of(const Task* task, intp index) noexcept nogil:
    return <double*>task.records.values.data + index * task.growth.value_width


cdef int replay_bounds(Task* task, intp index, int direction, Node* children) except -1 nogil:
    """Like `narrow_bounds`, but siblings that are out of order meet at their parent's value."""
    cdef const Problem* problem = task.growth.problem
    cdef double own = value_of(task, index)[task.growth.value_width - 1] / task.growth.value_unit
    cdef double[2] values = [own, own]
    cdef Summary summary
    cdef intp side
    for side in range(2):
        if child_on(&task.node, children, side).n_rows:
            summarize(&task.worker, problem, child_on(&task.node, children, side), &summary)
            if not (problem.criterion.needs_positive_sides and mean_of(&summary, 0) == 0):
                values[side] = bounded_value(&summary)
    cdef intp low = LEFT if direction > 0 else RIGHT, high = 1 - low
    cdef double middle = values[low] / 2 + values[high] / 2 if values[low] <= values[high] else own
    child_on(&task.node, children, low).upper = child_on(&task.node, children, high).lower = middle
    return 0


cdef int replay_split(
    Task* task, const Script* script, intp index, Summary* summary, double cost
) except -1 nogil:
    """Gives `task.node` its split from the script, and seats its children."""
    cdef const Problem* problem = task.growth.problem
    cdef const NodeRecord* given = script.nodes + index
    cdef NodeRecord* record = record_of(task.records, index)
    cdef Worker* worker = &task.worker
    cdef Node* node = &task.node
    cdef intp n_branches = script.child_starts[index + 1] - script.child_starts[index], branch
    record.feature, record.threshold = given.feature, given.threshold
    record.below, record.above = given.below, given.above
    record.missing_branch, record.stops_unseen = given.missing_branch, given.stops_unseen

    cdef uint16_t* branches = take_uint16s(worker, node.n_rows + PADDING)
    cdef const double* values = read_column(worker, problem, node, given.feature)
    if isnan(given.threshold):
        replay_levels(task, script, index, values, n_branches, branches)
    else:
        replay_threshold(problem, values, node.n_rows, script.restates, record, branches)

    node.n_children = n_branches + given.stops_unseen  # one more holds the rows that stop
    cdef Node* children = <Node*>take_zeroed(worker, node.n_children, sizeof(Node))
    for branch in range(node.n_children):
        children[branch].lower, children[branch].upper = node.lower, node.upper
    if node.n_rows:
        record.gain = replay_gain(worker, summary, branches, n_branches, &cost)
        divide_rows(worker, problem, node, branches, children)
    if script.restates and not record.saw_missing:
        record.missing_branch = larger_branch(problem, node, children)
    if direction_of(problem, given.feature):
        replay_bounds(task, index, direction_of(problem, given.feature), children)
    cdef const Node* child
    for branch in range(n_branches):
        child = child_on(node, children, branch)
        script.seats[script.child_ids[script.child_starts[index] + branch]] = Seat(
            start=child.start, n_rows=child.n_rows, lower=child.lower, upper=child.upper,
            parent_cost=cost,
        )
    return 0


cdef int record_without_rows(Task* task, intp index) except -1 nogil:
    """A node that no row reaches predicts as its parent does."""
    cdef intp width = task.growth.value_width
    cdef NodeRecord* record = <NodeRecord*>extend(&task.records.nodes, 1, sizeof(NodeRecord))
    make_leaf(record)
    record.parent, record.n_rows, record.weight, record.impurity = task.node.parent, 0, 0, 0
    extend(&task.records.values, width, sizeof(double))
    memcpy(value_of(task, index), value_of(task, task.node.parent), width * sizeof(double))
    return 0


cdef void mend_zero_rates(Task* task, intp index, const Summary* summary) noexcept nogil:
    """A rate of 0 would make any count impossible, so the parent's stands in for it."""
    cdef intp output
    for output in range(summary.n_outputs):
        if mean_of(summary, output) == 0:
            value_of(task, index)[output] = value_of(task, task.node.parent)[output]


cdef int replay_nodes(Task* task, void* context) except -1 nogil:
    cdef Script* script = <Script*>context
    cdef const Problem* problem = task.growth.problem
    cdef Node* node = &task.node
    cdef const Seat* seat
    cdef Summary summary
    cdef double cost
    cdef intp index
    pop_node(task)
    script.seats = <Seat*>take(&task.worker, script.n_nodes, sizeof(Seat))
    cdef Scratch mark = task.worker.scratch
    for index in range(script.n_nodes):
        if index > 0:
            seat, node.parent = script.seats + index, script.nodes[index].parent
            node.start, node.n_rows, node.parent_cost = seat.start, seat.n_rows, seat.parent_cost
            node.lower, node.upper = seat.lower, seat.upper
        if node.n_rows:
            summarize(&task.worker, problem, node, &summary)
            cost = write_record(task.growth, task.records, &summary)
            if index > 0 and problem.criterion.needs_positive_sides:
                mend_zero_rates(task, index, &summary)
        else:
            cost = 0
            record_without_rows(task, index)
        if problem.rules.monotonic:  # a value from the parent may lie outside the node's bounds
            bound_value(task.growth, node, value_of(task, index))
        if script.nodes[index].feature != LEAF:
            replay_split(task, script, index, &summary, cost)
        task.worker.scratch = mark
    return 0


def replay_tree(Plan plan, Team team, tree, bint restates):
    """Divide a plan's rows by a tree's splits, and return the bytes of its records for them.

    The plan's table must hold its level codes as plain numbers.
    """
    cdef const NodeRecord[::1] nodes = tree.nodes
    cdef const LevelRecord[::1] levels = tree.levels
    cdef const int32_t[::1] child_starts = tree.child_starts, child_ids = tree.child_ids
    cdef const intp[::1] level_starts = tree.level_starts
    cdef Script script = Script(
        nodes=&nodes[0], levels=NULL, level_starts=&level_starts[0], child_starts=&child_starts[0],
        child_ids=NULL, n_nodes=nodes.shape[0], restates=restates, seats=NULL,
    )
    if levels.shape[0]:
        script.levels = &levels[0]
    if child_ids.shape[0]:
        script.child_ids = &child_ids[0]
    plan.problem.store.keeps_ids = True
    return Grower(plan, team).run(replay_nodes, &script)
