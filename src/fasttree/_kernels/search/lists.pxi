# Sorted lists: each ordered feature is sorted once for a subtree, and kept sorted as it splits.
#
# An entry holds a rank above a row within its node. Equal values share a rank.
#
# From search/cuts.pxi: Cut

from libc.stdint cimport INT32_MIN, int32_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.columns cimport gather
from fasttree._kernels.runtime.scratch cimport allocate, take_doubles, take_int32s, take_uint32s
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Worker, count_groups, intp, note_work, run_jobs
from fasttree._kernels.table.prepared cimport MAX_BINS, PreparedFeature, Table, bin_codes, is_lone
from fasttree._kernels.vectors.loops cimport (
    BIN_CODES_PER_WORD, OVERRUN, PADDING, ROW_BITS, ROW_MASK, Loops, rank_of, row_of
)

cdef enum:
    MAX_LIST_ROWS = ROW_MASK
    MISSING_RANK = ROW_MASK  # above that of any value
    WORK_PER_SORTED_CELL = 4


cdef struct ListSorting:
    const Problem* problem
    const Node* node
    const int32_t* features
    intp n_features, stride
    uint32_t* entries


cdef struct ListSplitting:
    const Problem* problem
    const Node* node
    intp n_left
    const int32_t* new_rows  # each row's number in its child, with the sign bit if that is RIGHT


cdef inline uint32_t* list_of(const Node* node, intp index) noexcept nogil:
    """The list of an ordered feature, given by its index among those."""
    return node.lists.entries + index * node.lists.stride + (node.start - node.lists.start)


cdef inline intp count_present(const uint32_t* entries, intp n) noexcept nogil:
    """How many entries come before the missing values."""
    cdef intp count = 0, half
    if rank_of(entries[n - 1]) != MISSING_RANK:
        return n
    while n > 1:  # a bisection without branches on the data
        half = n // 2
        count += half * (rank_of(entries[count + half - 1]) != MISSING_RANK)
        n -= half
    return count


cdef inline int32_t* take_table(Worker* worker, const Node* node, intp width) except NULL nogil:
    """Room for `width` values a row. Lanes that overrun a list look up the rows of other nodes."""
    cdef intp n_rows = node.lists.stride if node.lists else node.n_rows
    return take_int32s(worker, (n_rows + PADDING) * width)


cdef inline bint sort_by_codes(
    const uint8_t* codes, const PreparedFeature* feature, intp n, uint32_t* places,
    uint32_t* entries
) noexcept nogil:
    """A counting sort with the bin codes for ranks, unless some row's bin holds several values."""
    cdef uint32_t starts[MAX_BINS]
    cdef uint32_t code, total = 0
    cdef intp row
    memset(starts, 0, (feature.n_bins + 1) * sizeof(uint32_t))
    for row in range(n):
        code = codes[BIN_CODES_PER_WORD * row]
        places[row] = starts[code]
        starts[code] = places[row] + 1
    for code in range(feature.n_bins):
        if (starts[code] != 0) & (not is_lone(feature.lone_value[code])):
            return False
        starts[code], total = total, total + starts[code]
    starts[feature.n_bins] = total
    for row in range(n):
        code = codes[BIN_CODES_PER_WORD * row]
        entries[starts[code] + places[row]] = (code << ROW_BITS) | row
    for row in range(total, n):
        entries[row] |= <uint32_t>MISSING_RANK << ROW_BITS
    return True


cdef inline intp sort_by_radix(
    Worker* worker, const double* values, intp n, uint32_t* entries
) except -1 nogil:
    """Returns how many rows have a value. The others are left without a rank."""
    cdef intp i, n_present = argsort(worker, values, n, <int32_t*>entries)
    cdef double previous = values[entries[0]]
    cdef uint32_t rank = 0
    for i in range(n_present):
        rank += values[entries[i]] > previous
        previous = values[entries[i]]
        entries[i] |= rank << ROW_BITS
    return n_present


cdef inline int sort_by_values(
    Worker* worker, const Loops* loops, double* values, intp n, int32_t* room, uint32_t* entries
) except -1 nogil:
    cdef intp i, n_present = -1
    if loops.has_network and n <= NETWORK_ROWS_PER_LANE * loops.width:
        n_present = loops.sort_list(values, n, room, entries)
    if n_present < 0:
        n_present = sort_by_radix(worker, values, n, entries)
    for i in range(n_present, n):
        entries[i] |= <uint32_t>MISSING_RANK << ROW_BITS
    return 0


cdef int sort_some_lists(Worker* worker, void* context, intp job) except -1 nogil:
    """Sorts a few features' rows, and puts each value's rank above its row."""
    cdef ListSorting* sorting = <ListSorting*>context
    cdef const RowStore* store = &sorting.problem.store
    cdef const Table* table = &sorting.problem.table
    cdef const Node* node = sorting.node
    cdef intp n = node.n_rows, first = job * LISTS_PER_SORTING_JOB, index
    cdef double* values = take_doubles(worker, n + PADDING)
    cdef uint32_t* room = take_uint32s(worker, 2 * (n + PADDING))
    cdef const PreparedFeature* feature
    cdef uint32_t* entries
    for index in range(first, min(first + LISTS_PER_SORTING_JOB, sorting.n_features)):
        entries = sorting.entries + index * sorting.stride
        feature = table.features + sorting.features[index]
        memset(entries + n, 0, OVERRUN * sizeof(uint32_t))
        if not (node.has_codes and feature.is_discrete and sort_by_codes(
            bin_codes(&store.codes, feature, node.start), feature, n, room, entries
        )):
            gather(table.columns[sorting.features[index]], store.ids + node.start, n, values)
            sort_by_values(worker, table.loops, values, n, <int32_t*>room, entries)
    return note_work(worker, LISTS_PER_SORTING_JOB * n)


cdef int sort_features(
    Worker* worker, const Problem* problem, const Node* node, const int32_t* features,
    intp n_features, uint32_t* entries
) except -1 nogil:
    """Writes a list for each feature, `n_rows + OVERRUN` entries apart."""
    cdef ListSorting sorting = ListSorting(
        problem=problem, node=node, features=features, n_features=n_features,
        stride=node.n_rows + OVERRUN, entries=entries,
    )
    return run_jobs(
        worker, sort_some_lists, &sorting, count_groups(n_features, LISTS_PER_SORTING_JOB),
        WORK_PER_SORTED_CELL * n_features * sorting.stride,
    )


cdef inline Lists* new_lists(const Problem* problem, const Node* node) except NULL nogil:
    cdef intp stride = node.n_rows + OVERRUN
    cdef Lists* lists = <Lists*>allocate(
        1, sizeof(Lists) + problem.table.n_ordered * stride * sizeof(uint32_t)
    )
    lists[0] = Lists(n_users=1, start=node.start, stride=stride, entries=<uint32_t*>(lists + 1))
    return lists


cdef int sort_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Gives the node lists of all ordered features, which its descendants inherit."""
    node.lists = new_lists(problem, node)
    return sort_features(
        worker, problem, node, problem.table.ordered_then_nominal, problem.table.n_ordered,
        node.lists.entries,
    )


cdef int copy_lists(const Problem* problem, Node* node) except -1 nogil:
    """Gives the node a block of its own, with its lists close together."""
    cdef Lists* lists = new_lists(problem, node)
    cdef uint32_t* entries
    cdef intp index
    for index in range(problem.table.n_ordered):
        entries = lists.entries + index * lists.stride
        memcpy(entries, list_of(node, index), node.n_rows * sizeof(uint32_t))
        memset(entries + node.n_rows, 0, OVERRUN * sizeof(uint32_t))
    release_lists(node)
    node.lists = lists
    return 0


cdef inline void release_lists(Node* node) noexcept nogil:
    if node.lists:
        node.lists.n_users -= 1
        if node.lists.n_users == 0:
            free(node.lists)
        node.lists = NULL


cdef inline void mark_by_list(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil:
    cdef const uint32_t* entries = list_of(node, problem.table.features[cut.feature].index)
    cdef intp i, n_left = cut.locator
    for i in range(node.n_rows):
        branches[row_of(entries[i])] = i >= n_left
    if cut.choice.saw_missing:
        for i in range(count_present(entries, node.n_rows), node.n_rows):
            branches[row_of(entries[i])] = cut.choice.missing_branch


cdef inline int split_some_lists(Worker* worker, void* context, intp job) except -1 nogil:
    cdef const ListSplitting* splitting = <ListSplitting*>context
    cdef const Table* table = &splitting.problem.table
    cdef const Node* node = splitting.node
    cdef intp first = job * LISTS_PER_SPLITTING_JOB
    table.loops.partition_lists(
        list_of(node, first), min(<intp>LISTS_PER_SPLITTING_JOB, table.n_ordered - first),
        node.lists.stride, node.n_rows, splitting.n_left, splitting.new_rows,
        take_uint32s(worker, node.n_rows + 2 * OVERRUN),
    )
    return 0


cdef inline int hand_down_lists(
    Worker* worker, const Problem* problem, Node* node, const Cut* cut, Node* children
) except -1 nogil:
    """Partitions each list in place for two children, and numbers the rows within those."""
    cdef const uint16_t* branches = cut.branches
    cdef int32_t* new_rows = take_table(worker, node, 1)
    cdef int32_t n_right = 0, is_right
    cdef intp row, n_lists = problem.table.n_ordered
    for row in range(node.n_rows):
        is_right = -<int32_t>branches[row]  # all bits or none, to choose without a branch
        new_rows[row] = (is_right & (n_right | INT32_MIN)) | (~is_right & <int32_t>(row - n_right))
        n_right -= is_right
    cdef ListSplitting splitting = ListSplitting(
        problem=problem, node=node, n_left=node.n_rows - n_right, new_rows=new_rows
    )
    run_jobs(
        worker, split_some_lists, &splitting, count_groups(n_lists, LISTS_PER_SPLITTING_JOB),
        n_lists * node.n_rows // 2,
    )
    children[0].lists = children[1].lists = node.lists
    node.lists.n_users += 2
    return 0
