# The search by RANKS, for nodes that draw few of the features: keeping all the others sorted would
# cost more than the search. Nothing is kept from node to node, and nothing is sorted.
#
# A drawn feature's ranks are read from the table and squeezed into *places*: small numbers in the
# same order, with missing values first. Ranks of 900, 7, 900 and 52 may become 2, 0, 2 and 1. The
# rows are then summed by place, and running sums over the places bound every cut.
#
# From criteria/sides.pxi: CHANNELS, ROWS
# From criteria/summary.pxi: Summary
# From criteria/groups.pxi: sum_groups
# From criteria/scanner.pxi: Choice, Sequence, scan, sequence_for
# From search/cuts.pxi: Cut, cut_between_rows, note_constant, takes_lead
# From search/screening.pxi: Screen
# From search/list_screen.pxi: prepare_channels

from libc.stdint cimport int32_t

from fasttree._kernels.runtime.hints cimport CACHE_LINE, prefetch_far
from fasttree._kernels.runtime.scratch cimport (
    take, take_doubles, take_floats, take_int32s, take_uint64s
)
from fasttree._kernels.runtime.worker cimport Scratch, Worker, count_groups, intp, note_work
from fasttree._kernels.table.prepared cimport Table
from fasttree._kernels.vectors.loops cimport (
    COPIES_OF_SUMS, PADDING, WORDS_PER_PLACED_ROW, ListScreen, Loops, Places, RankColumn, RankScreen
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


cdef inline int screen_ranks(
    Worker* worker, Summary* summary, Screen* screen
) except -1 nogil:
    """Places the rows by each candidate, bounds its cuts, and sets the rest of the screen."""
    cdef const Table* table = &summary.problem.table
    cdef const int32_t* ids = summary.problem.store.ids + summary.node.start
    cdef intp n = summary.n_rows, candidate
    cdef Places* places = <Places*>take(worker, screen.n_features, sizeof(Places))
    cdef RankScreen room
    cdef ListScreen tables
    start_rank_screen(worker, summary, &room)
    screen.bounds, tables.channels = places, NULL
    for candidate in range(screen.n_features):  # first all of them, so that their reads overlap
        places[candidate].of_row = take_int32s(worker, n + PADDING)
        table.loops.place_rows(
            &room, ranks_for(table, screen.features[candidate], n), ids, n, places + candidate
        )
        note_work(worker, n)
    for candidate in range(screen.n_features):
        screen.ceilings[candidate] = 0
        note_constant(summary, screen.features[candidate], places[candidate].count == 0)
        if places[candidate].count == 0:
            continue
        if tables.channels == NULL:  # which a node with only constant draws never needs
            prepare_channels(worker, summary, &tables, screen, True)
            tables.running = take_int32s(worker, tables.n_channels)
        places[candidate].bounds = take_floats(worker, places[candidate].count + PADDING)
        screen.ceilings[candidate] = table.loops.screen_places(&tables, &room, places + candidate)
        screen.highest = max(screen.highest, screen.ceilings[candidate])
        note_work(worker, n + places[candidate].count * room.n_sums)
    screen.estimate = FLOOR_UNDER_PLACES * screen.highest
    return 0


cdef int scan_places(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts whose bounds reach `limit`, with the rows between two of them as a group."""
    cdef const Places* places = <Places*>screen.bounds + candidate
    cdef const Loops* loops = summary.problem.table.loops
    cdef intp n = summary.n_rows, feature = screen.features[candidate], i
    cdef Scratch mark = worker.scratch
    cdef int32_t* cuts = take_int32s(worker, places.count + PADDING)
    if places.has_missing:  # a cut after them makes the missing values a group of their own
        places.bounds[0] = screen.highest + limit
    cdef intp n_cuts = loops.find_reaching(places.bounds, places.count, limit, cuts)
    cdef int32_t* groups = take_int32s(worker, n + PADDING)
    cdef double* sums = take_doubles(worker, (n_cuts + 1) * summary.width)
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
