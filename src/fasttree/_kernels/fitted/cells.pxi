# The layouts in which a walk reads a table. Each is a type, so each gets a walk of its own.
#
# From fitted/forks.pxi: Fork, MISSING_BITS, MISSING_MASK, Test, bit_of, feature_of

cdef enum:
    ROWS_AHEAD = 32  # how far ahead cells are prefetched
    SHORT_ROW_BYTES = 8 * CACHE_LINE  # a walk reads most lines of such a row


cdef struct FloatCells:
    const char* data
    Py_ssize_t row_stride
    Py_ssize_t feature_stride


cdef struct DoubleCells:
    const char* data
    Py_ssize_t row_stride
    Py_ssize_t feature_stride


cdef struct Mixed:
    const Column* columns


cdef struct Picked:
    const Column* columns
    const int32_t* rows


# In the next three, a row's cells are side by side, which saves a step a third of its work.

cdef struct FloatRows:
    const char* data
    Py_ssize_t row_stride


cdef struct DoubleRows:
    const char* data
    Py_ssize_t row_stride


cdef struct ProbeRows:
    const char* data
    Py_ssize_t row_stride


# A cell that makes the test of a mask an ordinary comparison, since no predictor can guess which
# kind of fork comes next. `x` is compared with those bits of the fork's test that are in `keeps`.
# A number keeps them all. A level has x = -1 and keeps the bits of -1 and its own bit of the mask.
# That leaves -1 if its branch is 0, a little less if it is 1, and +1 of a leaf's infinity.
cdef struct Probe:
    double x
    uint64_t keeps


cdef inline Probe probe_of(double x, bint is_masked) noexcept nogil:
    cdef Test minus_one
    minus_one.threshold = -1
    if is_masked:
        return Probe(x=minus_one.threshold, keeps=minus_one.bits | (<uint64_t>1 << bit_of(x)))
    return Probe(x=x, keeps=UINT64_MAX)


ctypedef fused CellLayout:
    FloatRows
    DoubleRows
    ProbeRows
    FloatCells
    DoubleCells
    Mixed
    Picked


cdef union Number:
    double wide
    float narrow


cdef Number ZERO  # static, so all its bytes are zero


cdef inline const char* cell_at(
    CellLayout cells, Py_ssize_t row, const Fork* fork, bint look_ahead
) noexcept nogil:
    """Where a row's value for a fork is. With `look_ahead`, a later row's may be prefetched."""
    cdef const char* cell
    cdef Py_ssize_t stride, feature = feature_of(fork)
    # Clearing the fork's low bits leaves four times its feature, which saves two shifts.
    cdef size_t quarters = fork.feature_and_missing & ~<uint32_t>MISSING_MASK
    if CellLayout is FloatRows:
        return cells.data + row * cells.row_stride + quarters * (sizeof(float) >> MISSING_BITS)
    elif CellLayout is DoubleRows:
        return cells.data + row * cells.row_stride + quarters * (sizeof(double) >> MISSING_BITS)
    elif CellLayout is ProbeRows:
        return cells.data + row * cells.row_stride + quarters * (sizeof(Probe) >> MISSING_BITS)
    elif CellLayout is Picked:
        return cells.columns[feature].data + cells.rows[row] * cells.columns[feature].stride
    else:
        if CellLayout is Mixed:
            stride = cells.columns[feature].stride
            cell = cells.columns[feature].data + row * stride
        else:
            stride = cells.row_stride
            cell = cells.data + row * stride + feature * cells.feature_stride
        if look_ahead:
            prefetch(cell + ROWS_AHEAD * stride)
        return cell


cdef inline double number_in(CellLayout cells, const char* cell, Py_ssize_t feature) noexcept nogil:
    cdef const void* choices[2]
    cdef bint is_double
    if CellLayout is FloatCells or CellLayout is FloatRows:
        return (<const float*>cell)[0]
    elif CellLayout is Mixed or CellLayout is Picked:
        # The column's type is as hard to guess as the feature, so add a zero of the other type.
        is_double = cells.columns[feature].is_double
        choices[0], choices[1] = &ZERO, cell
        return (<const double*>choices[is_double])[0] + (<const float*>choices[1 - is_double])[0]
    else:
        return (<const double*>cell)[0]


cdef inline void prefetch_all(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(n_bytes // CACHE_LINE):
        prefetch_far(<const char*>start + line * CACHE_LINE)


cdef inline void prefetch_rows(CellLayout cells, Py_ssize_t row, Py_ssize_t n_rows) noexcept nogil:
    """For the layouts that `cell_at` does not prefetch, if their rows are short."""
    if CellLayout is FloatRows or CellLayout is DoubleRows or CellLayout is ProbeRows:
        if cells.row_stride <= SHORT_ROW_BYTES:
            prefetch_all(cells.data + row * cells.row_stride, n_rows * cells.row_stride)
