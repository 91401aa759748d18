# A node's sums by group of rows: by bin, by level, or by side of a random cut.
#
# From criteria/losses.pxi: SQUARED_ERROR
# From criteria/sides.pxi: ANY_SHAPE, CHANNELS, FIXED_WIDTH, NO_CHANNELS, ONE_POISSON,
#     ONE_SQUARED_ERROR, ROWS, Shape, TWO_CLASSES, WEIGHT, add_row, add_sums, width_of
# From criteria/summary.pxi: Summary, deviation_of, weight_of

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memset

from fasttree._kernels.runtime.counts cimport add_count, count_in
from fasttree._kernels.runtime.worker cimport intp

cdef enum:
    WEIGHT_BITS = 32
    N_COUNT_TABLES = 4
    COUNTS_PER_TABLE = 1024
    GROUPS_APART_UP_TO = 64  # with more, successive rows seldom share one

ctypedef fused code_t:
    uint8_t
    uint16_t
    int32_t


cdef void sum_groups(
    const Summary* given, const code_t* groups, intp step, intp n_groups, double* sums
) noexcept nogil:
    """Writes a side's sums for each group. The group of a row is `groups[step * row]`."""
    cdef Summary summary = given[0]  # a copy, which the stores below cannot alias
    memset(sums, 0, n_groups * summary.width * sizeof(double))
    if summary.labels and summary.weights == NULL:
        count_by_group(&summary, groups, step, n_groups, sums, NULL)
    elif summary.labels and summary.problem.store.weights_are_whole:
        count_by_group(&summary, groups, step, n_groups, sums, summary.weights)
    elif summary.shape == ONE_SQUARED_ERROR and n_groups <= GROUPS_APART_UP_TO and (
        summary.n_rows >= SUMS_APART_FROM * n_groups
    ):
        add_apart(&summary, groups, step, n_groups, sums)
    elif summary.shape == ONE_SQUARED_ERROR:
        add_by_group(&summary, groups, step, sums, ONE_SQUARED_ERROR)
    elif summary.shape == ONE_POISSON:
        add_by_group(&summary, groups, step, sums, ONE_POISSON)
    elif summary.shape == TWO_CLASSES:
        add_by_group(&summary, groups, step, sums, TWO_CLASSES)
    elif summary.criterion.loss == SQUARED_ERROR:
        add_by_output(&summary, groups, step, sums)
    else:
        add_by_group(&summary, groups, step, sums, ANY_SHAPE)


cdef inline uint64_t count_of(const double* weights, intp row) noexcept nogil:
    """A row and its whole weight, as the two halves of one number."""
    return (1ULL << WEIGHT_BITS) + (<int64_t>weights[row] if weights else 1)


cdef inline void count_by_group(
    const Summary* summary, const code_t* groups, intp step, intp n_groups, double* sums,
    const double* weights
) noexcept nogil:
    """Classes with no weights, or whole ones, need just one addition of integers a row."""
    cdef intp n_classes = summary.problem.store.n_classes, size = n_groups * n_classes
    cdef intp width = summary.width, row, slot, group, i
    cdef uint64_t counts[N_COUNT_TABLES * COUNTS_PER_TABLE]
    cdef uint64_t total, count
    if summary.n_outputs == 1 and size <= COUNTS_PER_TABLE and (
        summary.n_rows >= COUNTS_APART_FROM * size
    ):
        # Successive rows use different tables, or each would wait for the last one's count.
        memset(counts, 0, N_COUNT_TABLES * size * sizeof(uint64_t))
        for row in range(summary.n_rows):
            i = groups[step * row] * n_classes + summary.labels[row]
            counts[N_COUNT_TABLES * i + <size_t>row % N_COUNT_TABLES] += count_of(weights, row)
        for group in range(n_groups):
            for slot in range(CHANNELS, width):
                i = N_COUNT_TABLES * (group * n_classes + summary.class_of_slot[slot])
                for i in range(i, i + N_COUNT_TABLES):
                    add_count(sums + group * width + slot, counts[i])
    else:
        for i in range(summary.n_outputs):
            for row in range(summary.n_rows):
                slot = summary.slot_of_class[summary.labels[i * summary.stride + row]]
                add_count(sums + groups[step * row] * width + slot, count_of(weights, row))
    for group in range(n_groups):
        total = 0
        for slot in range(CHANNELS, width):
            count = count_in(sums + slot)
            total += count if slot < summary.first_slot[1] else 0
            sums[slot] = <int32_t>count * summary.weight_scale
        sums[ROWS] = <int32_t>(total >> WEIGHT_BITS)
        sums[WEIGHT] = <int32_t>total * summary.weight_scale
        sums += width


cdef inline void add_apart(
    const Summary* summary, const code_t* groups, intp step, intp n_groups, double* sums
) noexcept nogil:
    """Sums one squared error. Successive rows use different tables, as in `count_by_group`."""
    cdef double tables[GROUPS_APART_UP_TO * N_COUNT_TABLES][FIXED_WIDTH]
    cdef double own[FIXED_WIDTH]
    cdef intp row, i, width = width_of(summary, ONE_SQUARED_ERROR)
    memset(tables, 0, n_groups * N_COUNT_TABLES * sizeof(own))
    for row in range(summary.n_rows):
        for i in range(FIXED_WIDTH):
            own[i] = -0.0
        add_row(summary, row, own, ONE_SQUARED_ERROR)
        i = N_COUNT_TABLES * groups[step * row] + <size_t>row % N_COUNT_TABLES
        add_sums(FIXED_WIDTH, own, tables[i])
    for i in range(n_groups * N_COUNT_TABLES):
        add_sums(width, tables[i], sums + <size_t>i // N_COUNT_TABLES * width)


cdef inline void add_by_output(
    const Summary* summary, const code_t* groups, intp step, double* sums
) noexcept nogil:
    """Sums several squared errors an output at a time, so that its centre stays in a register."""
    cdef Summary one = summary[0]
    cdef double centre, residual
    cdef intp output, row
    one.centre, one.residual = &centre, &residual
    add_by_group(summary, groups, step, sums, NO_CHANNELS)
    for output in range(summary.n_outputs):
        centre, residual = summary.centre[output], summary.residual[output]
        one.values = summary.values + output * summary.stride
        for row in range(summary.n_rows):
            sums[groups[step * row] * summary.width + CHANNELS + output] += (
                weight_of(&one, row) * deviation_of(&one, 0, row)
            )


cdef inline void add_by_group(
    const Summary* summary, const code_t* groups, intp step, double* sums, Shape shape
) noexcept nogil:
    cdef double own[FIXED_WIDTH]
    cdef intp row, i, width = width_of(summary, shape)
    for row in range(summary.n_rows):
        if shape == ANY_SHAPE:
            add_row(summary, row, sums + groups[step * row] * summary.width, shape)
        else:  # by way of registers, so that neighbouring sums are added as a vector
            for i in range(width):
                own[i] = -0.0  # adding to it changes nothing, so the compiler drops the addition
            add_row(summary, row, own, shape)
            add_sums(width, own, sums + groups[step * row] * summary.width)
