"""The one scanner: exact gains at chosen cuts of a sequence of rows and groups of rows."""

from libc.math cimport INFINITY
from libc.string cimport memset

from .criteria cimport (
    ANY_SHAPE, CHANNELS, FIXED_WIDTH, NO_CHANNELS, ONE_POISSON, ONE_SQUARED_ERROR, TWO_CLASSES,
    Shape, add_row, add_sums, deviation_from,
    entropy_cost, score, width_of
)
from .medians cimport score_medians
from .problem cimport ABSOLUTE_ERROR, Sides, feature_hash, mix
from .sorting cimport argsort
from .worker cimport Scratch, spend, take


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
    Worker* worker, const Summary* summary, const Sequence* sequence, bint has_missing, intp branch,
    Sides sides, double* room, Shape shape
) except -1 nogil:
    """Scores one side of each cut: the left going up, or the right coming down."""
    cdef double fixed[FIXED_WIDTH]
    cdef double* sums = room if shape == ANY_SHAPE else &fixed[0]
    cdef intp cut, position, done = sequence.n_present * branch, width = width_of(summary, shape), i
    for i in range(width):
        sums[i] = 0
    if has_missing:
        add_items(summary, sequence, sequence.n_present, sequence.n_items, sums, shape)
    for i in range(sequence.n_cuts):
        cut = sequence.n_cuts - 1 - i if branch else i
        position = sequence.cuts[cut]
        if branch:
            add_items(summary, sequence, position, done, sums, shape)
        else:
            add_items(summary, sequence, done, position, sums, shape)
        done = position
        sides.scores[cut] = (
            score(summary, sums, shape) if is_large_enough(sequence, sums) else -INFINITY
        )
        if sequence.direction and shape != NO_CHANNELS:
            sides.values[cut] = sums[CHANNELS + (shape == TWO_CLASSES)] / sums[WEIGHT]
        if shape == ANY_SHAPE:  # with thousands of classes, one sweep can take seconds
            spend(worker, width)
    return spend(worker, sequence.n_items)


cdef inline int sweep_both(
    Worker* worker, const Summary* summary, const Sequence* sequence, intp missing_branch,
    Sides left, Sides right, double* room, Shape shape
) except -1 nogil:
    sweep(worker, summary, sequence, missing_branch == 0, 0, left, room, shape)
    return sweep(worker, summary, sequence, missing_branch == 1, 1, right, room, shape)


cdef void sum_rows(
    const Summary* summary, const int32_t* rows, intp n, double* sums
) noexcept nogil:
    cdef Sequence sequence
    sequence.items, sequence.groups = <int32_t*>rows, NULL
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


cdef bint is_monotonic(
    const Summary* summary, int direction, double left, double right
) noexcept nogil:
    """Whether both values, in the summary's units, are in order and within the node's bounds."""
    cdef double lower = summary.node.lower, upper = summary.node.upper, rounding = 1e-12
    if summary.values:
        lower, upper = deviation_from(summary, 0, lower), deviation_from(summary, 0, upper)
    if direction < 0:
        left, right = right, left
    return lower - rounding <= left and left - rounding <= right and right - rounding <= upper


cdef int scan(
    Worker* worker, Summary* summary, const Sequence* sequence, Choice* choice
) except -1 nogil:
    """Chooses the best allowed cut: on a tie the lowest, with missing values on the right."""
    cdef intp n_cuts = sequence.n_cuts, cut, branch, first = 1, last = 1
    choice.gain, choice.saw_missing = -1, sequence.n_present < sequence.n_items
    choice.lean = choice.penalty = 0
    if n_cuts == 0:
        return 0
    if choice.saw_missing and sequence.missing_branch >= 0:
        first = last = sequence.missing_branch
    elif choice.saw_missing:
        first = 0
    cdef Scratch mark = worker.scratch
    cdef double* room = <double*>take(worker, (summary.width + 5 * n_cuts) * 8)
    cdef Sides right = Sides(room + summary.width, room + summary.width + 3 * n_cuts)
    cdef Sides left = Sides(NULL, right.values + n_cuts)
    cdef double* gains = right.scores + n_cuts  # for each branch that missing values may take
    cdef double gain, highest = -INFINITY
    for branch in range(first, last + 1):
        left.scores = gains + (last - branch) * n_cuts
        if summary.shape == ONE_SQUARED_ERROR:
            sweep_both(worker, summary, sequence, branch, left, right, room, ONE_SQUARED_ERROR)
        elif summary.shape == TWO_CLASSES:
            sweep_both(worker, summary, sequence, branch, left, right, room, TWO_CLASSES)
        elif summary.shape == ONE_POISSON:
            sweep_both(worker, summary, sequence, branch, left, right, room, ONE_POISSON)
        elif summary.criterion == ABSOLUTE_ERROR:
            sweep_both(worker, summary, sequence, branch, left, right, room, NO_CHANNELS)
            score_medians(worker, summary, sequence, branch, left, right)
        else:
            sweep_both(worker, summary, sequence, branch, left, right, room, ANY_SHAPE)
        for cut in range(n_cuts):
            gain = summary.base + left.scores[cut] + right.scores[cut]
            if sequence.direction and not is_monotonic(
                summary, sequence.direction, left.values[cut], right.values[cut]
            ):
                gain = -INFINITY
            left.scores[cut], highest = gain, max(highest, gain)

    if highest > -INFINITY:
        choice.gain = max(highest, 0.0)
        highest -= tolerance(summary, choice.gain)
        if is_gainless_median_cut(summary, choice.gain):
            choice.gain, left.scores = 0, <double*>take(worker, n_cuts * 8)
            for branch in range(first, last + 1):
                sweep_both(worker, summary, sequence, branch, left, right, room, ANY_SHAPE)
                for cut in range(n_cuts):
                    if gains[(last - branch) * n_cuts + cut] > -INFINITY:
                        gain = lean_of(summary, left.scores[cut] + right.scores[cut])
                        gains[(last - branch) * n_cuts + cut] = gain
                        choice.lean = max(choice.lean, gain)
            highest = choice.lean
        cut = 0
        while not (gains[cut] >= highest or gains[(last - first) * n_cuts + cut] >= highest):
            cut += 1
        choice.position = sequence.cuts[cut]
        choice.missing_branch = last if gains[cut] >= highest else first
        if summary.problem.gain_ratio:
            choice.split_entropy = split_entropy(summary, sequence, choice, room)
    worker.scratch = mark
    return 0


cdef double split_entropy(
    const Summary* summary, const Sequence* sequence, const Choice* choice, double* sums
) noexcept nogil:
    cdef double weights[2]
    cdef intp branch
    for branch in range(2):
        memset(sums, 0, summary.width * 8)
        add_items(
            summary, sequence, choice.position if branch else 0,
            sequence.n_present if branch else choice.position, sums, ANY_SHAPE,
        )
        if branch == choice.missing_branch:
            add_items(summary, sequence, sequence.n_present, sequence.n_items, sums, ANY_SHAPE)
        weights[branch] = sums[WEIGHT]
    return entropy_cost(weights, 2, summary.totals[WEIGHT])


cdef double ideal_gain(Worker* worker, Summary* summary) except -2 nogil:
    """What no cut can beat: for squared error, the best cut of the target itself."""
    if summary.shape != ONE_SQUARED_ERROR or summary.n_rows == 2:
        return summary.cost
    cdef intp n = summary.n_rows, i
    cdef int32_t* order = <int32_t*>take(worker, 2 * n * 4)
    cdef Sequence sequence = Sequence(order, n, n, NULL, order + n, n - 1, -1, 0, 0, 0)
    cdef Choice choice
    argsort(worker, summary.values, n, order)
    for i in range(1, n):
        sequence.cuts[i - 1] = i
    scan(worker, summary, &sequence, &choice)
    return choice.gain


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
