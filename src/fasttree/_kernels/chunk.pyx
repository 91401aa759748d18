"""The records that each task writes, and their joining into one tree."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free
from libc.string cimport memcpy

from .nodes cimport LevelRecord
from .worker cimport Team, Worker, dismiss, run_jobs, take

cdef enum:
    NODES_A_JOB = 1 << 15


cdef struct Piece:
    const Records* source
    intp offset, first, end


cdef struct Joining:
    Records* whole
    Piece* pieces
    size_t value_size


cdef class Chunk:
    """Consecutive nodes in pre-order, with ids that count from the chunk's first."""

    def __init__(self, intp index, tuple order):
        self.records.index, self.order = index, order

    def __dealloc__(self):
        free(self.records.nodes.data)
        free(self.records.values.data)
        free(self.records.levels.data)
        free(self.records.links.data)


@cython.internal
cdef class Memory:
    """Owns a pile's bytes, so that NumPy can view them without a copy."""

    cdef Pile pile

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.pile.data, self.pile.size, False, flags)

    def __dealloc__(self):
        free(self.pile.data)


cdef detach(Pile* pile):
    cdef Memory memory = Memory()
    resize(pile, pile.size)
    memory.pile, pile[0] = pile[0], Pile(NULL, 0, 0)
    return memoryview(memory)


cdef int resize(Pile* pile, size_t size) except -1:
    pile[0] = Pile(<char*>reallocate(pile.data, size), size, size)
    return 0


cdef int copy_piece(Worker* worker, void* context, intp index) except -1 nogil:
    cdef Joining* joining = <Joining*>context
    cdef Piece piece = joining.pieces[index]
    cdef const NodeRecord* source = <NodeRecord*>piece.source.nodes.data
    cdef NodeRecord* target = <NodeRecord*>joining.whole.nodes.data + piece.offset
    cdef intp node
    for node in range(piece.first, piece.end):
        target[node] = source[node]
        target[node].parent += piece.offset
    memcpy(
        joining.whole.values.data + (piece.offset + piece.first) * joining.value_size,
        piece.source.values.data + piece.first * joining.value_size,
        (piece.end - piece.first) * joining.value_size,
    )
    return 0


def join_chunks(list chunks, size_t value_size, Team team):
    """Appends the other chunks to the root's, and returns its nodes, values and levels."""
    cdef Chunk chunk, first = chunks[0]
    cdef Records* whole = &first.records
    cdef Worker worker
    cdef intp n_nodes = 0, n_pieces = 0, offset, count, start, i
    cdef Link link
    cdef LevelRecord* levels
    cdef NodeRecord* nodes
    cdef Joining joining = Joining(whole, NULL, value_size)
    offsets = {}
    chunks = sorted(chunks, key=lambda chunk: chunk.order)
    for chunk in chunks:
        offsets[chunk.records.index] = n_nodes
        n_nodes += chunk.records.nodes.size // sizeof(NodeRecord)
    resize(&whole.nodes, n_nodes * sizeof(NodeRecord))
    resize(&whole.values, n_nodes * value_size)
    team.enlist(&worker)
    try:
        joining.pieces = <Piece*>take(
            &worker, (n_nodes // NODES_A_JOB + len(chunks)) * sizeof(Piece)
        )
        for chunk in chunks[1:]:
            count = chunk.records.nodes.size // sizeof(NodeRecord)
            offset = offsets[chunk.records.index]
            for start in range(0, count, NODES_A_JOB):
                joining.pieces[n_pieces] = Piece(
                    &chunk.records, offset, start, min(start + NODES_A_JOB, count)
                )
                n_pieces += 1
        with nogil:
            run_jobs(&worker, copy_piece, &joining, n_pieces, 8 * n_nodes)
    finally:
        dismiss(&worker)

    nodes = <NodeRecord*>whole.nodes.data
    for chunk in chunks[1:]:
        offset = offsets[chunk.records.index]
        for i in range(<intp>(chunk.records.links.size // sizeof(Link))):
            link = (<Link*>chunk.records.links.data)[i]
            nodes[offset + link.node].parent = offsets[link.parent_chunk] + link.parent
            deduct_cost(nodes + nodes[offset + link.node].parent, link.cost, link.parent_cost)
        levels = <LevelRecord*>extend(&whole.levels, chunk.records.levels.size)
        for i in range(<intp>(chunk.records.levels.size // sizeof(LevelRecord))):
            levels[i] = (<LevelRecord*>chunk.records.levels.data)[i]
            levels[i].node += offset
    return [detach(&whole.nodes), detach(&whole.values), detach(&whole.levels)]
