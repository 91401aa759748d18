# The search for `splitter="random"`: one drawn cut for each feature, with no sorting.
#
# One pass finds each feature's range, from which its threshold is drawn, and a second adds up both
# sides of its cut. They go *across* a tile of rows, a feature a lane, where the node is small or a
# row of X fills vectors. Otherwise they go *along* one feature at a time, a row a lane.
#
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, FIXED_WIDTH, ONE_SQUARED_ERROR, ROWS, Shape,
#     TWO_CLASSES, WEIGHT, add_row, width_of
# From criteria/summary.pxi: Summary, deviation_of, weight_of
# From criteria/scanner.pxi: Choice, NO_GAIN, Sequence, gain_of_sides, no_choice, scan_groups,
#     sequence_for
# From search/cuts.pxi: Cut, least_tied, note_constant, priority_of, report_changed_table,
#     takes_lead
# From search/columns.pxi: mark_by_values, mark_values, read_values

from libc.math cimport INFINITY, NAN
from libc.stdint cimport UINT64_MAX, int32_t, uint16_t, uint64_t

from fasttree._kernels.runtime.columns cimport Column, are_side_by_side
from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.hints cimport prefetch
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_int32s, take_uint16s, take_zeros
)
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp, note_work
from fasttree._kernels.vectors.loops cimport PADDING, Draws, Loops, Term

cdef enum:
    DOUBLE_DIGITS = 53


cdef inline double random_share(uint64_t bits) noexcept nogil:
    """A number from 0 up to 1."""
    return (bits >> (64 - DOUBLE_DIGITS)) * 2.0 ** -DOUBLE_DIGITS


cdef inline double draw_threshold(
    const Summary* summary, intp feature, double lowest, double highest
) noexcept nogil:
    """A uniform draw from `lowest` up to `highest`, fixed by the node's path and the feature."""
    cdef double share = random_share(mix(feature_hash(summary.node, feature), 0))
    cdef double threshold = lowest * (1 - share) + highest * share
    return (threshold if lowest <= threshold < highest else lowest) + 0.0


cdef inline int read_features(
    Worker* worker, const Summary* summary, const int32_t* features, intp count, intp first, intp n,
    double* values, intp row_step, intp feature_step
) except -1 nogil:
    """Reads `n` of the node's rows, a few at a time, whose cache lines serve every feature."""
    cdef const Table* table = &summary.problem.table
    cdef const int32_t* ids = summary.problem.store.ids + summary.node.start + first
    cdef intp strip = ROWS_PER_DRAWN_STRIP if count > 1 else n, start = 0, i, row
    cdef Column column
    while start < n:
        for i in range(count):
            column = table.columns[features[i]]
            if table.features[features[i]].value_of_rank == NULL:
                for row in range(start + strip, min(start + 2 * strip, n)):
                    prefetch(column.data + ids[row] * column.stride)
            read_values(
                table, summary.node, features[i], ids + start, min(strip, n - start),
                values + start * row_step + i * feature_step, row_step,
            )
        start += strip
    return note_work(worker, count * n)


cdef inline bint fills_lanes(
    const Table* table, const int32_t* features, intp count
) noexcept nogil:
    """Whether a row of X can be read as vectors."""
    return count >= table.loops.double_width and are_side_by_side(table.columns, features, count)


cdef inline int fill_tile(
    Worker* worker, const Summary* summary, const int32_t* features, intp count, intp first,
    Draws* draws
) except -1 nogil:
    """Reads the node's rows from `first` on, as many as the tile holds."""
    cdef const Table* table = &summary.problem.table
    if not fills_lanes(table, features, count):
        return read_features(
            worker, summary, features, count, first, draws.n_rows, draws.tile, draws.stride, 1
        )
    table.loops.read_rows(
        table.columns + features[0], count, summary.problem.store.ids + summary.node.start + first,
        draws,
    )
    return note_work(worker, count * draws.n_rows)


cdef inline Term new_term(intp first, intp end, const double* amounts) noexcept nogil:
    return Term(first=first, end=end, amounts=amounts, counted=[NULL, NULL], summed=[NULL, NULL])


cdef inline double* sums_in(const Draws* draws, intp slot) noexcept nogil:
    return draws.sums + slot * draws.stride


cdef inline int list_classes(
    Worker* worker, const Summary* summary, intp first, const Draws* draws, Term* terms
) except -1 nogil:
    """The row store of a random splitter is in order of class, so each class is a range of rows."""
    cdef const int32_t* labels = summary.labels + first
    cdef intp n = draws.n_rows, count = 0, start = 0, end = 0, row, slot
    cdef double* weights = take_doubles(worker, n + PADDING) if summary.weights else NULL
    if weights:
        for row in range(n):
            weights[row] = weight_of(summary, first + row)
    while start < n:
        slot = summary.slot_of_class[labels[start]]
        if weights == NULL and n == summary.n_rows:
            end += <intp>summary.totals[slot]
        while end < n and labels[end] == labels[start]:
            end += 1
        terms[count] = new_term(start, end, weights)
        terms[count].counted[0] = sums_in(draws, ROWS)
        terms[count].summed = [sums_in(draws, WEIGHT), sums_in(draws, slot)]
        start, count = end, count + 1
    return count


cdef inline int list_terms(
    Worker* worker, const Summary* summary, intp first, const Draws* draws, Term* terms
) except -1 nogil:
    """Lists and counts what the rows from `first` on add to a side: at most a term a sum."""
    if summary.labels and summary.n_outputs == 1:
        return list_classes(worker, summary, first, draws, terms)
    cdef Summary copy = summary[0]  # which the stores cannot alias
    cdef intp n = draws.n_rows, width = summary.width, row, slot
    cdef double* amounts = take_doubles(worker, n * width + PADDING)
    if summary.shape == ONE_SQUARED_ERROR and summary.weights == NULL:
        for row in range(n):
            amounts[row] = deviation_of(&copy, 0, first + row)
        terms[0] = new_term(0, n, amounts)
        terms[0].counted = [sums_in(draws, ROWS), sums_in(draws, WEIGHT)]
        terms[0].summed[0] = sums_in(draws, CHANNELS)
        return 1
    cdef double* own = take_zeros(worker, width)
    for row in range(n):
        add_row(&copy, first + row, own, ANY_SHAPE)
        for slot in range(WEIGHT, width):
            amounts[slot * n + row], own[slot] = own[slot], 0
    for slot in range(WEIGHT, width):
        terms[slot - WEIGHT] = new_term(0, n, amounts + slot * n)
        terms[slot - WEIGHT].summed[0] = sums_in(draws, slot)
    terms[0].counted[0] = sums_in(draws, ROWS)
    return width - WEIGHT


cdef int scan_drawn_cut(
    Worker* worker, Summary* summary, intp feature, double threshold, bint missing_go_left,
    const double* sides, Choice* choice
) except -1 nogil:
    """Scores a cut, given both sides' sums, under rules that ask for more than its gain."""
    cdef Scratch mark = worker.scratch
    cdef int32_t[2] items = [~LEFT, ~RIGHT]
    cdef int32_t position = 1
    cdef Sequence sequence = sequence_for(summary, feature, items, &position)
    cdef uint16_t* branches = take_uint16s(worker, summary.n_rows + PADDING)
    cdef Cut cut
    cdef intp row, n_right = 0
    sequence.groups, sequence.n_items, sequence.n_present, sequence.n_cuts = sides, 2, 2, 1
    if summary.criterion.needs_ranks:
        cut.feature, cut.threshold, cut.beside[LEFT] = feature, threshold, -1
        cut.choice.missing_branch = LEFT if missing_go_left else RIGHT
        cut.branches = branches
        mark_by_values(worker, summary.problem, summary.node, &cut)
        for row in range(summary.n_rows):
            n_right += branches[row]
        if n_right != sides[summary.width + ROWS]:
            report_changed_table()
    scan_groups(worker, summary, &sequence, branches, 1, 2, choice)
    worker.scratch = mark
    return 0


cdef inline bint note_range(Summary* summary, intp feature, intp lane, Draws* draws) noexcept nogil:
    """Adds a lane to the live ones if its feature may have a cut, and says whether it did."""
    cdef bint is_live = (draws.lowest[lane] < draws.highest[lane]) | (draws.n_missing[lane] > 0)
    draws.live[draws.n_live] = lane
    draws.n_live += is_live
    note_constant(summary, feature, not is_live)
    return is_live


cdef inline void draw_cut(
    const Summary* summary, intp feature, intp lane, Draws* draws
) noexcept nogil:
    """Draws a threshold, and the missing values' branch unless they are all that it can part."""
    cdef double lowest = draws.lowest[lane], highest = draws.highest[lane]
    draws.thresholds[lane] = draw_threshold(summary, feature, lowest, highest)
    if draws.n_missing[lane]:
        draws.has_missing, draws.missing_as[lane] = True, NAN  # which goes right
        if lowest < highest and (mix(feature_hash(summary.node, feature), 1) & 1) == LEFT:
            draws.missing_as[lane] = -INFINITY


cdef inline int draw_across(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Draws* draws
) except -1 nogil:
    """Draws and sums with a feature a lane. A node of several tiles is read twice."""
    cdef const Loops* loops = summary.problem.table.loops
    cdef intp n = summary.n_rows, tile_rows = n, first = 0, lane
    if n * (draws.stride + summary.width) > CELLS_PER_DRAWN_TILE:
        tile_rows = max(CELLS_PER_DRAWN_TILE // (draws.stride + summary.width), 1)
    draws.tile = take_doubles(worker, tile_rows * draws.stride)
    for lane in range(draws.stride):  # spare lanes hold anything, which is never added to a sum
        draws.lowest[lane], draws.highest[lane] = INFINITY, -INFINITY
    while first < n:
        draws.n_rows = min(tile_rows, n - first)
        fill_tile(worker, summary, features, count, first, draws)
        loops.find_ranges(draws)
        first += tile_rows
    for lane in range(count):
        note_range(summary, features[lane], lane, draws)
    for lane in draws.live[:draws.n_live]:
        draw_cut(summary, features[lane], lane, draws)

    cdef Term* terms = <Term*>take(worker, summary.width, sizeof(Term))
    cdef Scratch mark = worker.scratch
    first = 0
    while draws.n_live and first < n:
        draws.n_rows = min(tile_rows, n - first)
        if tile_rows < n:
            fill_tile(worker, summary, features, count, first, draws)
        loops.sum_terms(draws, terms, list_terms(worker, summary, first, draws, terms))
        first, worker.scratch = first + tile_rows, mark
    return 0


cdef int draw_along(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Draws* draws
) except -1 nogil:
    """Draws and sums with a row a lane, which reads each value once.

    Features are read together if that spares fetching the rows of X for each. If there is room
    for all, they are left as the tile, `n_rows + PADDING` apart.
    """
    cdef const Table* table = &summary.problem.table
    cdef intp n = summary.n_rows, length = n + PADDING, n_terms = 0, first = 0, lane
    cdef intp together = 1 if table.is_mostly_coded else max(CELLS_READ_TOGETHER // n, 1)
    cdef bint keeps_all = together >= count or count * n <= CELLS_PER_DRAWN_TILE
    cdef double* columns = take_doubles(worker, (count if keeps_all else together) * length)
    cdef Term* terms = <Term*>take(worker, summary.width, sizeof(Term))
    cdef double* values
    draws.n_rows, draws.tile = n, columns if keeps_all else NULL
    while first < count:
        together = min(together, count - first)
        read_features(worker, summary, features + first, together, 0, n, columns, 1, length)
        for lane in range(first, first + together):
            values = columns + (lane - first) * length
            draws.n_missing[lane] = n - table.loops.find_range_along(
                values, n, draws.lowest + lane, draws.highest + lane
            )
            if note_range(summary, features[lane], lane, draws):
                draw_cut(summary, features[lane], lane, draws)
                n_terms = n_terms or list_terms(worker, summary, 0, draws, terms)
                table.loops.sum_terms_along(draws, terms, n_terms, lane, values)
        first, columns = first + together, columns + keeps_all * together * length
    return 0


cdef inline void copy_sides(
    const Draws* draws, intp lane, intp width, double* sides
) noexcept nogil:
    cdef intp i
    for i in range(2 * width):
        sides[i] = draws.sums[i * draws.stride + lane]


cdef inline void offer_draw(
    const Summary* summary, const Draws* draws, intp lane, intp feature, Choice* choice, Cut* best
) noexcept nogil:
    choice.saw_missing = draws.n_missing[lane] > 0
    choice.missing_branch = LEFT if draws.missing_as[lane] < 0 else RIGHT
    if takes_lead(summary, feature, choice, best):
        best.threshold = draws.thresholds[lane]
        if not draws.lowest[lane] < draws.highest[lane]:
            best.threshold = INFINITY


cdef inline int offer_best_draws(
    Worker* worker, const Summary* summary, const Draws* draws, const int32_t* features, Cut* best,
    Shape shape
) except -1 nogil:
    """Offers the only two cuts that can win by gain: the best, and its tie of lowest priority."""
    cdef double fixed[2 * FIXED_WIDTH]
    cdef intp width = width_of(summary, shape), lane, top = draws.live[0], first = top
    cdef double* sides = take_doubles(worker, 2 * width) if shape == ANY_SHAPE else &fixed[0]
    cdef double* gains = take_doubles(worker, draws.stride)
    cdef double highest = NO_GAIN
    cdef uint64_t priority, first_priority = UINT64_MAX
    for lane in draws.live[:draws.n_live]:  # both loops keep their leader by masks, not branches
        copy_sides(draws, lane, width, sides)
        gains[lane] = gain_of_sides(summary, sides, shape)
        top += (lane - top) & -<intp>(gains[lane] > highest)
        highest = max(highest, gains[lane])
    cdef double tied = least_tied(summary, max(highest, best.top_merit))
    for lane in draws.live[:draws.n_live]:
        priority = priority_of(summary, features[lane]) | -<uint64_t>(gains[lane] < tied)
        first += (lane - first) & -<intp>(priority < first_priority)
        first_priority = min(first_priority, priority)
    cdef Choice choice = no_choice()
    choice.gain = highest
    offer_draw(summary, draws, top, features[top], &choice, best)
    choice.gain = gains[first]
    offer_draw(summary, draws, first, features[first], &choice, best)
    return 0


cdef int offer_each_draw(
    Worker* worker, Summary* summary, const Draws* draws, const int32_t* features, Cut* best
) except -1 nogil:
    cdef double* sides = take_doubles(worker, 2 * summary.width)
    cdef Choice choice
    cdef intp lane
    for lane in draws.live[:draws.n_live]:
        copy_sides(draws, lane, summary.width, sides)
        if sides[ROWS] and sides[summary.width + ROWS]:
            scan_drawn_cut(
                worker, summary, features[lane], draws.thresholds[lane], draws.missing_as[lane] < 0,
                sides, &choice,
            )
            offer_draw(summary, draws, lane, features[lane], &choice, best)
    return 0


cdef int search_draws(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Lets one random cut of each feature compete."""
    cdef const Table* table = &summary.problem.table
    cdef intp n = summary.n_rows, width = summary.width, lanes = table.loops.double_width
    cdef intp stride = (count + lanes - 1) & -lanes, lane
    cdef double* zeros = take_zeros(worker, (2 * width + 3) * stride)
    cdef Draws draws = Draws(
        tile=NULL, n_rows=0, stride=stride, lowest=take_doubles(worker, stride),
        highest=take_doubles(worker, stride), n_missing=zeros, thresholds=zeros + stride,
        missing_as=zeros + 2 * stride, has_missing=False, live=take_int32s(worker, count),
        n_live=0, width=width, sums=zeros + 3 * stride,
    )
    cdef bint goes_along = (
        n >= ROWS_DRAWN_ALONG_FROM * min(count, lanes) and not fills_lanes(table, features, count)
        and (n * width <= CELLS_READ_TOGETHER or summary.n_outputs == 1)
    )
    if goes_along:
        draw_along(worker, summary, features, count, &draws)
    else:
        draw_across(worker, summary, features, count, &draws)
    if draws.n_live == 0:
        return 0
    if summary.criterion.needs_ranks or summary.problem.rules.monotonic:
        offer_each_draw(worker, summary, &draws, features, best)
    elif summary.shape == ONE_SQUARED_ERROR:
        offer_best_draws(worker, summary, &draws, features, best, ONE_SQUARED_ERROR)
    elif summary.shape == TWO_CLASSES:
        offer_best_draws(worker, summary, &draws, features, best, TWO_CLASSES)
    else:
        offer_best_draws(worker, summary, &draws, features, best, ANY_SHAPE)
    if goes_along and draws.tile:
        for lane in range(count):
            if features[lane] == best.feature:  # whose values need not be read again
                mark_values(table, draws.tile + lane * (n + PADDING), n, best)
    return 0
