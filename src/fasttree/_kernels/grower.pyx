"""The growth loops, depth-first and best-first. A node's split depends on its rows and path alone,
so neither the order of growth nor the threads change the tree."""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from .chunk cimport Chunk, Link, Pile, Records, deduct_cost, extend
from .criteria cimport WEIGHT, Summary, summarize, tolerance
from .heap cimport HeapEntry, heap_pop, heap_push
from .histograms cimport hand_down_histogram, release_histogram
from .lists cimport copy_lists, release_lists
from .nodes cimport LEAF, NO_BRANCH, LevelRecord, NodeRecord, best_first_key, gains_enough
from .partition cimport divide_rows
from .problem cimport ABSOLUTE_ERROR, SQUARED_ERROR, Cut, Node, Problem, may_split, mix, suits_bins
from .planning cimport Plan
from .entries cimport release_entries
from .._splitter cimport find_cut, mark_branches
from .worker cimport Scratch, Team, Worker, can_share, dismiss, intp, take


cdef struct Growth:
    # What all tasks share. The root's figures are set before there is a second task.
    const Problem* problem
    intp max_leaf_nodes, max_classes, value_width
    double min_impurity_decrease
    double weight_unit, value_unit  # from the row store's units to the user's
    double root_cost, root_scale, root_weight_scale, root_impurity


cdef struct Task:
    Worker worker
    Growth* growth
    Records* records
    Pile waiting  # nodes; siblings lie in reverse order
    Node node  # the one being examined, kept here so that an error can release it
    double gain
    int32_t* deck


cdef inline Node* waiting_node(const Task* task, intp index) noexcept nogil:
    return <Node*>task.waiting.data + index


cdef inline intp count_waiting(const Task* task) noexcept nogil:
    return task.waiting.size // sizeof(Node)


cdef inline NodeRecord* record_of(const Task* task, intp index) noexcept nogil:
    return <NodeRecord*>task.records.nodes.data + index


cdef inline void release(Node* node) noexcept nogil:
    if node.lists:
        release_lists(node)
    if node.histogram:
        release_histogram(node)
    if node.entries:
        release_entries(node)


cdef inline void make_leaf(NodeRecord* record) noexcept nogil:
    record.feature, record.threshold, record.below, record.above = LEAF, LEAF, NAN, NAN
    record.gain, record.missing_branch, record.saw_missing = 0, NO_BRANCH, False


cdef inline intp count_rows(const Problem* problem, const Node* node) noexcept nogil:
    """How many rows of X the node holds."""
    cdef intp row, count = 0
    if not problem.weights_are_counts:
        return node.n_rows
    for row in range(node.start, node.start + node.n_rows):
        count += <intp>problem.weights[row]
    return count


cdef inline double share_of_root(
    const Growth* growth, const Summary* summary, double cost
) noexcept nogil:
    if cost == 0 or growth.root_cost == 0:
        return 0
    cdef double scale = growth.root_scale / summary.scale
    return cost / growth.root_cost * (growth.root_weight_scale / summary.weight_scale) * (
        scale * scale if summary.criterion == SQUARED_ERROR else scale
    )


cdef inline double bounded_value(const Summary* summary) noexcept nogil:
    """What monotonic constraints apply to: the first output, or the second class's share."""
    cdef intp last = summary.width - 1
    cdef double value = 0
    if summary.values:
        value = summary.centre[0] + summary.residual[0]
    elif summary.class_of_slot[last] == 1:
        value = summary.totals[last] / summary.totals[WEIGHT]
    return min(max(value, summary.node.lower), summary.node.upper)


cdef inline void write_value(
    const Growth* growth, const Summary* summary, double* value
) noexcept nogil:
    cdef const Problem* problem = growth.problem
    cdef intp output, slot, first
    if summary.values:
        for output in range(summary.n_outputs):
            value[output] = (summary.centre[output] + summary.residual[output]) * growth.value_unit
        if problem.monotonic:
            value[0] = bounded_value(summary) * growth.value_unit
        return
    memset(value, 0, growth.value_width * 8)
    for output in range(summary.n_outputs):
        first = output * growth.max_classes - problem.first_class[output]
        for slot in range(summary.first_slot[output], summary.first_slot[output + 1]):
            value[first + summary.class_of_slot[slot]] = (
                summary.totals[slot] / summary.totals[WEIGHT]
            )
    if problem.monotonic and problem.n_classes == 2 and value[1] != bounded_value(summary):
        value[1] = bounded_value(summary)
        value[0] = 1 - value[1]


cdef inline double write_record(Task* task, const Summary* summary) except -1 nogil:
    """Records the node as a leaf, and returns its cost as a share of the root's."""
    cdef Growth* growth = task.growth
    cdef const Node* node = summary.node
    cdef intp index = task.records.nodes.size // sizeof(NodeRecord)
    cdef NodeRecord* record = <NodeRecord*>extend(&task.records.nodes, sizeof(NodeRecord))
    cdef double unit
    make_leaf(record)
    record.parent, record.n_rows, record.impurity = node.parent, count_rows(growth.problem, node), 0
    record.weight = summary.totals[WEIGHT] / summary.weight_scale * growth.weight_unit
    if not summary.is_pure:
        unit = growth.value_unit / summary.scale
        record.impurity = summary.cost / (summary.totals[WEIGHT] * summary.n_outputs) * unit
        if summary.criterion == SQUARED_ERROR:
            record.impurity *= unit
    write_value(growth, summary, <double*>extend(&task.records.values, growth.value_width * 8))
    if node.depth == 0:
        growth.root_cost, growth.root_impurity = summary.cost, record.impurity
        growth.root_scale, growth.root_weight_scale = summary.scale, summary.weight_scale
        return 1
    cdef double cost = share_of_root(growth, summary, summary.cost)
    cdef double deducted = cost if node.parent_cost else 0
    if node.parent_chunk == task.records.index:
        deduct_cost(record_of(task, node.parent), deducted, node.parent_cost)
    else:
        (<Link*>extend(&task.records.links, sizeof(Link)))[0] = Link(
            index, node.parent, node.parent_chunk, deducted, node.parent_cost
        )
    return cost


cdef inline int write_split(Task* task, intp index, const Cut* cut, double cost) except -1 nogil:
    cdef NodeRecord* record = record_of(task, index)
    cdef LevelRecord* levels
    cdef intp i
    record.feature, record.gain, record.threshold = cut.feature, cost, NAN
    record.missing_branch, record.saw_missing = cut.missing_branch, cut.saw_missing
    if cut.n_levels == 0:
        record.threshold, record.below, record.above = cut.threshold, cut.below, cut.above
        return 0
    levels = <LevelRecord*>extend(&task.records.levels, cut.n_levels * sizeof(LevelRecord))
    for i in range(cut.n_levels):
        levels[i] = LevelRecord(index, cut.levels[i].code, cut.levels[i].branch)
    return 0


cdef int narrow_bounds(
    Worker* worker, const Problem* problem, Node* children, int direction
) except -1 nogil:
    """The point midway between two siblings' values bounds all their descendants."""
    cdef Summary summary
    cdef double middle = 0
    cdef intp i
    for i in range(2):
        summarize(worker, problem, children + i, &summary)
        middle += bounded_value(&summary) / 2
    children[direction > 0].upper = children[direction < 0].lower = middle
    return 0


cdef inline bint is_between(const Cut* cut) noexcept nogil:
    """Whether a threshold parts the values beside it, as it must unless X has changed."""
    if cut.n_levels:
        return True
    if cut.above != cut.above:
        return cut.below == cut.below and cut.threshold == INFINITY
    return cut.below <= cut.threshold < cut.above


cdef int report_changed_table() except -1 with gil:
    raise RuntimeError("X changed during the fit. Pass a copy if another thread writes to it.")


cdef int examine(Task* task) except -1 nogil:
    """Records `task.node` and, if it splits, divides its rows and lets its children wait."""
    cdef const Problem* problem = task.growth.problem
    cdef Worker* worker = &task.worker
    cdef Node* node = &task.node
    cdef Scratch mark = worker.scratch
    cdef intp index = task.records.nodes.size // sizeof(NodeRecord), i
    cdef Summary summary
    cdef Cut cut
    cdef uint16_t* branches
    cdef Node* children
    summarize(worker, problem, node, &summary)
    cdef double cost = write_record(task, &summary)
    cdef bint splits = (
        not summary.is_pure
        and may_split(problem, node.n_rows, node.depth)
        and summary.totals[WEIGHT] >= problem.min_weight_split * summary.weight_scale
        and find_cut(worker, &summary, node, task.deck, &cut)
    )
    if splits:
        task.gain = cost * (cut.gain / summary.cost) if cut.gain > tolerance(&summary, 0) else 0
        splits = gains_enough(
            task.gain, task.growth.root_impurity, task.growth.min_impurity_decrease
        )
    if splits:
        branches = <uint16_t*>take(worker, node.n_rows * 2)
        mark_branches(worker, problem, node, &cut, branches)
        write_split(task, index, &cut, cost)
        if summary.criterion == ABSOLUTE_ERROR:  # an outlier would swamp a difference of costs
            record_of(task, index).gain, cost = task.gain, 0
        node.n_children = cut.n_branches
        children = <Node*>extend(&task.waiting, cut.n_branches * sizeof(Node))
        for i in range(cut.n_branches):
            children[i] = Node(
                0, 0, node.depth + 1, 0, node.lower, node.upper, False, NULL, NULL, NULL, 0,
                index, task.records.index, cost,
            )
        divide_rows(worker, problem, node, branches, children)
        if children[0].n_rows == 0 or children[1].n_rows == 0 or not is_between(&cut):
            report_changed_table()
        if not (cut.saw_missing or problem.multiway and cut.n_levels):
            record_of(task, index).missing_branch = (
                count_rows(problem, children) >= count_rows(problem, children + 1)
            )
        if problem.monotonic and problem.monotonic[cut.feature]:
            narrow_bounds(worker, problem, children, problem.monotonic[cut.feature])
    else:
        release(node)
    worker.scratch = mark
    return splits


cdef int grow_depth_first(Task* task, void* grower) except -1 nogil:
    cdef const Problem* problem = task.growth.problem
    while task.waiting.size:
        task.waiting.size -= sizeof(Node)
        task.node = waiting_node(task, count_waiting(task))[0]
        if can_share(&task.worker, 2 * task.node.n_rows * (problem.n_features + 8)):
            give_away(task, grower)
        if not examine(task):
            task.worker.rows_done += task.node.n_rows
        elif task.node.histogram:
            hand_down_histogram(
                &task.worker, problem, &task.node,
                waiting_node(task, count_waiting(task) - task.node.n_children),
            )
    return 0


cdef int give_away(Task* task, void* grower) except -1 nogil:
    """Offers an idle thread the nodes that are last in pre-order, so that chunks stay whole."""
    cdef intp count = 0, rows = 0, i, enough = task.worker.parallel_above // 4
    cdef intp row_work = task.growth.problem.n_features + 8
    while count < count_waiting(task) and rows * row_work <= enough:
        rows += waiting_node(task, count).n_rows
        count += 1
    if rows * row_work <= enough:
        return 0
    for i in range(count):
        if waiting_node(task, i).lists:  # a block of lists is not safe to share
            copy_lists(task.growth.problem, waiting_node(task, i))
    with gil:
        if not (<Grower>grower).adopt(waiting_node(task, 0), count):
            return 0
    task.waiting.size -= count * sizeof(Node)
    memmove(task.waiting.data, waiting_node(task, count), task.waiting.size)
    return 0


cdef int grow_best_first(Task* task, Pile* heap) except -1 nogil:
    """A split node waits just after its children until it has the largest gain."""
    cdef const Problem* problem = task.growth.problem
    cdef intp first = 0, end = 1, n_leaves = 1, n_open = 0, i
    cdef Node* parent
    while True:
        for i in range(end - 1, first - 1, -1):
            move(waiting_node(task, i), &task.node)
            if n_leaves >= task.growth.max_leaf_nodes:
                task.node.depth = problem.max_depth
            if examine(task):
                move(&task.node, <Node*>extend(&task.waiting, sizeof(Node)))
                heap.size = n_open * sizeof(HeapEntry)
                extend(heap, sizeof(HeapEntry))
                heap_push(
                    <HeapEntry*>heap.data, n_open,
                    HeapEntry(best_first_key(task.gain), count_waiting(task) - 1),
                )
                n_open += 1
        if n_open == 0:
            return 0
        end = (<HeapEntry*>heap.data).id
        parent = waiting_node(task, end)
        first, n_leaves = end - parent.n_children, n_leaves + parent.n_children - 1
        if n_leaves > task.growth.max_leaf_nodes:
            break
        heap_pop(<HeapEntry*>heap.data, n_open)
        n_open -= 1
        if parent.histogram:
            hand_down_histogram(&task.worker, problem, parent, waiting_node(task, first))
        task.worker.rows_done += problem.n_rows / <double>min(
            task.growth.max_leaf_nodes, problem.n_rows
        )
    for i in range(n_open):
        make_leaf(record_of(task, waiting_node(task, (<HeapEntry*>heap.data)[i].id - 1).parent))
    drop_levels_of_leaves(task)
    return 0


cdef inline void move(Node* source, Node* target) noexcept nogil:
    target[0] = source[0]
    source.lists, source.histogram, source.entries = NULL, NULL, NULL


cdef void drop_levels_of_leaves(Task* task) noexcept nogil:
    cdef LevelRecord* levels = <LevelRecord*>task.records.levels.data
    cdef size_t i, kept = 0
    for i in range(task.records.levels.size // sizeof(LevelRecord)):
        levels[kept] = levels[i]
        kept += record_of(task, levels[i].node).feature != LEAF
    task.records.levels.size = kept * sizeof(LevelRecord)


@cython.internal
cdef class Subtrees:
    """One task: waiting nodes, to be grown into one chunk."""

    cdef Task task
    cdef Chunk chunk

    cdef void discard(self) noexcept:
        cdef intp i
        release(&self.task.node)
        for i in range(count_waiting(&self.task)):
            release(waiting_node(&self.task, i))
        free(self.task.waiting.data)
        self.task.waiting = Pile(NULL, 0, 0)
        dismiss(&self.task.worker)

    def grow(self, Grower grower):
        cdef Task* task = &self.task
        cdef Pile heap = Pile(NULL, 0, 0)
        cdef intp feature
        task.growth, task.records = &grower.growth, &self.chunk.records
        grower.team.enlist(&task.worker)
        try:
            with nogil:
                task.deck = <int32_t*>take(&task.worker, task.growth.problem.n_features * 4)
                for feature in range(task.growth.problem.n_features):
                    task.deck[feature] = feature
                if task.growth.max_leaf_nodes:
                    grow_best_first(task, &heap)
                else:
                    grow_depth_first(task, <void*>grower)
            grower.team.check_in(task.worker.rows_done)
        finally:
            free(heap.data)
            self.discard()

    def __dealloc__(self):
        self.discard()


cdef class Grower:
    """Grows the tree for a `Plan` into `chunks`."""

    cdef Growth growth
    cdef Plan plan
    cdef Team team
    cdef readonly list chunks
    cdef unsigned long long seed

    def __init__(self, Plan plan, rules, Team team, double weight_unit, double value_unit):
        self.plan, self.team, self.seed, self.chunks = plan, team, rules.seed, []
        self.growth = Growth(
            &plan.problem, min(rules.max_leaf_nodes or 0, 2 * plan.problem.n_rows),
            plan.max_classes, plan.problem.n_outputs * plan.max_classes,
            rules.min_impurity_decrease, weight_unit, value_unit, 0, 0, 0, 0,
        )

    cdef Subtrees take_over(self, const Node* nodes, intp count):
        cdef Subtrees subtrees = Subtrees()
        cdef const Node* first = nodes + count - 1
        subtrees.chunk = Chunk(len(self.chunks), (first.start, first.depth))
        self.chunks.append(subtrees.chunk)
        memcpy(extend(&subtrees.task.waiting, count * sizeof(Node)), nodes, count * sizeof(Node))
        return subtrees

    cdef int adopt(self, Node* nodes, intp count) except -1:
        """Starts a task for the nodes, if a thread is still idle."""
        cdef Subtrees subtrees
        cdef Node moved
        cdef intp i
        if self.team.n_idle <= 0:
            return False
        subtrees = self.take_over(nodes, count)
        for i in range(count):
            move(nodes + i, &moved)
        self.team.submit(subtrees.grow, (self,))
        return True

    def grow(self):
        cdef const Problem* problem = self.growth.problem
        cdef Node root
        memset(&root, 0, sizeof(Node))
        root.n_rows, root.path, root.parent = problem.n_rows, mix(self.seed, 0), -1
        root.lower, root.upper = -INFINITY, INFINITY
        root.is_binned = problem.bin_words != NULL and suits_bins(problem, problem.n_rows, 0)
        self.take_over(&root, 1).grow(self)
