"""Divides a node's range of the row store among its children, keeping the rows' order."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from .lanes cimport PADDING
from .lists cimport release_lists, split_lists
from .problem cimport may_split, mix, suits_bins
from .entries cimport hand_down_entries
from .worker cimport intp, run_jobs, spend, take

cdef enum:
    VECTORS_FROM = 48

ctypedef fused item_t:
    uint32_t
    uint64_t


cdef struct Division:
    intp n_rows
    const Problem* problem
    const uint16_t* branches
    const int32_t* destinations  # NULL if the vector partition serves
    void** columns
    intp n_narrow  # the first columns have four bytes a row, the rest eight


cdef inline void scatter(
    item_t* column, const int32_t* destinations, intp n, item_t* spare
) noexcept nogil:
    cdef intp row
    for row in range(n):
        spare[destinations[row]] = column[row]
    if n > 8:
        memcpy(column, spare, n * sizeof(item_t))
    else:
        for row in range(8):
            if row < n:
                column[row] = spare[row]


cdef inline void divide_column(const Division* division, intp index, void* spare) noexcept nogil:
    cdef void* column = division.columns[index]
    cdef intp size = 4 if index < division.n_narrow else 8
    if division.destinations == NULL:
        division.problem.lanes.partition_column(
            column, size, division.n_rows, division.branches, spare
        )
    elif size == 4:
        scatter(<uint32_t*>column, division.destinations, division.n_rows, <uint32_t*>spare)
    else:
        scatter(<uint64_t*>column, division.destinations, division.n_rows, <uint64_t*>spare)


cdef int divide_as_job(Worker* worker, void* context, intp index) except -1 nogil:
    cdef Division* division = <Division*>context
    divide_column(division, index, take(worker, (division.n_rows + PADDING) * 8))
    return spend(worker, division.n_rows)


cdef inline void place_children(
    const Node* node, const uint16_t* branches, Node* children
) noexcept nogil:
    """Children are in reverse order, as they lie on the stack."""
    cdef intp n = node.n_children, branch, row, start = node.start
    cdef uint32_t n_right = 0
    cdef Node* child
    if n == 2:
        for row in range(node.n_rows):
            n_right += branches[row]
        children[0].n_rows, children[1].n_rows = n_right, node.n_rows - n_right
    else:
        for row in range(node.n_rows):
            children[n - 1 - branches[row]].n_rows += 1
    for branch in range(n):
        child = children + n - 1 - branch
        child.start, child.path = start, mix(node.path, branch)
        start += child.n_rows


cdef inline int32_t* find_destinations(
    Worker* worker, const Node* node, const uint16_t* branches, const Node* children
) except NULL nogil:
    cdef int32_t* destinations = <int32_t*>take(worker, (node.n_rows + node.n_children) * 4)
    cdef int32_t* slots = destinations + node.n_rows
    cdef intp branch, row, n_right = 0, n_left = children[1].n_rows
    if node.n_children == 2:
        for row in range(node.n_rows):
            destinations[row] = row - n_right + (-<intp>branches[row] & n_left + 2 * n_right - row)
            n_right += branches[row]
        return destinations
    for branch in range(node.n_children):
        slots[branch] = children[node.n_children - 1 - branch].start - node.start
    for row in range(node.n_rows):
        destinations[row] = slots[branches[row]]
        slots[branches[row]] += 1
    return destinations


cdef int divide_rows(
    Worker* worker, const Problem* problem, Node* node, const uint16_t* branches, Node* children
) except -1 nogil:
    """Gives the children their rows and the node's lists or entries. They start with no rows."""
    cdef intp n = node.n_rows, stride = problem.n_rows, i, count = 0, largest = 0, n_bin_words = 0
    place_children(node, branches, children)
    for i in range(node.n_children):
        largest = max(largest, children[i].n_rows)
        if node.is_binned and suits_bins(problem, children[i].n_rows, node.depth + 1):
            children[i].is_binned, n_bin_words = True, (problem.n_ordered + 7) // 8
    # Leaves need only their targets and weights.
    cdef bint goes_on = may_split(problem, largest, node.depth + 1)
    cdef intp n_level_words = (problem.n_nominal + 3) // 4 if goes_on else 0

    cdef Division division = Division(n, problem, branches, NULL, <void**>take(
        worker, (problem.n_outputs + n_level_words + n_bin_words + 2) * sizeof(void*)
    ), 0)
    if goes_on:
        division.columns[0], count = problem.ids + node.start, 1
    division.n_narrow = count + (problem.n_outputs if problem.labels else 0)
    for i in range(problem.n_outputs):
        if problem.labels:
            division.columns[count + i] = problem.labels + i * stride + node.start
        else:
            division.columns[count + i] = problem.values + i * stride + node.start
    count += problem.n_outputs
    if problem.weights:
        division.columns[count], count = problem.weights + node.start, count + 1
    for i in range(n_level_words):
        division.columns[count], count = problem.level_words + i * stride + node.start, count + 1
    for i in range(n_bin_words):
        division.columns[count], count = problem.bin_words + i * stride + node.start, count + 1

    cdef uint64_t spare[VECTORS_FROM]
    if n < VECTORS_FROM or node.n_children > 2:
        division.destinations = find_destinations(worker, node, branches, children)
    if n < VECTORS_FROM:
        for i in range(count):
            divide_column(&division, i, spare)
    else:
        run_jobs(worker, divide_as_job, &division, count, count * n)

    if node.entries:
        for i in range(node.start, node.start + n if goes_on else 0):
            problem.positions[problem.ids[i]] = i
        hand_down_entries(node, children)
    if node.lists and goes_on and node.n_children == 2:
        split_lists(worker, problem, node, branches, children[1].n_rows)
        children[0].lists = children[1].lists = node.lists
        node.lists.n_users += 1
        node.lists = NULL
    elif node.lists:
        release_lists(node)
    return 0
