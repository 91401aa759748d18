"""Sparse X: a node's stored entries, sorted by feature and value, with the zeros as one group.

A child with most of the rows inherits the entries as they are and skips those of other rows.
Any other child collects its own, so an entry is sorted at most log2(rows) times.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from .criteria cimport CHANNELS, WEIGHT
from .medians cimport plant_trees
from .problem cimport ABSOLUTE_ERROR, Entries, Sequence
from .scanner cimport (
    Choice, draw_threshold, find_cuts, scan, sequence_for, set_threshold, sum_rows, takes_lead
)
from .sorting cimport argsort
from .worker cimport Scratch, allocate, spend, take


cdef struct Run:
    # One feature's sequence: the node's rows that have an entry, and the zeros among them.
    int32_t* items
    int32_t* cuts
    double* values
    double* zeros


cdef intp count_entries(
    const Problem* problem, const Node* node, int64_t* counts, double* features
) noexcept nogil:
    """Counts the entries of each feature that has any, and lists and counts those features."""
    cdef const int32_t* ids = problem.ids + node.start
    cdef intp row, feature, n_runs = 0
    cdef int64_t entry
    for row in range(node.n_rows):
        for entry in range(problem.row_starts[ids[row]], problem.row_starts[ids[row] + 1]):
            counts[problem.entry_features[entry]] = 0
    for row in range(node.n_rows):
        for entry in range(problem.row_starts[ids[row]], problem.row_starts[ids[row] + 1]):
            if problem.entry_values[entry]:
                features[n_runs] = feature = problem.entry_features[entry]
                n_runs += counts[feature] == 0
                counts[feature] += 1
    return n_runs


cdef Entries* new_entries(intp n_rows, intp n_entries, intp n_runs) except NULL nogil:
    cdef Entries* entries = <Entries*>allocate(sizeof(Entries) + 12 * (n_entries + n_runs + 1))
    entries.n_rows, entries.n_runs, entries.values = n_rows, n_runs, <double*>(entries + 1)
    entries.run_starts = <int64_t*>(entries.values + n_entries)
    entries.ids = <int32_t*>(entries.run_starts + n_runs + 1)
    entries.run_features = entries.ids + n_entries
    return entries


cdef int collect_entries(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    cdef const int32_t* ids = problem.ids + node.start
    cdef Scratch mark = worker.scratch
    cdef int64_t* slots = <int64_t*>take(worker, problem.n_features * 8)
    cdef double* features = <double*>take(worker, (problem.n_features + 1) * 8)
    cdef intp n_runs = count_entries(problem, node, slots, features), n = 0, row, run, feature
    cdef int32_t* order = <int32_t*>take(worker, n_runs * 4)
    cdef int64_t entry, slot
    argsort(worker, features, n_runs, order)
    for run in range(n_runs):
        n += slots[<intp>features[run]]
    cdef Entries* entries = new_entries(node.n_rows, n, n_runs)
    node.entries, entries.run_starts[0] = entries, 0
    for run in range(n_runs):
        entries.run_features[run] = feature = <intp>features[order[run]]
        entries.run_starts[run + 1] = entries.run_starts[run] + slots[feature]
        slots[feature] = entries.run_starts[run]
    for row in range(node.n_rows):
        for entry in range(problem.row_starts[ids[row]], problem.row_starts[ids[row] + 1]):
            if problem.entry_values[entry]:
                slot = slots[problem.entry_features[entry]]
                entries.values[slot], entries.ids[slot] = problem.entry_values[entry], ids[row]
                slots[problem.entry_features[entry]] = slot + 1
        spend(worker, problem.row_starts[ids[row] + 1] - problem.row_starts[ids[row]])
    worker.scratch = mark
    return sort_runs(worker, entries)


cdef int sort_runs(Worker* worker, Entries* entries) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef double* values = <double*>take(worker, entries.n_rows * 8)
    cdef int32_t* ids = <int32_t*>take(worker, 2 * entries.n_rows * 4)
    cdef int32_t* order = ids + entries.n_rows
    cdef intp run, first, length, i
    for run in range(entries.n_runs):
        first = entries.run_starts[run]
        length = entries.run_starts[run + 1] - first
        if length > 1:
            memcpy(values, entries.values + first, length * 8)
            memcpy(ids, entries.ids + first, length * 4)
            argsort(worker, values, length, order)
            for i in range(length):
                entries.values[first + i], entries.ids[first + i] = values[order[i]], ids[order[i]]
    worker.scratch = mark
    return 0


cdef void release_entries(Node* node) noexcept nogil:
    free(node.entries)
    node.entries = NULL


cdef void hand_down_entries(Node* parent, Node* children) noexcept nogil:
    cdef Node* larger = children + (children[1].n_rows > children[0].n_rows)
    if 2 * larger.n_rows > parent.entries.n_rows:
        larger.entries, parent.entries = parent.entries, NULL
    release_entries(parent)


cdef inline intp find_run(const Entries* entries, intp feature) noexcept nogil:
    cdef intp low = 0, high = entries.n_runs, middle
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if entries.run_features[middle] <= feature else (low, middle)
    return low if high > low and entries.run_features[low] == feature else -1


cdef intp add_zeros(Worker* worker, const Summary* summary, Run* run, intp n) except -1 nogil:
    """Inserts the zeros among a feature's `n` entries, and returns the number of items."""
    cdef intp i, n_negative = 0, n_zeros = summary.n_rows - n, row = 0
    cdef Scratch mark = worker.scratch
    cdef char* has_entry = NULL
    if n_zeros == 0:
        return n
    sum_rows(summary, run.items, n, run.zeros)
    while n_negative < n and run.values[n_negative] < 0:
        n_negative += 1
    # The zeros' sums are what the entries leave, unless too few digits of one would survive.
    cdef bint is_accurate = True
    for i in range(summary.width):
        run.zeros[i] = summary.totals[i] - run.zeros[i]
        if summary.totals[i] > 0 and is_sum_of_positives(summary, i):
            is_accurate &= run.zeros[i] > 1e-3 * summary.totals[i]
    if not is_accurate:
        has_entry = <char*>memset(take(worker, summary.n_rows), 0, summary.n_rows)
        for i in range(n):
            has_entry[run.items[i]] = True
    cdef intp n_new = 1 if is_accurate else n_zeros
    memmove(run.items + n_negative + n_new, run.items + n_negative, (n - n_negative) * 4)
    memmove(run.values + n_negative + n_new, run.values + n_negative, (n - n_negative) * 8)
    for i in range(n_negative, n_negative + n_new):
        while has_entry and has_entry[row]:
            row += 1
        run.items[i], run.values[i] = ~0 if is_accurate else row, 0
        row += 1
    worker.scratch = mark
    return n + n_new


cdef inline bint is_sum_of_positives(const Summary* summary, intp index) noexcept nogil:
    """The sums that must be right when small: the weight, and Poisson's sums of targets."""
    if index == WEIGHT:
        return summary.weights != NULL
    return summary.values != NULL and index >= CHANNELS + summary.n_outputs


cdef int scan_run(
    Worker* worker, Summary* summary, Run* run, intp index, Cut* best
) except -1 nogil:
    cdef const Entries* entries = summary.node.entries
    cdef const int32_t* positions = summary.problem.positions
    cdef intp feature = entries.run_features[index], start = summary.node.start, n = 0, row, i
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
    if summary.problem.random_splits:
        threshold = draw_threshold(summary, feature, run.values[0], run.values[n - 1])
        for i in range(1, n):
            if run.values[i - 1] <= threshold < run.values[i]:
                run.cuts[0], sequence.n_cuts = i, 1
    else:
        sequence.n_cuts = find_cuts(run.values, n, run.cuts)
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        set_threshold(best, run.values[choice.position - 1], run.values[choice.position])
        if summary.problem.random_splits:
            best.threshold = threshold
    return 0


cdef int search_entries(
    Worker* worker, Summary* summary, const int32_t* features, intp n_features, Cut* best
) except -1 nogil:
    cdef const Entries* entries = summary.node.entries
    cdef intp n = summary.n_rows + 1, index, candidate
    if summary.criterion == ABSOLUTE_ERROR and summary.trees == NULL:
        plant_trees(worker, summary)
    cdef Scratch mark = worker.scratch
    cdef Run run = Run(
        <int32_t*>take(worker, n * 4), <int32_t*>take(worker, n * 4), <double*>take(worker, n * 8),
        <double*>take(worker, summary.width * 8),
    )
    if n_features == summary.problem.n_features:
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
        row = problem.positions[entries.ids[entry]] - node.start
        if 0 <= row < node.n_rows:
            branches[row] = entries.values[entry] > cut.threshold
