"""The held-out loss of every cut-back of a tree, from one walk of each row.

A split's *effect* is the change in loss when the rows in its node move on to its children, so
a cut-back's loss is the root's plus the effects of the splits that it keeps. Those sums cancel,
and ties between candidates must stay ties, so they carry twice the digits of a double.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, fmax
from libc.stdint cimport int32_t

import numpy as np

# Twice a double's digits leave about this much of the largest partial sum, where 0 is right.
cdef double RESIDUE = 1e-24

cdef enum:
    STEPS_BETWEEN_POLLS = 1 << 24  # for Ctrl-C


cdef inline void add(double* total, double term) noexcept nogil:
    """Knuth's two-sum: total[0] is the rounded sum, and total[1] gathers what rounding lost."""
    cdef double rounded = total[0] + term
    cdef double added = rounded - total[0]
    total[1] += (total[0] - (rounded - added)) + (term - added)
    total[0] = rounded


cdef inline double row_loss(const double* entry, double truth, int power) noexcept nogil:
    if power == 0:
        return entry[<Py_ssize_t> truth]
    if power == 1:
        return fabs(truth - entry[0])
    return (truth - entry[0]) * (truth - entry[0])


def split_effects(
    const int32_t[::1] parents,
    const Py_ssize_t[::1] ends,
    const double[::1] truth,
    const double[::1] weights,
    const double[:, ::1] table,
    int power,
):
    """The root's loss and then each node's effect, as pairs of doubles.

    With `power` 0 a row costs `table[node, truth]`, and otherwise that power of its distance
    from `table[node, 0]`.
    """
    result = np.zeros((parents.shape[0] + 1, 2))
    cdef double[:, ::1] effects = result
    cdef Py_ssize_t row, node, n_steps = 0
    cdef double below, above
    with nogil:
        for row in range(ends.shape[0]):
            node = ends[row]
            below = weights[row] * row_loss(&table[node, 0], truth[row], power)
            while node > 0:
                node, n_steps = parents[node], n_steps + 1
                above = weights[row] * row_loss(&table[node, 0], truth[row], power)
                if above != below:
                    add(&effects[node + 1, 0], below)
                    add(&effects[node + 1, 0], -above)
                below = above
            add(&effects[0, 0], below)
            if n_steps > STEPS_BETWEEN_POLLS:
                n_steps = 0
                with gil:
                    PyErr_CheckSignals()
    return result


def step_losses(const double[:, ::1] effects, const Py_ssize_t[::1] opens, Py_ssize_t n_steps):
    """The loss at each step of a sequence in which a node is split from step `opens[node]` on."""
    result = np.empty(n_steps)
    cdef double[::1] losses = result
    cdef double[:, ::1] changes = np.zeros((n_steps + 1, 2))
    cdef double[2] total = [effects[0, 0], effects[0, 1]]
    cdef double largest = total[0]
    cdef Py_ssize_t node, step
    with nogil:
        for node in range(opens.shape[0]):
            if effects[node + 1, 0] != 0 or effects[node + 1, 1] != 0:
                add(&changes[opens[node], 0], effects[node + 1, 0])
                changes[opens[node], 1] += effects[node + 1, 1]
        for step in range(n_steps):
            add(total, changes[step, 0])
            total[1] += changes[step, 1]
            largest = fmax(largest, total[0])
            losses[step] = total[0] + total[1]
            if losses[step] < RESIDUE * largest:
                losses[step] = 0
    return result
