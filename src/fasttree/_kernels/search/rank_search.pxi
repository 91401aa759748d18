# The search by RANKS, for nodes that draw few of the features: keeping all the others sorted would
# cost more than the search. Nothing is kept from node to node, and nothing is sorted.
#
# A drawn feature's ranks are read from the table and squeezed into *places*: small numbers in the
# same order, with missing values first. Ranks of 900, 7, 900 and 52 may become 2, 0, 2 and 1. The
# rows are then summed by place, and running sums over the places bound every cut.
#
# Classes with whole weights take a shorter way where a feature has few ranks. The ranks serve as
# places, several features are tallied in one pass, and the exact tallies go on to the scanner.
#
# From criteria/sides.pxi: CHANNELS, ROWS, WEIGHT
# From criteria/summary.pxi: Summary
# From criteria/groups.pxi: sum_groups
# From criteria/scanner.pxi: Choice, Sequence, scan, sequence_for
# From search/cuts.pxi: Cut, cut_between_rows, note_constant, takes_lead
# From search/screening.pxi: Screen
# From search/list_screen.pxi: WEIGHT_STEP, prepare_channels

from libc.stdint cimport UINT16_MAX, int32_t

from fasttree._kernels.runtime.hints cimport CACHE_LINE, prefetch_far
from fasttree._kernels.runtime.scratch cimport (
    take_doubles, take_floats, take_int32s, take_uint64s, take_zeroed
)
from fasttree._kernels.runtime.worker cimport Scratch, Worker, count_groups, intp, note_work
from fasttree._kernels.table.prepared cimport Table
from fasttree._kernels.vectors.loops cimport (
    COPIES_OF_SUMS, FEATURES_PER_TALLY, MAX_LANES, PADDING, WORDS_PER_PLACED_ROW, ListScreen, Loops,
    Places, RankColumn, RankScreen
)


cdef inline const RankColumn* ranks_for(const Table* table, intp feature, intp n) noexcept nogil:
    """The layout that suits a node of `n` rows: by row, if those rows can all stay in the cache."""
    if n <= table.ranks_by_row_up_to:
        return &table.features[feature].ranks_by_row
    return &table.features[feature].ranks


cdef void fetch_ranks(const Problem* problem, Node* node) noexcept nogil:
    """Once a subtree's ranks fit in the cache, brings them in: row by row is the quickest order."""
    cdef const Table* table = &problem.table
    cdef const char* start
    cdef intp row, line
    node.has_ranks_cached = node.n_rows <= table.ranks_by_row_up_to
    if node.has_ranks_cached and table.ranks_by_row:
        for row in range(node.n_rows):
            start = table.ranks_by_row + problem.store.ids[node.start + row] * table.row_of_ranks
            for line in range(count_groups(table.row_of_ranks, CACHE_LINE)):
                prefetch_far(start + line * CACHE_LINE)
            prefetch_far(start + table.row_of_ranks - 1)


cdef inline int start_rank_screen(
    Worker* worker, const Summary* summary, RankScreen* room
) except -1 nogil:
    cdef intp n = summary.n_rows, n_sums = summary.width - CHANNELS if summary.labels else 2
    cdef intp least_rows = summary.problem.rules.min_samples_leaf
    # Empty places are screened like others, so squeezing them out pays once there are enough.
    cdef intp most_places = n + (n + 4) * summary.problem.table.loops.width // (n_sums + 2)
    most_places = min(most_places, summary.problem.table.most_ranks)
    room[0] = RankScreen(
        n_sums=n_sums, least_rows=least_rows, most_places=most_places,
        counts_rows=least_rows > 1 and summary.weights != NULL,
        ranks=take_int32s(worker, n + PADDING),
        words=take_uint64s(worker, WORDS_PER_PLACED_ROW * n),
        bits_before=take_int32s(worker, WORDS_PER_PLACED_ROW * n),
        sums=take_int32s(worker, COPIES_OF_SUMS * n_sums * (most_places + PADDING)),
    )
    return 0


cdef struct RankTallies:
    # The candidates that wait to be tallied together, and two buffers for their sums: one that is
    # in use, and one that holds the sums of the best candidate so far.
    RankColumn columns[FEATURES_PER_TALLY]
    Places* places[FEATURES_PER_TALLY]
    intp count
    int32_t* spare
    int32_t* kept
    Places* leader


cdef inline intp most_tallied_ranks(const Summary* summary, const RankScreen* room) noexcept nogil:
    """A feature with no more ranks needs no places. It is 0 unless sums of classes are exact."""
    if summary.values or room.counts_rows:
        return 0
    if summary.weights and not summary.problem.store.weights_are_whole:
        return 0
    cdef intp sums_per_rank = 2 * 2 * FEATURES_PER_TALLY * room.n_sums  # two copies in two buffers
    return min(room.most_places, <intp>UINT16_MAX, SUMS_BY_PLACE_UP_TO // sums_per_rank)


cdef inline int bound_candidate(
    Worker* worker, Summary* summary, const ListScreen* tables, const RankScreen* room,
    Screen* screen, Places* places
) except -1 nogil:
    cdef intp candidate = places - <Places*>screen.bounds
    places.bounds = take_floats(worker, places.count + PADDING)
    screen.ceilings[candidate] = summary.problem.table.loops.screen_places(tables, room, places)
    screen.highest = max(screen.highest, screen.ceilings[candidate])
    if room.least_rows == 1:
        note_constant(summary, screen.features[candidate], screen.ceilings[candidate] == 0)
    return note_work(worker, summary.n_rows + places.count * room.n_sums)


cdef int tally_waiting(
    Worker* worker, Summary* summary, const ListScreen* tables, const RankScreen* room,
    Screen* screen, RankTallies* tallies
) except -1 nogil:
    """Tallies and bounds the waiting candidates. Only the best so far keeps its sums."""
    cdef const int32_t* ids = summary.problem.store.ids + summary.node.start
    cdef Places* leader = tallies.leader
    cdef float highest
    cdef intp i
    summary.problem.table.loops.tally_ranks(
        tables, room, ids, tallies.columns, tallies.places, tallies.count, tallies.spare
    )
    for i in range(tallies.count):
        highest = screen.highest
        bound_candidate(worker, summary, tables, room, screen, tallies.places[i])
        if screen.highest > highest:
            leader = tallies.places[i]
    for i in range(tallies.count):
        if tallies.places[i] != leader:
            tallies.places[i].sums = NULL
    if leader != tallies.leader:
        if tallies.leader:
            tallies.leader.sums = NULL
        tallies.leader, tallies.kept, tallies.spare = leader, tallies.spare, tallies.kept
    tallies.count = 0
    return 0


cdef inline int screen_ranks(Worker* worker, Summary* summary, Screen* screen) except -1 nogil:
    """Sums the rows by each candidate's places, bounds its cuts, and fills in the screen."""
    cdef const Table* table = &summary.problem.table
    cdef const int32_t* ids = summary.problem.store.ids + summary.node.start
    cdef intp n = summary.n_rows, candidate, n_ranks, longest = 0
    cdef Places* all_places = <Places*>take_zeroed(worker, screen.n_features, sizeof(Places))
    cdef Places* places
    cdef const RankColumn* column
    cdef RankScreen room
    cdef ListScreen tables
    cdef RankTallies tallies
    start_rank_screen(worker, summary, &room)
    screen.bounds, tallies.count, tallies.leader = all_places, 0, NULL
    prepare_channels(worker, summary, &tables, screen, True)
    tables.running = take_int32s(worker, tables.n_channels)
    cdef intp most_tallied = most_tallied_ranks(summary, &room)
    for candidate in range(screen.n_features):
        n_ranks = table.features[screen.features[candidate]].n_ranks
        longest = max(longest, n_ranks if n_ranks <= most_tallied else 0)
    cdef intp n_sums = 2 * FEATURES_PER_TALLY * room.n_sums * (longest + MAX_LANES)
    tallies.spare, tallies.kept = take_int32s(worker, n_sums), take_int32s(worker, n_sums)

    for candidate in range(screen.n_features):
        places, column = all_places + candidate, ranks_for(table, screen.features[candidate], n)
        n_ranks, screen.ceilings[candidate] = table.features[screen.features[candidate]].n_ranks, 0
        if n_ranks <= most_tallied:
            if tallies.count == FEATURES_PER_TALLY or (
                tallies.count and column.size != tallies.columns[0].size
            ):
                tally_waiting(worker, summary, &tables, &room, screen, &tallies)
            tallies.columns[tallies.count], tallies.places[tallies.count] = column[0], places
            places.count, tallies.count = n_ranks, tallies.count + 1
            continue
        places.of_row = take_int32s(worker, n + PADDING)
        table.loops.place_rows(&room, column, ids, n, places)
        note_constant(summary, screen.features[candidate], places.count == 0)
        if places.count:
            bound_candidate(worker, summary, &tables, &room, screen, places)
    if tallies.count:
        tally_waiting(worker, summary, &tables, &room, screen, &tallies)
    screen.estimate = FLOOR_UNDER_PLACES * screen.highest
    return 0


cdef inline int read_places(
    Worker* worker, const Summary* summary, intp feature, Places* places
) except -1 nogil:
    """Makes sure that each row's place is at hand, if the places are the ranks themselves."""
    cdef const Table* table = &summary.problem.table
    cdef intp n = summary.n_rows
    if places.of_row == NULL:
        places.of_row = take_int32s(worker, n + PADDING)
        table.loops.read_ranks(
            ranks_for(table, feature, n), summary.problem.store.ids + summary.node.start, n,
            places.of_row,
        )
    return 0


cdef void join_tallies(
    const Summary* summary, const Places* places, const int32_t* cuts, intp n_cuts, double* sums
) noexcept nogil:
    """Writes a side's sums for the places between each two cuts, from their exact tallies.

    No limit asks for the rows if they have weights, so their whole weight stands in for them.
    """
    cdef double unit = 1.0 / WEIGHT_STEP if summary.weights else 1
    cdef intp group, slot, place, first = 0, end
    cdef const int32_t* tallied
    cdef int32_t total
    for group in range(n_cuts + 1):
        end, sums[WEIGHT] = cuts[group] + 1 if group < n_cuts else places.count, 0
        for slot in range(CHANNELS, summary.width):
            tallied, total = places.sums + (slot - CHANNELS) * places.stride, 0
            for place in range(first, end):
                total += tallied[place]
            sums[slot] = total * unit
            sums[WEIGHT] += sums[slot]
        sums[ROWS] = sums[WEIGHT] / summary.weight_scale
        sums, first = sums + summary.width, end


cdef int scan_places(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts whose bounds reach `limit`, with the rows between two of them as a group."""
    cdef Places own = (<Places*>screen.bounds)[candidate]
    cdef Places* places = &own
    cdef const Loops* loops = summary.problem.table.loops
    cdef intp n = summary.n_rows, feature = screen.features[candidate], i
    cdef Scratch mark = worker.scratch
    cdef int32_t* cuts = take_int32s(worker, places.count + PADDING)
    if places.has_missing:  # a cut after them makes the missing values a group of their own
        places.bounds[0] = screen.highest + limit
    cdef intp n_cuts = loops.find_reaching(places.bounds, places.count, limit, cuts)
    cdef int32_t* groups
    cdef double* sums = take_doubles(worker, (n_cuts + 1) * summary.width)
    if places.sums:
        join_tallies(summary, places, cuts, n_cuts, sums)
    else:
        groups = take_int32s(worker, n + PADDING)
        read_places(worker, summary, feature, places)
        loops.group_places(places, n, cuts, n_cuts, take_int32s(worker, places.count), groups)
        sum_groups(summary, groups, 1, n_cuts + 1, sums)

    # The missing values' group moves from first to last. The cut just before it then has no group
    # after it, and is scored only if its bound reached the limit.
    cdef Sequence sequence = sequence_for(
        summary, feature, take_int32s(worker, n_cuts + 2), take_int32s(worker, n_cuts + 1)
    )
    cdef Choice choice
    sequence.groups, sequence.n_cuts = sums, n_cuts - places.has_missing
    sequence.n_present = sequence.n_cuts + (sums[n_cuts * summary.width + ROWS] > 0)
    for i in range(sequence.n_present):
        sequence.items[i], sequence.cuts[i] = ~(i + places.has_missing), i + 1
    sequence.items[sequence.n_present] = ~0
    sequence.n_items = sequence.n_present + places.has_missing
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        read_places(worker, summary, feature, places)
        cut_after_place(summary, places, cuts[choice.position - 1 + places.has_missing], best)
    worker.scratch = mark
    return 0


cdef inline void cut_after_place(
    const Summary* summary, const Places* places, int32_t place, Cut* cut
) noexcept nogil:
    """Writes each row's branch while its place is at hand, and notes the rows beside the cut."""
    cdef int32_t beside[2]
    summary.problem.table.loops.mark_places(
        places, summary.n_rows, place, places.has_missing and cut.choice.missing_branch == RIGHT,
        cut.branches, beside,
    )
    cut_between_rows(summary, cut, beside[LEFT], beside[RIGHT])
    cut.is_marked = True
