# The one scanner: exact gains at chosen cuts of a sequence of rows and groups of rows.
#
# From criteria/losses.pxi: entropy_cost
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, FIXED_WIDTH, NO_CHANNELS, ONE_POISSON,
#     ONE_SQUARED_ERROR, ROWS, Shape, TWO_CLASSES, WEIGHT, add_row, add_sums, score, width_of
# From criteria/ranking.pxi: lean_of, needs_lean
# From criteria/summary.pxi: Summary, deviation_from, tolerance
# From criteria/quantiles.pxi: score_quantiles

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint16_t

from fasttree._kernels.runtime.hints cimport rarely
from fasttree._kernels.runtime.scratch cimport take_doubles, take_int32s, take_zeros
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work

cdef enum:
    EITHER_BRANCH = -1

cdef const double NO_GAIN = -1  # where no cut is allowed
cdef const double SAME_VALUE = 1e-12  # in the summary's units, in which deviations are about 1


cdef struct Sequence:
    # A node's rows in one feature's order, missing values last, and the cuts worth scoring.
    int32_t* items  # a row within the node, or ~g for the rows summed in group g
    intp n_items, n_present
    const double* groups
    int32_t* cuts  # increasing; each counts the items before it
    intp n_cuts
    intp missing_branch  # the one branch to try for missing values, or EITHER_BRANCH
    int direction  # the monotonic constraint
    double min_rows, min_weight  # of a side


cdef struct Sides:  # of each cut in a sequence, on one side
    double* scores  # -inf if the side is not allowed
    double* values  # NULL without a monotonic constraint


cdef struct Gains:  # of each cut in a sequence; -inf if it is not allowed
    # One array for each branch that the missing values may take. If only one branch is tried, both
    # pointers are to its array.
    double* of_cut[2]
    intp first_branch, last_branch
    double highest


cdef struct Choice:  # a feature's best cut
    double gain  # or NO_GAIN
    intp position, missing_branch
    bint saw_missing
    double split_entropy  # of the branches, times the weight; only for the gain ratio
    double lean  # see `needs_lean`; else 0
    double penalty  # for a nominal feature's many levels


cdef inline Choice no_choice() noexcept nogil:
    return Choice(
        gain=NO_GAIN, position=0, missing_branch=LEFT, saw_missing=False, split_entropy=0, lean=0,
        penalty=0,
    )


cdef inline Sequence unlimited_sequence(int32_t* items, int32_t* cuts) noexcept nogil:
    """An empty sequence, all of whose cuts are allowed."""
    return Sequence(
        items=items, n_items=0, n_present=0, groups=NULL, cuts=cuts, n_cuts=0,
        missing_branch=EITHER_BRANCH, direction=0, min_rows=0, min_weight=0,
    )


cdef inline Sequence sequence_for(
    const Summary* summary, intp feature, int32_t* items, int32_t* cuts
) noexcept nogil:
    """An empty sequence under the rules for a feature."""
    cdef Sequence sequence = unlimited_sequence(items, cuts)
    sequence.direction = direction_of(summary.problem, feature)
    sequence.min_rows = summary.problem.rules.min_samples_leaf
    sequence.min_weight = summary.problem.rules.min_weight_leaf * summary.weight_scale
    return sequence


cdef inline intp find_cuts(const double* values, intp n, int32_t* cuts) noexcept nogil:
    """Lists and counts the places where sorted values rise."""
    cdef intp i, count = 0
    for i in range(1, n):
        cuts[count] = i
        count += values[i - 1] < values[i]
    return count


cdef inline bint is_large_enough(const Sequence* sequence, const double* sums) noexcept nogil:
    return (sums[ROWS] >= sequence.min_rows) & (sums[WEIGHT] >= sequence.min_weight)


cdef inline void add_items(
    const Summary* summary, const Sequence* sequence, intp first, intp end, double* sums,
    Shape shape
) noexcept nogil:
    cdef intp i, item, width = width_of(summary, shape)
    for i in range(first, end):
        item = sequence.items[i]
        if item >= 0:
            add_row(summary, item, sums, shape)
        else:
            add_sums(width, sequence.groups + ~item * summary.width, sums)


cdef inline int sweep(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp side, bint has_missing,
    Sides sides, Shape shape
) except -1 nogil:
    """Scores one side of each cut: the LEFT going up, or the RIGHT coming down."""
    cdef double fixed[FIXED_WIDTH]
    cdef intp cut, position, done = sequence.n_present * side, width = width_of(summary, shape), i
    cdef double* sums = take_doubles(worker, width) if shape == ANY_SHAPE else &fixed[0]
    for i in range(width):
        sums[i] = 0
    if has_missing:
        add_items(summary, sequence, sequence.n_present, sequence.n_items, sums, shape)
    for i in range(sequence.n_cuts):
        cut = sequence.n_cuts - 1 - i if side == RIGHT else i
        position = sequence.cuts[cut]
        if side == RIGHT:
            add_items(summary, sequence, position, done, sums, shape)
        else:
            add_items(summary, sequence, done, position, sums, shape)
        done = position
        sides.scores[cut] = (
            score(summary, sums, shape) if is_large_enough(sequence, sums) else -INFINITY
        )
        if sides.values and shape != NO_CHANNELS:
            sides.values[cut] = sums[CHANNELS + (shape == TWO_CLASSES)] / sums[WEIGHT]
        if shape == ANY_SHAPE:  # with thousands of classes, one sweep can take seconds
            note_work(worker, width)
    return note_work(worker, sequence.n_items)


cdef inline int sweep_both(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right, Shape shape
) except -1 nogil:
    sweep(worker, summary, sequence, LEFT, missing_branch == LEFT, left, shape)
    return sweep(worker, summary, sequence, RIGHT, missing_branch == RIGHT, right, shape)


cdef bint is_monotonic(
    const Summary* summary, int direction, double left, double right
) noexcept nogil:
    """Whether both values, in the summary's units, are in order and within the node's bounds."""
    cdef double lower = summary.node.lower, upper = summary.node.upper
    if summary.values:
        lower, upper = deviation_from(summary, 0, lower), deviation_from(summary, 0, upper)
    if direction < 0:
        left, right = right, left
    return lower - SAME_VALUE <= left and left - SAME_VALUE <= right and right - SAME_VALUE <= upper


cdef inline int score_cuts(
    Worker* worker, Summary* summary, const Sequence* sequence, Gains* gains
) except -1 nogil:
    """Finds the exact gain of each listed cut. The arrays are left in scratch memory."""
    cdef intp n_cuts = sequence.n_cuts, cut, branch
    cdef Sides left = Sides(scores=NULL, values=NULL)
    cdef Sides right = Sides(scores=take_doubles(worker, n_cuts), values=NULL)
    cdef double gain, highest = -INFINITY
    gains.first_branch = gains.last_branch = RIGHT
    if sequence.n_present < sequence.n_items and sequence.missing_branch != RIGHT:
        gains.first_branch = LEFT
        gains.last_branch = LEFT if sequence.missing_branch == LEFT else RIGHT
    if sequence.direction:
        left.values, right.values = take_doubles(worker, n_cuts), take_doubles(worker, n_cuts)
    for branch in range(gains.first_branch, gains.last_branch + 1):
        gains.of_cut[branch] = left.scores = take_doubles(worker, n_cuts)
        if summary.shape == ONE_SQUARED_ERROR:
            sweep_both(worker, summary, sequence, branch, left, right, ONE_SQUARED_ERROR)
        elif summary.shape == TWO_CLASSES:
            sweep_both(worker, summary, sequence, branch, left, right, TWO_CLASSES)
        elif summary.shape == ONE_POISSON:
            sweep_both(worker, summary, sequence, branch, left, right, ONE_POISSON)
        elif summary.criterion.needs_ranks:
            sweep_both(worker, summary, sequence, branch, left, right, NO_CHANNELS)
            score_quantiles(worker, summary, sequence, branch, left, right)
        else:
            sweep_both(worker, summary, sequence, branch, left, right, ANY_SHAPE)
        for cut in range(n_cuts):
            gain = summary.base + left.scores[cut] + right.scores[cut]
            if sequence.direction and not is_monotonic(
                summary, sequence.direction, left.values[cut], right.values[cut]
            ):
                gain = -INFINITY
            left.scores[cut], highest = gain, max(highest, gain)
    gains.of_cut[LEFT] = gains.of_cut[gains.first_branch]
    gains.of_cut[RIGHT] = gains.of_cut[gains.last_branch]
    gains.highest = highest
    return 0


cdef int replace_gains_by_leans(
    Worker* worker, const Summary* summary, const Sequence* sequence, Gains* gains
) except -1 nogil:
    cdef Sides left = Sides(scores=take_doubles(worker, sequence.n_cuts), values=NULL)
    cdef Sides right = Sides(scores=take_doubles(worker, sequence.n_cuts), values=NULL)
    cdef intp branch, cut
    gains.highest = 0
    for branch in range(gains.first_branch, gains.last_branch + 1):
        sweep_both(worker, summary, sequence, branch, left, right, ANY_SHAPE)
        for cut in range(sequence.n_cuts):
            if gains.of_cut[branch][cut] > -INFINITY:
                gains.of_cut[branch][cut] = lean_of(summary, left.scores[cut] + right.scores[cut])
                gains.highest = max(gains.highest, gains.of_cut[branch][cut])
    return 0


cdef int scan(
    Worker* worker, Summary* summary, const Sequence* sequence, Choice* choice
) except -1 nogil:
    """Chooses the best allowed cut: on a tie the lowest, with missing values on the right."""
    choice[0] = no_choice()
    choice.saw_missing = sequence.n_present < sequence.n_items
    if sequence.n_cuts == 0:
        return 0
    cdef Scratch mark = worker.scratch
    cdef Gains gains
    cdef double tied
    cdef intp cut = 0
    if rarely(summary.problem.methods.counts != NULL):
        summary.problem.methods.counts.cuts_scanned += sequence.n_cuts
    score_cuts(worker, summary, sequence, &gains)
    if gains.highest > -INFINITY:
        choice.gain = max(gains.highest, 0.0)
        tied = gains.highest - tolerance(summary, choice.gain)
        if needs_lean(summary, choice.gain):
            replace_gains_by_leans(worker, summary, sequence, &gains)
            choice.gain, choice.lean, tied = 0, gains.highest, gains.highest
        while not (gains.of_cut[RIGHT][cut] >= tied or gains.of_cut[LEFT][cut] >= tied):
            cut += 1
        choice.position = sequence.cuts[cut]
        choice.missing_branch = (
            gains.last_branch if gains.of_cut[RIGHT][cut] >= tied else gains.first_branch
        )
        if summary.problem.rules.gain_ratio:
            choice.split_entropy = split_entropy(worker, summary, sequence, choice)
    worker.scratch = mark
    return 0


cdef double split_entropy(
    Worker* worker, const Summary* summary, const Sequence* sequence, const Choice* choice
) except -1 nogil:
    cdef double* left = take_zeros(worker, CHANNELS)
    cdef double* right = take_zeros(worker, CHANNELS)
    add_items(summary, sequence, 0, choice.position, left, NO_CHANNELS)
    add_items(summary, sequence, choice.position, sequence.n_present, right, NO_CHANNELS)
    add_items(
        summary, sequence, sequence.n_present, sequence.n_items,
        left if choice.missing_branch == LEFT else right, NO_CHANNELS,
    )
    cdef double[2] weights = [left[WEIGHT], right[WEIGHT]]
    return entropy_cost(weights, 2, summary.totals[WEIGHT])


cdef inline double gain_of_sides(
    const Summary* summary, const double* sums, Shape shape
) noexcept nogil:
    """The gain of a cut, or NO_GAIN. The sums of its right side follow those of its left."""
    cdef const double* right = sums + width_of(summary, shape)
    cdef Sequence limits = sequence_for(summary, 0, NULL, NULL)
    if not (is_large_enough(&limits, sums) & is_large_enough(&limits, right)):
        return NO_GAIN
    cdef double gain = summary.base + score(summary, sums, shape) + score(summary, right, shape)
    return max(gain, 0.0) if gain > -INFINITY else NO_GAIN


cdef int scan_groups(
    Worker* worker, Summary* summary, const Sequence* sequence, const uint16_t* groups, intp step,
    intp n_groups, Choice* choice
) except -1 nogil:
    """Scans a sequence of groups, listing their rows if the criterion needs more than sums.

    The group of a row is `groups[step * row]`.
    """
    if not summary.criterion.needs_ranks:
        return scan(worker, summary, sequence, choice)
    cdef Scratch mark = worker.scratch
    cdef Sequence rows = sequence[0]
    cdef int32_t* next_place = take_int32s(worker, n_groups)
    cdef int32_t* starts = take_int32s(worker, sequence.n_items + 1)
    cdef intp i, group
    rows.items = take_int32s(worker, summary.n_rows)
    rows.cuts = take_int32s(worker, sequence.n_cuts)
    starts[0] = 0
    for i in range(sequence.n_items):
        group = ~sequence.items[i]
        next_place[group] = starts[i]
        starts[i + 1] = starts[i] + <int32_t>sequence.groups[group * summary.width + ROWS]
    for i in range(summary.n_rows):
        rows.items[next_place[groups[step * i]]] = i
        next_place[groups[step * i]] += 1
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


cdef void sum_rows(
    const Summary* summary, const int32_t* rows, intp n, double* sums
) noexcept nogil:
    """Writes the sums of a side that holds these rows."""
    cdef Sequence sequence = unlimited_sequence(<int32_t*>rows, NULL)
    if summary.shape == ONE_SQUARED_ERROR:
        sum_items(summary, &sequence, n, sums, ONE_SQUARED_ERROR)
    elif summary.shape == TWO_CLASSES:
        sum_items(summary, &sequence, n, sums, TWO_CLASSES)
    else:
        sum_items(summary, &sequence, n, sums, ANY_SHAPE)


cdef inline void sum_items(
    const Summary* summary, const Sequence* sequence, intp n, double* total, Shape shape
) noexcept nogil:
    cdef double fixed[FIXED_WIDTH]
    cdef double* sums = total if shape == ANY_SHAPE else &fixed[0]
    cdef intp i
    for i in range(width_of(summary, shape)):
        sums[i] = 0
    add_items(summary, sequence, 0, n, sums, shape)
    for i in range(width_of(summary, shape)):
        total[i] = sums[i]
