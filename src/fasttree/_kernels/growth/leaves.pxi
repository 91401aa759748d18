# The figures of a leaf that holds some chosen rows, for callers that search among trees.
#
# From criteria/summary.pxi: Summary, summarize
# From growth/planning.pxi: Plan
# From growth/recording.pxi: Growth, growth_of, write_leaf

import numpy as np

from libc.string cimport memset

from fasttree._kernels.runtime.records cimport NodeRecord
from fasttree._kernels.runtime.scratch cimport take_doubles, take_int32s
from fasttree._kernels.runtime.worker cimport Scratch, intp


cdef class Leaves(Plan):
    """Gives the figures of a leaf that holds any of some rows. It takes over their targets."""

    def __init__(self, targets, double[::1] weights, n_classes, criterion):
        self.start_without_table(targets, weights, n_classes, criterion)

    def figures_of(self, const intp[::1] rows):
        """Return the weight, the impurity and the value of one or more rows."""
        cdef const RowStore* whole = &self.problem.store
        cdef Scratch mark = self.memory.scratch
        cdef Problem part = self.problem
        cdef intp n = rows.shape[0], output, row
        part.store.n_rows = n
        if whole.labels:
            part.store.labels = take_int32s(&self.memory, whole.n_outputs * n)
        else:
            part.store.values = take_doubles(&self.memory, whole.n_outputs * n)
        for output in range(whole.n_outputs):
            for row in range(n):
                if whole.labels:
                    part.store.labels[output * n + row] = (
                        whole.labels[output * whole.n_rows + rows[row]]
                    )
                else:
                    part.store.values[output * n + row] = (
                        whole.values[output * whole.n_rows + rows[row]]
                    )
        if whole.weights:
            part.store.weights = take_doubles(&self.memory, n)
            for row in range(n):
                part.store.weights[row] = whole.weights[rows[row]]

        cdef Growth growth = growth_of(&part)
        cdef double[:, ::1] value = np.empty((whole.n_outputs, growth.max_classes))
        cdef NodeRecord record
        cdef Summary summary
        cdef Node node
        memset(&node, 0, sizeof(Node))
        node.n_rows = n
        summarize(&self.memory, &part, &node, &summary)
        write_leaf(&growth, &summary, &record, &value[0, 0])
        self.memory.scratch = mark
        return record.weight, record.impurity, value.base
