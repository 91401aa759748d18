from cpython.buffer cimport Py_buffer


cdef struct Column:
    const char* data
    Py_ssize_t stride  # in bytes; may be zero or negative
    bint is_double


cdef inline double value_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef const char* cell = column.data + row * column.stride
    return (<const double*>cell)[0] if column.is_double else (<const float*>cell)[0]


cdef class Columns:
    cdef Column* columns
    cdef readonly Py_ssize_t n_rows, n_features
    cdef Py_buffer* buffers
    cdef Py_ssize_t n_buffers

    cdef Py_buffer* borrow(self, array, int ndim) except NULL
