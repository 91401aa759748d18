# The records that each task writes, and their joining into one tree.
#
# A task grows nodes that are consecutive in pre-order, so its *fragment* is a run of the final
# tree, and joining is copying. Only a node whose parent lies in another fragment needs mending.

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from libc.stdlib cimport free
from libc.string cimport memcpy

from fasttree._kernels.runtime.records cimport LevelRecord, NodeRecord, stored_gain
from fasttree._kernels.runtime.scratch cimport reallocate, take
from fasttree._kernels.runtime.worker cimport Team, Worker, dismiss, intp, run_jobs

cdef enum:
    SMALLEST_PILE = 4096  # bytes
    WORK_PER_RECORD = 8  # in cells
    SHUFFLED = -1  # the index of a bush's records, which are not in pre-order


cdef struct Pile:  # a growing array
    char* data
    size_t size, room  # in bytes


cdef struct Orphan:  # a node whose parent's record is in another fragment
    intp node, parent, parent_fragment
    double cost, parent_cost


cdef struct Records:  # of a fragment, with ids that count from its first node
    intp index  # or SHUFFLED
    Pile nodes, values, levels, orphans
    Pile shuffled  # of a bush: a `Shuffled` for each node


cdef struct Shuffled:
    double cost  # as a share of the root's
    int32_t branch, size  # that leads to it from its parent; of its subtree, in nodes


cdef struct Piece:  # of a fragment, which one job copies
    const Records* source
    intp offset, first, end


cdef struct Joining:
    Records* whole
    Piece* pieces
    intp n_pieces
    size_t value_size


cdef inline Pile empty_pile() noexcept nogil:
    return Pile(data=NULL, size=0, room=0)


cdef inline void* extend(Pile* pile, intp count, size_t item_size) except NULL nogil:
    """Appends uninitialised items. Pointers into the pile may dangle afterwards."""
    cdef size_t size = count * item_size, room
    if pile.size + size >= pile.room:
        room = 2 * pile.size + size + SMALLEST_PILE
        pile.data = <char*>reallocate(pile.data, room)
        pile.room = room
    pile.size += size
    return pile.data + pile.size - size


cdef inline intp count_nodes(const Records* records) noexcept nogil:
    return records.nodes.size // sizeof(NodeRecord)


cdef void free_records(Records* records) noexcept nogil:
    free(records.nodes.data)
    free(records.values.data)
    free(records.levels.data)
    free(records.orphans.data)
    free(records.shuffled.data)


cdef inline void deduct_cost(NodeRecord* parent, double cost, double parent_cost) noexcept nogil:
    """A split's gain starts as its cost, and each child takes its own away."""
    if parent_cost:
        parent.gain = stored_gain(parent.gain - cost, parent_cost)


@cython.internal
cdef class Fragment:
    """Owns a task's records. Fragments in order of `place` are in pre-order."""

    cdef Records records
    cdef readonly tuple place

    def __init__(self, intp index, tuple place):
        self.records.index, self.place = index, place

    def __dealloc__(self):
        free_records(&self.records)


@cython.internal
cdef class Memory:
    """Owns a pile's bytes, so that NumPy can view them without a copy."""

    cdef Pile pile

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.pile.data, self.pile.size, False, flags)

    def __dealloc__(self):
        free(self.pile.data)


cdef int resize(Pile* pile, size_t size) except -1:
    pile[0] = Pile(data=<char*>reallocate(pile.data, size), size=size, room=size)
    return 0


cdef Memory detach(Pile* pile):
    cdef Memory memory = Memory()
    resize(pile, pile.size)
    memory.pile, pile[0] = pile[0], empty_pile()
    return memory


cdef tuple detach_records(Records* records):
    """Hands over the bytes of the nodes, their values and the levels."""
    return detach(&records.nodes), detach(&records.values), detach(&records.levels)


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


cdef int copy_pieces(Worker* worker, void* context, intp _) except -1 nogil:
    cdef Joining* joining = <Joining*>context
    cdef intp work = WORK_PER_RECORD * count_nodes(joining.whole)
    return run_jobs(worker, copy_piece, context, joining.n_pieces, work)


cdef int join_fragments(list fragments, size_t value_size, Team team) except -1:
    """Appends the other fragments' records to the first's."""
    cdef Fragment fragment
    cdef Records* whole = &(<Fragment>fragments[0]).records
    cdef intp n_nodes = count_nodes(whole), count, start
    others = sorted(fragments[1:], key=lambda fragment: fragment.place)
    offsets = {whole.index: 0}
    for fragment in others:
        offsets[fragment.records.index] = n_nodes
        n_nodes += count_nodes(&fragment.records)
    resize(&whole.nodes, n_nodes * sizeof(NodeRecord))
    resize(&whole.values, n_nodes * value_size)

    cdef Worker memory
    cdef Joining joining = Joining(whole=whole, pieces=NULL, n_pieces=0, value_size=value_size)
    team.enlist(&memory)
    try:
        count = n_nodes // NODES_PER_JOB + len(others)
        joining.pieces = <Piece*>take(&memory, count, sizeof(Piece))
        for fragment in others:
            count = count_nodes(&fragment.records)
            for start in range(0, count, NODES_PER_JOB):
                joining.pieces[joining.n_pieces] = Piece(
                    source=&fragment.records, offset=offsets[fragment.records.index], first=start,
                    end=min(start + NODES_PER_JOB, count),
                )
                joining.n_pieces += 1
        team.run_job(copy_pieces, &joining)
    finally:
        dismiss(&memory)
    for fragment in others:
        mend_fragment(whole, &fragment.records, offsets)
    return 0


cdef int mend_fragment(Records* whole, const Records* part, dict offsets) except -1:
    """Gives a copied fragment's orphans their parents, and appends its levels."""
    cdef NodeRecord* nodes = <NodeRecord*>whole.nodes.data
    cdef intp offset = offsets[part.index], n_levels = part.levels.size // sizeof(LevelRecord), i
    cdef Orphan orphan
    for i in range(<intp>(part.orphans.size // sizeof(Orphan))):
        orphan = (<Orphan*>part.orphans.data)[i]
        nodes[offset + orphan.node].parent = offsets[orphan.parent_fragment] + orphan.parent
        deduct_cost(nodes + nodes[offset + orphan.node].parent, orphan.cost, orphan.parent_cost)
    cdef LevelRecord* levels = <LevelRecord*>extend(&whole.levels, n_levels, sizeof(LevelRecord))
    for i in range(n_levels):
        levels[i] = (<LevelRecord*>part.levels.data)[i]
        levels[i].node += offset
    return 0
