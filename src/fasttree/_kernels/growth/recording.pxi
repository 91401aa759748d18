# Writes a node's record and value, in the user's units.
#
# From criteria/losses.pxi: rescaled
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary
# From search/cuts.pxi: Cut, lies_between, report_changed_table
# From growth/fragments.pxi: Orphan, Records, SHUFFLED, Shuffled, count_nodes, deduct_cost, extend

from libc.math cimport NAN
from libc.string cimport memset

from fasttree._kernels.runtime.records cimport LEAF, NO_BRANCH, LevelRecord, NodeRecord
from fasttree._kernels.runtime.worker cimport intp


cdef struct Growth:
    # What all tasks share. The root's figures are set before there is a second task.
    const Problem* problem
    intp max_leaf_nodes  # 0 for depth-first growth
    intp bush_rows  # a subtree of up to so many rows is grown as a bush; 0 if none is
    double min_impurity_decrease
    intp max_classes, value_width  # a node's value has `max_classes` numbers for each output
    double weight_unit, value_unit  # from the row store's units to the user's
    double root_cost, root_scale, root_weight_scale, root_impurity


cdef inline NodeRecord* record_of(const Records* records, intp index) noexcept nogil:
    return <NodeRecord*>records.nodes.data + index


cdef inline void make_leaf(NodeRecord* record) noexcept nogil:
    record.feature, record.threshold, record.below, record.above = LEAF, LEAF, NAN, NAN
    record.gain, record.missing_branch, record.saw_missing = 0, NO_BRANCH, False
    record.stops_unseen = False


cdef inline intp count_rows(const Problem* problem, const Node* node) noexcept nogil:
    """How many rows of X the node holds."""
    cdef intp row, count = 0
    if problem.store.counts == NULL:
        return node.n_rows
    for row in range(node.start, node.start + node.n_rows):
        count += <intp>problem.store.counts[row]
    return count


cdef inline double share_of_root(const Growth* growth, const Summary* summary) noexcept nogil:
    """A node's cost over the root's, which neither overflows nor vanishes in any units."""
    if summary.cost == 0 or growth.root_cost == 0:
        return 0
    cdef double share = summary.cost / growth.root_cost
    share *= growth.root_weight_scale / summary.weight_scale
    return rescaled(&summary.criterion, share, growth.root_scale / summary.scale)


cdef inline double bounded_value(const Summary* summary) noexcept nogil:
    """What monotonic constraints apply to: the first output, or the second class's share."""
    cdef intp last = summary.width - 1
    cdef double value = 0
    if summary.values:
        value = summary.centre[0] + summary.residual[0]
    elif summary.class_of_slot[last] == 1:
        value = summary.totals[last] / summary.totals[WEIGHT]
    return min(max(value, summary.node.lower), summary.node.upper)


cdef inline Growth growth_of(const Problem* problem) noexcept nogil:
    """For records in the row store's own units, with no limit on leaves or gains."""
    cdef const RowStore* store = &problem.store
    cdef Growth growth
    cdef intp output, n_classes
    memset(&growth, 0, sizeof(Growth))
    growth.problem, growth.max_classes, growth.weight_unit, growth.value_unit = problem, 1, 1, 1
    if store.labels:
        for output in range(store.n_outputs):
            n_classes = store.first_class[output + 1] - store.first_class[output]
            growth.max_classes = max(growth.max_classes, n_classes)
    growth.value_width = store.n_outputs * growth.max_classes
    return growth


cdef inline void bound_value(const Growth* growth, const Node* node, double* value) noexcept nogil:
    """Brings a written value within the node's monotonic bounds."""
    cdef double lower = node.lower * growth.value_unit, upper = node.upper * growth.value_unit
    if growth.problem.store.values:
        value[0] = min(max(value[0], lower), upper)
    elif growth.problem.store.n_classes == 2 and not lower <= value[1] <= upper:
        value[1] = min(max(value[1], lower), upper)
        value[0] = 1 - value[1]


cdef inline void write_value(
    const Growth* growth, const Summary* summary, double* value
) noexcept nogil:
    cdef const Problem* problem = growth.problem
    cdef intp output, slot, first
    if summary.values:
        for output in range(summary.n_outputs):
            value[output] = (summary.centre[output] + summary.residual[output]) * growth.value_unit
    else:
        memset(value, 0, growth.value_width * sizeof(double))
        for output in range(summary.n_outputs):
            first = output * growth.max_classes - problem.store.first_class[output]
            for slot in range(summary.first_slot[output], summary.first_slot[output + 1]):
                value[first + summary.class_of_slot[slot]] = (
                    summary.totals[slot] / summary.totals[WEIGHT]
                )
    if problem.rules.monotonic:
        bound_value(growth, summary.node, value)


cdef inline void write_leaf(
    const Growth* growth, const Summary* summary, NodeRecord* record, double* value
) noexcept nogil:
    """Every figure that a tree stores of a node's rows is written here."""
    make_leaf(record)
    record.parent, record.n_rows = summary.node.parent, count_rows(growth.problem, summary.node)
    record.weight = summary.totals[WEIGHT] / summary.weight_scale * growth.weight_unit
    record.impurity = 0
    if not summary.is_pure:
        record.impurity = summary.criterion.impurity_unit * rescaled(
            &summary.criterion, summary.cost / (summary.totals[WEIGHT] * summary.n_outputs),
            growth.value_unit / summary.scale,
        )
    write_value(growth, summary, value)


cdef inline double write_record(
    Growth* growth, Records* records, const Summary* summary
) except -1 nogil:
    """Records the node as a leaf, and returns its cost as a share of the root's."""
    cdef const Node* node = summary.node
    cdef intp index = count_nodes(records)
    cdef NodeRecord* record = <NodeRecord*>extend(&records.nodes, 1, sizeof(NodeRecord))
    cdef double* value = <double*>extend(&records.values, growth.value_width, sizeof(double))
    write_leaf(growth, summary, record, value)
    if node.parent < 0:
        growth.root_cost, growth.root_impurity = summary.cost, record.impurity
        growth.root_scale, growth.root_weight_scale = summary.scale, summary.weight_scale
    cdef double cost = share_of_root(growth, summary)
    if records.index == SHUFFLED:
        (<Shuffled*>extend(&records.shuffled, 1, sizeof(Shuffled)))[0] = Shuffled(
            cost=cost, branch=node.branch, size=1
        )
    else:
        settle_with_parent(records, index, node, cost)
    return cost


cdef inline int settle_with_parent(
    Records* records, intp index, const Node* node, double cost
) except -1 nogil:
    """Takes a recorded node's cost from its parent's gain: now, or when fragments are joined."""
    if node.parent < 0:
        return 0
    if node.parent_fragment == records.index:
        deduct_cost(record_of(records, node.parent), cost, node.parent_cost)
    else:
        (<Orphan*>extend(&records.orphans, 1, sizeof(Orphan)))[0] = Orphan(
            node=index, parent=node.parent, parent_fragment=node.parent_fragment, cost=cost,
            parent_cost=node.parent_cost,
        )
    return 0


cdef inline int write_threshold(NodeRecord* record, const Cut* cut) except -1 nogil:
    record.threshold, record.below, record.above = cut.threshold, cut.below, cut.above
    return 0 if lies_between(cut) else report_changed_table()


cdef inline int write_split(
    const Problem* problem, Records* records, intp index, const Cut* cut, double gain
) except -1 nogil:
    """Turns a leaf's record into a split's."""
    cdef NodeRecord* record = record_of(records, index)
    cdef LevelRecord* levels
    cdef intp i
    record.feature, record.gain, record.threshold = cut.feature, gain, NAN
    record.missing_branch, record.saw_missing = cut.choice.missing_branch, cut.choice.saw_missing
    if cut.n_levels == 0:
        return write_threshold(record, cut) if cut.beside[LEFT] < 0 else 0
    record.stops_unseen = problem.rules.multiway
    levels = <LevelRecord*>extend(&records.levels, cut.n_levels, sizeof(LevelRecord))
    for i in range(cut.n_levels):
        levels[i] = cut.levels[i]
        levels[i].node = index
    return 0


cdef void drop_levels_of_leaves(Records* records) noexcept nogil:
    cdef LevelRecord* levels = <LevelRecord*>records.levels.data
    cdef size_t i, kept = 0
    for i in range(records.levels.size // sizeof(LevelRecord)):
        levels[kept] = levels[i]
        kept += record_of(records, levels[i].node).feature != LEAF
    records.levels.size = kept * sizeof(LevelRecord)
