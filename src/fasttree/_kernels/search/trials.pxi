# Turns a small node's features into trials for `_splitter.pyx`, and reads its best cut back.
#
# A feature with missing values makes two trials, in which they rank first and then last.
#
# From criteria/summary.pxi: Summary, tolerance
# From criteria/scanner.pxi: Choice, Sequence, no_choice, scan, sequence_for
# From search/cuts.pxi: Cut, bit_of, cut_between_rows, floor_under, least_tied, note_constant,
#     priority_of, takes_lead
# From search/rank_search.pxi: ranks_for

from libc.stdint cimport UINT32_MAX, UINT64_MAX, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from fasttree._kernels.batch cimport (
    KEY_ROW_BITS, KEY_ROW_MASK, LAST_RANK, MAX_BATCH_ROWS, NO_CUT, PADDING_RANK, Batch, PaddedRows
)
from fasttree._kernels.runtime.bits cimport lowest_bit
from fasttree._kernels.runtime.scratch cimport take_int32s
from fasttree._kernels.runtime.worker cimport Worker, intp
from fasttree._kernels.table.prepared cimport DROPPED, PreparedFeature
from fasttree._kernels.vectors.loops cimport MAX_LANES, RankColumn, rank_at


cdef inline void pad_rows(
    const Problem* problem, const Node* node, int32_t n_padded, intp first_row, PaddedRows* rows
) noexcept nogil:
    cdef const int32_t* ids = problem.store.ids + node.start
    cdef uint32_t remaining = node.members
    cdef int32_t row, n = node.n_rows, padding = (PADDING_RANK << KEY_ROW_BITS) | (n_padded - 1)
    rows.first_row = first_row
    for row in range(n_padded):
        rows.tags[row] = row if row < n else padding
    if node.ranks:
        for row in range(n_padded):
            rows.sources[row] = lowest_bit(remaining if remaining else node.members)
            remaining &= remaining - 1
    else:
        for row in range(n_padded):
            rows.sources[row] = ids[row & -<int32_t>(row < n)]  # row, or else 0, without a branch


cdef inline bint write_keys_as(
    Batch* batch, RankColumn column, const PaddedRows* rows, intp size
) noexcept nogil:
    cdef int32_t* key = batch.keys + batch.n_trials
    cdef intp stride = batch.stride, n_rows = batch.n_rows, row
    cdef uint32_t shifted, in_any = 0, in_all = UINT32_MAX
    for row in range(n_rows):
        shifted = rank_at(column, rows.sources[row], size) << KEY_ROW_BITS
        key[0], in_any, in_all = shifted | rows.tags[row], in_any | shifted, in_all & shifted
        key += stride
    return in_any != in_all


cdef bint write_keys(Batch* batch, const RankColumn* column, const PaddedRows* rows) noexcept nogil:
    """Fills the next trial's column, and says whether the ranks differ."""
    if column.size == sizeof(uint8_t):
        return write_keys_as(batch, column[0], rows, sizeof(uint8_t))
    if column.size == sizeof(uint16_t):
        return write_keys_as(batch, column[0], rows, sizeof(uint16_t))
    return write_keys_as(batch, column[0], rows, sizeof(uint32_t))


cdef inline bint rank_gaps_last(Batch* batch) noexcept nogil:
    """Copies the last trial to the next with its missing values last. Says whether it has any."""
    cdef int32_t* key = batch.keys + batch.n_trials - 1
    cdef intp stride = batch.stride, n_rows = batch.n_rows, _
    cdef int32_t is_gap, gaps = 0
    for _ in range(n_rows):
        is_gap = -<int32_t>(key[0] <= KEY_ROW_MASK)  # all bits or none
        key[1], gaps = key[0] | (is_gap & (LAST_RANK << KEY_ROW_BITS)), gaps | is_gap
        key += stride
    return gaps != 0


cdef inline void keep_trial(
    Batch* batch, const PaddedRows* rows, intp feature, bint is_kept
) noexcept nogil:
    """Counts the column just filled as a trial. If it is not kept, the next replaces it."""
    batch.features[batch.n_trials], batch.first_rows[batch.n_trials] = feature, rows.first_row
    batch.n_trials += is_kept


cdef inline bint add_trials(
    Batch* batch, Summary* summary, const PaddedRows* rows, intp feature
) noexcept nogil:
    """Adds an ordered feature's trials unless it is constant in the node. Says whether it did."""
    cdef const Table* table = &summary.problem.table
    cdef const PreparedFeature* described = table.features + feature
    cdef const LocalRanks* local = summary.node.ranks
    cdef RankColumn column
    if described.index == DROPPED or (summary.constant & bit_of(feature)):
        return False
    if not local:
        column = ranks_for(table, feature, summary.n_rows)[0]
    elif local.column_of[described.index] < 0:
        return False
    else:
        column = RankColumn(
            data=local.ranks + local.column_of[described.index], size=sizeof(uint32_t),
            step=local.n_columns,
        )
    cdef bint varies = write_keys(batch, &column, rows)
    keep_trial(batch, rows, feature, varies)
    note_constant(summary, feature, not varies)
    if (local or described.has_gaps) and varies:
        keep_trial(batch, rows, feature, rank_gaps_last(batch))
    return varies


cdef inline void fill_last_vector(Batch* batch) noexcept nogil:
    """Repeats the last trial in the spare lanes, so that all that they look up exists."""
    cdef int32_t* last = batch.keys + batch.n_trials - 1
    cdef intp stride = batch.stride, n_rows = batch.n_rows, lane, _
    cdef int32_t key, first_row = batch.first_rows[batch.n_trials - 1]
    for _ in range(n_rows):
        key = last[0]
        for lane in range(MAX_LANES):
            last[lane] = key
        last += stride
    for lane in range(MAX_LANES):
        batch.first_rows[batch.n_trials + lane] = first_row


# A node's best cut

cdef inline int offer_trials(
    Worker* worker, Summary* summary, const Batch* batch, intp first, intp end, Cut* best
) except -1 nogil:
    """Lets the best of a node's trials compete: the first by priority of those that tie."""
    cdef const double* gains = batch.gains
    cdef double highest = NO_CUT
    cdef intp trial, chosen = first, n_tied = 0
    for trial in range(first, end):
        highest = max(highest, gains[trial])
    if highest == NO_CUT:
        return 0
    best.top_merit = max(best.top_merit, max(highest, 0.0) * summary.cost)
    cdef double least = least_tied(summary, best.top_merit) / summary.cost
    cdef int32_t* tied = take_int32s(worker, end - first)
    for trial in range(first, end):
        tied[n_tied] = trial
        n_tied += gains[trial] >= least
    cdef uint64_t priority, first_priority = UINT64_MAX
    for trial in tied[:n_tied]:  # a mask stands in for a branch, which would mispredict
        priority = priority_of(summary, batch.features[trial])
        chosen += (trial - chosen) & -<intp>(priority <= first_priority)
        first_priority = min(first_priority, priority)
    return offer_trial(worker, summary, batch, chosen, best) if n_tied else 0


cdef int offer_each_trial(
    Worker* worker, Summary* summary, const Batch* batch, intp first, intp end, Cut* best
) except -1 nogil:
    """Like `offer_trials`, where monotonic constraints may rule out the cut that gains most."""
    cdef double gain
    cdef intp trial
    for trial in range(first, end):
        gain = batch.gains[trial]
        if gain != NO_CUT and gain * summary.cost >= floor_under(summary, best):
            offer_trial(worker, summary, batch, trial, best)
    return 0


cdef inline int offer_trial(
    Worker* worker, Summary* summary, const Batch* batch, intp trial, Cut* best
) except -1 nogil:
    """Lets a trial's best cut compete, and marks the rows' branches if it takes the lead."""
    cdef intp n = summary.n_rows, stride = batch.stride, feature = batch.features[trial]
    cdef const int32_t* keys = batch.keys + trial
    if keys[0] <= KEY_ROW_MASK:  # it has missing values, which rank last in the next trial
        return rescan_trial(worker, summary, keys + 1, stride, feature, best)
    cdef bint ends_with_gaps = (keys[(n - 1) * stride] >> KEY_ROW_BITS) == LAST_RANK
    if ends_with_gaps or direction_of(summary.problem, feature):
        return rescan_trial(worker, summary, keys, stride, feature, best)
    cdef const double* gains = batch.gains + trial
    cdef Choice choice = no_choice()
    choice.gain = max(gains[0], 0.0) * summary.cost
    if not takes_lead(summary, feature, &choice, best):
        return 0
    cdef double least = gains[0] - tolerance(summary, choice.gain) / summary.cost
    cdef intp position = 0, i
    for i in range(batch.n_rows - 1, 0, -1):  # finds the lowest cut that ties, without a branch
        position += (i - position) & -<intp>(gains[i * stride] >= least)
    for i in range(n):
        best.branches[keys[i * stride] & KEY_ROW_MASK] = i >= position
    best.is_marked = True
    cut_between_rows(
        summary, best, keys[(position - 1) * stride] & KEY_ROW_MASK,
        keys[position * stride] & KEY_ROW_MASK,
    )
    return 0


cdef int rescan_trial(
    Worker* worker, Summary* summary, const int32_t* keys, intp stride, intp feature, Cut* best
) except -1 nogil:
    """Has the scanner choose among the cuts of sorted keys, in which any missing values are last.

    It settles ties between a feature's two trials, and applies a monotonic constraint.
    """
    cdef int32_t rows[MAX_BATCH_ROWS]
    cdef int32_t cuts[MAX_BATCH_ROWS]
    cdef Sequence sequence = sequence_for(summary, feature, rows, cuts)
    cdef intp n = summary.n_rows, i
    cdef int32_t rank, previous = keys[0] >> KEY_ROW_BITS
    cdef Choice choice
    for i in range(n):
        rows[i], rank = keys[i * stride] & KEY_ROW_MASK, keys[i * stride] >> KEY_ROW_BITS
        cuts[sequence.n_cuts] = i
        sequence.n_cuts += rank != previous
        sequence.n_present += rank != LAST_RANK
        previous = rank
    sequence.n_items = n
    scan(worker, summary, &sequence, &choice)
    if not takes_lead(summary, feature, &choice, best):
        return 0
    for i in range(sequence.n_present):
        best.branches[rows[i]] = i >= choice.position
    for i in range(sequence.n_present, n):
        best.branches[rows[i]] = choice.missing_branch
    best.is_marked = True
    cut_between_rows(summary, best, rows[choice.position - 1], rows[choice.position])
    return 0
