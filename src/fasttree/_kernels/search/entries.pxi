# The search by ENTRIES, for sparse X: a node's stored entries, sorted by feature and value, with
# the zeros as one group. In a dense table that was thinned, "zeros" are a feature's usual value.
#
# A child with most of the rows inherits the entries as they are and skips those of other rows.
# Any other child collects its own, so an entry is sorted at most log2(rows) times.
#
# From criteria/sides.pxi: CHANNELS, ONE_SQUARED_ERROR, WEIGHT
# From criteria/summary.pxi: Summary, deviation_of, weight_of
# From criteria/scanner.pxi: Choice, Sequence, find_cuts, scan, sequence_for, sum_rows
# From criteria/quantiles.pxi: plant_trees
# From search/cuts.pxi: Cut, branch_for, floor_under, set_threshold, takes_lead
# From search/screening.pxi: can_screen, screens_deviances
# From search/draws.pxi: draw_threshold
# From search/audit.pxi: audit_cut

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.scratch cimport (
    allocate, take_doubles, take_int32s, take_int64s, take_zeroed
)
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work
from fasttree._kernels.table.prepared cimport SparseRows

cdef enum:
    ZEROS = ~0  # the item of a sequence that stands for the group of zeros

# The zeros' sums are the totals less the entries', provided that loses at most three digits.
cdef const double LEAST_REMAINDER = 1e-3
# For a node of N rows, each entry adds a few terms of up to 30 N, each rounded by 1e-16 of itself.
# Gini's sum of squares errs by 1e-15 N^2, and may be divided by as little as one row.
cdef const double ROUNDING_OF_COUNT_TERMS = 2e-14
# The deviations of N rows add up to zero within 2^-52 N of their absolute sum, and a side's S errs
# by no more. By Cauchy-Schwarz that moves a gain by under 2^-50 N sqrt(W) of the cost, for a
# weight W of under 2^29 times a row's.
cdef const double ROUNDING_OF_SQUARES = 2.0 ** -35


cdef struct Run:
    # One feature's sequence: the node's rows that have an entry, and the zeros among them.
    int32_t* items
    int32_t* cuts
    double* values
    double* zeros  # their sums
    int32_t* counts  # by class slot, and all 0 between runs; NULL unless runs are screened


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
            if stored.usual or stored.values[entry]:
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
    node.entries.is_sorted = <uint8_t*>memset(allocate(n_runs, sizeof(uint8_t)), 0, n_runs)
    node.entries.ids = <int32_t*>allocate(n_entries, sizeof(int32_t))
    node.entries.values = <double*>allocate(n_entries, sizeof(double))
    return 0


cdef inline void release_entries(Node* node) noexcept nogil:
    if node.entries:
        free(node.entries.run_features)
        free(node.entries.run_starts)
        free(node.entries.is_sorted)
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
            if stored.usual or stored.values[entry]:
                slot = slots[stored.features[entry]]
                entries.values[slot], entries.ids[slot] = stored.values[entry], ids[row]
                slots[stored.features[entry]] = slot + 1
        note_work(worker, span[1] - span[0])
    worker.scratch = mark
    return 0


cdef int sort_run(Worker* worker, Entries* entries, intp run) except -1 nogil:
    cdef intp first = entries.run_starts[run], length = entries.run_starts[run + 1] - first, i
    cdef Scratch mark = worker.scratch
    cdef double* values = take_doubles(worker, length)
    cdef int32_t* ids = take_int32s(worker, length)
    cdef int32_t* order = take_int32s(worker, length)
    memcpy(values, entries.values + first, length * sizeof(double))
    memcpy(ids, entries.ids + first, length * sizeof(int32_t))
    argsort(worker, values, length, order)
    for i in range(length):
        entries.values[first + i], entries.ids[first + i] = values[order[i]], ids[order[i]]
    entries.is_sorted[run], worker.scratch = True, mark
    return 0


cdef inline double usual_value(const Problem* problem, intp feature) noexcept nogil:
    return problem.table.sparse.usual[feature] if problem.table.sparse.usual else 0


cdef inline void hand_down_entries(
    const Problem* problem, Node* parent, Node* children, bint goes_on
) noexcept nogil:
    """Notes where the rows now are, and lets a child with most of them keep the entries."""
    cdef Node* larger = children + (children[1].n_rows > children[0].n_rows)
    cdef const int32_t* ids = problem.store.ids
    cdef int32_t* positions = problem.store.positions
    cdef int32_t row
    if goes_on:
        for row in range(parent.start, parent.start + parent.n_rows):
            positions[ids[row]] = row
    if 2 * larger.n_rows > parent.entries.n_rows:
        larger.entries, parent.entries = parent.entries, NULL
    release_entries(parent)


cdef inline intp find_run(const Entries* entries, intp feature) noexcept nogil:
    """A feature's run, or -1 if it has no entries."""
    cdef intp low = 0, n = entries.n_runs, half
    while n > 1:  # a bisection without branches on the data
        half = n // 2
        low, n = low + (half & -<intp>(entries.run_features[low + half] <= feature)), n - half
    return low if n and entries.run_features[low] == feature else -1


cdef inline bint is_sum_of_positives(const Summary* summary, intp index) noexcept nogil:
    """The sums that must be right when small: the weight, and Poisson's sums of targets."""
    if index == WEIGHT:
        return summary.weights != NULL
    return summary.values != NULL and index >= CHANNELS + summary.n_outputs


cdef intp add_zeros(
    Worker* worker, const Summary* summary, Run* run, intp n, double zero
) except -1 nogil:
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
    while n_negative < n and (run.values[n_negative] < zero or zero != zero):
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
        run.items[i], run.values[i] = ZEROS if is_accurate else row, zero
        row += 1
    worker.scratch = mark
    return n + n_new


cdef inline bint ends_a_side(
    const Run* run, intp first, intp count, intp step, intp i
) noexcept nogil:
    """Whether there is a cut after the i-th entry taken. The last one has the zeros after it."""
    return i + 1 == count or run.values[first + i * step] != run.values[first + (i + 1) * step]


cdef inline double bound_values_from(
    const Summary* summary, const Run* run, intp first, intp count, intp step
) noexcept nogil:
    """The highest fall in squared error from a side that takes up to `count` entries in turn."""
    cdef double total = summary.totals[WEIGHT], weight = 0, excess = 0, highest = 0, own
    cdef intp i, row
    for i in range(count):
        row = run.items[first + i * step]
        own = weight_of(summary, row)
        weight, excess = weight + own, excess + own * deviation_of(summary, 0, row)
        own = excess * excess / (weight * (total - weight))
        highest = max(highest, own * ends_a_side(run, first, count, step, i))
    return highest * total


cdef inline double bound_classes_from(
    const Summary* summary, const Run* run, intp first, intp count, intp step, bint is_entropy
) noexcept nogil:
    """The same for classes, which are counted in rows or whole weights.

    Both impurities are sums over classes of a function of the count, n^2 or n log n. An entry
    changes one class's term on either side, so each costs the same however many classes there are.
    """
    cdef const double* logs = summary.problem.methods.count_logs
    cdef double unit = 1 / summary.weight_scale, taken = 0, given_up = 0, highest = 0, gain
    cdef intp n = <intp>(summary.totals[WEIGHT] * unit), n_taken = 0, i, row, slot, inside, outside
    cdef double purity = n - summary.cost * unit  # under Gini, the squared counts over their sum
    cdef intp own
    for i in range(count):
        row = run.items[first + i * step]
        slot = summary.slot_of_class[summary.labels[row]]
        own = <intp>summary.weights[row] if summary.weights else 1
        inside, n_taken = run.counts[slot], n_taken + own
        outside, run.counts[slot] = <intp>(summary.totals[slot] * unit) - inside, inside + own
        if is_entropy:
            taken += logs[inside + own] - logs[inside]
            given_up += logs[outside] - logs[outside - own]
            gain = taken - given_up - logs[n_taken] + (logs[n] - logs[n - n_taken])
        else:
            taken, given_up = taken + own * (2 * inside + own), given_up + own * (2 * outside - own)
            gain = taken / n_taken + (n * purity - given_up) / (n - n_taken) - purity
        highest = max(highest, gain * ends_a_side(run, first, count, step, i))
    for i in range(count):
        run.counts[summary.slot_of_class[summary.labels[run.items[first + i * step]]]] = 0
    return (highest + ROUNDING_OF_COUNT_TERMS * n * (count + n)) * summary.weight_scale


cdef inline double bound_run_from(
    const Summary* summary, const Run* run, intp first, intp count, intp step
) noexcept nogil:
    if count == 0:
        return 0
    if summary.values:
        return bound_values_from(summary, run, first, count, step) + (
            ROUNDING_OF_SQUARES * summary.n_rows * summary.cost
        )
    if screens_deviances(summary):
        return bound_classes_from(summary, run, first, count, step, True)
    return bound_classes_from(summary, run, first, count, step, False)


cdef inline bint can_bound_runs(const Summary* summary) noexcept nogil:
    """Only sums of whole weights can be subtracted from the node's without losing digits."""
    if summary.weights and not summary.problem.store.weights_are_whole:
        return False
    if summary.values:
        return summary.shape == ONE_SQUARED_ERROR and can_screen(summary)
    return summary.n_outputs == 1 and can_screen(summary) and (
        summary.problem.methods.count_logs != NULL or not screens_deviances(summary)
    )


cdef inline double bound_run(
    const Summary* summary, const Run* run, intp n, double zero
) noexcept nogil:
    """Bounds a feature's cuts. Each has a side without zeros, which is summed from its own end."""
    cdef intp n_below = 0, n_above = n
    if zero != zero:  # missing values may join either side
        n_below = n
    while n_below < n and run.values[n_below] < zero:
        n_below, n_above = n_below + 1, n_above - 1
    return max(
        bound_run_from(summary, run, 0, n_below, 1),
        bound_run_from(summary, run, n - 1, n_above, -1),
    )


cdef int scan_run(
    Worker* worker, Summary* summary, Run* run, intp index, Cut* best
) except -1 nogil:
    """Lets the best cut of the feature with the `index`-th run compete."""
    cdef Entries* entries = summary.node.entries
    cdef const int32_t* positions = summary.problem.store.positions
    cdef intp feature = entries.run_features[index], start = summary.node.start, n = 0, row, i
    cdef bint is_random = summary.problem.rules.random_splits
    cdef double zero = usual_value(summary.problem, feature), bound = INFINITY
    cdef int64_t entry
    cdef intp length = entries.run_starts[index + 1] - entries.run_starts[index]
    if length > 1 and not entries.is_sorted[index]:
        sort_run(worker, entries, index)
    for entry in range(entries.run_starts[index], entries.run_starts[index + 1]):
        # Other threads may be moving other nodes' rows, but never into this node's range.
        row = positions[entries.ids[entry]] - start
        run.items[n], run.values[n] = row, entries.values[entry]
        n += <size_t>row < <size_t>summary.n_rows
    if n == 0:
        return 0
    if run.counts and n < summary.n_rows and not isnan(run.values[n - 1]):
        bound = bound_run(summary, run, n, zero)
        if bound < floor_under(summary, best) and not summary.problem.methods.audits:
            return 0
    n = add_zeros(worker, summary, run, n, zero)

    cdef Sequence sequence = sequence_for(summary, feature, run.items, run.cuts)
    cdef Choice choice
    cdef double threshold = 0
    sequence.groups, sequence.n_items, sequence.n_present = run.zeros, n, n
    while sequence.n_present and isnan(run.values[sequence.n_present - 1]):
        sequence.n_present -= 1
    if is_random:
        threshold = draw_threshold(summary, feature, run.values[0], run.values[n - 1])
        for i in range(1, n):
            if run.values[i - 1] <= threshold < run.values[i]:
                run.cuts[0], sequence.n_cuts = i, 1
    else:
        sequence.n_cuts = find_cuts(run.values, n, run.cuts)
        run.cuts[sequence.n_cuts] = sequence.n_present
        sequence.n_cuts += 0 < sequence.n_present < n
    scan(worker, summary, &sequence, &choice)
    if rarely(summary.problem.methods.audits) and choice.gain >= 0:
        audit_cut(summary, choice.gain, bound)
    if takes_lead(summary, feature, &choice, best):
        set_threshold(best, run.values[choice.position - 1], run.values[choice.position])
        if is_random:
            best.threshold = threshold
    return 0


cdef int search_entries(
    Worker* worker, Summary* summary, const int32_t* features, intp n_features, Cut* best
) except -1 nogil:
    """Lets the best cut of each of the features compete."""
    cdef const Entries* entries = summary.node.entries
    cdef intp n = summary.n_rows + 1, index, candidate
    if summary.criterion.needs_ranks and summary.ranking.trees == NULL:
        plant_trees(worker, summary)
    cdef Scratch mark = worker.scratch
    cdef Run run = Run(
        items=take_int32s(worker, n), cuts=take_int32s(worker, n), values=take_doubles(worker, n),
        zeros=take_doubles(worker, summary.width), counts=NULL,
    )
    if can_bound_runs(summary):
        run.counts = <int32_t*>take_zeroed(worker, summary.width, sizeof(int32_t))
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
    cdef uint16_t usual_branch = branch_for(cut, usual_value(problem, cut.feature))
    for row in range(node.n_rows):
        branches[row] = usual_branch
    for entry in range(entries.run_starts[index], entries.run_starts[index + 1]):
        row = problem.store.positions[entries.ids[entry]] - node.start
        if 0 <= row < node.n_rows:
            branches[row] = branch_for(cut, entries.values[entry])
