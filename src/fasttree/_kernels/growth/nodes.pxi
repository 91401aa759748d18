# One step of growth: a node is recorded and, if it has a cut, split.
#
# From engine.pyx: find_cut
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary, summarize, tolerance
# From search/cuts.pxi: Cut, report_changed_table, set_threshold_from_rows
# From search/methods.pxi: hand_down, mark_branches, open_children, release
# From growth/partition.pxi: divide_rows
# From growth/fragments.pxi: Pile, Records, count_nodes, extend
# From growth/recording.pxi: Growth, bounded_value, count_rows, record_of, write_record,
#     write_split, write_threshold
# From growth/batches.pxi: Bush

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
    int32_t* swaps  # room to undo their shuffle
    Bush* bush  # NULL unless small nodes are batched
    Pile waiting  # a stack of nodes; siblings lie in reverse order
    Node node  # the one being examined outside a batch, where an error can release it
    double gain  # of its cut, as a share of the root's cost
    Unread unread


cdef inline Node* waiting_node(const Task* task, intp index) noexcept nogil:
    return <Node*>task.waiting.data + index


cdef inline intp count_waiting(const Task* task) noexcept nogil:
    return task.waiting.size // sizeof(Node)


cdef inline Node* last_waiting(const Task* task) noexcept nogil:
    return <Node*>(task.waiting.data + task.waiting.size) - 1


cdef inline Node* newest_children(const Task* task, const Node* parent) noexcept nogil:
    """The children of the node that was split last."""
    return last_waiting(task) + 1 - parent.n_children


cdef inline void pop_node(Task* task) noexcept nogil:
    task.node = last_waiting(task)[0]
    task.waiting.size -= sizeof(Node)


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


cdef inline int split(Task* task, Node* node, Cut* cut, intp index, double cost) except -1 nogil:
    """Splits a node, whose record and cost are given, and lets its children wait."""
    cdef const Problem* problem = task.growth.problem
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
            constant=node.constant, members=0, ranks=NULL, lists=NULL, histogram=NULL, entries=NULL,
            n_children=0, branch=cut.n_branches - 1 - i, parent=index,
            parent_fragment=task.records.index,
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


cdef inline void keep_as_leaf(Task* task, Node* node) noexcept nogil:
    release(node)
    if not task.growth.max_leaf_nodes:  # best-first growth counts its progress in leaves
        task.worker.rows_done += node.n_rows


cdef inline int split_if_worth_it(
    Task* task, Node* node, const Summary* summary, Cut* cut, intp index, double cost
) except -1 nogil:
    """Splits a node if its best cut gains enough, and says whether it did."""
    task.gain = cost * share_gained(summary, cut)
    if not gains_enough(task.gain, task.growth.root_impurity, task.growth.min_impurity_decrease):
        keep_as_leaf(task, node)
        return False
    node.constant = summary.constant
    split(task, node, cut, index, cost)
    return True


cdef int search_and_split(
    Task* task, Node* node, Summary* summary, intp index, double cost
) except -1 nogil:
    """Splits a node by itself if it has a cut that gains enough, and says whether it did."""
    cdef intp n_features = task.growth.problem.table.n_features
    cdef Cut cut
    if find_cut(&task.worker, summary, node, task.features, n_features, &cut):
        return split_if_worth_it(task, node, summary, &cut, index, cost)
    keep_as_leaf(task, node)
    return False


cdef int examine(Task* task) except -1 nogil:
    """Records `task.node`, and splits it if it should be. Says whether it did."""
    cdef Scratch mark = task.worker.scratch
    cdef intp index = count_nodes(task.records)
    cdef Summary summary
    cdef bint splits = False
    summarize(&task.worker, task.growth.problem, &task.node, &summary)
    cdef double cost = write_record(task.growth, task.records, &summary)
    if is_splittable(&summary):
        splits = search_and_split(task, &task.node, &summary, index, cost)
    else:
        keep_as_leaf(task, &task.node)
    task.worker.scratch = mark
    return splits


cdef inline int grow_last_waiting(Task* task) except -1 nogil:
    """Examines the last waiting node, and readies any children for their own turn."""
    cdef Node* node = &task.node
    pop_node(task)
    if examine(task):
        open_children(&task.worker, task.growth.problem, node, newest_children(task, node))
    return 0
