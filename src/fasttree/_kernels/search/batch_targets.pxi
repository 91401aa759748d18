# Takes the room for batches of small nodes, and writes each node's weights and targets into it.
#
# From criteria/sides.pxi: CHANNELS, WEIGHT
# From criteria/summary.pxi: Summary, deviation_of, weight_of
# From search/screening.pxi: count_channels, has_twin_channels

from libc.math cimport log2, sqrt
from libc.stdint cimport int32_t

from fasttree._kernels.batch cimport (
    BY_CHANNELS, BY_LOGS, COUNT_BITS, COUNT_MASK, FIRST_CHANNEL, LEAST_WEIGHTS, MAX_BATCH_ROWS,
    MIXTURES, NODE_WEIGHTS, ROW_WEIGHTS, Batch, ClassRow
)
from fasttree._kernels.runtime.scratch cimport round_up, take, take_doubles, take_int32s
from fasttree._kernels.runtime.worker cimport Worker, intp
from fasttree._kernels.vectors.loops cimport MAX_LANES

cdef enum:
    MAX_BATCH_NODES = 32
    MAX_BATCH_CHANNELS = 16
    # A batch finds the right side's weight by subtraction. That is good to 1e-12 of the lightest
    # row if the node weighs no more than this many times as much.
    MAX_WEIGHT_RATIO = 1 << 12
    MAX_COUNTED_WEIGHT = COUNT_MASK  # of a node under Gini, if its classes are counted
    # The same under entropy. Running sums of n log2(n) then round by less than the width of a tie.
    MAX_LOGGED_WEIGHT = 64


cdef int start_batch(
    Worker* worker, const Problem* problem, intp most_rows, Batch* batch
) except -1:
    """Takes room for the largest batch of a tree, whose nodes are padded to `most_rows`."""
    cdef const RowStore* store = &problem.store
    # The last node to join may bring two trials for each feature, and a vector may overrun those.
    cdef intp most_trials = TRIALS_PER_BATCH + 2 * problem.rules.max_features + MAX_LANES
    # With an odd number of cache lines between them, the rows do not compete for places there.
    batch.stride = round_up(most_trials, MAX_LANES) | MAX_LANES
    batch.most_rows, batch.table_rows = most_rows, MAX_BATCH_NODES * most_rows
    batch.least_rows, batch.has_weights = problem.rules.min_samples_leaf, store.weights != NULL
    batch.limits_weight = problem.rules.min_weight_leaf > (1 if store.weights_are_whole else 0)
    batch.scoring, batch.most_channels = problem.methods.scoring, 0
    if batch.scoring != BY_CHANNELS:
        batch.class_rows = <ClassRow*>take(worker, batch.table_rows, sizeof(ClassRow))
    elif store.n_outputs == 1 and store.n_classes == 2:
        batch.most_channels = 1
    else:
        batch.most_channels = min(max(store.n_classes, store.n_outputs), <intp>MAX_BATCH_CHANNELS)
    if batch.scoring == BY_LOGS:
        batch.count_logs = list_count_logs(worker, MAX_LOGGED_WEIGHT)
    batch.amounts = take_doubles(worker, (FIRST_CHANNEL + batch.most_channels) * batch.table_rows)
    batch.keys = take_int32s(worker, most_rows * batch.stride)
    batch.gains = take_doubles(worker, most_rows * batch.stride)
    batch.first_rows = take_int32s(worker, batch.stride)
    batch.features = take_int32s(worker, batch.stride)
    return 0


cdef const double* list_count_logs(Worker* worker, intp most) except NULL nogil:
    """n log2(n), for each n up to `most`."""
    cdef double* logs = take_doubles(worker, most + 1)
    cdef intp n
    for n in range(most + 1):
        logs[n] = n * log2(n) if n else 0
    return logs


cdef inline void add_targets(Batch* batch, const Summary* summary, intp first_row) noexcept nogil:
    """Writes a node's weights and targets into the batch's tables, from `first_row` on."""
    cdef double* amounts = batch.amounts + first_row
    # Counted weights stay whole, and others are in the summary's units.
    cdef double scale = summary.weight_scale if batch.scoring == BY_CHANNELS else 1
    cdef double weight = summary.totals[WEIGHT]
    if batch.scoring == BY_CHANNELS:
        add_channels(batch, summary[0], amounts)
    else:
        weight /= summary.weight_scale
        amounts[MIXTURES * batch.table_rows] = add_class_rows(
            batch, summary, <int32_t>weight, batch.class_rows + first_row
        )
    amounts[NODE_WEIGHTS * batch.table_rows] = weight
    if batch.limits_weight:
        amounts[LEAST_WEIGHTS * batch.table_rows] = summary.problem.rules.min_weight_leaf * scale


cdef inline void add_channels(Batch* batch, Summary summary, double* amounts) noexcept nogil:
    """Writes each row's weight and deviations. The summary is a copy, which no store can alias."""
    cdef intp n_channels = count_channels(&summary), last = batch.n_rows - 1, output = 0
    cdef intp channel, slot, row
    cdef double weight = summary.totals[WEIGHT], share
    cdef double scale = sqrt((2 if has_twin_channels(&summary) else 1) * weight / summary.cost)
    cdef double* weights = amounts + ROW_WEIGHTS * batch.table_rows
    cdef double* line
    cdef const int32_t* labels
    cdef int32_t label
    weights[last] = 0  # for the padding, unless the node has a row there
    for row in range(summary.n_rows):
        weights[row] = weight_of(&summary, row)
    for channel in range(n_channels):
        line, slot = amounts + (FIRST_CHANNEL + channel) * batch.table_rows, CHANNELS + channel
        line[last] = 0
        if summary.values:
            for row in range(summary.n_rows):
                line[row] = weights[row] * deviation_of(&summary, channel, row) * scale
            continue
        if slot == summary.first_slot[output + 1]:
            output += 1
        labels, label = summary.labels + output * summary.stride, summary.class_of_slot[slot]
        share = summary.totals[slot] / weight
        for row in range(summary.n_rows):
            line[row] = weights[row] * scale * ((labels[row] == label) - share)
    for channel in range(n_channels, batch.most_channels):  # another node may have more classes
        line = amounts + (FIRST_CHANNEL + channel) * batch.table_rows
        for row in range(batch.n_rows):
            line[row] = 0
    batch.n_channels = max(batch.n_channels, n_channels)


cdef inline double add_class_rows(
    Batch* batch, const Summary* summary, int32_t total, ClassRow* rows
) noexcept nogil:
    """Writes the rows of a node whose whole weight is `total`, and returns its mixture."""
    cdef int32_t class_weights[CHANNELS + MAX_BATCH_ROWS]
    cdef double unit = 1 / summary.weight_scale, logs = 0
    cdef int32_t pairs = 0, weight = 1
    cdef intp last = batch.n_rows - 1, slot, row
    for slot in range(CHANNELS, summary.width):
        class_weights[slot] = <int32_t>(summary.totals[slot] * unit)
        pairs += class_weights[slot] * (total - class_weights[slot])
        if batch.scoring == BY_LOGS:
            logs += batch.count_logs[class_weights[slot]]
    rows[last] = ClassRow(label=last, weight=0, counts=0)  # a padded node has no class so high
    for row in range(summary.n_rows):
        slot = summary.slot_of_class[summary.labels[row]]
        if summary.weights:
            weight = <int32_t>summary.weights[row]
        rows[row] = ClassRow(
            label=slot - CHANNELS, weight=weight,
            counts=(((class_weights[slot] - weight) << COUNT_BITS) | weight) << COUNT_BITS,
        )
    batch.n_channels = max(batch.n_channels, summary.width - CHANNELS)
    return batch.count_logs[total] - logs if batch.scoring == BY_LOGS else pairs // 2
