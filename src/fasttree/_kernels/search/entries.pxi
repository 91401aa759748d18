# The search by ENTRIES, for sparse X: a node's stored entries, sorted by feature and value, with
# the zeros as one group.
#
# A child with most of the rows inherits the entries as they are and skips those of other rows.
# Any other child collects its own, so an entry is sorted at most log2(rows) times.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from fasttree._kernels.runtime.scratch cimport (
    allocate, take_doubles, take_int32s, take_int64s, take_zeroed
)
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work
from fasttree._kernels.table.prepared cimport SparseRows

cdef enum:
    ZEROS = ~0  # the item that stands for them

# The zeros' sums are what the entries leave of the totals, if that keeps all but three digits.
cdef const double LEAST_REMAINDER = 1e-3


cdef struct Run:
    # One feature's sequence: the node's rows that have an entry, and the zeros among them.
    int32_t* items
    int32_t* cuts
    double* values
    double* zeros  # their sums


cdef inline const int64_t* span_of(const Problem* problem, intp row_id) noexcept nogil:
    """Where a row's entries start in X, followed by where they end."""
    return problem.table.sparse.starts + problem.store.source_rows[row_id]


cdef intp count_entries(
    const Problem* problem, const Node* node, int64_t* counts, double* features
) noexcept nogil:
    """Counts the entries of each feature that has any, and lists and counts those features."""
    cdef SparseRows stored = problem.table.sparse
    cdef const int32_t* ids = problem.store.ids + node.start
    cdef const int64_t* span
    cdef intp row, feature, n_runs = 0
    cdef int64_t entry
    for row in range(node.n_rows):  # clears only what will be used
        span = span_of(problem, ids[row])
        for entry in range(span[0], span[1]):
            counts[stored.features[entry]] = 0
    for row in range(node.n_rows):
        span = span_of(problem, ids[row])
        for entry in range(span[0], span[1]):
            if stored.values[entry]:
                features[n_runs] = feature = stored.features[entry]
                n_runs += counts[feature] == 0
                counts[feature] += 1
    return n_runs


cdef int allocate_entries(Node* node, intp n_entries, intp n_runs) except -1 nogil:
    """The node owns each array as soon as it exists, so a failure leaks nothing."""
    node.entries = <Entries*>memset(allocate(1, sizeof(Entries)), 0, sizeof(Entries))
    node.entries.n_rows, node.entries.n_runs = node.n_rows, n_runs
    node.entries.run_features = <int32_t*>allocate(n_runs, sizeof(int32_t))
    node.entries.run_starts = <int64_t*>allocate(n_runs + 1, sizeof(int64_t))
    node.entries.ids = <int32_t*>allocate(n_entries, sizeof(int32_t))
    node.entries.values = <double*>allocate(n_entries, sizeof(double))
    return 0


cdef inline void release_entries(Node* node) noexcept nogil:
    if node.entries:
        free(node.entries.run_features)
        free(node.entries.run_starts)
        free(node.entries.ids)
        free(node.entries.values)
        free(node.entries)
        node.entries = NULL


cdef int collect_entries(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Gives the node the entries of its own rows, leaving out stored zeros."""
    cdef SparseRows stored = problem.table.sparse
    cdef const int32_t* ids = problem.store.ids + node.start
    cdef Scratch mark = worker.scratch
    cdef int64_t* slots = take_int64s(worker, problem.table.n_features)
    cdef double* features = take_doubles(worker, problem.table.n_features + 1)
    cdef intp n_runs = count_entries(problem, node, slots, features), n = 0, row, run, feature
    cdef int32_t* order = take_int32s(worker, n_runs)
    cdef const int64_t* span
    cdef int64_t entry, slot
    argsort(worker, features, n_runs, order)
    for run in range(n_runs):
        n += slots[<intp>features[run]]
    allocate_entries(node, n, n_runs)
    cdef Entries* entries = node.entries
    entries.run_starts[0] = 0
    for run in range(n_runs):
        entries.run_features[run] = feature = <intp>features[order[run]]
        entries.run_starts[run + 1] = entries.run_starts[run] + slots[feature]
        slots[feature] = entries.run_starts[run]
    for row in range(node.n_rows):
        span = span_of(problem, ids[row])
        for entry in range(span[0], span[1]):
            if stored.values[entry]:
                slot = slots[stored.features[entry]]
                entries.values[slot], entries.ids[slot] = stored.values[entry], ids[row]
                slots[stored.features[entry]] = slot + 1
        note_work(worker, span[1] - span[0])
    worker.scratch = mark
    return sort_runs(worker, entries)


cdef int sort_runs(Worker* worker, Entries* entries) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef double* values = take_doubles(worker, entries.n_rows)
    cdef int32_t* ids = take_int32s(worker, entries.n_rows)
    cdef int32_t* order = take_int32s(worker, entries.n_rows)
    cdef intp run, first, length, i
    for run in range(entries.n_runs):
        first = entries.run_starts[run]
        length = entries.run_starts[run + 1] - first
        if length > 1:
            memcpy(values, entries.values + first, length * sizeof(double))
            memcpy(ids, entries.ids + first, length * sizeof(int32_t))
            argsort(worker, values, length, order)
            for i in range(length):
                entries.values[first + i], entries.ids[first + i] = values[order[i]], ids[order[i]]
    worker.scratch = mark
    return 0


cdef void hand_down_entries(Node* parent, Node* children) noexcept nogil:
    cdef Node* larger = children + (children[1].n_rows > children[0].n_rows)
    if 2 * larger.n_rows > parent.entries.n_rows:
        larger.entries, parent.entries = parent.entries, NULL
    release_entries(parent)


cdef inline intp find_run(const Entries* entries, intp feature) noexcept nogil:
    """A feature's run, or -1 if it has no entries."""
    cdef intp low = 0, high = entries.n_runs, middle
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if entries.run_features[middle] <= feature else (low, middle)
    return low if high > low and entries.run_features[low] == feature else -1


cdef inline bint is_sum_of_positives(const Summary* summary, intp index) noexcept nogil:
    """The sums that must be right when small: the weight, and Poisson's sums of targets."""
    if index == WEIGHT:
        return summary.weights != NULL
    return summary.values != NULL and index >= CHANNELS + summary.n_outputs


cdef intp add_zeros(Worker* worker, const Summary* summary, Run* run, intp n) except -1 nogil:
    """Inserts the zeros among a feature's `n` entries, and returns the number of items.

    They are one group if subtraction gives their sums accurately, and else are listed row by row.
    """
    cdef intp i, n_negative = 0, n_zeros = summary.n_rows - n, row = 0
    cdef Scratch mark = worker.scratch
    cdef uint8_t* has_entry = NULL
    cdef bint is_accurate = True
    if n_zeros == 0:
        return n
    sum_rows(summary, run.items, n, run.zeros)
    while n_negative < n and run.values[n_negative] < 0:
        n_negative += 1
    for i in range(summary.width):
        run.zeros[i] = summary.totals[i] - run.zeros[i]
        if summary.totals[i] > 0 and is_sum_of_positives(summary, i):
            is_accurate &= run.zeros[i] > LEAST_REMAINDER * summary.totals[i]
    if not is_accurate:
        has_entry = <uint8_t*>take_zeroed(worker, summary.n_rows, sizeof(uint8_t))
        for i in range(n):
            has_entry[run.items[i]] = True
    cdef intp n_new = 1 if is_accurate else n_zeros, n_moved = n - n_negative
    memmove(run.items + n_negative + n_new, run.items + n_negative, n_moved * sizeof(int32_t))
    memmove(run.values + n_negative + n_new, run.values + n_negative, n_moved * sizeof(double))
    for i in range(n_negative, n_negative + n_new):
        while has_entry and has_entry[row]:
            row += 1
        run.items[i], run.values[i] = ZEROS if is_accurate else row, 0
        row += 1
    worker.scratch = mark
    return n + n_new


cdef int scan_run(
    Worker* worker, Summary* summary, Run* run, intp index, Cut* best
) except -1 nogil:
    """Lets the best cut of the feature with the `index`-th run compete."""
    cdef const Entries* entries = summary.node.entries
    cdef const int32_t* positions = summary.problem.store.positions
    cdef intp feature = entries.run_features[index], start = summary.node.start, n = 0, row, i
    cdef bint is_random = summary.problem.rules.random_splits
    cdef int64_t entry
    for entry in range(entries.run_starts[index], entries.run_starts[index + 1]):
        # Other threads may be moving other nodes' rows, but never into this node's range.
        row = positions[entries.ids[entry]] - start
        run.items[n], run.values[n] = row, entries.values[entry]
        n += <size_t>row < <size_t>summary.n_rows
    if n == 0:
        return 0
    n = add_zeros(worker, summary, run, n)

    cdef Sequence sequence = sequence_for(summary, feature, run.items, run.cuts)
    cdef Choice choice
    cdef double threshold = 0
    sequence.groups, sequence.n_items, sequence.n_present = run.zeros, n, n
    if is_random:
        threshold = draw_threshold(summary, feature, run.values[0], run.values[n - 1])
        for i in range(1, n):
            if run.values[i - 1] <= threshold < run.values[i]:
                run.cuts[0], sequence.n_cuts = i, 1
    else:
        sequence.n_cuts = find_cuts(run.values, n, run.cuts)
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        set_threshold(best, run.values[choice.position - 1], run.values[choice.position])
        if is_random:
            best.threshold = threshold
    return 0


cdef int search_entries(
    Worker* worker, Summary* summary, const int32_t* features, intp n_features, Cut* best
) except -1 nogil:
    cdef const Entries* entries = summary.node.entries
    cdef intp n = summary.n_rows + 1, index, candidate
    if summary.criterion.needs_ranks and summary.ranking.trees == NULL:
        plant_trees(worker, summary)
    cdef Scratch mark = worker.scratch
    cdef Run run = Run(
        items=take_int32s(worker, n), cuts=take_int32s(worker, n), values=take_doubles(worker, n),
        zeros=take_doubles(worker, summary.width),
    )
    if n_features == summary.problem.table.n_features:
        for index in range(entries.n_runs):
            scan_run(worker, summary, &run, index, best)
    else:
        for candidate in range(n_features):
            index = find_run(entries, features[candidate])
            if index >= 0:
                scan_run(worker, summary, &run, index, best)
    worker.scratch = mark
    return 0


cdef void mark_by_entries(
    const Problem* problem, const Node* node, const Cut* cut, uint16_t* branches
) noexcept nogil:
    cdef const Entries* entries = node.entries
    cdef intp index = find_run(entries, cut.feature), row
    cdef int64_t entry
    for row in range(node.n_rows):
        branches[row] = 0 > cut.threshold
    for entry in range(entries.run_starts[index], entries.run_starts[index + 1]):
        row = problem.store.positions[entries.ids[entry]] - node.start
        if 0 <= row < node.n_rows:
            branches[row] = entries.values[entry] > cut.threshold
