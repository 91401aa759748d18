# The ranks of a small subtree's rows, taken from its sorted lists, for a table that has no ranks.
#
# Nothing in this table ever moves. Partitions are stable, so a node's rows are its *members* in
# their old order, and a mask with a bit for each tells them all. Missing values have rank 0. A
# feature that has any gets a second column, in which they rank last.
#
# From search/cuts.pxi: Cut
# From search/lists.pxi: MISSING_RANK, list_of, release_lists

from libc.stdint cimport UINT32_MAX, int32_t, uint32_t
from libc.stdlib cimport free

from fasttree._kernels.batch cimport LAST_RANK
from fasttree._kernels.runtime.scratch cimport allocate
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work
from fasttree._kernels.vectors.loops cimport MAX_LANES, is_constant, rank_of, row_of

cdef enum:
    MAX_LOCAL_ROWS = 32  # the bits in a mask of members


cdef int rank_locally(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Replaces the node's lists. A feature that is constant here gets no column."""
    cdef const Table* table = &problem.table
    cdef intp n = node.n_rows, stride = 0, column = 0, index, i
    cdef const uint32_t* entries
    cdef int32_t rank
    for index in range(table.n_ordered):
        entries = list_of(node, index)
        stride += (not is_constant(entries, n)) * (1 + (rank_of(entries[n - 1]) == MISSING_RANK))
    cdef intp n_words = (n + 1) * stride + table.n_ordered + MAX_LANES
    cdef LocalRanks* local = <LocalRanks*>allocate(
        1, sizeof(LocalRanks) + n_words * sizeof(int32_t)
    )
    local.n_users, local.n_columns = 1, stride
    local.column_of = <int32_t*>(local + 1)
    local.features = local.column_of + table.n_ordered
    local.ranks = local.features + stride
    for index in range(table.n_ordered):
        entries, local.column_of[index] = list_of(node, index), -1
        if is_constant(entries, n):
            continue
        local.column_of[index], local.features[column] = column, table.ordered_then_nominal[index]
        for i in range(n):  # adding 1 takes MISSING_RANK round to 0
            rank = (rank_of(entries[i]) + 1) & MISSING_RANK
            local.ranks[row_of(entries[i]) * stride + column] = rank
        column += 1
        if rank_of(entries[n - 1]) == MISSING_RANK:
            local.features[column] = local.features[column - 1]
            for i in range(n):
                rank = local.ranks[i * stride + column - 1]
                local.ranks[i * stride + column] = rank if rank else LAST_RANK
            column += 1
    release_lists(node)
    node.ranks, node.members = local, UINT32_MAX >> (MAX_LOCAL_ROWS - n)
    return note_work(worker, n_words)


cdef inline void release_ranks(Node* node) noexcept nogil:
    if node.ranks:
        node.ranks.n_users -= 1
        if node.ranks.n_users == 0:
            free(node.ranks)
        node.ranks = NULL


cdef inline void hand_down_ranks(Node* parent, const Cut* cut, Node* children) noexcept nogil:
    """Shares the table between two children, and tells each its members."""
    cdef uint32_t remaining = parent.members, right = 0
    cdef intp row
    for row in range(parent.n_rows):
        right |= remaining & -remaining & -<uint32_t>cut.branches[row]  # its lowest bit, or none
        remaining &= remaining - 1
    child_on(parent, children, LEFT).members = parent.members ^ right
    child_on(parent, children, RIGHT).members = right
    children[0].ranks = children[1].ranks = parent.ranks
    parent.ranks.n_users += 1
    parent.ranks = NULL
