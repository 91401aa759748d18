"""Method A's sorted lists: sorted once for a subtree, and kept sorted as it splits."""

from libc.stdint cimport INT32_MIN
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from .lanes cimport OVERRUN
from .problem cimport Lists, gather
from .sorting cimport argsort
from .worker cimport allocate, run_jobs

cdef enum:
    LISTS_A_JOB = 16


cdef struct Sorting:
    const Problem* problem
    const Node* node
    const int32_t* features
    intp n_features, stride
    uint32_t* entries


cdef struct Splitting:
    const Problem* problem
    const Node* node
    intp n_left
    const int32_t* new_rows


cdef int sort_some(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Sorting* sorting = <Sorting*>context
    cdef intp n = sorting.node.n_rows, index, i, n_present
    cdef const int32_t* ids = sorting.problem.ids + sorting.node.start
    cdef double* values = <double*>take(worker, n * 8)
    cdef uint32_t* entries
    cdef uint32_t rank
    cdef double previous
    for index in range(job * LISTS_A_JOB, min((job + 1) * LISTS_A_JOB, sorting.n_features)):
        entries = sorting.entries + index * sorting.stride
        gather(sorting.problem, sorting.features[index], ids, n, values)
        n_present = argsort(worker, values, n, <int32_t*>entries)
        rank, previous = 0, values[entries[0]]
        for i in range(n_present):
            rank += values[entries[i]] > previous
            previous = values[entries[i]]
            entries[i] |= rank << 16
        for i in range(n_present, n):
            entries[i] |= <uint32_t>MISSING_RANK << 16
        memset(entries + n, 0, OVERRUN * 4)
    return 0


cdef int sort_features(
    Worker* worker, const Problem* problem, const Node* node, const int32_t* features,
    intp n_features, uint32_t* entries
) except -1 nogil:
    """Writes a list for each feature, `n_rows + OVERRUN` entries apart."""
    cdef intp stride = node.n_rows + OVERRUN, n_jobs = (n_features + LISTS_A_JOB - 1) // LISTS_A_JOB
    cdef Sorting sorting = Sorting(problem, node, features, n_features, stride, entries)
    return run_jobs(worker, sort_some, &sorting, n_jobs, 4 * n_features * stride)


cdef inline Lists* new_lists(const Problem* problem, const Node* node) except NULL nogil:
    cdef intp stride = node.n_rows + OVERRUN
    cdef Lists* lists = <Lists*>allocate(sizeof(Lists) + problem.n_ordered * stride * 4)
    lists[0] = Lists(1, node.start, stride, <uint32_t*>(lists + 1))
    return lists


cdef int sort_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    node.lists = new_lists(problem, node)
    return sort_features(
        worker, problem, node, problem.ordered_then_nominal, problem.n_ordered, node.lists.entries
    )


cdef int copy_lists(const Problem* problem, Node* node) except -1 nogil:
    """Gives the node a block of its own, with its lists close together."""
    cdef Lists* lists = new_lists(problem, node)
    cdef uint32_t* entries
    cdef intp index
    for index in range(problem.n_ordered):
        entries = lists.entries + index * lists.stride
        memcpy(entries, list_of(node, index), node.n_rows * 4)
        memset(entries + node.n_rows, 0, OVERRUN * 4)
    release_lists(node)
    node.lists = lists
    return 0


cdef void release_lists(Node* node) noexcept nogil:
    if node.lists:
        node.lists.n_users -= 1
        if node.lists.n_users == 0:
            free(node.lists)
        node.lists = NULL


cdef void mark_by_list(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil:
    cdef const uint32_t* entries = list_of(node, problem.features[cut.feature].index)
    cdef intp i, n_left = cut.locator
    for i in range(node.n_rows):
        branches[entries[i] & 0xFFFF] = i >= n_left
    if cut.saw_missing:
        for i in range(count_present(entries, node.n_rows), node.n_rows):
            branches[entries[i] & 0xFFFF] = cut.missing_branch


cdef inline int split_range(
    Worker* worker, const Splitting* splitting, intp first, intp end
) except -1 nogil:
    cdef const Node* node = splitting.node
    splitting.problem.lanes.partition_lists(
        list_of(node, first), end - first, node.lists.stride, node.n_rows, splitting.n_left,
        splitting.new_rows, <uint32_t*>take(worker, (node.n_rows + 2 * OVERRUN) * 4),
    )
    return 0


cdef int split_some(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Splitting* splitting = <Splitting*>context
    cdef intp first = job * 4 * LISTS_A_JOB
    return split_range(
        worker, splitting, first, min(first + 4 * LISTS_A_JOB, splitting.problem.n_ordered)
    )


cdef int split_lists(
    Worker* worker, const Problem* problem, const Node* node, const uint16_t* branches, intp n_left
) except -1 nogil:
    """Partitions each list in place, and numbers the rows within their new nodes."""
    cdef int32_t* new_rows = take_table(worker, node, 1)
    cdef int32_t n_right = 0, is_right
    cdef intp row
    for row in range(node.n_rows):
        is_right = -<int32_t>branches[row]
        new_rows[row] = (is_right & (n_right | INT32_MIN)) | (~is_right & <int32_t>(row - n_right))
        n_right -= is_right
    cdef Splitting splitting = Splitting(problem, node, n_left, new_rows)
    return run_jobs(
        worker, split_some, &splitting, (problem.n_ordered - 1) // (4 * LISTS_A_JOB) + 1,
        problem.n_ordered * node.n_rows // 2,
    )
