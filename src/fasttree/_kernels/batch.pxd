# What the engine hands to `_splitter.pyx`: a batch of trials, each one feature of one small node.

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint16_t

from .runtime.worker cimport intp

cdef enum:
    # A key holds a rank above a row's number within its node, and is never negative.
    KEY_ROW_BITS = 7
    MAX_BATCH_ROWS = 1 << KEY_ROW_BITS
    KEY_ROW_MASK = MAX_BATCH_ROWS - 1
    PADDING_RANK = (1 << (31 - KEY_ROW_BITS)) - 1
    LAST_RANK = PADDING_RANK - 1  # of missing values that sort last; those that sort first have 0
    NO_CUT = -1  # the gain of a trial in which no cut is allowed

cdef enum Scoring:
    BY_CHANNELS  # a running sum for each output or class
    BY_PAIRS  # Gini, from counts of the classes
    BY_LOGS  # entropy, likewise

cdef enum:  # the lines of `Batch.amounts`; the first three have one entry, at a node's first row
    NODE_WEIGHTS
    LEAST_WEIGHTS  # of a side
    MIXTURES  # of classes that are counted: see `scan_classes`
    ROW_WEIGHTS
    # From here on, each row's weighted deviation in a channel. It is multiplied by the square root
    # of the node's weight over its cost, which makes gains shares of that cost.
    FIRST_CHANNEL

cdef enum:
    COUNT_BITS = 10  # of a whole weight among a `ClassRow`'s counts
    COUNT_MASK = (1 << COUNT_BITS) - 1


cdef struct ClassRow:
    uint16_t label  # among the classes that its node has
    uint16_t weight
    # Three fields, from the top: its class's weight in the node without it, its own weight, and 0.
    int32_t counts


cdef struct Batch:
    intp n_trials, n_rows  # every node is padded to `n_rows`
    intp n_channels  # or the most classes in a node, if they are counted
    intp least_rows  # of a side
    bint has_weights, limits_weight
    Scoring scoring
    # The trials, a column each. These arrays have `stride` columns, and a last vector is filled up.
    int32_t* features
    int32_t* first_rows  # of its node, in the tables below
    int32_t* keys  # `most_rows` rows
    double* gains  # row i has that of the cut before sorted row i, and row 0 has the highest
    intp stride, most_rows
    # The nodes' rows, in tables of `table_rows` entries. Padding counts as a last row of zeros.
    double* amounts
    ClassRow* class_rows
    intp table_rows, most_channels
    const double* count_logs  # n log2(n), for each whole weight n


cdef struct PaddedRows:
    # A node's rows, as many as the batch has, so that loops over them have the same length for all.
    int32_t sources[MAX_BATCH_ROWS]  # where each one's ranks are; padding repeats the first
    int32_t tags[MAX_BATCH_ROWS]  # the bits that its keys have besides the rank
    int32_t first_row  # in the batch's tables


cdef struct Splitter:
    object (*view_batch)(const Batch* batch)
    int (*sort_and_scan)(PyObject* views, const Batch* batch) except -1 nogil
