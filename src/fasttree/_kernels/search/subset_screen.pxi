# Bounds the gain of every subset of a few levels, so that the exhaustive search scores only a few.
#
# The bins' screen does the work. The subsets of the low levels stand for the edges of bins, and a
# subset of the high levels is added to all of them, as missing values are to a bin's side.
#
# From criteria/losses.pxi: BANDS
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, mean_of
# From search/screening.pxi: can_screen, count_channels, screen_unit, screens_deviances
# From search/bin_bounds.pxi: ROUNDING_OVER_BINS
# From search/levels.pxi: Levels, sums_of
# From search/subsets.pxi: EXHAUSTIVE_UP_TO

from libc.math cimport fabs
from libc.string cimport memset

from fasttree._kernels.runtime.scratch cimport take_floats, take_zeroed
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work
from fasttree._kernels.vectors.loops cimport MAX_LANES, BinScreen, Channel

# A subset's sums add up to 15 terms in float32, each addition erring by 6e-8 of their total size.
cdef const double ROUNDING_OF_SUBSETS = 1e-6
cdef const double LIGHTEST_SCREENED_LEVEL = 1e-9  # as a share, so that every side can be bounded


cdef inline float* sum_float_subsets(
    Worker* worker, const double* terms, intp count, bint of_complements
) except NULL nogil:
    """The sum of each subset of some terms, in order of bit mask, after one unused place."""
    cdef float* room = take_floats(worker, 1 + (1 << count) + MAX_LANES)
    cdef float* sums = room + 1
    cdef intp level, subset, size
    cdef float term
    memset(room, 0, (2 + MAX_LANES) * sizeof(float))
    for level in range(count):
        term, size = terms[level], 1 << level
        for subset in range(size):
            sums[size + subset] = sums[subset] + (0 if of_complements else term)
        if of_complements:
            for subset in range(size):
                sums[subset] += term
    memset(sums + (1 << count), 0, MAX_LANES * sizeof(float))
    return room


cdef inline bint can_screen_subsets(const Summary* summary, const Levels* levels) noexcept nogil:
    cdef double lightest = LIGHTEST_SCREENED_LEVEL * summary.totals[WEIGHT]
    cdef intp level
    for level in range(levels.count):
        if sums_of(summary, levels, level)[WEIGHT] < lightest:
            return False
    return levels.count >= SCREEN_SUBSETS_FROM and summary.criterion.screen != BANDS and (
        can_screen(summary)
    )


cdef float* screen_subsets(
    Worker* worker, const Summary* summary, const Levels* levels, double* unit
) except NULL nogil:
    """Bounds each cut that leaves the first level on the left: the gain is at most bound * `unit`.

    Bit i of a cut's index says that level i + 1 goes right.
    """
    cdef intp n = levels.count - 1, n_low = min(n, <intp>LOW_LEVELS), channel, level, high, slot
    cdef double weight = summary.totals[WEIGHT], mean, size
    cdef double terms[EXHAUSTIVE_UP_TO + 1]
    cdef float* bounds = <float*>take_zeroed(worker, (1 << n) + MAX_LANES, sizeof(float))
    cdef const double* sums
    cdef BinScreen screen
    for level in range(n + 1):
        terms[level] = sums_of(summary, levels, level)[WEIGHT] / weight
    cdef float first_weight = terms[0]
    cdef const float* high_in = sum_float_subsets(worker, terms + 1 + n_low, n - n_low, False) + 1
    cdef const float* high_out = sum_float_subsets(worker, terms + 1 + n_low, n - n_low, True) + 1
    cdef const float* high_deviation
    # A term is the same with its sides swapped, so the screen's left is the subset.
    screen.left = sum_float_subsets(worker, terms + 1, n_low, False)
    screen.right = sum_float_subsets(worker, terms + 1, n_low, True)
    screen.own = screen.rest = screen.left
    screen.n_bins, screen.edges_only, screen.least_weight = 1 << n_low, True, 0
    screen.is_deviance = screens_deviances(summary)
    for channel in range(count_channels(summary)):
        slot, size = CHANNELS + channel, 0
        mean = summary.totals[slot] / weight  # for a real output, of its deviations: zero
        for level in range(n + 1):
            sums = sums_of(summary, levels, level)
            terms[level] = (sums[slot] - mean * sums[WEIGHT]) / weight
            size += fabs(terms[level])
        screen.channel = Channel(
            table=NULL, label=-1, mean=mean if summary.labels else mean_of(summary, channel),
            error=ROUNDING_OF_SUBSETS * size + ROUNDING_OVER_BINS * (mean if summary.labels else 0),
        )
        screen.deviation = sum_float_subsets(worker, terms + 1, n_low, False)
        high_deviation = sum_float_subsets(worker, terms + 1 + n_low, n - n_low, False) + 1
        for high in range(1 << (n - n_low)):
            screen.more_left, screen.more_right = high_in[high], high_out[high] + first_weight
            screen.more_deviation = high_deviation[high]
            summary.problem.table.loops.screen_bins(&screen, bounds + (high << n_low), NULL)
        note_work(worker, 1 << n)
    bounds[0] = -1  # which is no cut, like the padding
    for high in range(MAX_LANES):
        bounds[(1 << n) + high] = -1
    unit[0] = screen_unit(summary) * weight
    return bounds
