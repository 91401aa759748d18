# The search for `splitter="random"`: one drawn cut for each feature, straight from X.
#
# A tile of rows is laid out with a feature a lane. One pass finds each feature's range, from which
# its threshold is drawn, and a second adds up both sides of every cut.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint16_t, uint64_t
from libc.string cimport memset

from fasttree._kernels.runtime.columns cimport are_side_by_side, gather_rows, gather_spaced
from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.scratch cimport round_up, take_doubles, take_uint16s, take_zeros
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work
from fasttree._kernels.vectors.loops cimport Draws, Loops

cdef enum:
    DOUBLE_DIGITS = 53


cdef inline double random_share(uint64_t bits) noexcept nogil:
    """A number from 0 up to 1."""
    return (bits >> 64 - DOUBLE_DIGITS) * 2.0 ** -DOUBLE_DIGITS


cdef inline double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil:
    """A uniform draw from `lowest` up to `highest`, fixed by the node's path and the feature."""
    cdef double share = random_share(mix(feature_hash(summary.node, feature), 0))
    cdef double threshold = lowest * (1 - share) + highest * share
    return (threshold if lowest <= threshold < highest else lowest) + 0.0


cdef inline int fill_tile(
    Worker* worker, const Summary* summary, const int32_t* features, intp count, intp first,
    Draws* draws
) except -1 nogil:
    """Reads the node's rows from `first` on, as many as the tile holds."""
    cdef const Problem* problem = summary.problem
    cdef const int32_t* ids = problem.store.ids + summary.node.start + first
    cdef intp lane, start = 0
    if are_side_by_side(problem.table.columns, features, count):
        gather_rows(
            problem.table.columns[features[0]], count, ids, draws.n_rows, draws.tile, draws.stride
        )
        return note_work(worker, count * draws.n_rows)
    while start < draws.n_rows:  # a few rows at a time, whose cache lines serve every feature
        for lane in range(count):
            gather_spaced(
                problem.table.columns[features[lane]], ids + start,
                min(<intp>ROWS_A_DRAWN_STRIP, draws.n_rows - start),
                draws.tile + start * draws.stride + lane, draws.stride,
            )
        start += ROWS_A_DRAWN_STRIP
    return note_work(worker, count * draws.n_rows)


cdef inline void add_rows_apart(
    const Summary* summary, intp first, intp n, double* sums, Shape shape
) noexcept nogil:
    cdef intp row
    for row in range(n):
        add_row(summary, first + row, sums + row * width_of(summary, shape), shape)


cdef inline void sum_each_row(
    const Summary* summary, intp first, intp n, double* sums
) noexcept nogil:
    """Writes a side's sums for each of some rows by itself."""
    memset(sums, 0, n * summary.width * sizeof(double))
    if summary.shape == ONE_SQUARED_ERROR:
        add_rows_apart(summary, first, n, sums, ONE_SQUARED_ERROR)
    else:
        add_rows_apart(summary, first, n, sums, ANY_SHAPE)


cdef int scan_drawn_cut(
    Worker* worker, Summary* summary, intp feature, double threshold, bint missing_go_left,
    const double* sides, Choice* choice
) except -1 nogil:
    """Scores a cut, given both sides' sums, under rules that ask for more than its gain."""
    cdef Scratch mark = worker.scratch
    cdef int32_t[2] items = [~LEFT, ~RIGHT]
    cdef int32_t position = 1
    cdef Sequence sequence = sequence_for(summary, feature, items, &position)
    cdef uint16_t* branches = take_uint16s(worker, summary.n_rows)
    cdef Cut cut
    cdef intp row, n_right = 0
    sequence.groups, sequence.n_items, sequence.n_present, sequence.n_cuts = sides, 2, 2, 1
    if summary.criterion.needs_ranks:
        cut.feature, cut.threshold = feature, threshold
        cut.choice.missing_branch = LEFT if missing_go_left else RIGHT
        mark_by_values(worker, summary.problem, summary.node, &cut, branches)
        for row in range(summary.n_rows):
            n_right += branches[row]
        if n_right != sides[summary.width + ROWS]:
            report_changed_table()
    scan_groups(worker, summary, &sequence, branches, 1, 2, choice)
    worker.scratch = mark
    return 0


cdef int search_draws(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Lets one random cut of each feature compete."""
    cdef const Loops* loops = summary.problem.table.loops
    cdef intp n = summary.n_rows, width = summary.width, first, lane, i
    cdef intp stride = round_up(count, loops.double_width)
    cdef intp tile_rows = min(n, max(CELLS_A_DRAWN_TILE // (stride + width), 1))
    cdef Draws draws = Draws(
        tile=take_doubles(worker, tile_rows * stride), n_rows=0, stride=stride,
        lowest=take_doubles(worker, stride), highest=take_doubles(worker, stride),
        n_missing=take_zeros(worker, stride), thresholds=take_zeros(worker, stride),
        missing_as=take_zeros(worker, stride), width=width,
        row_sums=take_doubles(worker, tile_rows * width),
        sums=take_zeros(worker, 2 * width * stride),
    )
    for lane in range(stride):
        draws.lowest[lane], draws.highest[lane] = INFINITY, -INFINITY
    for lane in range(count, stride):
        for i in range(tile_rows):
            draws.tile[i * stride + lane] = 0
    first = 0
    while first < n:
        draws.n_rows = min(tile_rows, n - first)
        fill_tile(worker, summary, features, count, first, &draws)
        loops.find_ranges(&draws)
        first += tile_rows

    # The missing values' branch is drawn too, unless they are all that a cut can part.
    for lane in range(count):
        draws.thresholds[lane] = draw_threshold(
            summary, features[lane], draws.lowest[lane], draws.highest[lane]
        )
        if draws.n_missing[lane]:
            draws.missing_as[lane] = NAN  # which goes right
            if draws.lowest[lane] < draws.highest[lane] and (
                mix(feature_hash(summary.node, features[lane]), 1) & 1 == LEFT
            ):
                draws.missing_as[lane] = -INFINITY
    first = 0
    while first < n:
        draws.n_rows = min(tile_rows, n - first)
        if tile_rows < n:
            fill_tile(worker, summary, features, count, first, &draws)
        sum_each_row(summary, first, draws.n_rows, draws.row_sums)
        loops.sum_drawn_sides(&draws)
        first += tile_rows

    cdef double* sides = take_doubles(worker, 2 * width)
    cdef Choice choice = no_choice()
    cdef bint missing_go_left
    for lane in range(count):
        for i in range(2 * width):
            sides[i] = draws.sums[i * stride + lane]
        if sides[ROWS] == 0 or sides[width + ROWS] == 0:
            continue
        missing_go_left = draws.missing_as[lane] < 0
        if summary.criterion.needs_ranks or not is_plain(summary.problem, features[lane]):
            scan_drawn_cut(
                worker, summary, features[lane], draws.thresholds[lane], missing_go_left, sides,
                &choice,
            )
        elif summary.shape == ONE_SQUARED_ERROR:
            choice.gain = gain_of_sides(summary, sides, ONE_SQUARED_ERROR)
        else:
            choice.gain = gain_of_sides(summary, sides, ANY_SHAPE)
        choice.saw_missing = draws.n_missing[lane] > 0
        choice.missing_branch = LEFT if missing_go_left else RIGHT
        if takes_lead(summary, features[lane], &choice, best):
            best.threshold = draws.thresholds[lane]
            if not draws.lowest[lane] < draws.highest[lane]:
                best.threshold = INFINITY
    return 0
