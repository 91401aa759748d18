# The search by SUMS, for a node whose rows lie elsewhere, as those of a Dask table do.
#
# Each feature comes as *cells*: ranges of its values, or its levels, with the sums of their rows.
# Only the cuts between cells are scored. The caller divides the cells that may hide a better one.
#
# From criteria/summary.pxi: Summary
# From criteria/scanner.pxi: Choice, Sequence, scan, sequence_for
# From search/cuts.pxi: Cut, set_threshold, takes_lead
# From search/levels.pxi: Levels, offer_levels

from libc.math cimport NAN
from libc.stdint cimport int32_t

from fasttree._kernels.runtime.scratch cimport take_int32s
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp


cdef int scan_cells(
    Worker* worker, Summary* summary, intp feature, const CellSums* cells, Cut* best
) except -1 nogil:
    """Lets the best cut between an ordered feature's cells compete."""
    cdef Sequence sequence = sequence_for(
        summary, feature, take_int32s(worker, cells.n_items), take_int32s(worker, cells.n_items)
    )
    cdef Choice choice
    cdef intp i
    for i in range(cells.n_items):
        sequence.items[i], sequence.cuts[i] = ~i, i + 1
    sequence.groups, sequence.n_cuts = cells.sums, cells.n_items - 1
    sequence.n_items, sequence.n_present = cells.n_items, cells.n_present
    scan(worker, summary, &sequence, &choice)
    if takes_lead(summary, feature, &choice, best):
        i = choice.position
        set_threshold(best, cells.high[i - 1], cells.low[i] if i < cells.n_present else NAN)
    return 0


cdef int offer_cells_as_levels(
    Worker* worker, Summary* summary, intp feature, const CellSums* cells, Cut* best
) except -1 nogil:
    cdef Levels levels
    cdef intp i
    levels.feature, levels.count, levels.n_groups = feature, cells.n_items, cells.n_items
    levels.has_missing, levels.sums = cells.n_present < cells.n_items, <double*>cells.sums
    levels.codes = take_int32s(worker, levels.count)
    levels.groups = take_int32s(worker, levels.count)
    levels.group_of_row, levels.step = NULL, 0
    for i in range(levels.count):
        levels.codes[i], levels.groups[i] = <int32_t>cells.low[i] if i < cells.n_present else -1, i
    return offer_levels(worker, summary, &levels, best)


cdef int search_sums(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Gives up, so that no more features are drawn, if a cut may yet be found within a cell."""
    cdef Scratch mark = worker.scratch
    cdef CellSums* cells
    cdef bint may_hide_cuts = False
    cdef int32_t feature
    for feature in features[:count]:
        cells = summary.problem.cell_sums + feature
        cells.was_drawn = True
        may_hide_cuts |= cells.may_hide_cuts
        if cells.n_items > 1 and is_nominal(summary.problem, feature):
            offer_cells_as_levels(worker, summary, feature, cells, best)
        elif cells.n_items > 1:
            scan_cells(worker, summary, feature, cells, best)
        worker.scratch = mark
    best.gave_up = best.feature < 0 and may_hide_cuts
    return 0
