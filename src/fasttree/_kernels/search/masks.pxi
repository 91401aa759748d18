# The search by MASKS, for subtrees of a few dozen rows, where keeping lists sorted would cost more
# than screening them.
#
# Each row of the subtree is a bit, and a node is a mask of its *members*. For each row and feature,
# one table holds the mask of the rows whose value is no higher. Rows 0, 1 and 2 with the values
# 5, 3 and 5 have the masks 111, 010 and 111. A cut's left side is then such a mask, less the rows
# of other nodes, so the table serves the whole subtree and nothing in it ever moves.
#
# From criteria/summary.pxi: Summary
# From criteria/scanner.pxi: Choice, Sequence, is_plain, no_choice, scan, score_division,
#     sequence_for
# From search/cuts.pxi: Cut, cut_between_rows, goes_by_index, takes_lead
# From search/screening.pxi: ROUNDING_OF_A_TERM, Screen, can_screen
# From search/lists.pxi: MISSING_RANK, count_present, list_of, release_lists
# From search/list_screen.pxi: prepare_channels

from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, UINT64_MAX, int32_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from fasttree._kernels.runtime.bits cimport count_bits, lowest_bit
from fasttree._kernels.runtime.scratch cimport (
    allocate, round_up, take, take_floats, take_int32s, take_uint32s
)
from fasttree._kernels.runtime.worker cimport Worker, intp, note_work
from fasttree._kernels.vectors.loops cimport (
    MAX_MASK_ROWS, ListScreen, MaskScreen, is_constant, rank_of, row_of
)


cdef int make_masks(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Replaces the node's lists. A feature that is constant here gets no lane."""
    cdef const Table* table = &problem.table
    cdef intp n = node.n_rows, stride = round_up(table.n_ordered, table.loops.width), index, i
    cdef intp n_words = (n + 5) * stride, lane = 0  # a lane has a mask a row, and 5 other words
    cdef Masks* masks = <Masks*>allocate(1, sizeof(Masks) + n_words * sizeof(uint32_t))
    cdef const uint32_t* entries
    cdef uint32_t everyone = UINT32_MAX >> (MAX_MASK_ROWS - n), up_to_here, no_higher, previous
    cdef uint32_t* column
    masks.n_users, masks.stride, masks.any_missing = 1, stride, 0
    masks.salts = <uint64_t*>(masks + 1)
    masks.features = <int32_t*>(masks.salts + stride)
    masks.lane_of = masks.features + stride
    masks.missing = <uint32_t*>masks.lane_of + stride
    masks.no_higher = masks.missing + stride
    memset(masks.missing, 0, (n + 1) * stride * sizeof(uint32_t))
    for index in range(table.n_ordered):
        entries, masks.lane_of[index] = list_of(node, index), -1
        if is_constant(entries, n):
            continue
        column, previous = masks.no_higher + lane, entries[n - 1]
        up_to_here = no_higher = everyone
        for i in range(n - 1, -1, -1):  # downwards, so that equal values all get the same mask
            no_higher = up_to_here if rank_of(entries[i] ^ previous) else no_higher
            column[row_of(entries[i]) * stride], previous = no_higher, entries[i]
            up_to_here ^= 1U << row_of(entries[i])
        if rank_of(entries[n - 1]) == MISSING_RANK:
            masks.missing[lane] = ~column[row_of(entries[count_present(entries, n) - 1]) * stride]
            masks.any_missing |= masks.missing[lane]
        masks.features[lane], masks.lane_of[index] = table.ordered_then_nominal[index], lane
        masks.salts[lane] = table.features[masks.features[lane]].salt
        lane += 1
    masks.n_lanes = lane
    release_lists(node)
    node.masks, node.members = masks, everyone
    return note_work(worker, n_words)


cdef inline void release_masks(Node* node) noexcept nogil:
    if node.masks:
        node.masks.n_users -= 1
        if node.masks.n_users == 0:
            free(node.masks)
        node.masks = NULL


cdef inline intp lane_of(
    const Summary* summary, const Screen* screen, intp candidate
) noexcept nogil:
    if screen.features == summary.node.masks.features:
        return candidate
    cdef intp index = summary.problem.table.features[screen.features[candidate]].index
    return summary.node.masks.lane_of[index]


cdef inline int screen_masks(
    Worker* worker, const Summary* summary, Screen* screen
) except -1 nogil:
    """Sets the screen's ceilings and estimate, and finds the likeliest cut of each feature."""
    cdef const Masks* masks = summary.node.masks
    cdef MaskScreen* bounds = <MaskScreen*>take(worker, 1, sizeof(MaskScreen))
    cdef ListScreen tables
    cdef uint32_t remaining = summary.node.members
    cdef intp row, lane, candidate
    cdef float highest = 0
    screen.bounds = bounds
    for row in range(summary.n_rows):
        bounds.bits[row] = remaining & -remaining
        bounds.masks_of[row] = masks.no_higher + lowest_bit(remaining) * masks.stride
        remaining &= remaining - 1
    bounds.members, bounds.n_lanes = summary.node.members, masks.n_lanes
    bounds.missing = masks.missing if masks.any_missing & bounds.members else NULL
    bounds.least_rows = summary.problem.rules.min_samples_leaf
    bounds.ceilings = take_floats(worker, masks.stride)
    bounds.runners_up = take_floats(worker, masks.stride)
    bounds.leaders = take_uint32s(worker, masks.stride)
    if summary.n_rows == 2:  # any cut removes all cost
        highest = summary.problem.table.loops.screen_pair(bounds)
        screen.unit = summary.cost * (1 + ROUNDING_OF_A_TERM)
    elif can_screen(summary):
        prepare_channels(worker, summary, &tables, screen, False)
        tables.running = take_int32s(worker, tables.n_channels)
        highest = summary.problem.table.loops.screen_masks(&tables, bounds)
    else:
        for lane in range(masks.n_lanes):
            bounds.ceilings[lane] = bounds.runners_up[lane] = INFINITY

    if screen.n_features == summary.problem.table.n_ordered:  # the lanes are the candidates
        screen.features, screen.n_features = masks.features, masks.n_lanes
        screen.ceilings = bounds.ceilings
    else:
        for candidate in range(screen.n_features):
            lane = lane_of(summary, screen, candidate)
            screen.ceilings[candidate] = bounds.ceilings[lane] if lane >= 0 else 0
        if highest:
            highest = 0
            for candidate in range(screen.n_features):
                highest = max(highest, screen.ceilings[candidate])
    screen.highest, screen.estimate = highest, FLOOR_UNDER_MASKS * highest
    return note_work(worker, summary.n_rows * masks.stride)


cdef inline intp find_sole_division(
    const Summary* summary, const Screen* screen, float limit
) noexcept nogil:
    """The lane of lowest priority, if all that reach the limit offer just one division; else -1."""
    cdef const MaskScreen* bounds = <MaskScreen*>screen.bounds
    if screen.highest == 0 or screen.ceilings != bounds.ceilings or goes_by_index(summary):
        return -1
    if summary.problem.rules.monotonic:  # which may forbid the division on some features alone
        return -1
    return summary.problem.table.loops.find_sole_lane(
        bounds, limit, summary.node.path, summary.node.masks.salts
    )


cdef inline bint divides_alike(
    const Summary* summary, const Screen* screen, intp candidate, float limit, const Cut* best
) noexcept nogil:
    """Whether all that a feature has to offer is the best cut's division of the rows."""
    cdef const MaskScreen* bounds = <MaskScreen*>screen.bounds
    cdef intp lane = lane_of(summary, screen, candidate)
    cdef uint32_t difference = bounds.leaders[lane] ^ best.left_rows
    return (bounds.runners_up[lane] < limit) & ((difference == 0) | (difference == bounds.members))


cdef inline void list_every_cut(
    const MaskScreen* bounds, intp lane, intp n, Sequence* sequence
) noexcept nogil:
    """Sorts the rows by counting: a row's run of equal values ends at the size of its mask."""
    cdef int32_t n_ending[MAX_MASK_ROWS + 1]
    cdef intp row, end, n_cuts = 0
    memset(n_ending, 0, sizeof(n_ending))
    for row in range(n):
        end = count_bits(bounds.masks_of[row][lane] & bounds.members)
        n_ending[end] += 1
        sequence.items[end - n_ending[end]] = row
    for end in range(1, n):
        sequence.cuts[n_cuts] = end
        n_cuts += n_ending[end] > 0
    sequence.n_cuts = n_cuts


cdef int scan_every_cut(
    Worker* worker, Summary* summary, const MaskScreen* bounds, intp feature, intp lane,
    uint32_t missing, Choice* choice, uint32_t* left
) except -1 nogil:
    """Finds a feature's best cut, and its left side."""
    cdef int32_t items[MAX_MASK_ROWS]
    cdef int32_t cuts[MAX_MASK_ROWS]
    cdef Sequence sequence = sequence_for(summary, feature, items, cuts)
    sequence.n_items, sequence.n_present = summary.n_rows, summary.n_rows - count_bits(missing)
    list_every_cut(bounds, lane, summary.n_rows, &sequence)
    scan(worker, summary, &sequence, choice)
    if choice.gain >= 0:
        left[0] = bounds.masks_of[items[choice.position - 1]][lane] & bounds.members
        left[0] |= missing if choice.missing_branch == LEFT else 0
    return 0


cdef inline void place_threshold(
    const Summary* summary, const MaskScreen* bounds, intp lane, uint32_t left, Cut* cut
) noexcept nogil:
    """Finds the rows beside a cut. Masks grow with the value, so they serve as keys."""
    cdef uint64_t below = 0, above = UINT64_MAX, key, is_left
    cdef intp row
    for row in range(summary.n_rows):
        key = (<uint64_t>bounds.masks_of[row][lane] << MAX_MASK_ROWS) | row
        is_left = -<uint64_t>((bounds.bits[row] & left) != 0)
        below, above = max(below, key & is_left), min(above, key | is_left)
    cut_between_rows(summary, cut, <uint32_t>below, <uint32_t>above)


cdef inline int scan_masks(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores a feature's likeliest cut or, if another reaches `limit` too, all its cuts."""
    cdef const MaskScreen* bounds = <MaskScreen*>screen.bounds
    cdef intp feature = screen.features[candidate], lane = lane_of(summary, screen, candidate)
    cdef uint32_t missing = bounds.missing[lane] & bounds.members if bounds.missing else 0
    cdef uint32_t left = bounds.leaders[lane]
    cdef Choice choice = no_choice()
    if bounds.runners_up[lane] < limit and is_plain(summary.problem, feature):
        choice.gain = score_division(worker, summary, bounds.bits, left)
        choice.saw_missing, choice.missing_branch = missing != 0, (left & missing) == 0
    else:
        scan_every_cut(worker, summary, bounds, feature, lane, missing, &choice, &left)
    if takes_lead(summary, feature, &choice, best):
        best.left_rows = left
        place_threshold(summary, bounds, lane, left & ~missing, best)
    return 0


cdef inline void mark_by_mask(const Node* node, const Cut* cut, uint16_t* branches) noexcept nogil:
    cdef uint32_t remaining = node.members
    cdef intp row
    for row in range(node.n_rows):
        branches[row] = (remaining & -remaining & cut.left_rows) == 0  # tests the lowest bit
        remaining &= remaining - 1


cdef inline void hand_down_masks(Node* parent, const Cut* cut, Node* children) noexcept nogil:
    """Shares the table among the children, and tells each its members."""
    cdef uint32_t remaining = parent.members
    cdef intp row, branch
    cdef Node* child
    if cut.n_levels:
        for row in range(parent.n_rows):
            child = child_on(parent, children, cut.branches[row])
            child.members |= remaining & -remaining
            remaining &= remaining - 1
    else:
        child_on(parent, children, LEFT).members = cut.left_rows
        child_on(parent, children, RIGHT).members = parent.members ^ cut.left_rows
    for branch in range(parent.n_children):
        children[branch].masks = parent.masks
    parent.masks.n_users += parent.n_children - 1
    parent.masks = NULL
