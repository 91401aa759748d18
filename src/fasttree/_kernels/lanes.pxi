# The vector loops. The screens give upper bounds on gains in float32; they decide which cuts the
# scanner scores, never which cut wins. docs/method.md says why the bounds hold.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy, memset

from .lanes cimport (
    GRID_CELLS, GRID_OCTAVES, OVERRUN, BinScreen, Channel, Lanes, ListScreen, Tally
)
from .counts cimport count_one
from .worker cimport intp

cdef extern from "vectors.h" nogil:
    ctypedef float floats "ft_floats"
    ctypedef int ints "ft_ints"
    enum:
        LANES "FT_LANES"
        BLOCK "FT_BLOCK"
    floats splat "ft_splat"(float)
    ints splat_int "ft_splat_int"(int32_t)
    floats load "ft_load"(const float*)
    ints load_ints "ft_load_ints"(const void*)
    void store "ft_store"(float*, floats)
    void store_ints "ft_store_ints"(void*, ints)
    floats to_floats "ft_to_floats"(ints)
    ints plus "ft_plus"(ints, ints)
    ints minus "ft_minus"(ints, ints)
    ints less "ft_less"(floats, floats)
    ints equal "ft_equal"(ints, ints)
    floats keep "ft_keep"(ints, floats)
    floats select "ft_select"(ints, floats, floats)
    floats absolute "ft_abs"(floats)
    floats larger "ft_max"(floats, floats)
    floats smaller "ft_min"(floats, floats)
    floats load_scaled "ft_load_scaled"(const double*, double, double)
    ints bits_of "ft_bits"(floats)
    ints less_ints "ft_less_ints"(ints, ints)
    floats root "ft_sqrt"(floats)
    floats log_growth "ft_log_growth"(floats, floats)
    void add4 "ft_add4"(double*, double, double, double, double)
    void transpose "ft_transpose"(const uint32_t**, intp, ints*)
    void lookup "ft_lookup"(const int32_t*, intp, const uint32_t**, intp, const ints*, ints*)
    void lookup_row "ft_lookup_row"(const int32_t*, const uint32_t**, intp, ints*)
    void prepare "ft_prepare"()
    void partition "ft_partition"(char*, size_t, intp, const uint16_t*, char*)
    void partition_renumber "ft_partition_renumber"(
        uint32_t*, intp, intp, const int32_t*, uint32_t*
    )


cdef inline floats side_deviance(
    floats excess, floats expected, float error, bint may_vanish
) noexcept nogil:
    """Bounds a log(a / b) - a + b, where b is `expected` or more and a - b is about `excess`."""
    # An excess that may be positive is taken as such, and far enough to cover the other sign.
    excess = excess + select(less(excess, splat(-error)), splat(-error), splat(5 * error))
    expected = larger(expected, splat(1e-18))
    cdef floats growth = log_growth(expected, larger(excess, splat(-0.9999998) * expected))
    cdef floats slack = splat(4e-6)  # for rounding
    if may_vanish:  # then b may be next to nothing, and the logarithm the largest there is
        slack = select(less(expected, splat(2e-18)), splat(1500), slack)
    return (expected + excess) * growth - excess + slack * absolute(excess)


cdef inline floats deviance(
    floats deviation, floats left, floats right, const Channel* channel, bint may_vanish
) noexcept nogil:
    return (
        side_deviance(deviation, splat(channel.mean) * left, channel.error, may_vanish)
        + side_deviance(-deviation, splat(channel.mean) * right, channel.error, may_vanish)
    )


cdef void screen_lists(
    const ListScreen* screen, const uint32_t** lists, intp n_lists, float* bounds, float* best
) noexcept nogil:
    """Bounds the cut before each entry of each list, a list a lane, and finds each list's best."""
    if screen.is_deviance and screen.weights:
        screen_lists_as(screen, lists, n_lists, bounds, best, True, True, False)
    elif screen.is_deviance:
        screen_lists_as(screen, lists, n_lists, bounds, best, True, False, False)
    elif screen.weights and screen.n_channels == 1:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, True, True)
    elif screen.weights:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, True, False)
    elif screen.n_channels == 1:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, False, True)
    else:
        screen_lists_as(screen, lists, n_lists, bounds, best, False, False, False)


cdef inline void screen_lists_as(
    const ListScreen* screen, const uint32_t** lists, intp n_lists, float* bounds, float* best,
    bint is_deviance, bint is_weighted, bint is_single
) noexcept nogil:
    cdef intp _
    for _ in range((n_lists + LANES - 1) // LANES):
        store(best, screen_lanes(screen[0], lists, bounds, is_deviance, is_weighted, is_single))
        lists, best = lists + LANES, best + LANES
        bounds += (screen.n_rows + OVERRUN) * LANES


cdef inline floats screen_lanes(
    ListScreen screen, const uint32_t** lists, float* bounds, bint is_deviance, bint is_weighted,
    bint is_single
) noexcept nogil:
    cdef intp n = screen.n_rows, first = 0, j, k
    cdef ints entries[BLOCK]
    cdef ints weights[BLOCK]
    cdef ints found[BLOCK]
    cdef ints outputs[BLOCK][BLOCK]
    cdef floats left[BLOCK]
    cdef floats right[BLOCK]
    cdef floats gains[BLOCK]
    cdef floats count = splat(0), highest = splat(0), deviation
    cdef ints previous = splat_int(0), weight = splat_int(0), total = splat_int(0), rank, is_class
    cdef ints positive = splat_int(0)
    cdef Channel channel = screen.channels[0]
    while first < n:
        transpose(lists, first, entries)
        if is_weighted:
            lookup(screen.weights, n, lists, first, entries, weights)
        for j in range(BLOCK):
            gains[j] = splat(screen.rounding)
            if is_weighted:
                left[j] = to_floats(weight)
                right[j] = to_floats(minus(splat_int(screen.total_weight), weight))
                weight = plus(weight, weights[j])
            elif not is_single:
                left[j], count = count, count + splat(1)
                right[j] = splat(n) - left[j]
        for k in range(1 if is_single else screen.n_channels):
            if not is_single:
                channel = screen.channels[k]
                total = load_ints(screen.running + k * LANES) if first else splat_int(0)
            if screen.shares_tables and not (is_single or is_deviance):
                for j in range(BLOCK if k % BLOCK == 0 else 0):
                    lookup_row(channel.table, lists, first + j, outputs[j])
                for j in range(BLOCK):
                    found[j] = outputs[j][k % BLOCK]
            elif k == 0 or channel.table != screen.channels[k - 1].table:
                lookup(channel.table, n, lists, first, entries, found)
            for j in range(BLOCK):
                deviation = to_floats(total)
                if is_single or channel.label < 0:
                    total = plus(total, found[j])
                else:
                    deviation = deviation - splat(channel.mean) * left[j]
                    is_class = equal(found[j], splat_int(channel.label))
                    if is_weighted:
                        total = plus(total, is_class & weights[j])
                    else:
                        total = minus(total, is_class)  # a mask is -1
                if is_deviance:
                    gains[j] += deviance(deviation, left[j], right[j], &channel, is_weighted)
                else:
                    gains[j] += deviation * deviation
            if not is_single:
                store_ints(screen.running + k * LANES, total)
        for j in range(BLOCK):
            if is_deviance and screen.n_positive:
                gains[j] = keep(less_ints(splat_int(0), positive), gains[j])
                gains[j] = keep(less_ints(positive, splat_int(screen.n_positive)), gains[j])
                positive = plus(positive, found[j] & splat_int(1))
            if is_weighted and not is_deviance:
                gains[j] = gains[j] / larger(left[j] * right[j], splat(1e-6))
            rank = entries[j] >> 16
            gains[j] = keep(~equal(rank, previous), gains[j] * splat(screen.factors[first + j]))
            store(bounds + (first + j) * LANES, gains[j])
            highest, previous = larger(highest, gains[j]), rank
        first += BLOCK
    return highest


cdef inline floats corner(
    const BinScreen* screen, floats deviation, floats left, floats right, floats error
) noexcept nogil:
    """One channel's term of the gain, for a total weight of one."""
    cdef floats gain, least = splat(screen.least_weight)
    deviation = deviation + select(less(deviation, splat(0)), -error, error)
    if screen.is_deviance:
        gain = deviance(deviation, left, right, &screen.channel, True)
    else:
        gain = deviation * deviation / larger(left * right, splat(1e-24))
    return keep(less(least, left) & less(least, right), gain)


cdef void screen_bins(const BinScreen* given, float* edges, float* bounds) noexcept nogil:
    """Adds a channel's term at the edge after each bin, and a bound on it across the bin.

    The term is convex, so it peaks at a corner of the region that the running sums can reach.
    """
    if given.edges_only and not given.is_deviance:  # the commonest case on real tables
        screen_bins_as(given[0], edges, bounds, True, False)
    else:
        screen_bins_as(given[0], edges, bounds, given.edges_only, given.is_deviance)


cdef inline void screen_bins_as(
    BinScreen screen, float* edges, float* bounds, bint edges_only, bint is_deviance
) noexcept nogil:
    cdef intp i = 0
    screen.is_deviance = is_deviance
    cdef floats left, right, end_left, end_right, before, after, own, rest, edge, bound
    cdef floats low, high, error, mean = splat(screen.channel.mean)
    while i < screen.n_bins:
        left = load(screen.left + i) + splat(screen.more_left)
        right = load(screen.right + i) + splat(screen.more_right)
        end_left = load(screen.left + i + 1) + splat(screen.more_left)
        end_right = load(screen.right + i + 1) + splat(screen.more_right)
        before = load(screen.deviation + i) + splat(screen.more_deviation)
        after = load(screen.deviation + i + 1) + splat(screen.more_deviation)
        own, rest = load(screen.own + i), load(screen.rest + i)
        error = splat(screen.channel.error) + splat(4e-7) * (
            absolute(before) + absolute(after) + absolute(splat(screen.more_deviation))
        )
        edge = corner(&screen, after, end_left, end_right, error)
        store(edges + i, load(edges + i) + edge)
        i += LANES
        if edges_only:
            continue
        if screen.channel.label >= 0:
            # The class's rows come first, or last, in the bin.
            low, high = before - mean * rest, after + mean * rest
            bound = larger(
                larger(edge, corner(&screen, before, left, right, error)),
                larger(
                    corner(&screen, high, left + own, end_right + rest, error),
                    corner(&screen, low, left + rest, end_right + own, error),
                ),
            )
        else:
            # Cauchy-Schwarz bounds the bin's sum of absolute deviations.
            own = root(own) * root(rest)
            low, high = splat(0.5) * (before + after - own), splat(0.5) * (before + after + own)
            if not screen.is_deviance:
                high = larger(-low, high)
            bound = larger(
                corner(&screen, high, left, right, error),
                corner(&screen, high, end_left, end_right, error),
            )
            if screen.is_deviance:
                bound = larger(bound, corner(&screen, low, left, right, error))
                bound = larger(bound, corner(&screen, low, end_left, end_right, error))
        store(bounds + i - LANES, load(bounds + i - LANES) + bound)


cdef void tally(const Tally* rows) noexcept nogil:
    """Adds a count or a weight to each row's class, or (1, w, w d, w d d) for a deviation d."""
    cdef intp feature
    if rows.n_features == 4:
        tally_features(rows[0], 0, 4)
    else:
        for feature in range(rows.n_features):
            tally_features(rows[0], feature, feature + 1)


cdef inline void tally_features(Tally rows, intp first, intp end) noexcept nogil:
    cdef intp row, feature, label
    cdef double weight = 1, deviation
    cdef double* sums
    if rows.labels and not rows.weights:
        for row in range(rows.n_rows):
            label = rows.labels[row]
            for feature in range(first, end):
                count_one(rows.bins[feature] + rows.codes[feature][8 * row] * rows.width + label)
    elif rows.labels:
        for row in range(rows.n_rows):
            label, weight = rows.labels[row], rows.weights[row] * rows.weight_scale
            for feature in range(first, end):
                sums = rows.bins[feature] + rows.codes[feature][8 * row] * rows.width
                sums[label] += weight
                sums[rows.width - 1] += 1
    else:
        for row in range(rows.n_rows):
            if rows.weights:
                weight = rows.weights[row] * rows.weight_scale
            deviation = (rows.values[row] - rows.centre) * rows.scale
            for feature in range(first, end):
                sums = rows.bins[feature] + rows.codes[feature][8 * row] * rows.width
                add4(sums, 1, weight, weight * deviation, weight * deviation * deviation)


cdef void find_cells(
    const double* values, intp n, double centre, double scale, int32_t* cells
) noexcept nogil:
    """Maps values, in order, to a grid that is logarithmic in their distance from a centre.

    Distances of 1 / scale and more share the outermost cells. Both arrays need padding.
    """
    cdef ints middle = splat_int(GRID_CELLS // 2), step, sign, is_missing
    cdef floats nearest = splat(2.0 ** -GRID_OCTAVES), distance
    cdef intp i = 0
    while i < n:
        distance = load_scaled(values + i, centre, scale)
        sign = bits_of(distance) >> 31
        is_missing = less_ints(splat_int(0x7F800000), bits_of(absolute(distance)))
        distance = larger(smaller(absolute(distance), splat(0.9999)), nearest)
        step = minus(bits_of(distance), bits_of(nearest)) >> 16  # GRID_STEPS to an octave
        step = plus(middle, minus(step ^ sign, sign))  # both zeros share the middle cell
        store_ints(cells + i, is_missing & splat_int(GRID_CELLS) | ~is_missing & step)
        i += LANES


cdef void partition_column(
    void* items, intp size, intp n, const uint16_t* sides, void* spare
) noexcept nogil:
    if size == 4:
        partition(<char*>items, 4, n, sides, <char*>spare)
    else:
        partition(<char*>items, 8, n, sides, <char*>spare)


cdef void partition_lists(
    uint32_t* entries,
    intp n_lists,
    intp stride,
    intp n,
    intp n_left,
    const int32_t* new_rows,
    uint32_t* spare,
) noexcept nogil:
    """Splits sorted lists. A constant one is left alone: only its ranks are read again."""
    cdef intp _
    for _ in range(n_lists):
        if (entries[0] ^ entries[n - 1]) >> 16:
            partition_renumber(entries, n, n_left, new_rows, spare)
        entries += stride


cdef Lanes lanes = Lanes(
    LANES, screen_lists, screen_bins, tally, find_cells, partition_column, partition_lists
)
prepare()
loops = PyCapsule_New(&lanes, NULL, NULL)
