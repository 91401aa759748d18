# Appends a bush's records, which were written as its batches came, to a fragment in pre-order.
#
# From growth/fragments.pxi: Records, Shuffled, count_nodes, deduct_cost, extend
# From growth/recording.pxi: record_of, settle_with_parent

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.records cimport LevelRecord, NodeRecord
from fasttree._kernels.runtime.scratch cimport take_int32s, take_zeroed
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp


cdef int append_in_preorder(
    Worker* worker, Records* bush, const Node* top, intp width, Records* fragment
) except -1 nogil:
    """Empties the records of a binary subtree, in which parents come before their children.

    Each child's cost is taken from its parent's gain only here, so that the left one's always comes
    first, and rounds as it would without batches. A node's value has `width` numbers.
    """
    cdef const NodeRecord* given = record_of(bush, 0)
    cdef const double* given_values = <double*>bush.values.data
    cdef Shuffled* shuffled = <Shuffled*>bush.shuffled.data
    cdef intp n = count_nodes(bush), first = count_nodes(fragment), node, parent, place, skipped
    cdef NodeRecord* nodes = <NodeRecord*>extend(&fragment.nodes, n, sizeof(NodeRecord))
    cdef double* values = <double*>extend(&fragment.values, n * width, sizeof(double))
    cdef Scratch mark = worker.scratch
    cdef int32_t* places = take_int32s(worker, n)
    cdef int32_t* sources = take_int32s(worker, n)
    for node in range(n - 1, 0, -1):
        shuffled[given[node].parent].size += shuffled[node].size
    places[0] = sources[0] = 0
    for node in range(1, n):  # a right child comes after its parent and all its sibling's nodes
        parent = given[node].parent
        skipped = shuffled[node].branch * (shuffled[parent].size - 1 - shuffled[node].size)
        places[node] = places[parent] + 1 + skipped
        sources[places[node]] = node
    for place in range(n):
        node = sources[place]
        nodes[place] = given[node]
        if width <= 2:  # the commonest widths, in two moves without a loop
            values[place * width] = given_values[node * width]
            values[(place + 1) * width - 1] = given_values[(node + 1) * width - 1]
        else:
            memcpy(values + place * width, given_values + node * width, width * sizeof(double))
        if place:
            parent = given[node].parent
            nodes[place].parent = first + places[parent]
            deduct_cost(nodes + places[parent], shuffled[node].cost, shuffled[parent].cost)
    settle_with_parent(fragment, first, top, shuffled[0].cost)
    if bush.levels.size:
        append_levels(worker, bush, places, first, fragment)
    bush.nodes.size = bush.values.size = bush.levels.size = bush.shuffled.size = 0
    worker.scratch = mark
    return 0


cdef int append_levels(
    Worker* worker, const Records* bush, const int32_t* places, intp first, Records* fragment
) except -1 nogil:
    """Orders a bush's levels by their nodes' places, with a counting sort."""
    cdef const LevelRecord* given = <LevelRecord*>bush.levels.data
    cdef intp n = bush.levels.size // sizeof(LevelRecord), total = 0, place, i
    cdef LevelRecord* levels = <LevelRecord*>extend(&fragment.levels, n, sizeof(LevelRecord))
    cdef int32_t* starts = <int32_t*>take_zeroed(worker, count_nodes(bush), sizeof(int32_t))
    for i in range(n):
        starts[places[given[i].node]] += 1
    for place in range(count_nodes(bush)):
        starts[place], total = total, total + starts[place]
    for i in range(n):
        place = places[given[i].node]
        levels[starts[place]] = given[i]
        levels[starts[place]].node = first + place
        starts[place] += 1
    return 0
