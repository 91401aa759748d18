# Memory. `take_*` gives an uninitialised array from a worker's stack, which is freed by assigning
# an earlier copy of `worker.scratch`. `allocate` is for what must outlive that.
#
# Each array is taken by itself, so that the address sanitizer can see between any two.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from .worker cimport Worker, intp

cdef extern from *:
    """
    #if defined(__SANITIZE_ADDRESS__)
    #define FT_CHECKED_SCRATCH 1
    #else
    #define FT_CHECKED_SCRATCH 0
    #endif
    """
    # Under the address sanitizer each array is a block of its own, of exactly its size.
    const bint CHECKED_SCRATCH "FT_CHECKED_SCRATCH"

cdef enum:
    ALIGNMENT = 64


cdef void* allocate(intp count, size_t item_size) except NULL nogil
cdef void* reallocate(void* memory, size_t size) except NULL nogil
cdef void* take_from_next_block(Worker* worker, size_t size) except NULL nogil


cdef inline size_t round_up(size_t size, size_t step) noexcept nogil:
    return (size + step - 1) // step * step


cdef inline void* take(Worker* worker, intp count, size_t item_size) except NULL nogil:
    cdef char* memory = worker.scratch.top
    cdef size_t size = count * item_size
    if CHECKED_SCRATCH or size >= <size_t>(worker.scratch.end - memory):
        return take_from_next_block(worker, size)
    worker.scratch.top += round_up(size, ALIGNMENT)
    return memory


cdef inline void* take_zeroed(Worker* worker, intp count, size_t item_size) except NULL nogil:
    return memset(take(worker, count, item_size), 0, count * item_size)


cdef inline double* take_zeros(Worker* worker, intp count) except NULL nogil:
    return <double*>take_zeroed(worker, count, sizeof(double))


cdef inline double* take_doubles(Worker* worker, intp count) except NULL nogil:
    return <double*>take(worker, count, sizeof(double))


cdef inline float* take_floats(Worker* worker, intp count) except NULL nogil:
    return <float*>take(worker, count, sizeof(float))


cdef inline intp* take_intps(Worker* worker, intp count) except NULL nogil:
    return <intp*>take(worker, count, sizeof(intp))


cdef inline int32_t* take_int32s(Worker* worker, intp count) except NULL nogil:
    return <int32_t*>take(worker, count, sizeof(int32_t))


cdef inline int64_t* take_int64s(Worker* worker, intp count) except NULL nogil:
    return <int64_t*>take(worker, count, sizeof(int64_t))


cdef inline uint8_t* take_uint8s(Worker* worker, intp count) except NULL nogil:
    return <uint8_t*>take(worker, count, sizeof(uint8_t))


cdef inline uint16_t* take_uint16s(Worker* worker, intp count) except NULL nogil:
    return <uint16_t*>take(worker, count, sizeof(uint16_t))


cdef inline uint32_t* take_uint32s(Worker* worker, intp count) except NULL nogil:
    return <uint32_t*>take(worker, count, sizeof(uint32_t))


cdef inline uint64_t* take_uint64s(Worker* worker, intp count) except NULL nogil:
    return <uint64_t*>take(worker, count, sizeof(uint64_t))
