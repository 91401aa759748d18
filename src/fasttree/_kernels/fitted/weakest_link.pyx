"""The order in which a grown tree's splits are worth keeping.

Weakest-link pruning removes *links*: connected groups of splits that collapse together. A link's
alpha is the cost that its splits remove for each leaf that they add. From the leaves up, each split
starts a link and absorbs the strongest link below it for as long as that would outlast it. Every
link is absorbed at most once, and the links of a subtree wait in a skew heap, so the whole order
takes O(n log n).
"""

from libc.stdint cimport int32_t, uint8_t

from ..runtime.heap cimport HeapEntry, heap_pop, heap_push
from ..runtime.records cimport NodeRecord, best_first_key, gains_enough, stored_gain

import numpy as np

cdef enum:
    EMPTY = -1


cdef struct Link:  # named after its top split
    double alpha
    double decrease
    int32_t n_leaves_added  # 0 at leaves and once absorbed
    int32_t left  # its children in the heap; the strongest link is on top
    int32_t right


cdef int32_t meld(Link* links, int32_t first, int32_t second) noexcept nogil:
    """Merges two skew heaps."""
    cdef int32_t top = EMPTY
    cdef int32_t* hole = &top
    while first != EMPTY and second != EMPTY:
        if links[first].alpha < links[second].alpha:
            first, second = second, first
        hole[0] = first
        hole = &links[first].left
        links[first].right, first = links[first].left, links[first].right
    hole[0] = second if first == EMPTY else first
    return top


cdef void absorb(Link* links, Link* link, double tie) noexcept nogil:
    """Grows a link from the heap at its `left`, and so becomes the top of that heap."""
    cdef Link* strongest
    link.alpha = link.decrease / link.n_leaves_added
    while link.left != EMPTY and links[link.left].alpha >= link.alpha * (1 - tie):
        strongest = &links[link.left]
        link.decrease += strongest.decrease
        link.n_leaves_added += strongest.n_leaves_added
        link.alpha = link.decrease / link.n_leaves_added
        link.left = meld(links, strongest.left, strongest.right)
        strongest.n_leaves_added = 0


cdef class Links:
    """The links among the splits in a mask, which holds the ancestors of all that it holds."""

    cdef const int32_t[::1] parents
    cdef uint8_t[::1] memory
    cdef Link* links
    cdef double tie  # alphas this close, relatively, are equal

    def __cinit__(
        self, const int32_t[::1] parents, const double[::1] decreases, const uint8_t[::1] splits,
        double tie
    ):
        self.parents, self.tie = parents, tie
        self.memory = np.empty(parents.shape[0] * sizeof(Link), np.uint8)
        self.links = <Link*>&self.memory[0]
        cdef Link* links = self.links
        cdef Link* above
        cdef Py_ssize_t node
        with nogil:
            for node in range(parents.shape[0]):
                links[node] = Link(
                    alpha=0, decrease=decreases[node], n_leaves_added=-splits[node], left=EMPTY,
                    right=EMPTY,
                )
            for node in range(parents.shape[0] - 1, 0, -1):
                above = &links[parents[node]]
                above.n_leaves_added += splits[parents[node]]
                if splits[node]:
                    absorb(links, &links[node], tie)
                    above.left = meld(links, above.left, node)
            if splits[0]:
                absorb(links, links, tie)

    def collapses(self):
        """Returns the alpha and the decrease of each link, in order of id."""
        result = np.empty((2, self.parents.shape[0]))
        cdef double[:, ::1] found = result
        cdef Py_ssize_t node, n_found = 0
        with nogil:
            for node in range(self.parents.shape[0]):
                found[0, n_found] = self.links[node].alpha
                found[1, n_found] = self.links[node].decrease
                n_found += self.links[node].n_leaves_added > 0
        return result[0, :n_found], result[1, :n_found]

    def collapse_alphas(self):
        """Returns the least alpha that removes each split, less the allowance for rounding."""
        result = np.empty(self.parents.shape[0])
        cdef double[::1] alphas = result
        cdef Py_ssize_t node
        with nogil:
            alphas[0] = self.links[0].alpha * (1 - self.tie)
            for node in range(1, self.parents.shape[0]):
                alphas[node] = min(
                    self.links[node].alpha * (1 - self.tie), alphas[self.parents[node]]
                )
        return result


def gaining_enough(const NodeRecord[::1] nodes, double min_impurity_decrease):
    """Returns the mask of the nodes whose gain growth would accept."""
    result = np.empty(nodes.shape[0], bool)
    cdef uint8_t[::1] enough = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(nodes.shape[0]):
            enough[node] = gains_enough(nodes[node].gain, nodes[0].impurity, min_impurity_decrease)
    return result


def gains_from_costs(const int32_t[::1] parents, const double[::1] costs):
    """Returns each node's gain as growth would store it, given the costs of all the nodes."""
    result = np.zeros(parents.shape[0])
    cdef double[::1] gains = result, below = np.zeros(parents.shape[0])
    cdef uint8_t[::1] is_split = np.zeros(parents.shape[0], np.uint8)
    cdef Py_ssize_t node
    with nogil:
        for node in range(parents.shape[0] - 1, -1, -1):
            if is_split[node] and costs[0] > 0:
                gains[node] = stored_gain(costs[node] - below[node], costs[node]) / costs[0]
            if node > 0:
                below[parents[node]] += costs[node]
                is_split[parents[node]] = True
    return result


def best_first(
    const NodeRecord[::1] nodes,
    const int32_t[::1] child_starts,
    const int32_t[::1] child_ids,
    const uint8_t[::1] allowed,
    Py_ssize_t max_leaves,
):
    """Replays best-first growth. Returns the splits made, and the nodes in order of creation."""
    made, created = np.zeros(nodes.shape[0], bool), np.zeros(nodes.shape[0], np.int32)
    cdef uint8_t[::1] splits = made
    cdef int32_t[::1] order = created
    cdef uint8_t[::1] memory = np.empty((max_leaves + 1) * sizeof(HeapEntry), np.uint8)
    cdef HeapEntry* heap = <HeapEntry*>&memory[0]
    cdef Py_ssize_t n_open = allowed[0], n_created = 1, n_leaves = 1, node, child, place
    with nogil:
        heap[0] = HeapEntry(0, 0)
        while n_open:
            node = order[heap_pop(heap, n_open).id]
            n_open -= 1
            n_leaves += child_starts[node + 1] - child_starts[node] - 1
            if n_leaves > max_leaves:
                break
            splits[node] = True
            for place in range(child_starts[node], child_starts[node + 1]):
                child = order[n_created] = child_ids[place]
                if allowed[child]:
                    heap_push(heap, n_open, HeapEntry(best_first_key(nodes[child].gain), n_created))
                    n_open += 1
                n_created += 1
    return made, created[:n_created]
