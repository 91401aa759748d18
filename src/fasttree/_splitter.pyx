"""The sort-and-scan that finds the best cuts of small nodes, which are most of a tree's nodes.

A *trial* is one feature of one node. The textbook sorts the node's rows by that feature, runs along
them with sums of their targets, and keeps the cut that gains most. This file does just that, for
one trial in each lane of a vector. The nodes of a *batch* are of about the same size, so every loop
has the same length in all lanes, and nothing branches on the data.

A trial is a column of *keys*. A key holds the rank of a row's value above the row's number in its
node, and a node that is shorter than the batch is padded with keys that sort last:

    keys, as rank:row        sorted           is there a cut after it?
    7:0   2:0   5:0          1:1   2:0   3:1  yes   no    yes
    1:1   2:1   3:1    ->    4:2   2:1   5:0  yes   yes   no
    4:2   9:2   pad          7:0   9:2   pad

Gains are exact, in float64, and are shares of the node's cost. `_kernels/batch.pxd` describes the
arrays, and `_kernels/growth/batches.pxi` gathers the nodes. `setup.py` compiles this file once for
each instruction set, without fused multiply-adds, so that all of them choose the same cuts.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t

from fasttree._kernels.batch cimport (
    BY_CHANNELS, BY_PAIRS, COUNT_BITS, COUNT_MASK, FIRST_CHANNEL, KEY_ROW_BITS, KEY_ROW_MASK,
    LEAST_WEIGHTS, MAX_BATCH_ROWS, MIXTURES, NO_CUT, NODE_WEIGHTS, PADDING_RANK, ROW_WEIGHTS, Batch,
    ClassRow, Splitter
)
from fasttree._kernels.runtime.worker cimport intp
from fasttree._kernels.vectors.primitives cimport *

cdef enum:
    SORTED_BLOCK = 8  # rows of keys that fit in the registers


cdef struct Cuts:  # for each lane, the cut after each sorted row
    int32_t rows[MAX_BATCH_ROWS][LANES]  # where that row is in the batch's tables
    int32_t exists[MAX_BATCH_ROWS][LANES]  # 1 if the rank rises, and both sides have enough rows
    # If classes are counted: the row's weight, and its class's weight left and right of it.
    int32_t weights[MAX_BATCH_ROWS][LANES]
    int32_t before[MAX_BATCH_ROWS][LANES]
    int32_t after[MAX_BATCH_ROWS][LANES]


@cython.final
@cython.internal
cdef class Views:
    """A batch's arrays as typed memoryviews. They take the GIL to make, so they are made once."""

    cdef int32_t[:, ::1] keys
    cdef const int32_t[::1] first_rows
    cdef const double[:, ::1] amounts
    cdef double[:, ::1] gains


cdef int sort_and_scan(PyObject* views, const Batch* batch) except -1 nogil:
    """Sorts each trial's keys, and finds the gain of each of its cuts and the highest of those."""
    return search_trials(
        batch[0], (<Views>views).keys, (<Views>views).first_rows, (<Views>views).amounts,
        (<Views>views).gains,
    )


cdef inline int search_trials(
    Batch batch, int32_t[:, ::1] keys, const int32_t[::1] first_rows, const double[:, ::1] amounts,
    double[:, ::1] gains
) except -1 nogil:
    cdef intp trial = 0, half, lane
    cdef const int32_t* starts
    cdef Cuts cuts
    while trial < batch.n_trials:
        sort_keys(keys, trial, batch.n_rows)
        find_cuts(&batch, keys, trial, load_ints(&first_rows[trial]), &cuts)
        if batch.scoring != BY_CHANNELS:
            count_classes(&batch, &cuts)
        for half in range(LANES // DOUBLE_LANES):  # a vector holds half as many doubles as keys
            lane = half * DOUBLE_LANES
            starts = &first_rows[trial + lane]
            if batch.scoring == BY_CHANNELS:
                scan_channels(&batch, amounts, starts, &cuts, lane, gains, trial + lane)
            else:
                scan_classes(&batch, amounts, starts, &cuts, lane, gains, trial + lane)
        trial += LANES
    return 0


# The sort: a network of minima and maxima, which orders every lane by itself.

cdef inline void order(ints* block, intp n, intp low, intp high) noexcept nogil:
    """Rows from `n` on count as infinite, so they would never move."""
    cdef ints smaller
    if high < n:
        smaller = smaller_ints(block[low], block[high])
        block[low], block[high] = smaller, larger_ints(block[low], block[high])


cdef inline void sort_block(ints* block, intp n) noexcept nogil:
    """Batcher's odd-even merge sort, for up to eight rows."""
    cdef intp i
    for i in range(0, SORTED_BLOCK, 2):  # pairs
        order(block, n, i, i + 1)
    for i in range(0, SORTED_BLOCK, 4):  # pairs into fours
        order(block, n, i, i + 2)
        order(block, n, i + 1, i + 3)
        order(block, n, i + 1, i + 2)
    for i in range(4):  # fours into eight
        order(block, n, i, i + 4)
    for i in range(2, 4):
        order(block, n, i, i + 2)
    for i in range(1, SORTED_BLOCK - 1, 2):
        order(block, n, i, i + 1)


cdef inline void merge_block(ints* block, intp n) noexcept nogil:
    """Sorts up to eight rows that rise and then fall, or are a rotation of such rows."""
    cdef intp i
    for i in range(4):
        order(block, n, i, i + 4)
    for i in range(2):
        order(block, n, i, i + 2)
        order(block, n, i + 4, i + 6)
    for i in range(0, SORTED_BLOCK, 2):
        order(block, n, i, i + 1)


cdef inline int order_block(
    int32_t[:, ::1] keys, intp trial, intp first, intp n, bint is_bitonic
) except -1 nogil:
    """Sorts `n` rows. Every caller gives a constant, so that they stay in registers."""
    cdef ints block[SORTED_BLOCK]
    cdef intp i
    for i in range(n):
        block[i] = load_ints(&keys[first + i, trial])
    if is_bitonic:
        merge_block(block, n)
    else:
        sort_block(block, n)
    for i in range(n):
        store_ints(&keys[first + i, trial], block[i])
    return 0


cdef inline int order_blocks(
    int32_t[:, ::1] keys, intp trial, intp n_rows, bint is_bitonic
) except -1 nogil:
    """Sorts each block of rows, of which the last may be shorter."""
    cdef intp first = 0
    while first + SORTED_BLOCK <= n_rows:
        order_block(keys, trial, first, SORTED_BLOCK, is_bitonic)
        first += SORTED_BLOCK
    if n_rows - first == 2:
        order_block(keys, trial, first, 2, is_bitonic)
    elif n_rows - first == 3:
        order_block(keys, trial, first, 3, is_bitonic)
    elif n_rows - first == 4:
        order_block(keys, trial, first, 4, is_bitonic)
    elif n_rows - first == 5:
        order_block(keys, trial, first, 5, is_bitonic)
    elif n_rows - first == 6:
        order_block(keys, trial, first, 6, is_bitonic)
    elif n_rows - first == 7:
        order_block(keys, trial, first, 7, is_bitonic)
    return 0


cdef inline int order_rows(int32_t[:, ::1] keys, intp trial, intp low, intp high) except -1 nogil:
    cdef ints first = load_ints(&keys[low, trial]), second = load_ints(&keys[high, trial])
    store_ints(&keys[low, trial], smaller_ints(first, second))
    store_ints(&keys[high, trial], larger_ints(first, second))
    return 0


cdef inline int sort_keys(int32_t[:, ::1] keys, intp trial, intp n_rows) except -1 nogil:
    """Sorts blocks of rows, and then merges runs of twice the length until one is left."""
    cdef intp run = SORTED_BLOCK, gap, row
    order_blocks(keys, trial, n_rows, False)
    while run < n_rows:
        # Two sorted runs become two bitonic halves when each row meets its mirror image.
        row = run
        while row < n_rows:
            order_rows(keys, trial, row ^ (2 * run - 1), row)
            row = (row + 1) | run  # skips the first run of each pair
        # Each half is then halved again and again, until the pieces are blocks.
        gap = run // 2
        while gap >= SORTED_BLOCK:
            row = gap
            while row < n_rows:
                order_rows(keys, trial, row - gap, row)
                row = (row + 1) | gap
            gap //= 2
        order_blocks(keys, trial, n_rows, True)
        run *= 2
    return 0


# The scan

cdef inline int find_cuts(
    const Batch* batch, const int32_t[:, ::1] keys, intp trial, ints first_rows, Cuts* cuts
) except -1 nogil:
    """Notes where each sorted row is in the batch's tables, and whether a cut follows it."""
    cdef ints key, rises, leaves_enough, padding = splat_int(PADDING_RANK << KEY_ROW_BITS)
    cdef intp n_rows = batch.n_rows, least_rows = batch.least_rows, row
    for row in range(n_rows - 1):
        key = load_ints(&keys[row, trial])
        store_ints(cuts.rows[row], plus(first_rows, key & splat_int(KEY_ROW_MASK)))
        if least_rows <= row + 1 <= n_rows - least_rows:
            rises = less_ints(key | splat_int(KEY_ROW_MASK), load_ints(&keys[row + 1, trial]))
            leaves_enough = less_ints(load_ints(&keys[row + least_rows, trial]), padding)
            store_ints(cuts.exists[row], rises & leaves_enough & splat_int(1))
        else:
            store_ints(cuts.exists[row], splat_int(0))
    return 0


cdef struct Sweep:  # where a scan has got to
    doubles left, right  # the weight on either side of the cut
    doubles least  # that a side may weigh
    doubles highest  # of the gains so far


cdef inline Sweep start_sweep(
    const Batch* batch, const double[:, ::1] amounts, const int32_t* first_rows
) noexcept nogil:
    cdef Sweep sweep
    sweep.left = sweep.least = splat_double(0)
    sweep.right = look_up(&amounts[NODE_WEIGHTS, 0], first_rows)
    sweep.highest = splat_double(NO_CUT)
    if batch.limits_weight:
        sweep.least = look_up(&amounts[LEAST_WEIGHTS, 0], first_rows)
    return sweep


cdef inline void keep_gain(
    const Batch* batch, Sweep* sweep, doubles gain, const int32_t* exists, double* kept
) noexcept nogil:
    """Stores the gain of a cut, or NO_CUT in the lanes where it is not allowed."""
    cdef doubles none = splat_double(NO_CUT)
    gain = pick_if_at_most(splat_double(1), load_whole(exists), gain, none)
    if batch.limits_weight:
        gain = pick_if_at_most(sweep.least, least_of(sweep.left, sweep.right), gain, none)
    store_doubles(kept, gain)
    sweep.highest = greatest_of(gain, sweep.highest)


cdef inline int scan_channels(
    const Batch* batch, const double[:, ::1] amounts, const int32_t* first_rows, const Cuts* cuts,
    intp lane, double[:, ::1] gains, intp trial
) except -1 nogil:
    """Scores squared errors, and Gini's impurity as the squared error of the classes' indicators.

    A channel gains S^2 / (left * right), where S is the sum of its amounts left of the cut.
    """
    cdef Sweep sweep = start_sweep(batch, amounts, first_rows)
    cdef doubles total, squares, weight = splat_double(1)
    cdef intp n_cuts = batch.n_rows - 1, row, channel
    for channel in range(1, batch.n_channels):  # most batches have only the first
        total = splat_double(0)
        for row in range(n_cuts):
            total += look_up(&amounts[FIRST_CHANNEL + channel, 0], &cuts.rows[row][lane])
            squares = total * total
            if channel > 1:
                squares += load_doubles(&gains[row + 1, trial])
            store_doubles(&gains[row + 1, trial], squares)
    total = splat_double(0)
    for row in range(n_cuts):
        if batch.has_weights:
            weight = look_up(&amounts[ROW_WEIGHTS, 0], &cuts.rows[row][lane])
        sweep.left, sweep.right = sweep.left + weight, sweep.right - weight
        total += look_up(&amounts[FIRST_CHANNEL, 0], &cuts.rows[row][lane])
        squares = total * total
        if batch.n_channels > 1:
            squares += load_doubles(&gains[row + 1, trial])
        keep_gain(
            batch, &sweep, squares / (sweep.left * sweep.right), &cuts.exists[row][lane],
            &gains[row + 1, trial],
        )
    store_doubles(&gains[0, trial], sweep.highest)
    return 0


cdef inline void count_classes(const Batch* batch, Cuts* cuts) noexcept nogil:
    """Finds how much of each row's own class lies before it, and how much after it.

    Only this step is not vector code, since every lane adds to a different class.
    """
    cdef int32_t taken[MAX_BATCH_ROWS][LANES]  # of each class, so far
    cdef const ClassRow* class_rows = batch.class_rows
    cdef ClassRow crossing
    cdef ints counts, before
    cdef intp n_cuts = batch.n_rows - 1, row, lane
    for row in range(batch.n_channels):
        store_ints(taken[row], splat_int(0))
    store_ints(taken[n_cuts], splat_int(0))  # the class of the padding
    for row in range(n_cuts):
        for lane in range(LANES):
            crossing = class_rows[cuts.rows[row][lane]]
            cuts.before[row][lane] = taken[crossing.label][lane] + crossing.counts
            taken[crossing.label][lane] += crossing.weight
    for row in range(n_cuts):
        counts = load_ints(cuts.before[row])
        before = counts & splat_int(COUNT_MASK)
        store_ints(cuts.weights[row], (counts >> COUNT_BITS) & splat_int(COUNT_MASK))
        store_ints(cuts.after[row], minus(counts >> (2 * COUNT_BITS), before))
        store_ints(cuts.before[row], before)


cdef inline int scan_classes(
    const Batch* batch, const double[:, ::1] amounts, const int32_t* first_rows, const Cuts* cuts,
    intp lane, double[:, ::1] gains, intp trial
) except -1 nogil:
    """Scores any number of classes with whole weights, at a cost that does not grow with them.

    A row that crosses the cut changes either side's *mixture* through its own class alone. Under
    Gini, that is the weight of the pairs of rows that differ in class, and the side's cost is twice
    that over its weight. Under entropy it is the cost itself.
    """
    cdef Sweep sweep = start_sweep(batch, amounts, first_rows)
    cdef doubles on_left = splat_double(0), on_right = look_up(&amounts[MIXTURES, 0], first_rows)
    cdef doubles unit = (sweep.right if batch.scoring == BY_PAIRS else splat_double(1)) / on_right
    cdef doubles weight, before, after, left, right, cost
    cdef intp row
    for row in range(batch.n_rows - 1):
        weight = load_whole(&cuts.weights[row][lane])
        before, after = load_whole(&cuts.before[row][lane]), load_whole(&cuts.after[row][lane])
        left, right = sweep.left, sweep.right - weight
        if batch.scoring == BY_PAIRS:
            on_left += weight * (left - before)
            on_right -= weight * (right - after)
            cost = (on_left * right + on_right * (left + weight)) / ((left + weight) * right)
        else:
            on_left += growth(batch, left, weight) - growth(batch, before, weight)
            on_right -= growth(batch, right, weight) - growth(batch, after, weight)
            cost = on_left + on_right
        sweep.left, sweep.right = left + weight, right
        keep_gain(
            batch, &sweep, splat_double(1) - cost * unit, &cuts.exists[row][lane],
            &gains[row + 1, trial],
        )
    store_doubles(&gains[0, trial], sweep.highest)
    return 0


cdef inline doubles growth(const Batch* batch, doubles count, doubles more) noexcept nogil:
    """How much n log2(n) grows from n = `count` to `count + more`."""
    cdef int32_t before[DOUBLE_LANES]
    cdef int32_t after[DOUBLE_LANES]
    store_whole(before, count)
    store_whole(after, count + more)
    return look_up(batch.count_logs, after) - look_up(batch.count_logs, before)


cdef object view_batch(const Batch* batch):
    cdef Views views = Views()
    views.keys = <int32_t[:batch.most_rows, :batch.stride]>batch.keys
    views.first_rows = <int32_t[:batch.stride]>batch.first_rows
    views.gains = <double[:batch.most_rows, :batch.stride]>batch.gains
    views.amounts = <double[:FIRST_CHANNEL + batch.most_channels, :batch.table_rows]>batch.amounts
    return views


cdef Splitter entries = Splitter(view_batch=view_batch, sort_and_scan=sort_and_scan)
splitter = PyCapsule_New(&entries, NULL, NULL)
