# A binary min-heap in memory that the caller provides. Equal keys leave in order of id.

cdef struct HeapEntry:
    double key
    Py_ssize_t id


cdef inline bint precedes(HeapEntry a, HeapEntry b) noexcept nogil:
    return a.key < b.key or (a.key == b.key and a.id < b.id)


cdef inline void heap_push(HeapEntry* heap, Py_ssize_t size, HeapEntry entry) noexcept nogil:
    """Adds to a heap of `size` entries, which has room for one more."""
    while size > 0 and precedes(entry, heap[(size - 1) // 2]):
        heap[size] = heap[(size - 1) // 2]
        size = (size - 1) // 2
    heap[size] = entry


cdef inline HeapEntry heap_pop(HeapEntry* heap, Py_ssize_t size) noexcept nogil:
    """Removes the least of `size` entries."""
    cdef HeapEntry least = heap[0], last = heap[size - 1]
    cdef Py_ssize_t hole = 0, child = 1
    size -= 1
    while child < size:
        if child + 1 < size and precedes(heap[child + 1], heap[child]):
            child += 1
        if not precedes(heap[child], last):
            break
        heap[hole] = heap[child]
        hole, child = child, 2 * child + 1
    heap[hole] = last
    return least
