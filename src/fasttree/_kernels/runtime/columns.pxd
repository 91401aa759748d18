from cpython.buffer cimport Py_buffer
from libc.stdint cimport int32_t


cdef struct Column:
    const char* data
    Py_ssize_t stride  # in bytes; may be zero or negative
    bint is_double


cdef inline double value_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef const char* cell = column.data + row * column.stride
    return (<const double*>cell)[0] if column.is_double else (<const float*>cell)[0]


cdef inline void gather_spaced(
    Column column, const int32_t* rows, Py_ssize_t n, double* values, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t i
    if column.is_double:
        for i in range(n):
            values[i * step] = (<const double*>(column.data + rows[i] * column.stride))[0]
    else:
        for i in range(n):
            values[i * step] = (<const float*>(column.data + rows[i] * column.stride))[0]


cdef inline void gather(
    Column column, const int32_t* rows, Py_ssize_t n, double* values
) noexcept nogil:
    """Reads some rows' values, once: if another thread writes to X, a second look may differ."""
    gather_spaced(column, rows, n, values, 1)


cdef inline bint are_side_by_side(
    const Column* columns, const int32_t* features, Py_ssize_t count
) noexcept nogil:
    """Whether each row's values of some features follow one another in memory."""
    cdef Column first = columns[features[0]], other
    cdef Py_ssize_t i, size = sizeof(double) if first.is_double else sizeof(float)
    for i in range(1, count):
        other = columns[features[i]]
        if other.data != first.data + i * size or other.stride != first.stride or (
            other.is_double != first.is_double
        ):
            return False
    return True


cdef class Columns:
    cdef Column* columns
    cdef readonly Py_ssize_t n_rows, n_features
    cdef Py_buffer* buffers
    cdef Py_ssize_t n_buffers

    cdef Py_buffer* borrow(self, array, int ndim) except NULL
