# Sums and extremes over the lanes of a vector, and along an array.


cdef inline ints run_on(ints sums, int32_t* carried) noexcept nogil:
    """The running sums of some lanes, going on from `carried`, which then moves past them."""
    sums = plus(running_sums(sums), splat_int(carried[0]))
    carried[0] = last_lane(sums)
    return sums


cdef inline double total_of(doubles values) noexcept nogil:
    cdef double lanes[DOUBLE_LANES]
    cdef intp width = DOUBLE_LANES // 2, lane
    store_doubles(lanes, values)
    while width:
        for lane in range(width):
            lanes[lane] += lanes[width + lane]
        width //= 2
    return lanes[0]


cdef inline void find_extremes(
    doubles low, doubles high, double* lowest, double* highest
) noexcept nogil:
    cdef double lows[DOUBLE_LANES]
    cdef double highs[DOUBLE_LANES]
    cdef intp width = DOUBLE_LANES // 2, lane
    store_doubles(lows, low)
    store_doubles(highs, high)
    while width:
        for lane in range(width):
            lows[lane] = min(lows[lane], lows[width + lane])
            highs[lane] = max(highs[lane], highs[width + lane])
        width //= 2
    lowest[0], highest[0] = lows[0], highs[0]


cdef intp find_range_along(double* values, intp n, double* lowest, double* highest) noexcept nogil:
    """Finds the extremes, and counts the values that are not missing. It pads them with NaN."""
    cdef doubles low = splat_double(INFINITY), high = -low, n_present = splat_double(0), own
    cdef intp row = 0
    store_doubles(values + n, splat_double(NAN))
    store_doubles(values + n + DOUBLE_LANES, splat_double(NAN))
    while row < n:
        own, row = load_doubles(values + row), row + DOUBLE_LANES
        low, high = least_of(own, low), greatest_of(own, high)
        n_present += pick_if_at_most(own, own, splat_double(1), splat_double(0))
    find_extremes(low, high, lowest, highest)
    return <intp>total_of(n_present)
