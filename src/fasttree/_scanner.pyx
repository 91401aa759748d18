"""The one scanner: exact gains at chosen cuts of a sequence of rows and groups of rows."""

from libc.math cimport INFINITY, fabs

from ._criteria cimport CHANNELS, ROWS, WEIGHT, add_row, add_sums, score
from ._medians cimport score_medians
from ._problem cimport ABSOLUTE_ERROR, Side, mix
from ._worker cimport Scratch, spend, take


cdef inline void add_items(
    const Summary* summary, const Sequence* sequence, intp first, intp end, double* sums
) noexcept nogil:
    cdef intp i, item
    for i in range(first, end):
        item = sequence.items[i]
        if item >= 0:
            add_row(summary, item, sums)
        else:
            add_sums(summary.width, sequence.groups + ~item * summary.width, sums)


cdef inline Side side_of(const Summary* summary, const double* sums, int direction) noexcept nogil:
    cdef double value = 0
    if direction and summary.labels:
        value = sums[CHANNELS + 1] / sums[WEIGHT]
    elif direction:
        value = sums[CHANNELS] / sums[WEIGHT]
    return Side(score(summary, sums), sums[WEIGHT], value, sums[ROWS])


cdef inline void sweep(
    const Summary* summary, const Sequence* sequence, intp missing_branch, double* sums,
    Side* lefts, Side* rights
) noexcept nogil:
    """Scores the left of each cut going up, and its right coming down."""
    cdef intp cut, done = 0, i
    for i in range(2 * summary.width):
        sums[i] = 0
    add_items(
        summary, sequence, sequence.n_present, sequence.n_items,
        sums + missing_branch * summary.width,
    )
    for cut in range(sequence.n_cuts):
        add_items(summary, sequence, done, sequence.cuts[cut], sums)
        lefts[cut], done = side_of(summary, sums, sequence.direction), sequence.cuts[cut]
    sums, done = sums + summary.width, sequence.n_present
    for cut in range(sequence.n_cuts - 1, -1, -1):
        add_items(summary, sequence, sequence.cuts[cut], done, sums)
        rights[cut], done = side_of(summary, sums, sequence.direction), sequence.cuts[cut]


cdef bint is_monotonic(
    const Summary* summary, int direction, double left, double right
) noexcept nogil:
    """Whether both values, in the summary's units, are in order and within the node's bounds."""
    cdef double lower = summary.node.lower, upper = summary.node.upper, rounding = 1e-12
    if summary.values:
        lower = (lower - summary.centre[0] - summary.residual[0]) * summary.scale
        upper = (upper - summary.centre[0] - summary.residual[0]) * summary.scale
    if direction < 0:
        left, right = right, left
    return lower - rounding <= left and left - rounding <= right and right - rounding <= upper


cdef int scan(
    Worker* worker, Summary* summary, const Sequence* sequence, Choice* choice
) except -1 nogil:
    """Chooses the best allowed cut: on a tie the lowest, with missing values on the right."""
    cdef intp n_cuts = sequence.n_cuts, cut, branch, first = 1, last = 1
    choice.gain = choice.refused_gain = -1
    choice.saw_missing = sequence.n_present < sequence.n_items
    if n_cuts == 0:
        return 0
    if choice.saw_missing and sequence.missing_branch >= 0:
        first = last = sequence.missing_branch
    elif choice.saw_missing:
        first = 0
    cdef Scratch mark = worker.scratch
    cdef double* sums = <double*>take(worker, 2 * summary.width * 8)
    cdef Side* rights = <Side*>take(worker, (last - first + 2) * n_cuts * sizeof(Side))
    cdef Side* lefts
    cdef double gain
    for branch in range(first, last + 1):
        lefts = rights + (branch - first + 1) * n_cuts
        sweep(summary, sequence, branch, sums, lefts, rights)
        if summary.criterion == ABSOLUTE_ERROR:
            score_medians(worker, summary, sequence, branch, lefts, rights)
        for cut in range(n_cuts):
            gain = summary.base + lefts[cut].score + rights[cut].score
            if (
                gain > -INFINITY
                and is_large_enough(summary, lefts[cut].n_rows, lefts[cut].weight)
                and is_large_enough(summary, rights[cut].n_rows, rights[cut].weight)
                and (not sequence.direction or is_monotonic(
                    summary, sequence.direction, lefts[cut].value, rights[cut].value
                ))
            ):
                lefts[cut].score = max(gain, 0.0)
                choice.gain = max(choice.gain, lefts[cut].score)
            else:
                lefts[cut].score = -INFINITY
                choice.refused_gain = max(choice.refused_gain, fabs(gain))

    cdef double tied = choice.gain - tolerance(summary, choice.gain)
    if choice.gain >= 0:
        cut, branch = 0, last
        while rights[(branch - first + 1) * n_cuts + cut].score < tied:
            cut, branch = (cut + 1, last) if branch == first else (cut, first)
        lefts = rights + (branch - first + 1) * n_cuts + cut
        choice.position = sequence.cuts[cut]
        choice.left_share = lefts.weight / summary.totals[WEIGHT]
        choice.missing_branch = branch if choice.saw_missing else 2 * lefts.n_rows <= summary.n_rows
    worker.scratch = mark
    return spend(worker, sequence.n_items + n_cuts * summary.width)


cdef int scan_groups(
    Worker* worker, Summary* summary, const Sequence* sequence, const uint16_t* groups, intp step,
    intp n_groups, Choice* choice
) except -1 nogil:
    """Scans a sequence of groups, listing their rows if sums do not suffice for the criterion."""
    if summary.criterion != ABSOLUTE_ERROR:
        return scan(worker, summary, sequence, choice)
    cdef Scratch mark = worker.scratch
    cdef Sequence rows = sequence[0]
    cdef int32_t* slots = <int32_t*>take(worker, n_groups * 4)
    cdef int32_t* starts = <int32_t*>take(worker, (sequence.n_items + 1) * 4)
    cdef intp i, group
    rows.items = <int32_t*>take(worker, summary.n_rows * 4)
    rows.cuts = <int32_t*>take(worker, sequence.n_cuts * 4)
    starts[0] = 0
    for i in range(sequence.n_items):
        group = ~sequence.items[i]
        slots[group] = starts[i]
        starts[i + 1] = starts[i] + <int32_t>sequence.groups[group * summary.width + ROWS]
    for i in range(summary.n_rows):
        rows.items[slots[groups[step * i]]] = i
        slots[groups[step * i]] += 1
    for i in range(sequence.n_cuts):
        rows.cuts[i] = starts[sequence.cuts[i]]
    rows.n_items, rows.n_present = summary.n_rows, starts[sequence.n_present]
    scan(worker, summary, &rows, choice)
    if choice.gain >= 0:
        i = 0
        while starts[i] < choice.position:
            i += 1
        choice.position = i
    worker.scratch = mark
    return 0


cdef void set_threshold(Cut* cut, double below, double above) noexcept nogil:
    """Cuts midway, where `above` is NaN if only missing values go right."""
    cdef double middle = below / 2 + above / 2
    cut.below, cut.above = below + 0.0, above + 0.0  # a zero's sign would depend on the search
    if above != above:
        cut.threshold = INFINITY
    else:
        cut.threshold = (middle if below <= middle < above else below) + 0.0


cdef double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil:
    """A uniform draw from `lowest` up to `highest`, fixed by the node's path and the feature."""
    cdef double share = (mix(feature_hash(summary.node, feature), 0) >> 11) * 2.0 ** -53
    cdef double threshold = lowest * (1 - share) + highest * share
    return (threshold if lowest <= threshold < highest else lowest) + 0.0
