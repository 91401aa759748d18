"""Method A: screen all of a node's sorted lists at once, and scan the cuts that might win."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcpy, memset

from .columns cimport Column, value_at
from .criteria cimport (
    CHANNELS, WEIGHT, can_screen, count_channels, deviation_of, is_deviance, is_second_class,
    mean_of, screen_unit, weight_of
)
from .lanes cimport MAX_LANES, OUTPUTS_A_TABLE, OVERRUN, Channel, ListScreen
from .lists cimport count_present, list_of, sort_features, take_table
from .problem cimport MISSING_RANK, SQUARED_ERROR, Node, Problem, Sequence
from .scanner cimport Choice, priority_of, scan, sequence_for, set_threshold, takes_lead
from .worker cimport Scratch, run_jobs, spend, take

cdef enum:
    KEPT_LANES = 48  # with more, bounds would crowd the cache: they are computed again if needed
    SIGNED_UP_TO = 12
    FIXED_POINT = 1 << 30
    BALANCE_FROM = 256  # rows, from which rounding would loosen the bounds near a list's ends


cdef struct Details:
    const Problem* problem
    ListScreen screen
    # A feature that varies has a lane, and one with missing values a second, with those first.
    int32_t* lane_of
    const uint32_t** lists
    float* ceilings
    float* bounds
    intp first_kept, end_kept  # the lanes whose bounds are there
    bint is_screened


cdef inline const float* find_factors(Worker* worker, const Summary* summary) except NULL nogil:
    cdef int32_t n = summary.n_rows, least = summary.problem.min_samples_leaf, i, j
    cdef float* factors = <float*>take(worker, (n + 2 * OVERRUN) * 4)
    cdef float divides = not (summary.weights or is_deviance(summary)), left, right
    cdef float otherwise = 1 - divides + 1e-30
    for i in range(n // 4 + 1):
        for j in range(4):  # without branches, to become vector code
            left, right = 4 * i + j, n - 4 * i - j
            factors[4 * i + j] = <float>((4 * i + j >= least) & (4 * i + j <= n - least)) / (
                divides * left * right + otherwise
            )
    return factors


cdef inline void round_deviations(
    Summary summary, intp output, double step, int32_t* table, intp width
) noexcept nogil:
    """Each row's weighted deviation from the mean, or from the share of the second class."""
    cdef double share = summary.totals[summary.width - 1] / summary.totals[WEIGHT]
    cdef intp row
    if summary.values:
        for row in range(summary.n_rows):
            table[row * width] = (
                <int32_t>(weight_of(&summary, row) * deviation_of(&summary, output, row) * step)
            )
    else:
        for row in range(summary.n_rows):
            table[row] = <int32_t>(
                weight_of(&summary, row) * (is_second_class(&summary, row) - share) * step
            )


cdef inline int32_t flag_positives(
    const Summary* summary, intp output, int32_t* table
) noexcept nogil:
    cdef int32_t count = 0, is_positive
    cdef intp row
    for row in range(summary.n_rows):
        is_positive = summary.values[output * summary.stride + row] > 0
        table[row], count = table[row] & ~1 | is_positive, count + is_positive
    return count


cdef inline void balance(int32_t* table, intp n, intp width) noexcept nogil:
    """Makes the sum zero, as it truly is. S is then off by two a row of its smaller side."""
    cdef int32_t total = 0, sign
    cdef intp row
    for row in range(n):
        total += table[row * width]
    sign = 1 if total > 0 else -1
    for row in range(min(sign * total, n)):
        table[row * width] -= sign


cdef inline int32_t* round_weights(
    Worker* worker, const Summary* summary, double step, int32_t* total
) except NULL nogil:
    cdef int32_t* table = take_table(worker, summary.node, 1)
    cdef int32_t running = 0
    cdef intp row
    for row in range(summary.n_rows):
        table[row] = <int32_t>(weight_of(summary, row) * step)
        running += table[row]
    total[0] = running
    return table


cdef inline int prepare_channels(
    Worker* worker, const Summary* summary, ListScreen* lanes, Screen* screen
) except -1 nogil:
    """Puts the node's targets in fixed point, where running sums are exact."""
    cdef intp n = summary.n_rows, n_channels = count_channels(summary), output, slot
    cdef double weight = summary.totals[WEIGHT], weight_step = 1, step, error
    cdef double squared_error = 0, error_in_gain = 0
    cdef Channel* channels = <Channel*>take(worker, n_channels * sizeof(Channel))
    cdef int32_t* table = NULL
    cdef bint shares_tables = summary.criterion == SQUARED_ERROR and summary.n_outputs > 1
    cdef intp width = OUTPUTS_A_TABLE if shares_tables else 1
    lanes[0] = ListScreen(
        n, n_channels, is_deviance(summary), shares_tables, channels, NULL, n, 1e-20,
        find_factors(worker, summary), 0, NULL,
    )
    if summary.weights:
        weight_step = FIXED_POINT / weight
        lanes.weights = round_weights(worker, summary, weight_step, &lanes.total_weight)
    if summary.values:  # Cauchy-Schwarz keeps the sum of absolute deviations within range
        step = FIXED_POINT / sqrt(weight * summary.most_squares)
    else:
        step = FIXED_POINT / weight if n_channels == 1 else weight_step
    for output in range(summary.n_outputs):
        table = take_table(worker, summary.node, width) if output & width - 1 == 0 else table + 1
        if summary.values or n_channels == 1:
            round_deviations(summary[0], output, step, table, width)
            channels[output] = Channel(table, -1, 0, 2 * n)
            if lanes.is_deviance:
                channels[output].mean = mean_of(summary, output) * step / weight_step
                lanes.n_positive = flag_positives(summary, output, table)
            elif n < BALANCE_FROM or summary.weights:
                squared_error += <double>n * n
            else:
                balance(table, n, width)
                error_in_gain += 9
            continue
        memcpy(table, summary.labels + output * summary.stride, n * 4)
        for slot in range(summary.first_slot[output], summary.first_slot[output + 1]):
            error = 4e-7 * summary.totals[slot] * step + (n if summary.weights else 0)
            channels[slot - CHANNELS] = Channel(
                table, summary.class_of_slot[slot], summary.totals[slot] / weight, error
            )
            squared_error += error * error
    if lanes.is_deviance:
        screen.unit = screen_unit(summary) / step
        return 0
    # (a + b)^2 <= 1.001 (a^2 + 1000 b^2)
    screen.unit = 1.001 * screen_unit(summary) * weight * (weight_step / step) ** 2
    screen.slack = 1000 * error_in_gain * screen.unit
    lanes.rounding += 1000 * squared_error
    return 0


cdef inline int screen_lanes(
    Worker* worker, const Details* details, intp first, intp count, float* bounds
) except -1 nogil:
    cdef ListScreen screen = details.screen
    screen.running = <int32_t*>take(worker, screen.n_channels * MAX_LANES * 4)
    details.problem.lanes.screen_lists(
        &screen, details.lists + first, count, bounds, details.ceilings + first
    )
    return spend(worker, count * screen.n_rows * screen.n_channels)


cdef inline float* take_bounds(
    Worker* worker, const Details* details, intp n_lanes
) except NULL nogil:
    return <float*>take(worker, (details.screen.n_rows + OVERRUN) * (n_lanes + MAX_LANES) * 4)


cdef int screen_and_forget(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Details* details = <Details*>context
    return screen_lanes(
        worker, details, job * MAX_LANES, MAX_LANES, take_bounds(worker, details, 0)
    )


cdef inline void copy_entries(uint32_t* target, const uint32_t* source, intp n) noexcept nogil:
    """May overrun both, so that a short copy is one move."""
    if n <= OVERRUN:
        memcpy(target, source, OVERRUN * 4)
    else:
        memcpy(target, source, n * 4)


cdef inline const uint32_t* put_missing_first(
    Worker* worker, const uint32_t* entries, intp n
) except NULL nogil:
    cdef intp n_present = count_present(entries, n)
    cdef uint32_t* rotated = <uint32_t*>take(worker, (n + OVERRUN) * 4)
    copy_entries(rotated, entries + n_present, n - n_present)
    copy_entries(rotated + n - n_present, entries, n_present)
    memset(rotated + n, 0, OVERRUN * 4)
    return rotated


cdef int screen_lists(Worker* worker, const Summary* summary, Screen* screen) except -1 nogil:
    cdef const Problem* problem = summary.problem
    cdef const Node* node = summary.node
    cdef intp n = node.n_rows, count = screen.n_features
    cdef intp candidate, lane = 0
    cdef Details* details = <Details*>take(worker, sizeof(Details))
    cdef int32_t* lane_of = <int32_t*>take(worker, (count + 1) * 4)
    cdef const uint32_t** lists = <const uint32_t**>take(
        worker, (2 * count + MAX_LANES) * sizeof(void*)
    )
    cdef uint32_t* entries
    cdef uint32_t* own = NULL
    screen.details, details.problem = details, problem
    details.lane_of, details.lists = lane_of, lists
    cdef bint is_screened = can_screen(summary)
    details.is_screened = is_screened
    if not node.lists:
        own = <uint32_t*>take(worker, count * (n + OVERRUN) * 4)
        sort_features(worker, problem, node, screen.features, count, own)
    for candidate in range(count):
        if own:
            entries = own + candidate * (n + OVERRUN)
        else:
            entries = list_of(node, problem.features[screen.features[candidate]].index)
        lane_of[candidate], lists[lane] = lane, entries
        if (entries[0] ^ entries[n - 1]) >> 16 == 0:
            continue
        lane += 1
        if is_screened and entries[n - 1] >> 16 == MISSING_RANK:
            lists[lane] = put_missing_first(worker, entries, n)
            lane += 1
    lane_of[count] = lane
    if not is_screened or lane == 0:
        for candidate in range(count):
            screen.ceilings[candidate] = (
                INFINITY if lane_of[candidate + 1] > lane_of[candidate] else 0
            )
        return 0

    for candidate in range(MAX_LANES):
        lists[lane + candidate] = lists[0]
    prepare_channels(worker, summary, &details.screen, screen)
    details.ceilings = <float*>take(worker, (lane + MAX_LANES) * 4)
    details.first_kept, details.end_kept = 0, lane if lane <= KEPT_LANES else 0
    details.bounds = take_bounds(worker, details, max(details.end_kept, <intp>MAX_LANES))
    if details.end_kept:
        screen_lanes(worker, details, 0, lane, details.bounds)
    else:
        run_jobs(worker, screen_and_forget, details, (lane - 1) // MAX_LANES + 1, lane * n)
    cdef float ceiling, highest = 0
    for candidate in range(count):
        ceiling = 0
        if lane_of[candidate + 1] > lane_of[candidate]:
            ceiling = max(
                details.ceilings[lane_of[candidate]], details.ceilings[lane_of[candidate + 1] - 1]
            )
        screen.ceilings[candidate], highest = ceiling, max(highest, ceiling)
    screen.estimate = 0.99 * highest
    return 0


cdef inline const float* bounds_of(
    Worker* worker, Details* details, intp lane, intp last_lane
) except NULL nogil:
    """The bound on the cut before entry i is at `i * width`. Keeps those up to `last_lane`."""
    cdef intp width = details.problem.lanes.width, first = lane & -width
    if not details.first_kept <= lane <= last_lane < details.end_kept:
        details.first_kept, details.end_kept = first, (last_lane & -width) + width
        screen_lanes(worker, details, first, details.end_kept - first, details.bounds)
    cdef intp length = details.screen.n_rows + OVERRUN
    return details.bounds + (first - details.first_kept) * length + (lane - first)


cdef int scan_list(
    Worker* worker, Summary* summary, const Screen* screen, intp candidate, float limit, Cut* best
) except -1 nogil:
    """Scores the cuts of one feature whose bounds reach `limit`."""
    cdef Details* details = <Details*>screen.details
    cdef intp n = summary.n_rows, feature = screen.features[candidate], i
    cdef intp lane = details.lane_of[candidate], width = summary.problem.lanes.width
    cdef const uint32_t* entries = details.lists[lane]
    if not details.is_screened:
        return scan_all_cuts(worker, summary, feature, entries, best)
    cdef Scratch mark = worker.scratch
    cdef Sequence sequence = list_sequence(
        summary, feature, entries, take_sequence(worker, summary)
    )
    cdef const float* bounds = bounds_of(worker, details, lane, details.lane_of[candidate + 1] - 1)
    cdef const float* missing_first = bounds
    cdef intp n_present = sequence.n_present, n_cuts = 0
    if n_present < n:
        missing_first = bounds_of(worker, details, lane + 1, lane + 1) + (n - n_present) * width
    for i in range(1, n_present):
        sequence.cuts[n_cuts] = i
        n_cuts += max(bounds[i * width], missing_first[i * width]) >= limit
    sequence.cuts[n_cuts], sequence.n_cuts = n_present, n_cuts + (n_present < n)
    scan_sequence(worker, summary, feature, &sequence, best)
    worker.scratch = mark
    return 0


cdef inline int scan_all_cuts(
    Worker* worker, Summary* summary, intp feature, const uint32_t* entries, Cut* best
) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef Sequence sequence = list_sequence(
        summary, feature, entries, take_sequence(worker, summary)
    )
    cdef intp i, n_cuts = 0
    for i in range(1, summary.n_rows):
        sequence.cuts[n_cuts] = i
        n_cuts += (entries[i] ^ entries[i - 1]) >> 16 != 0
    sequence.n_cuts = n_cuts
    scan_sequence(worker, summary, feature, &sequence, best)
    worker.scratch = mark
    return 0


cdef int scan_whole_list(Worker* worker, Summary* summary, intp feature, Cut* best) except -1 nogil:
    """Scores every cut of one feature of a node that has lists."""
    cdef const uint32_t* entries = list_of(summary.node, summary.problem.features[feature].index)
    return scan_all_cuts(worker, summary, feature, entries, best)


cdef inline int32_t* take_sequence(Worker* worker, const Summary* summary) except NULL nogil:
    return <int32_t*>take(worker, 2 * (summary.n_rows + OVERRUN) * 4)


cdef inline Sequence list_sequence(
    const Summary* summary, intp feature, const uint32_t* entries, int32_t* room
) noexcept nogil:
    cdef intp n = summary.n_rows, i, j
    cdef Sequence sequence = sequence_for(summary, feature, room, room + n + OVERRUN)
    cdef uint32_t block[OVERRUN]
    for i in range((n + OVERRUN - 1) // OVERRUN):  # whole vectors, which most nodes need one of
        memcpy(block, entries + i * OVERRUN, sizeof(block))
        for j in range(OVERRUN):
            room[i * OVERRUN + j] = block[j] & 0xFFFF
    sequence.n_items, sequence.n_present = n, count_present(entries, n)
    return sequence


cdef inline uint32_t sign_cut(const int32_t* items, intp position, intp n) noexcept nogil:
    cdef uint32_t left = 0
    cdef intp i
    for i in range(position):
        left |= 1U << items[i]
    return left ^ (-(left & 1) & (1U << n) - 1)


cdef inline int scan_sequence(
    Worker* worker, Summary* summary, intp feature, const Sequence* sequence, Cut* best
) except -1 nogil:
    cdef const int32_t* ids = summary.problem.ids + summary.node.start
    cdef const Column* column = summary.problem.columns + feature
    cdef Choice choice
    cdef uint32_t signature = 0
    if sequence.n_cuts == 1 and sequence.n_present == summary.n_rows <= SIGNED_UP_TO:
        # In a small node many features make the same cut, and only priority separates them.
        signature = sign_cut(sequence.items, sequence.cuts[0], summary.n_rows)
        if signature == best.signature and priority_of(summary, feature) > best.priority:
            return 0
    scan(worker, summary, sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        best.locator, best.signature = choice.position, signature
        set_threshold(
            best, value_at(column, ids[sequence.items[choice.position - 1]]),
            value_at(column, ids[sequence.items[choice.position]]),
        )
    return 0
