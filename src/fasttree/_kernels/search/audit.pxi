# For tests: scores every cut that a screen has just bounded, and counts those above their bounds.
#
# From criteria/losses.pxi: BANDS
# From criteria/summary.pxi: Summary, tolerance
# From criteria/scanner.pxi: Gains, Sequence, score_cuts, sequence_for
# From search/screening.pxi: Screen, can_screen
# From search/lists.pxi: count_present
# From search/list_search.pxi: ListBounds, bounds_of_list
# From search/rank_search.pxi: read_places
# From search/bin_search.pxi: BinBounds, Opening, bin_codes_of, open_bins, zoom
# From search/columns.pxi: gather_node

from libc.float cimport FLT_MIN
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t

from fasttree._kernels.runtime.scratch cimport take_floats, take_int32s
from fasttree._kernels.runtime.sorting cimport argsort
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp
from fasttree._kernels.vectors.loops cimport BIN_CODES_PER_WORD, Places, row_of


cdef int spread_list_bounds(
    Worker* worker, const Summary* summary, const Screen* screen, intp candidate, float* by_row
) except -1 nogil:
    """Gives each row the bound of the cut after it."""
    cdef ListBounds* bounds = <ListBounds*>screen.bounds
    cdef const uint32_t* entries = bounds.lists[bounds.first_lane[candidate]]
    cdef intp n = summary.n_rows, n_present = count_present(entries, n), width = bounds.loops.width
    cdef const float* by_branch[2]
    cdef intp i
    bounds_of_list(worker, bounds, candidate, n - n_present, by_branch)
    for i in range(1, n_present):
        by_row[row_of(entries[i - 1])] = max(
            by_branch[RIGHT][i * width], by_branch[LEFT][i * width]
        )
    if n_present < n:
        by_row[row_of(entries[n_present - 1])] = by_branch[RIGHT][n_present * width]
    return 0


cdef int spread_place_bounds(
    Worker* worker, const Summary* summary, const Screen* screen, intp candidate, float* by_row
) except -1 nogil:
    cdef Places places = (<Places*>screen.bounds)[candidate]
    cdef intp row
    read_places(worker, summary, screen.features[candidate], &places)
    for row in range(summary.n_rows):
        by_row[row] = places.bounds[places.of_row[row]] if places.count else 0
    return 0


cdef int spread_bin_bounds(
    Worker* worker, const Summary* summary, const Screen* screen, intp candidate, float* by_row
) except -1 nogil:
    """Gives each row the bound of its bin or, if that is open, of its part."""
    cdef const BinBounds* bounds = <BinBounds*>screen.bounds
    cdef const uint8_t* codes = bin_codes_of(
        summary.problem, summary.node, screen.features[candidate]
    )
    cdef float limit = max(screen.estimate, FLT_MIN)
    cdef Opening opening
    cdef intp i, code
    open_bins(worker, bounds, candidate, limit, &opening)
    for i in range(summary.n_rows):
        code = codes[BIN_CODES_PER_WORD * i]
        by_row[i] = opening.bins.bounds[code] if code < opening.bins.n_bins else INFINITY
    if opening.n_rows:
        zoom(worker, &bounds.view, limit, &opening)
    for i in range(opening.n_rows):
        by_row[opening.rows[i]] = opening.bins.bounds[opening.parts[i]]
    return 0


cdef void audit_cut(const Summary* summary, double gain, double bound) noexcept nogil:
    """Counts one cut, unless it is not allowed."""
    cdef Counts* counts = summary.problem.methods.counts
    if gain > -INFINITY:
        gain -= tolerance(summary, 0)
        counts.cuts_audited += 1
        counts.cuts_above_bound += not gain <= bound
        counts.tightest = max(counts.tightest, gain / bound)


cdef int audit_candidate(
    Worker* worker, Summary* summary, const Screen* screen, Method method, intp candidate
) except -1 nogil:
    """Sorts a feature plainly, and sets each cut's exact gain beside its bound."""
    cdef intp n = summary.n_rows, feature = screen.features[candidate], i
    cdef const double* values = gather_node(worker, summary.problem, summary.node, feature)
    cdef int32_t* order = take_int32s(worker, n)
    cdef Sequence sequence = sequence_for(summary, feature, order, take_int32s(worker, n))
    cdef float* by_row = take_floats(worker, n)
    cdef Gains gains
    cdef double gain, bound
    sequence.n_items, sequence.n_present = n, argsort(worker, values, n, order)
    for i in range(1, min(sequence.n_present + 1, n)):
        sequence.cuts[sequence.n_cuts] = i
        sequence.n_cuts += values[order[i - 1]] != values[order[i]]
    if sequence.n_cuts == 0 or (method == LISTS and not (<ListBounds*>screen.bounds).is_screened):
        return 0
    if summary.criterion.screen == BANDS:  # which bound only a whole list
        for i in range(n):
            by_row[i] = INFINITY
    elif method == LISTS:
        spread_list_bounds(worker, summary, screen, candidate, by_row)
    elif method == RANKS:
        spread_place_bounds(worker, summary, screen, candidate, by_row)
    else:
        spread_bin_bounds(worker, summary, screen, candidate, by_row)
    score_cuts(worker, summary, &sequence, &gains)
    for i in range(sequence.n_cuts):
        gain = max(gains.of_cut[LEFT][i], gains.of_cut[RIGHT][i])
        bound = min(by_row[order[sequence.cuts[i] - 1]], screen.ceilings[candidate])
        if method == BINS:  # a cut is scanned only if the bins on both its sides pass
            bound = min(bound, by_row[order[sequence.cuts[i]]])
        audit_cut(summary, gain, bound * screen.unit + screen.slack if bound > 0 else -INFINITY)
    return 0


cdef int audit_screen(
    Worker* worker, Summary* summary, const Screen* screen, Method method
) except -1 nogil:
    cdef Scratch mark = worker.scratch
    cdef intp candidate
    if can_screen(summary):
        for candidate in range(screen.n_features):
            audit_candidate(worker, summary, screen, method, candidate)
            worker.scratch = mark
    return 0
