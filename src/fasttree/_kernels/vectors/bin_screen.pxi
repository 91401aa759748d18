# Bounds the cuts within bins, a bin a lane. A channel's term is convex in (S, left weight), so it
# peaks at a corner of the region that those two can reach while a cut moves through the bin.
# docs/method.md draws the regions.
#
# From vectors/deviance.pxi: deviance

# S is narrowed to float32 and goes through a few more operations on its way to a corner. Each
# loses at most 6e-8 of the values involved, and there are under seven.
cdef const float ROUNDING_OF_SUMS = 4e-7
# Keeps a division finite. Classes have counted such a light side as empty. A real output's S has an
# error of at least 1.8e-12 deviations (see OTHER_OPERATIONS), so its bound exceeds the whole cost.
cdef const float LEAST_SHARE_PRODUCT = 1e-24


cdef inline floats corner(
    const BinScreen* screen, floats deviation, floats left, floats right, floats error
) noexcept nogil:
    """One channel's term at one point, with S moved away from zero by its error."""
    cdef floats gain, least = splat(screen.least_weight)
    deviation = deviation + select(less(deviation, splat(0)), -error, error)
    if screen.is_deviance:
        gain = deviance(deviation, left, right, &screen.channel, True)
    else:
        gain = deviation * deviation / larger(left * right, splat(LEAST_SHARE_PRODUCT))
    return keep(less(least, left) & less(least, right), gain)


cdef void screen_bins(const BinScreen* given, float* edges, float* bounds) noexcept nogil:
    """Adds a channel's term at the edge after each bin, and a bound on it across the bin."""
    if given.edges_only and not given.is_deviance:  # the commonest case on real tables
        screen_bins_as(given[0], edges, bounds, True, False)
    else:
        screen_bins_as(given[0], edges, bounds, given.edges_only, given.is_deviance)


cdef inline void screen_bins_as(
    BinScreen screen, float* edges, float* bounds, bint edges_only, bint is_deviance
) noexcept nogil:
    """The flags are constants where that pays. With `edges_only`, `bounds` is left alone."""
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
        error = splat(screen.channel.error) + splat(ROUNDING_OF_SUMS) * (
            absolute(before) + absolute(after) + absolute(splat(screen.more_deviation))
        )
        edge = corner(&screen, after, end_left, end_right, error)
        store(edges + i, load(edges + i) + edge)
        i += LANES
        if edges_only:
            continue
        if screen.channel.label >= 0:
            # A parallelogram: the two edges, and the class's rows coming first or last in the bin.
            low, high = before - mean * rest, after + mean * rest
            bound = larger(
                larger(edge, corner(&screen, before, left, right, error)),
                larger(
                    corner(&screen, high, left + own, end_right + rest, error),
                    corner(&screen, low, left + rest, end_right + own, error),
                ),
            )
        else:
            # A box. By Cauchy-Schwarz, the bin's absolute deviations add up to at most `own`.
            own = root(own) * root(rest)
            low, high = splat(0.5) * (before + after - own), splat(0.5) * (before + after + own)
            if not screen.is_deviance:  # a square does not feel the sign
                high = larger(-low, high)
            bound = larger(
                corner(&screen, high, left, right, error),
                corner(&screen, high, end_left, end_right, error),
            )
            if screen.is_deviance:
                bound = larger(bound, corner(&screen, low, left, right, error))
                bound = larger(bound, corner(&screen, low, end_left, end_right, error))
        store(bounds + i - LANES, load(bounds + i - LANES) + bound)


cdef intp find_reaching(const float* bounds, intp n, float limit, int32_t* places) noexcept nogil:
    """Lists and counts the bounds that reach a limit. `bounds` must be padded with lower ones."""
    cdef intp i = 0, count = 0
    cdef ints reaches
    while i < n:
        reaches = ~less(load(bounds + i), splat(limit))
        if lane_bits(reaches):
            count += store_selected(places + count, plus(lane_numbers(), splat_int(i)), reaches)
        i += LANES
    return count


cdef float find_highest(const float* bounds, intp n) noexcept nogil:
    cdef floats highest = splat(0)
    cdef intp i = 0
    while i < n:
        highest, i = larger(highest, load(bounds + i)), i + LANES
    return largest_lane(highest)
