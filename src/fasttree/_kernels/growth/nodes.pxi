# One step of growth: a node is recorded and, if it has a cut, split.
#
# From _splitter.pyx: find_cut
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary, summarize, tolerance
# From search/cuts.pxi: Cut, report_changed_table, set_threshold_from_rows
# From search/methods.pxi: hand_down, mark_branches, release
# From growth/partition.pxi: divide_rows
# From growth/fragments.pxi: Pile, Records, count_nodes, extend
# From growth/recording.pxi: Growth, bounded_value, count_rows, record_of, write_record,
#     write_split, write_threshold

from libc.stdint cimport int32_t

from fasttree._kernels.runtime.records cimport gains_enough
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp


cdef struct Unread:  # the last split, whose threshold is written once X has had time to arrive
    bint is_waiting
    intp index, feature
    int32_t beside[2]


cdef struct Task:
    # What one thread needs to grow some subtrees into one fragment.
    Worker worker
    Growth* growth
    Records* records
    int32_t* features  # all of them, in order
    Pile waiting  # a stack of nodes; siblings lie in reverse order
    Node node  # the one being examined, kept here so that an error can release it
    double gain  # of its cut, as a share of the root's cost
    Unread unread


cdef inline Node* waiting_node(const Task* task, intp index) noexcept nogil:
    return <Node*>task.waiting.data + index


cdef inline intp count_waiting(const Task* task) noexcept nogil:
    return task.waiting.size // sizeof(Node)


cdef inline bint is_splittable(const Summary* summary) noexcept nogil:
    cdef const Problem* problem = summary.problem
    return (
        not summary.is_pure
        and may_split(problem, summary.n_rows, summary.node.depth)
        and summary.totals[WEIGHT] >= problem.rules.min_weight_split * summary.weight_scale
    )


cdef inline double share_gained(const Summary* summary, const Cut* cut) noexcept nogil:
    """A cut's gain as a share of the node's cost; 0 if it is only rounding."""
    return cut.choice.gain / summary.cost if cut.choice.gain > tolerance(summary, 0) else 0


cdef inline bint has_final_gains(const Problem* problem) noexcept nogil:
    """Whether a split's stored gain is the scanner's, and not its cost less its children's.

    No path through the search can change a difference of costs, but under a quantile loss an
    outlier would swamp it. The scanner's last digits may differ between dense and sparse X.
    """
    return problem.criterion.needs_ranks


cdef int narrow_bounds(
    Worker* worker, const Problem* problem, Node* children, int direction
) except -1 nogil:
    """Bounds two siblings and all their descendants by the point midway between their values."""
    cdef Summary summary
    cdef double middle = 0
    cdef intp i
    for i in range(2):
        summarize(worker, problem, children + i, &summary)
        middle += bounded_value(&summary) / 2
    children[direction > 0].upper = children[direction < 0].lower = middle
    return 0


cdef inline intp larger_branch(
    const Problem* problem, const Node* node, Node* children
) noexcept nogil:
    """Where missing values go if a node saw none: to the child with more rows, or else RIGHT."""
    cdef intp n_left = count_rows(problem, child_on(node, children, LEFT))
    return count_rows(problem, child_on(node, children, RIGHT)) >= n_left


cdef inline int finish_last_split(Task* task) except -1 nogil:
    cdef Cut cut
    if not task.unread.is_waiting:
        return 0
    cut.feature, cut.beside, task.unread.is_waiting = task.unread.feature, task.unread.beside, False
    set_threshold_from_rows(task.growth.problem, &cut)
    return write_threshold(record_of(task.records, task.unread.index), &cut)


cdef inline int split(Task* task, Cut* cut, intp index, double cost) except -1 nogil:
    """Splits `task.node`, whose record and cost are given, and lets its children wait."""
    cdef const Problem* problem = task.growth.problem
    cdef Node* node = &task.node
    cdef intp i
    mark_branches(&task.worker, problem, node, cut)
    cdef bint gain_is_final = has_final_gains(problem)
    write_split(problem, task.records, index, cut, task.gain if gain_is_final else cost)
    if cut.beside[LEFT] >= 0:
        finish_last_split(task)
        task.unread = Unread(is_waiting=True, index=index, feature=cut.feature, beside=cut.beside)
    node.n_children = cut.n_branches
    cdef Node* children = <Node*>extend(&task.waiting, cut.n_branches, sizeof(Node))
    for i in range(cut.n_branches):
        children[i] = Node(
            start=0, n_rows=0, depth=node.depth + 1, path=0, lower=node.lower, upper=node.upper,
            is_binned=False, has_codes=False, has_ranks_cached=node.has_ranks_cached,
            constant=node.constant, members=0, masks=NULL, lists=NULL, histogram=NULL, entries=NULL,
            n_children=0, parent=index, parent_fragment=task.records.index,
            parent_cost=0 if gain_is_final else cost,
        )
    cdef bint goes_on = divide_rows(&task.worker, problem, node, cut.branches, children)
    hand_down(&task.worker, problem, node, cut, children, goes_on)
    if children[0].n_rows == 0 or children[1].n_rows == 0:
        report_changed_table()
    if not (cut.choice.saw_missing or (problem.rules.multiway and cut.n_levels)):
        record_of(task.records, index).missing_branch = larger_branch(problem, node, children)
    if direction_of(problem, cut.feature):
        narrow_bounds(&task.worker, problem, children, direction_of(problem, cut.feature))
    return 0


cdef int examine(Task* task) except -1 nogil:
    """Records `task.node`, and splits it if it should be. Says whether it did."""
    cdef Growth* growth = task.growth
    cdef Worker* worker = &task.worker
    cdef Scratch mark = worker.scratch
    cdef intp index = count_nodes(task.records)
    cdef Summary summary
    cdef Cut cut
    summarize(worker, growth.problem, &task.node, &summary)
    cdef double cost = write_record(growth, task.records, &summary)
    cdef bint splits = is_splittable(&summary) and find_cut(
        worker, &summary, &task.node, task.features, growth.problem.table.n_features, &cut
    )
    if splits:
        task.gain = cost * share_gained(&summary, &cut)
        splits = gains_enough(task.gain, growth.root_impurity, growth.min_impurity_decrease)
    if splits:
        task.node.constant = summary.constant
        split(task, &cut, index, cost)
    else:
        release(&task.node)
    worker.scratch = mark
    return splits
