from .nodes cimport NodeRecord
from .worker cimport intp, reallocate


cdef struct Pile:  # a growing array
    char* data
    size_t size, room  # in bytes


cdef struct Link:  # from a node to its parent in another chunk
    intp node, parent, parent_chunk
    double cost, parent_cost


cdef struct Records:
    intp index
    Pile nodes, values, levels, links


cdef class Chunk:
    cdef Records records
    cdef readonly tuple order


cdef inline void* extend(Pile* pile, size_t size) except NULL nogil:
    """Appends uninitialised bytes. Pointers into the pile may dangle afterwards."""
    if pile.size + size >= pile.room:
        pile.data = <char*>reallocate(pile.data, 2 * pile.size + size + 4096)
        pile.room = 2 * pile.size + size + 4096
    pile.size += size
    return pile.data + pile.size - size


cdef inline void deduct_cost(NodeRecord* parent, double cost, double parent_cost) noexcept nogil:
    """A split's gain starts as its cost, and each child takes its own away."""
    parent.gain = parent.gain - cost if parent.gain - cost > 1e-12 * parent_cost else 0
