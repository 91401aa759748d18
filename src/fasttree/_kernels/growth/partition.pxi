# Divides a node's range of the row store among its children, keeping the rows' order.
#
# From search/methods.pxi: pass_on_bins

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.scratch cimport take, take_int32s, take_uint64s
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work, run_jobs
from fasttree._kernels.table.prepared cimport count_bin_words, count_level_words
from fasttree._kernels.vectors.loops cimport PADDING, Loops

cdef enum:
    COPIED_INLINE_UP_TO = 8

ctypedef fused item_t:
    uint32_t
    uint64_t


cdef struct MovedRow:
    int32_t id, label
    double value, weight


cdef struct Division:
    intp n_rows
    const Loops* loops
    const uint16_t* branches
    const int32_t* destinations  # each row's new place; NULL if the vector partition serves
    void** columns
    intp n_columns
    intp n_narrow  # the first columns have four bytes a row, the rest eight


cdef inline void scatter(
    item_t* column, const int32_t* destinations, intp n, item_t* spare
) noexcept nogil:
    cdef intp row
    for row in range(n):
        spare[destinations[row]] = column[row]
    if n > COPIED_INLINE_UP_TO:
        memcpy(column, spare, n * sizeof(item_t))
    else:
        for row in range(COPIED_INLINE_UP_TO):  # a fixed count, which cannot become a memcpy
            if row < n:
                column[row] = spare[row]


cdef inline size_t item_size_of(const Division* division, intp index) noexcept nogil:
    return sizeof(uint32_t) if index < division.n_narrow else sizeof(uint64_t)


cdef inline void divide_column(const Division* division, intp index, void* spare) noexcept nogil:
    cdef void* column = division.columns[index]
    cdef size_t size = item_size_of(division, index)
    if division.destinations == NULL:
        division.loops.partition_column(column, size, division.n_rows, division.branches, spare)
    elif size == sizeof(uint32_t):
        scatter(<uint32_t*>column, division.destinations, division.n_rows, <uint32_t*>spare)
    else:
        scatter(<uint64_t*>column, division.destinations, division.n_rows, <uint64_t*>spare)


cdef int divide_as_job(Worker* worker, void* context, intp index) except -1 nogil:
    cdef Division* division = <Division*>context
    divide_column(division, index, take_uint64s(worker, division.n_rows + PADDING))
    return note_work(worker, division.n_rows)


cdef inline void place_children(
    const Node* node, const uint16_t* branches, Node* children
) noexcept nogil:
    """Gives each child its range of the row store, and its path."""
    cdef intp branch, row, start = node.start
    cdef uint32_t n_right = 0
    cdef Node* child
    if node.n_children == 2:
        for row in range(node.n_rows):
            n_right += branches[row]
        child_on(node, children, RIGHT).n_rows = n_right
        child_on(node, children, LEFT).n_rows = node.n_rows - n_right
    else:
        for row in range(node.n_rows):
            child = child_on(node, children, branches[row])
            child.n_rows += 1
    for branch in range(node.n_children):
        child = child_on(node, children, branch)
        child.start, child.path = start, mix(node.path, branch)
        start += child.n_rows


cdef inline int32_t* find_destinations(
    Worker* worker, const Node* node, const uint16_t* branches, Node* children
) except NULL nogil:
    cdef int32_t* destinations = take_int32s(worker, node.n_rows)
    cdef intp branch, row, n_right = 0, n_left = child_on(node, children, LEFT).n_rows
    cdef intp on_left, on_right
    if node.n_children == 2:
        for row in range(node.n_rows):  # a mask picks the place, since a branch would mispredict
            on_left, on_right = row - n_right, n_left + n_right
            destinations[row] = on_left + (-<intp>branches[row] & (on_right - on_left))
            n_right += branches[row]
        return destinations
    cdef int32_t* next_place = take_int32s(worker, node.n_children)
    for branch in range(node.n_children):
        next_place[branch] = child_on(node, children, branch).start - node.start
    for row in range(node.n_rows):
        destinations[row] = next_place[branches[row]]
        next_place[branches[row]] += 1
    return destinations


cdef inline void add_columns(
    Division* division, void* first, size_t stride, intp count
) noexcept nogil:
    cdef intp i
    for i in range(count):
        division.columns[division.n_columns + i] = <char*>first + i * stride
    division.n_columns += count


cdef inline int list_columns(
    Worker* worker, const Problem* problem, const Node* node, bint goes_on, bint moves_codes,
    Division* division
) except -1 nogil:
    """Lists what the children need of the row store. Leaves need only targets and weights."""
    cdef const RowStore* store = &problem.store
    cdef intp n_level_words = count_level_words(&problem.table) if goes_on else 0
    cdef intp n_bin_words = count_bin_words(&problem.table) if moves_codes else 0
    cdef size_t narrow = store.n_rows * sizeof(uint32_t), wide = store.n_rows * sizeof(uint64_t)
    division.n_columns, division.columns = 0, <void**>take(
        worker, store.n_outputs + n_level_words + n_bin_words + 3, sizeof(void*)
    )
    if goes_on or store.keeps_ids or node.n_rows < VECTOR_PARTITION_FROM:  # see `divide_few_rows`
        add_columns(division, store.ids + node.start, narrow, 1)
    if store.labels:
        add_columns(division, store.labels + node.start, narrow, store.n_outputs)
    division.n_narrow = division.n_columns
    if store.values:
        add_columns(division, store.values + node.start, wide, store.n_outputs)
    if store.weights:
        add_columns(division, store.weights + node.start, wide, 1)
    if store.counts and not store.weights_are_counts:
        add_columns(division, store.counts + node.start, wide, 1)
    if n_level_words:
        add_columns(division, store.codes.level_words + node.start, wide, n_level_words)
    if n_bin_words:
        add_columns(division, store.codes.bin_words + node.start, wide, n_bin_words)
    return 0


cdef inline void divide_few_rows(
    const RowStore* store, const Node* node, const uint16_t* branches, intp n_left
) noexcept nogil:
    """Divides a small node's ids, one output and any weights together, in two short loops."""
    cdef int32_t* ids = store.ids + node.start
    cdef int32_t* labels = store.labels + node.start if store.labels else NULL
    cdef double* values = store.values + node.start if store.values else NULL
    cdef double* weights = store.weights + node.start if store.weights else NULL
    cdef MovedRow moved[VECTOR_PARTITION_FROM]
    cdef MovedRow* target
    cdef intp n = node.n_rows, on_left = 0, on_right = n_left, row
    for row in range(n):  # a mask picks the place, since a branch would mispredict
        target = moved + on_left + (-<intp>branches[row] & (on_right - on_left))
        on_left, on_right = on_left + 1 - branches[row], on_right + branches[row]
        target.id = ids[row]
        if labels:
            target.label = labels[row]
        else:
            target.value = values[row]
        if weights:
            target.weight = weights[row]
    for row in range(n):
        ids[row] = moved[row].id
        if labels:
            labels[row] = moved[row].label
        else:
            values[row] = moved[row].value
        if weights:
            weights[row] = moved[row].weight


cdef inline int divide_rows(
    Worker* worker, const Problem* problem, const Node* node, const uint16_t* branches,
    Node* children
) except -1 nogil:
    """Gives their rows to children that have none yet. Says whether any of them may be split."""
    cdef intp n = node.n_rows, i, largest = 0
    place_children(node, branches, children)
    for i in range(node.n_children):
        largest = max(largest, children[i].n_rows)
    cdef bint goes_on = may_split(problem, largest, node.depth + 1)
    cdef bint moves_codes = pass_on_bins(problem, node, children, goes_on)
    cdef const RowStore* store = &problem.store
    if n < VECTOR_PARTITION_FROM and node.n_children == 2 and store.n_outputs == 1 and not (
        moves_codes or problem.table.n_nominal or (store.counts and not store.weights_are_counts)
    ):
        divide_few_rows(store, node, branches, child_on(node, children, LEFT).n_rows)
        return goes_on

    cdef Division division
    cdef uint64_t spare[VECTOR_PARTITION_FROM]
    division.n_rows, division.loops, division.branches = n, problem.table.loops, branches
    division.destinations = NULL
    list_columns(worker, problem, node, goes_on, moves_codes, &division)
    if n < VECTOR_PARTITION_FROM or node.n_children > 2:
        division.destinations = find_destinations(worker, node, branches, children)
    if n < VECTOR_PARTITION_FROM:
        for i in range(division.n_columns):
            divide_column(&division, i, spare)
    else:
        run_jobs(worker, divide_as_job, &division, division.n_columns, division.n_columns * n)
    return goes_on
