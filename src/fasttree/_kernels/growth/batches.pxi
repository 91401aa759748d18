# Splits small nodes in batches: they wait in queues by size, and `_splitter.pyx` searches them.
#
# A split depends on the node's rows and path alone, so nodes may be split in any order. Those of a
# batch are about equally long. That fills the lanes, and also lets the processor foresee where each
# loop over their rows ends. A *bush* is a subtree whose nodes are shuffled in this way. It has
# records of its own, which join the task's in pre-order once it is grown.
#
# From engine.pyx: draw_feature, put_features_back
# From criteria/summary.pxi: Summary, summarize
# From search/cuts.pxi: Cut, clear_cut
# From search/levels.pxi: has_one_level, search_levels
# From search/batch_targets.pxi: MAX_BATCH_NODES, add_targets, start_batch
# From search/trials.pxi: add_trials, fill_last_vector, offer_each_trial, offer_trials, pad_rows
# From search/methods.pxi: move, open_children, prepare_for_batch, release, suits_batches
# From growth/fragments.pxi: Pile, Records, SHUFFLED, count_nodes, extend, free_records
# From growth/recording.pxi: write_record
# From growth/nodes.pxi: Task, count_waiting, finish_last_split, grow_last_waiting, is_splittable,
#     keep_as_leaf, last_waiting, newest_children, search_and_split, split_if_worth_it
# From growth/ordering.pxi: append_in_preorder

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.stdlib cimport free

from fasttree._kernels.batch cimport MAX_BATCH_ROWS, Batch, PaddedRows
from fasttree._kernels.runtime.bits cimport lowest_bit
from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.records cimport LevelRecord
from fasttree._kernels.runtime.scratch cimport take, take_int32s, take_uint16s, take_zeroed
from fasttree._kernels.runtime.worker cimport Scratch, Worker, count_groups, intp, note_work
from fasttree._kernels.vectors.loops cimport PADDING

cdef enum:
    N_QUEUES = 24

# The rows to which each queue's nodes are padded. The commonest sizes need no padding.
cdef intp[N_QUEUES] QUEUE_SIZES = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
    20, 24, 32, 40, 48, 64, 96, MAX_BATCH_ROWS,
]
cdef uint8_t[MAX_BATCH_ROWS + 1] QUEUE_OF = [  # for each number of rows
    sum([size < n_rows for size in QUEUE_SIZES]) for n_rows in range(MAX_BATCH_ROWS + 1)
]


cdef struct Member:  # of a batch
    Node node
    Summary summary
    intp index  # of its record
    double cost
    intp first_row  # in the batch's tables
    bint is_done
    # How many features it has drawn, and what the last of those draws have given it to search.
    intp n_drawn, first_trial, end_trial, n_nominal
    int32_t* nominal


cdef struct Bush:
    Pile queues[N_QUEUES]
    size_t batch_bytes  # a queue of this size has enough nodes for a batch
    uint32_t full  # a bit for each such queue
    Member members[MAX_BATCH_NODES]
    intp n_members
    Batch batch
    PyObject* views  # of the batch, as `_splitter.pyx` made them
    Cut cut
    Records records


cdef object start_bush(Task* task):
    """Gives a task room to grow bushes in. Returns the views, which must outlive that work."""
    cdef const Problem* problem = task.growth.problem
    cdef Worker* worker = &task.worker
    cdef Bush* bush = <Bush*>take_zeroed(worker, 1, sizeof(Bush))
    cdef intp n_nodes = count_groups(TRIALS_PER_BATCH, problem.rules.max_features)
    task.bush, bush.records.index = bush, SHUFFLED
    bush.batch_bytes = min(n_nodes, <intp>MAX_BATCH_NODES) * sizeof(Node)
    bush.cut.levels = <LevelRecord*>take(worker, problem.table.max_levels, sizeof(LevelRecord))
    bush.cut.branches = take_uint16s(worker, MAX_BATCH_ROWS + PADDING)
    start_batch(worker, problem, QUEUE_SIZES[QUEUE_OF[problem.methods.batches_up_to]], &bush.batch)
    views = problem.table.splitter.view_batch(&bush.batch)
    bush.views = <PyObject*>views
    return views


cdef void discard_bush(Bush* bush) noexcept nogil:
    """Frees what a bush owns. After an error, that includes what its nodes own."""
    cdef intp queue, i
    for i in range(bush.n_members):
        release(&bush.members[i].node)
    for queue in range(N_QUEUES):
        for i in range(<intp>(bush.queues[queue].size // sizeof(Node))):
            release(<Node*>bush.queues[queue].data + i)
        free(bush.queues[queue].data)
    free_records(&bush.records)


cdef int grow_bush(Task* task) except -1 nogil:
    """Grows the subtree of the last waiting node."""
    cdef Bush* bush = task.bush
    cdef intp n_others = count_waiting(task) - 1, queue
    cdef Node top = last_waiting(task)[0]
    cdef Records* fragment = task.records
    finish_last_split(task)
    task.records = &bush.records
    while count_waiting(task) > n_others:
        if last_waiting(task).n_rows > task.growth.problem.methods.batches_up_to:
            grow_last_waiting(task)
            continue
        enqueue_last_waiting(task)
        while bush.full:  # the smallest nodes go first, so that few ever wait
            run_batch(task, lowest_bit(bush.full))
    for queue in range(N_QUEUES - 1, -1, -1):  # no child is in a later queue than its parent
        while bush.queues[queue].size:
            run_batch(task, lowest_bit(bush.full) if bush.full else queue)
    finish_last_split(task)
    task.records = fragment
    return append_in_preorder(&task.worker, &bush.records, &top, task.growth.value_width, fragment)


cdef inline int enqueue_last_waiting(Task* task) except -1 nogil:
    cdef Bush* bush = task.bush
    cdef intp queue = QUEUE_OF[last_waiting(task).n_rows]
    (<Node*>extend(bush.queues + queue, 1, sizeof(Node)))[0] = last_waiting(task)[0]
    task.waiting.size -= sizeof(Node)
    bush.full |= <uint32_t>(bush.queues[queue].size >= bush.batch_bytes) << queue
    return 0


cdef int run_batch(Task* task, intp queue) except -1 nogil:
    """Records some nodes of one queue, splits those that should be, and queues their children."""
    cdef Bush* bush = task.bush
    cdef Batch* batch = &bush.batch
    cdef Pile* nodes = bush.queues + queue
    cdef Scratch mark = task.worker.scratch
    cdef intp n_others = count_waiting(task)
    cdef Member* member
    batch.n_rows, batch.n_trials, batch.n_channels = QUEUE_SIZES[queue], 0, 1
    while nodes.size and bush.n_members < MAX_BATCH_NODES and batch.n_trials < TRIALS_PER_BATCH:
        nodes.size -= sizeof(Node)
        member = bush.members + bush.n_members
        member.node = (<Node*>(nodes.data + nodes.size))[0]
        member.first_row = bush.n_members * batch.n_rows
        bush.n_members += 1
        if not admit(task, member):
            bush.n_members -= 1
    if nodes.size < bush.batch_bytes:
        bush.full &= ~(1U << queue)
    while split_members(task):
        draw_again(task)
    bush.n_members, task.worker.scratch = 0, mark
    while count_waiting(task) > n_others:
        enqueue_last_waiting(task)
    return 0


cdef int examine_in_batch(Task* task) except -1 nogil:
    """Like `examine`, for a small node that cannot wait for others. Its features fill the lanes."""
    cdef Bush* bush = task.bush
    cdef Batch* batch = &bush.batch
    cdef Scratch mark = task.worker.scratch
    cdef intp n_others = count_waiting(task)
    batch.n_rows, batch.n_trials, batch.n_channels = QUEUE_SIZES[QUEUE_OF[task.node.n_rows]], 0, 1
    move(&task.node, &bush.members[0].node)
    bush.n_members, bush.members[0].first_row = 1, 0
    if admit(task, bush.members):
        while split_members(task):
            draw_again(task)
    move(&bush.members[0].node, &task.node)
    bush.n_members, task.worker.scratch = 0, mark
    return count_waiting(task) > n_others


cdef inline int admit(Task* task, Member* member) except -1 nogil:
    """Records a node, and says whether it joins the batch. If not, nothing is left to do for it."""
    cdef const Problem* problem = task.growth.problem
    cdef Worker* worker = &task.worker
    cdef Node* node = &member.node
    cdef Summary* summary = &member.summary
    cdef Scratch mark = worker.scratch
    summarize(worker, problem, node, summary)
    member.index = count_nodes(task.records)
    member.cost = write_record(task.growth, task.records, summary)
    if not is_splittable(summary):
        keep_as_leaf(task, node)
    elif suits_batches(summary):
        if rarely(problem.methods.counts != NULL):
            problem.methods.counts.nodes[<intp>BATCHES] += 1
        prepare_for_batch(worker, problem, node)
        member.is_done, member.n_drawn = False, 0
        member.nominal = take_int32s(worker, problem.table.n_nominal)
        add_targets(&task.bush.batch, summary, member.first_row)
        draw_trials(task, member)
        return True
    elif search_and_split(task, node, summary, member.index, member.cost):
        open_children(worker, problem, node, newest_children(task, node))
    worker.scratch = mark
    return False


cdef inline int draw_trials(Task* task, Member* member) except -1 nogil:
    """Draws a node's next features: `max_features` at first, and then until one of them varies."""
    cdef const Problem* problem = task.growth.problem
    cdef const Table* table = &problem.table
    cdef const LocalRanks* local = member.node.ranks
    cdef Batch* batch = &task.bush.batch
    cdef intp n_features = table.n_features, n_drawn = 0, feature
    cdef bint any_varies = False
    cdef PaddedRows rows
    pad_rows(problem, &member.node, batch.n_rows, member.first_row, &rows)
    member.first_trial, member.n_nominal = batch.n_trials, 0
    if local and problem.rules.max_features == n_features:
        table.loops.add_every_trial(batch, &rows, local.ranks, local.features, local.n_columns)
        member.nominal = table.ordered_then_nominal + table.n_ordered
        member.n_nominal, member.n_drawn = table.n_nominal, n_features
        member.end_trial = batch.n_trials
        return 0
    while n_drawn < n_features and (n_drawn < problem.rules.max_features or not any_varies):
        feature = draw_feature(&member.node, task.features, task.swaps, n_drawn, n_features)
        n_drawn += 1
        if n_drawn <= member.n_drawn:  # an earlier round has searched it
            continue
        if not is_nominal(problem, feature):
            any_varies |= add_trials(batch, &member.summary, &rows, feature)
        elif not has_one_level(&member.summary, feature):
            member.nominal[member.n_nominal] = feature
            member.n_nominal, any_varies = member.n_nominal + 1, True
    put_features_back(task.features, task.swaps, n_drawn)
    member.n_drawn, member.end_trial = n_drawn, batch.n_trials
    return 0


cdef inline int find_members_cut(
    Worker* worker, const Batch* batch, Member* member, Cut* best
) except -1 nogil:
    """Like `search_features`, once the ordered features' trials have been scored."""
    cdef Summary* summary = &member.summary
    cdef intp i, _
    clear_cut(best)
    for _ in range(2):
        if summary.problem.rules.monotonic:
            offer_each_trial(worker, summary, batch, member.first_trial, member.end_trial, best)
        else:
            offer_trials(worker, summary, batch, member.first_trial, member.end_trial, best)
        for i in range(member.n_nominal):
            search_levels(worker, summary, member.nominal[i], best)
        if not best.is_unsettled:
            break
    return best.feature >= 0


cdef inline int split_members(Task* task) except -1 nogil:
    """Searches the batch, and splits the members that have a cut. Says if any must draw again."""
    cdef const Table* table = &task.growth.problem.table
    cdef Bush* bush = task.bush
    cdef Worker* worker = &task.worker
    cdef Scratch mark = worker.scratch
    cdef Member* member
    cdef bint any_remains = False
    cdef intp i
    if bush.batch.n_trials:
        fill_last_vector(&bush.batch)
        table.splitter.sort_and_scan(bush.views, &bush.batch)
        note_work(worker, bush.batch.n_trials * bush.batch.n_rows)
    for i in range(bush.n_members):
        member = bush.members + i
        if member.is_done:
            continue
        member.is_done = True
        if find_members_cut(worker, &bush.batch, member, &bush.cut):
            split_if_worth_it(
                task, &member.node, &member.summary, &bush.cut, member.index, member.cost
            )
        elif member.n_drawn == table.n_features:
            keep_as_leaf(task, &member.node)
        else:
            member.is_done, any_remains = False, True
        worker.scratch = mark
    return any_remains


cdef int draw_again(Task* task) except -1 nogil:
    """Replaces the batch's trials by new ones, for the members whose limits ruled out every cut."""
    cdef Bush* bush = task.bush
    cdef intp i
    bush.batch.n_trials = 0
    for i in range(bush.n_members):
        if not bush.members[i].is_done:
            draw_trials(task, bush.members + i)
    return 0
