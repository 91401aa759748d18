"""Dense float columns as the kernels read them: in place, in any memory order."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free
from libc.string cimport strcmp


cdef class Columns:
    """Borrows a 2-D array, or a list of equally long 1-D arrays, of float32 or float64."""

    def __cinit__(self, data):
        cdef bint is_list = isinstance(data, list)
        cdef Py_buffer* view = NULL
        cdef Py_ssize_t feature, offset = 0
        self.n_features = len(data) if is_list else data.shape[1]
        self.columns = <Column*>calloc(self.n_features + 1, sizeof(Column))
        self.buffers = <Py_buffer*>calloc(self.n_features + 1 if is_list else 1, sizeof(Py_buffer))
        if self.columns == NULL or self.buffers == NULL:
            raise MemoryError()
        if not is_list:
            view = self.borrow(data, 2)
        for feature in range(self.n_features):
            if is_list:
                view = self.borrow(data[feature], 1)
            else:
                offset = feature * view.strides[1]
            self.columns[feature].data = <const char*>view.buf + offset
            self.columns[feature].stride = view.strides[0]
            self.columns[feature].is_double = view.itemsize == sizeof(double)

    cdef Py_buffer* borrow(self, array, int ndim) except NULL:
        cdef Py_buffer* view = &self.buffers[self.n_buffers]
        PyObject_GetBuffer(array, view, PyBUF_RECORDS_RO)
        self.n_buffers += 1
        # NumPy prefixes the format of unaligned and byte-swapped arrays.
        if view.ndim != ndim or (strcmp(view.format, "f") and strcmp(view.format, "d")):
            raise TypeError("Columns must be aligned, native float32 or float64 arrays.")
        if self.n_buffers > 1 and view.shape[0] != self.n_rows:
            raise ValueError("Columns must be equally long.")
        self.n_rows = view.shape[0]
        return view

    def __dealloc__(self):
        cdef Py_ssize_t index
        for index in range(self.n_buffers):
            PyBuffer_Release(&self.buffers[index])
        free(self.buffers)
        free(self.columns)
