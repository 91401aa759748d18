# The growth loops, depth-first and best-first. A node's split depends on its rows and path alone,
# so neither the order of growth nor the threads change the tree.
#
# From search/methods.pxi: make_independent, move, open_children, release, start_top
# From growth/planning.pxi: Plan
# From growth/fragments.pxi: Fragment, detach_records, empty_pile, extend, join_fragments
# From growth/recording.pxi: Growth, drop_levels_of_leaves, growth_of, make_leaf, record_of
# From growth/nodes.pxi: Task, count_waiting, examine, finish_last_split, grow_last_waiting,
#     last_waiting, waiting_node
# From growth/batches.pxi: discard_bush, examine_in_batch, grow_bush, start_bush

cimport cython
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.heap cimport HeapEntry, heap_pop, heap_push
from fasttree._kernels.runtime.records cimport best_first_key
from fasttree._kernels.runtime.scratch cimport take, take_int32s
from fasttree._kernels.runtime.worker cimport Team, can_share, dismiss, intp

# What a task does with its waiting nodes.
ctypedef int (*Loop)(Task* task, void* context) except -1 nogil


cdef inline intp work_in(const Problem* problem, intp n_rows) noexcept nogil:
    return n_rows * (problem.table.n_features + UPKEEP_PER_ROW)


cdef int grow_depth_first(Task* task, void* grower) except -1 nogil:
    """Large nodes are split one by one, and each smaller subtree is grown whole, as a bush."""
    cdef const Problem* problem = task.growth.problem
    cdef intp n_rows
    while task.waiting.size:
        n_rows = last_waiting(task).n_rows
        if can_share(&task.worker, 2 * work_in(problem, n_rows)):
            give_away(task, grower)
        if task.bush and n_rows <= task.growth.bush_rows:
            grow_bush(task)
        else:
            grow_last_waiting(task)
    return 0


cdef int give_away(Task* task, void* grower) except -1 nogil:
    """Offers an idle thread the nodes that are last in pre-order, so that fragments stay whole."""
    cdef const Problem* problem = task.growth.problem
    cdef intp count = 0, rows = 0, i
    cdef intp enough = task.worker.parallel_above // 4  # a subtree is several levels' work
    while count + 1 < count_waiting(task) and work_in(problem, rows) <= enough:  # one must stay
        rows += waiting_node(task, count).n_rows
        count += 1
    if work_in(problem, rows) <= enough:
        return 0
    for i in range(count):
        make_independent(problem, waiting_node(task, i))
    with gil:
        if not (<Grower>grower).adopt(waiting_node(task, 0), count):
            return 0
    task.waiting.size -= count * sizeof(Node)
    memmove(task.waiting.data, waiting_node(task, count), task.waiting.size)
    return 0


cdef int grow_best_first(Task* task, void* _) except -1 nogil:
    """Splits each new node at once, but *opens* it, examining its children, only in its turn.

    A split node waits just after its children, and a heap holds its place by gain. The splits
    that are still unopened when the leaves run out are undone.
    """
    cdef const Problem* problem = task.growth.problem
    cdef intp max_leaves = task.growth.max_leaf_nodes, first = 0, end = 1, n_leaves = 1
    cdef intp n_unopened = 0, i
    cdef HeapEntry* heap = <HeapEntry*>take(
        &task.worker, min(max_leaves, problem.store.n_rows) + 1, sizeof(HeapEntry)
    )
    cdef Node* parent
    cdef bint is_small
    while True:
        for i in range(end - 1, first - 1, -1):
            move(waiting_node(task, i), &task.node)
            if n_leaves >= max_leaves:
                task.node.depth = problem.rules.max_depth  # so that it is only recorded
            is_small = task.node.n_rows <= problem.methods.batches_up_to
            if examine_in_batch(task) if is_small else examine(task):
                move(&task.node, <Node*>extend(&task.waiting, 1, sizeof(Node)))
                heap_push(
                    heap, n_unopened, HeapEntry(best_first_key(task.gain), count_waiting(task) - 1)
                )
                n_unopened += 1
        if n_unopened == 0:
            return 0
        end = heap[0].id
        parent = waiting_node(task, end)
        first, n_leaves = end - parent.n_children, n_leaves + parent.n_children - 1
        if n_leaves > max_leaves:
            break
        heap_pop(heap, n_unopened)
        n_unopened -= 1
        open_children(&task.worker, problem, parent, waiting_node(task, first))
        task.worker.rows_done += max(problem.store.n_rows / <double>max_leaves, 1.0)
    finish_last_split(task)
    for i in range(n_unopened):
        make_leaf(record_of(task.records, waiting_node(task, heap[i].id - 1).parent))
    drop_levels_of_leaves(task.records)
    return 0


@cython.internal
cdef class Subtrees:
    """Owns one task: waiting nodes, to be grown into one fragment."""

    cdef Task task
    cdef Fragment fragment
    cdef object views  # of its batch

    cdef void discard(self) noexcept:
        cdef intp i
        if self.task.bush:
            discard_bush(self.task.bush)
            self.task.bush = NULL
        release(&self.task.node)
        for i in range(count_waiting(&self.task)):
            release(waiting_node(&self.task, i))
        free(self.task.waiting.data)
        self.task.waiting = empty_pile()
        dismiss(&self.task.worker)

    def grow(self, Grower grower):
        cdef Task* task = &self.task
        cdef intp n_features = grower.growth.problem.table.n_features, feature
        task.growth, task.records = &grower.growth, &self.fragment.records
        grower.team.enlist(&task.worker)
        try:
            if grower.growth.bush_rows:
                self.views = start_bush(task)
            with nogil:
                task.swaps = take_int32s(&task.worker, n_features)
                task.features = take_int32s(&task.worker, n_features)
                for feature in range(n_features):
                    task.features[feature] = feature
                grower.loop(task, grower.context)
                finish_last_split(task)
            grower.team.check_in(task.worker.rows_done)
        finally:
            self.discard()

    def __dealloc__(self):
        self.discard()


@cython.internal
cdef class Grower:
    """Runs a loop on a plan's rows, in as many tasks as find an idle thread."""

    cdef Growth growth
    cdef Loop loop
    cdef void* context  # whatever else the loop needs
    cdef Plan plan
    cdef Team team
    cdef list fragments

    def __init__(self, Plan plan, Team team):
        cdef Growth* growth = &self.growth
        request = plan.request
        self.plan, self.team, self.fragments = plan, team, []
        self.growth = growth_of(&plan.problem)
        growth.max_leaf_nodes = request.rules.max_leaf_nodes or 0
        growth.min_impurity_decrease = request.rules.min_impurity_decrease
        growth.weight_unit, growth.value_unit = request.weight_unit, request.value_unit

    cdef Subtrees take_over(self, const Node* nodes, intp count):
        cdef Subtrees subtrees = Subtrees()
        cdef const Node* first = nodes + count - 1
        subtrees.fragment = Fragment(len(self.fragments), (first.start, first.depth))
        self.fragments.append(subtrees.fragment)
        memcpy(extend(&subtrees.task.waiting, count, sizeof(Node)), nodes, count * sizeof(Node))
        return subtrees

    cdef int adopt(self, Node* nodes, intp count) except -1:
        """Starts a task for the nodes, if a thread is still idle. Says whether it did."""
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

    cdef tuple run(self, Loop loop, void* context):
        """Returns the bytes of the nodes, their values and the levels."""
        cdef const Problem* problem = self.growth.problem
        cdef Node top
        start = self.plan.request.start
        memset(&top, 0, sizeof(Node))
        top.n_rows, top.parent = problem.store.n_rows, -1
        top.path, top.depth = start.path, start.depth
        top.lower = start.lower / self.growth.value_unit
        top.upper = start.upper / self.growth.value_unit
        start_top(problem, &top)
        self.loop, self.context = loop, context
        self.team.run(self.take_over(&top, 1).grow, self)
        if len(self.fragments) > 1:
            join_fragments(self.fragments, self.growth.value_width * sizeof(double), self.team)
        return detach_records(&(<Fragment>self.fragments[0]).records)


cdef intp count_bush_rows(const Growth* growth, intp n_threads) noexcept:
    """A bush should stay in the cache. It is one thread's work, so each thread needs several."""
    cdef const Problem* problem = growth.problem
    cdef intp most = min(<intp>BUSH_ROWS, BUSH_VALUES // growth.value_width)
    cdef intp least = problem.methods.batches_up_to
    if n_threads > 1:
        most = min(most, problem.store.n_rows // (BUSHES_PER_THREAD * n_threads))
    return max(most, least) if least else 0


def grow_tree(Plan plan, Team team):
    """Grow a tree on a plan's rows, and return the bytes of its nodes, values and levels."""
    cdef Grower grower = Grower(plan, team)
    grower.growth.bush_rows = count_bush_rows(&grower.growth, team.n_threads)
    if plan.request.rules.max_leaf_nodes:
        return grower.run(grow_best_first, NULL)
    return grower.run(grow_depth_first, <void*>grower)


def branch_path(uint64_t path, intp branch):
    """The path of a node's child. The root's is that of branch 0 below the seed."""
    return mix(path, branch)
