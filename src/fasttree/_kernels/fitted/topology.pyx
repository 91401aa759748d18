"""Sweeps over a tree's `parents` array.

A parent precedes its children, so a forward loop works from the root down and a backward loop
from the leaves up, with no stack.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np


def depths(const int32_t[::1] parents):
    """Returns each node's distance from the root."""
    result = np.zeros(parents.shape[0], np.int32)
    cdef int32_t[::1] depth = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(1, parents.shape[0]):
            depth[node] = depth[parents[node]] + 1
    return result


def child_starts(const int32_t[::1] parents):
    """Returns the running total, from 0, of the nodes' numbers of children."""
    result = np.zeros(parents.shape[0] + 1, np.int32)
    cdef int32_t[::1] starts = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(1, parents.shape[0]):
            starts[parents[node] + 1] += 1
    return np.cumsum(result, out=result)


def child_ids(const int32_t[::1] parents, starts):
    """Returns all nodes but the root, stably sorted by parent."""
    result = np.empty(parents.shape[0] - 1, np.int32)
    cdef int32_t[::1] ids = result, places = starts.copy()
    cdef Py_ssize_t node
    with nogil:
        for node in range(1, parents.shape[0]):
            ids[places[parents[node]]] = node
            places[parents[node]] += 1
    return result


def preorder(const int32_t[::1] parents):
    """Returns the nodes in depth-first order, each before its children."""
    result = np.zeros(parents.shape[0], np.int32)
    cdef int32_t[::1] order = result
    cdef int32_t[::1] sizes = np.ones_like(result), places = np.ones_like(result)
    cdef Py_ssize_t node
    cdef int32_t place
    with nogil:
        for node in range(parents.shape[0] - 1, 0, -1):
            sizes[parents[node]] += sizes[node]
        for node in range(1, parents.shape[0]):
            # `places` holds where each node's next child goes.
            place = places[parents[node]]
            places[parents[node]] += sizes[node]
            places[node] = place + 1
            order[place] = node
    return result


def reachable(const int32_t[::1] parents, splits):
    """Returns the mask of the splits whose ancestors are all splits."""
    result = splits.copy()
    cdef uint8_t[::1] kept = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(1, parents.shape[0]):
            kept[node] &= kept[parents[node]]
    return result


def ancestors(const int32_t[::1] parents, const uint8_t[::1] marked):
    """Returns the mask of the nodes that have a marked node below them."""
    result = np.zeros(parents.shape[0], bool)
    cdef uint8_t[::1] is_above = result
    cdef Py_ssize_t node
    with nogil:
        for node in range(parents.shape[0] - 1, 0, -1):
            is_above[parents[node]] |= is_above[node] | marked[node]
    return result


def trace_lineages(
    const int32_t[::1] parents, const Py_ssize_t[::1] ends, const int64_t[::1] starts,
    int32_t[::1] visited
):
    """Writes the path from the root to each of `ends` into `visited`, at its place in `starts`."""
    cdef Py_ssize_t row, node
    cdef int64_t place
    with nogil:
        for row in range(ends.shape[0]):
            node = ends[row]
            for place in range(starts[row + 1] - 1, starts[row] - 1, -1):
                visited[place] = node
                node = parents[node]
