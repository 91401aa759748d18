# The search by LISTS: screen a node's sorted lists all at once, and scan the cuts that might win.
#
# From criteria/losses.pxi: BANDS
# From criteria/summary.pxi: Summary
# From criteria/scanner.pxi: Choice, Sequence, scan, sequence_for
# From search/cuts.pxi: Cut, cut_between_rows, takes_lead
# From search/screening.pxi: Screen, can_screen
# From search/lists.pxi: MISSING_RANK, count_present, list_of, sort_features
# From search/list_screen.pxi: find_factors, prepare_channels
# From search/quantile_screen.pxi: prepare_bands

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from fasttree._kernels.runtime.scratch cimport take, take_floats, take_int32s, take_uint32s
from fasttree._kernels.runtime.worker cimport (
    Scratch, Worker, count_groups, intp, note_work, run_jobs
)
from fasttree._kernels.table.prepared cimport PreparedFeature
from fasttree._kernels.vectors.loops cimport (
    MAX_LANES, OVERRUN, ListScreen, Loops, is_constant, rank_of, row_of
)


cdef struct ListBounds:
    const Loops* loops
    ListScreen tables
    bint is_screened  # if not, every cut is scanned
    # A feature that varies has a lane. If it has missing values, a second lane lists those first.
    int32_t* first_lane  # of each candidate, and the end
    const uint32_t** lists  # of each lane
    float* ceilings  # of each lane
    float* of_cuts
    intp first_kept, end_kept  # the lanes whose bounds are in `of_cuts`


cdef inline int screen_lanes(
    Worker* worker, const ListBounds* bounds, intp first, intp count, float* of_cuts
) except -1 nogil:
    """Runs the vector screen on some lanes."""
    cdef ListScreen tables = bounds.tables  # each thread needs running sums of its own
    tables.running = take_int32s(worker, tables.n_channels * MAX_LANES)
    bounds.loops.screen_lists(
        &tables, bounds.lists + first, count, of_cuts, bounds.ceilings + first
    )
    return note_work(worker, count * tables.n_rows * tables.n_channels)


cdef inline float* take_bounds(
    Worker* worker, const ListBounds* bounds, intp n_lanes
) except NULL nogil:
    return take_floats(worker, (bounds.tables.n_rows + OVERRUN) * (n_lanes + MAX_LANES))


cdef int screen_for_ceilings(Worker* worker, void* context, intp job) except -1 nogil:
    cdef ListBounds* bounds = <ListBounds*>context
    return screen_lanes(worker, bounds, job * MAX_LANES, MAX_LANES, take_bounds(worker, bounds, 0))


cdef inline void copy_entries(uint32_t* target, const uint32_t* source, intp n) noexcept nogil:
    """May run past the end of both arrays, so that a short copy is one move."""
    if n <= OVERRUN:
        memcpy(target, source, OVERRUN * sizeof(uint32_t))
    else:
        memcpy(target, source, n * sizeof(uint32_t))


cdef inline const uint32_t* put_missing_first(
    Worker* worker, const uint32_t* entries, intp n
) except NULL nogil:
    cdef intp n_present = count_present(entries, n)
    cdef uint32_t* rotated = take_uint32s(worker, n + OVERRUN)
    copy_entries(rotated, entries + n_present, n - n_present)
    copy_entries(rotated + n - n_present, entries, n_present)
    memset(rotated + n, 0, OVERRUN * sizeof(uint32_t))
    return rotated


cdef inline intp assign_lanes(
    Worker* worker, const Summary* summary, const Screen* screen, ListBounds* bounds
) except -1 nogil:
    """Finds each candidate's list, sorting them if the node keeps none. Counts the lanes."""
    cdef const Node* node = summary.node
    cdef const PreparedFeature* described = summary.problem.table.features
    cdef intp n = node.n_rows, count = screen.n_features, candidate, lane = 0
    cdef int32_t* first_lane = take_int32s(worker, count + 1)
    cdef const uint32_t** lists = <const uint32_t**>take(
        worker, 2 * count + MAX_LANES, sizeof(void*)
    )
    cdef uint32_t* entries
    cdef uint32_t* own = NULL
    if not node.lists:
        own = take_uint32s(worker, count * (n + OVERRUN))
        sort_features(worker, summary.problem, node, screen.features, count, own)
    for candidate in range(count):
        if own:
            entries = own + candidate * (n + OVERRUN)
        else:
            entries = list_of(node, described[screen.features[candidate]].index)
        first_lane[candidate], lists[lane] = lane, entries
        if is_constant(entries, n):
            continue
        lane += 1
        if bounds.is_screened and rank_of(entries[n - 1]) == MISSING_RANK:
            lists[lane] = put_missing_first(worker, entries, n)
            lane += 1
    for candidate in range(MAX_LANES):  # fills the last vector
        lists[lane + candidate] = lists[0]
    first_lane[count], bounds.first_lane, bounds.lists = lane, first_lane, lists
    return lane


cdef inline int screen_lists(
    Worker* worker, const Summary* summary, Screen* screen
) except -1 nogil:
    """Sets the screen's ceilings and estimate, and keeps the bounds of the cuts if they are few."""
    cdef ListBounds* bounds = <ListBounds*>take(worker, 1, sizeof(ListBounds))
    screen.bounds, bounds.loops = bounds, summary.problem.table.loops
    cdef bint has_bands = summary.criterion.screen == BANDS
    # Two rows need no screen: any cut of theirs is ideal, so the first by priority ends the search.
    bounds.is_screened = summary.n_rows > 2 and can_screen(summary) and not (
        has_bands and screen.n_features < BANDS_FROM
    )
    cdef intp n_lanes = assign_lanes(worker, summary, screen, bounds), candidate
    cdef const int32_t* first_lane = bounds.first_lane
    if not bounds.is_screened or n_lanes == 0:
        for candidate in range(screen.n_features):
            screen.ceilings[candidate] = (
                INFINITY if first_lane[candidate + 1] > first_lane[candidate] else 0
            )
        return 0

    if has_bands:
        prepare_bands(worker, summary, &bounds.tables, screen)
    else:
        prepare_channels(worker, summary, &bounds.tables, screen, False)
    bounds.tables.factors = find_factors(worker, summary)
    bounds.ceilings = take_floats(worker, n_lanes + MAX_LANES)
    bounds.first_kept, bounds.end_kept = 0, n_lanes if n_lanes <= KEPT_LANES else 0
    bounds.of_cuts = take_bounds(worker, bounds, max(bounds.end_kept, <intp>MAX_LANES))
    if bounds.end_kept:
        screen_lanes(worker, bounds, 0, n_lanes, bounds.of_cuts)
    else:
        run_jobs(
            worker, screen_for_ceilings, bounds, count_groups(n_lanes, MAX_LANES),
            n_lanes * summary.n_rows,
        )
    cdef float ceiling, highest = 0
    for candidate in range(screen.n_features):
        ceiling = 0
        if first_lane[candidate + 1] > first_lane[candidate]:
            ceiling = max(
                bounds.ceilings[first_lane[candidate]],
                bounds.ceilings[first_lane[candidate + 1] - 1],
            )
        screen.ceilings[candidate], highest = ceiling, max(highest, ceiling)
    screen.highest, screen.estimate = highest, 0 if has_bands else FLOOR_UNDER_LISTS * highest
    return 0


cdef inline const float* bounds_of_lane(
    Worker* worker, ListBounds* bounds, intp lane, intp last_lane
) except NULL nogil:
    """Returns a lane's bounds, with that of the cut before entry i at `i * width`.

    If they were not kept, the lanes from this one to `last_lane` are screened again.
    """
    cdef intp width = bounds.loops.width, first = lane & -width
    if not bounds.first_kept <= lane <= last_lane < bounds.end_kept:
        bounds.first_kept, bounds.end_kept = first, (last_lane & -width) + width
        screen_lanes(worker, bounds, first, bounds.end_kept - first, bounds.of_cuts)
    cdef intp length = bounds.tables.n_rows + OVERRUN
    return bounds.of_cuts + (first - bounds.first_kept) * length + (lane - first)


cdef inline int bounds_of_list(
    Worker* worker, ListBounds* bounds, intp candidate, intp n_missing, const float** by_branch
) except -1 nogil:
    """Finds a candidate's bounds for the missing values on the LEFT and on the RIGHT."""
    cdef intp lane = bounds.first_lane[candidate]
    by_branch[LEFT] = by_branch[RIGHT] = bounds_of_lane(
        worker, bounds, lane, bounds.first_lane[candidate + 1] - 1
    )
    if n_missing:
        by_branch[LEFT] = (
            bounds_of_lane(worker, bounds, lane + 1, lane + 1) + n_missing * bounds.loops.width
        )
    return 0


cdef int scan_list(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts of one feature whose bounds reach `limit`."""
    cdef ListBounds* bounds = <ListBounds*>screen.bounds
    cdef intp n = summary.n_rows, feature = screen.features[candidate], width = bounds.loops.width
    cdef const uint32_t* entries = bounds.lists[bounds.first_lane[candidate]]
    if not bounds.is_screened or summary.criterion.needs_ranks:  # a quantile's walk passes all cuts
        return scan_all_cuts(worker, summary, feature, entries, best)
    cdef Scratch mark = worker.scratch
    cdef Sequence sequence
    cdef const float* by_branch[2]
    list_rows(worker, summary, feature, entries, &sequence)
    cdef intp n_present = sequence.n_present, n_cuts = 0, i
    bounds_of_list(worker, bounds, candidate, n - n_present, by_branch)
    for i in range(1, n_present):
        sequence.cuts[n_cuts] = i
        n_cuts += max(by_branch[RIGHT][i * width], by_branch[LEFT][i * width]) >= limit
    sequence.cuts[n_cuts], sequence.n_cuts = n_present, n_cuts + (n_present < n)
    scan_listed_cuts(worker, summary, feature, &sequence, best)
    worker.scratch = mark
    return 0


cdef inline int scan_all_cuts(
    Worker* worker, Summary* summary, intp feature, const uint32_t* entries, Cut* best
) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef Sequence sequence
    cdef intp i, n_cuts = 0
    list_rows(worker, summary, feature, entries, &sequence)
    for i in range(1, summary.n_rows):
        sequence.cuts[n_cuts] = i
        n_cuts += rank_of(entries[i] ^ entries[i - 1]) != 0
    sequence.n_cuts = n_cuts
    scan_listed_cuts(worker, summary, feature, &sequence, best)
    worker.scratch = mark
    return 0


cdef inline int list_rows(
    Worker* worker, const Summary* summary, intp feature, const uint32_t* entries,
    Sequence* sequence
) except -1 nogil:
    """Starts a sequence with a list's rows, and room for its cuts."""
    cdef intp n = summary.n_rows, i, j
    cdef int32_t* rows = take_int32s(worker, n + OVERRUN)
    cdef uint32_t block[OVERRUN]
    sequence[0] = sequence_for(summary, feature, rows, take_int32s(worker, n))
    for i in range(count_groups(n, OVERRUN)):  # whole vectors, which most nodes need one of
        memcpy(block, entries + i * OVERRUN, sizeof(block))
        for j in range(OVERRUN):
            rows[i * OVERRUN + j] = row_of(block[j])
    sequence.n_items, sequence.n_present = n, count_present(entries, n)
    return 0


cdef inline int scan_listed_cuts(
    Worker* worker, Summary* summary, intp feature, const Sequence* sequence, Cut* best
) except -1 nogil:
    """Lets the best of a sequence's cuts compete."""
    cdef Choice choice
    scan(worker, summary, sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        best.locator = choice.position
        cut_between_rows(
            summary, best, sequence.items[choice.position - 1], sequence.items[choice.position]
        )
    return 0
