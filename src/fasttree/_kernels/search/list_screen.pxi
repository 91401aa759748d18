# Prepares a node for the screen of its sorted lists, and accounts for the rounding in it.
#
# The screen adds up deviations in 32-bit fixed point, where running sums are exact. The only error
# in S is then that of rounding each row once, under one *step* a row. Weights are rounded down, and
# a term falls as a side's weight rises, so they err on the safe side.
#
# From criteria/losses.pxi: SQUARED_ERROR, SQUARES
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, deviation_of, is_second_class, mean_of, weight_of
# From search/screening.pxi: Screen, count_channels, screen_unit, screens_deviances
# From search/lists.pxi: take_table

from libc.math cimport sqrt
from libc.stdint cimport int32_t

from fasttree._kernels.runtime.scratch cimport take, take_floats
from fasttree._kernels.runtime.worker cimport Worker, intp
from fasttree._kernels.vectors.loops cimport OUTPUTS_PER_TABLE, OVERRUN, Channel, ListScreen

cdef enum:
    FIXED_POINT = 1 << 30  # what a node's absolute deviations, or its weights, add up to at most
    WEIGHT_STEP = FIXED_POINT // 2  # a node's weight is under 2, and whole weights stay exact
    FACTORS_PER_STEP = 4

# A true S is within e of the computed one, and (S + e)^2 <= (1 + 1/k)(S^2 + k e^2) for any k. This
# k costs a thousandth of the bound, and turns the error into a constant that is added.
cdef const double ERROR_WEIGHT = 1000
# In a balanced table, S is off by under three steps for each row of the cut's smaller side: one for
# rounding, one for balancing, and one to spare for the rounding of the mean. Then e^2 over the
# product of the sides' rows is at most 3^2.
cdef const double BALANCED_ERROR = 9
# A class's S is its count less its share of the weight, in float32: five roundings of at most 6e-8,
# each of a figure no larger than the class's total.
cdef const double ROUNDING_OF_COUNTS = 4e-7
cdef const float ABOVE_NO_CUT = 1e-20  # keeps the bound of a gainless cut from zero


cdef inline const float* find_factors(Worker* worker, const Summary* summary) except NULL nogil:
    """Returns what the screen multiplies the sum of the terms by, at the cut before each entry.

    It is 0 if a side has too few rows. A squared error with equal weights has yet to be divided by
    the product of the sides' rows, and takes the inverse of that. Any other term takes 1.
    """
    cdef int32_t n = summary.n_rows, least = summary.problem.rules.min_samples_leaf, i, j, position
    cdef float* factors = take_floats(worker, n + 2 * OVERRUN)
    cdef float left, right, divides = summary.criterion.screen == SQUARES and not summary.weights
    cdef float otherwise = 1 - divides + 1e-30  # so that the divisor is never 0
    for i in range(n // FACTORS_PER_STEP + 1):
        for j in range(FACTORS_PER_STEP):  # without branches, to become vector code
            position = FACTORS_PER_STEP * i + j
            left, right = position, n - position
            factors[position] = <float>((position >= least) & (position <= n - least)) / (
                divides * left * right + otherwise
            )
    return factors


cdef inline void round_deviations(
    Summary summary, intp output, double step, int32_t* table, intp width
) noexcept nogil:
    """Each row's weighted deviation from the mean, or from the share of the second class."""
    cdef double share = summary.totals[summary.width - 1] / summary.totals[WEIGHT]
    cdef intp row
    if summary.values:
        for row in range(summary.n_rows):
            table[row * width] = (
                <int32_t>(weight_of(&summary, row) * deviation_of(&summary, output, row) * step)
            )
    else:
        for row in range(summary.n_rows):
            table[row] = <int32_t>(
                weight_of(&summary, row) * (is_second_class(&summary, row) - share) * step
            )


cdef inline int32_t flag_positives(
    const Summary* summary, intp output, int32_t* table
) noexcept nogil:
    """Makes a row's value odd if its target is positive, and counts those. It costs a step."""
    cdef int32_t count = 0, is_positive
    cdef intp row
    for row in range(summary.n_rows):
        is_positive = summary.values[output * summary.stride + row] > 0
        table[row], count = (table[row] & ~1) | is_positive, count + is_positive
    return count


cdef inline void balance(int32_t* table, intp n, intp width) noexcept nogil:
    """Makes the sum zero, as it truly is, so that S is as accurate from one end as the other."""
    cdef int32_t total = 0, sign
    cdef intp row
    for row in range(n):
        total += table[row * width]
    sign = 1 if total > 0 else -1
    for row in range(min(sign * total, n)):
        table[row * width] -= sign


cdef inline int32_t* round_weights(
    Worker* worker, const Summary* summary, double step, int32_t* total
) except NULL nogil:
    cdef int32_t* table = take_table(worker, summary.node, 1)
    cdef int32_t running = 0
    cdef intp row
    for row in range(summary.n_rows):
        table[row] = <int32_t>(weight_of(summary, row) * step)
        running += table[row]
    total[0] = running
    return table


cdef inline int prepare_channels(
    Worker* worker, const Summary* summary, ListScreen* tables, Screen* screen, bint by_class
) except -1 nogil:
    """Fills `tables`, and sets the screen's unit and slack.

    Two classes under Gini are one channel of deviations, unless the tables must go `by_class`.

    Take three rows of equal weight with deviations -1, 0.25 and 0.75, and a step of 10 to the unit.
    The table holds -10, 2 and 7. After two rows the screen has S = -8 where -7.5 is true, within
    the error of 3 steps, and bounds the term by 1.001 * (8^2 + 1000 * 3^2) / (2 * 1). Times the
    weight, over 10^2, that is a gain. With the real step of about 2^30, the error all but vanishes.
    """
    cdef intp n = summary.n_rows, n_channels = count_channels(summary), output, slot, row
    cdef bint has_deviations = summary.values or (n_channels == 1 and not by_class)
    cdef bint rounds_weights = summary.weights and not summary.problem.store.weights_are_whole
    cdef double weight = summary.totals[WEIGHT], weight_step = 1, step, error
    cdef double squared_error = 0, error_in_gain = 0
    cdef Channel* channels = <Channel*>take(worker, summary.width, sizeof(Channel))
    cdef const int32_t* slot_of_class = summary.slot_of_class
    cdef int32_t* table = NULL
    cdef bint shares_tables = summary.criterion.loss == SQUARED_ERROR and summary.n_outputs > 1
    cdef intp width = OUTPUTS_PER_TABLE if shares_tables else 1
    tables[0] = ListScreen(
        n_rows=n, n_channels=n_channels, is_deviance=screens_deviances(summary),
        shares_tables=shares_tables, channels=channels, weights=NULL, total_weight=n,
        rounding=ABOVE_NO_CUT, factors=NULL, n_positive=0, running=NULL, bands=NULL, ranks=NULL,
        share_above=0,
    )
    if summary.weights:
        weight_step = WEIGHT_STEP
        tables.weights = round_weights(worker, summary, weight_step, &tables.total_weight)
    if summary.values:  # by Cauchy-Schwarz, the root bounds the sum of absolute deviations
        step = FIXED_POINT / sqrt(weight * summary.most_squares)
    else:
        step = FIXED_POINT / weight if has_deviations else weight_step
    for output in range(summary.n_outputs):
        if (output & (width - 1)) == 0:  # the width is a power of two
            table = take_table(worker, summary.node, width)
        else:
            table += 1
        if has_deviations:
            round_deviations(summary[0], output, step, table, width)
            channels[output] = Channel(table=table, label=-1, mean=0, error=2 * n)
            if tables.is_deviance:
                channels[output].mean = mean_of(summary, output) * step / weight_step
                tables.n_positive = flag_positives(summary, output, table)
            elif n < BALANCE_FROM or summary.weights:
                squared_error += <double>n * n
            else:
                balance(table, n, width)
                error_in_gain += BALANCED_ERROR
            continue
        if by_class and summary.width - CHANNELS == summary.problem.store.n_classes:
            table = <int32_t*>summary.labels  # every class is present, so its label is its slot
        else:
            for row in range(n):
                table[row] = slot_of_class[summary.labels[output * summary.stride + row]] - CHANNELS
        for slot in range(summary.first_slot[output], summary.first_slot[output + 1]):
            error = ROUNDING_OF_COUNTS * summary.totals[slot] * step + (n if rounds_weights else 0)
            channels[slot - CHANNELS] = Channel(
                table=table, label=slot - CHANNELS, mean=summary.totals[slot] / weight, error=error
            )
            squared_error += error * error
    if tables.is_deviance:  # that screen allows for each channel's error itself
        screen.unit = screen_unit(summary) / step
        return 0
    screen.unit = (1 + 1 / ERROR_WEIGHT) * screen_unit(summary) * weight * (weight_step / step) ** 2
    screen.slack = ERROR_WEIGHT * error_in_gain * screen.unit
    tables.rounding += ERROR_WEIGHT * squared_error
    return 0
