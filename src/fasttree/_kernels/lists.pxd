from libc.stdint cimport int32_t, uint16_t, uint32_t

from .lanes cimport PADDING
from .problem cimport MISSING_RANK, Cut, Node, Problem
from .worker cimport Worker, intp, take


cdef int sort_features(
    Worker* worker, const Problem* problem, const Node* node, const int32_t* features,
    intp n_features, uint32_t* entries
) except -1 nogil
cdef int sort_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int copy_lists(const Problem* problem, Node* node) except -1 nogil
cdef void release_lists(Node* node) noexcept nogil
cdef void mark_by_list(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil
cdef int split_lists(
    Worker* worker, const Problem* problem, const Node* node, const uint16_t* branches, intp n_left
) except -1 nogil


cdef inline uint32_t* list_of(const Node* node, intp index) noexcept nogil:
    return node.lists.entries + index * node.lists.stride + (node.start - node.lists.start)


cdef inline intp count_present(const uint32_t* entries, intp n) noexcept nogil:
    cdef intp count = 0, half
    if entries[n - 1] >> 16 != MISSING_RANK:
        return n
    while n > 1:  # a bisection without branches on the data
        half = n // 2
        count += half * (entries[count + half - 1] >> 16 != MISSING_RANK)
        n -= half
    return count


cdef inline int32_t* take_table(Worker* worker, const Node* node, intp width) except NULL nogil:
    """Room for `width` values a row. Lanes that overrun a list look up the rows of other nodes."""
    return <int32_t*>take(
        worker, ((node.lists.stride if node.lists else node.n_rows) + PADDING) * width * 4
    )
