# The search by SORTING, straight from X, with each feature as a job of its own.
#
# From engine.pyx: scan_plainly
# From criteria/summary.pxi: Summary
# From search/cuts.pxi: Cut, clear_cut, read_threshold, takes_lead
# From search/lists.pxi: WORK_PER_SORTED_CELL
# From search/rank_search.pxi: ranks_for

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t

from fasttree._kernels.runtime.columns cimport gather_spaced
from fasttree._kernels.runtime.scratch cimport take, take_doubles
from fasttree._kernels.runtime.worker cimport Worker, intp, run_jobs
from fasttree._kernels.table.prepared cimport Table
from fasttree._kernels.vectors.loops cimport MAX_LANES, RankColumn, rank_at


cdef struct ColumnSearch:
    Summary* summary
    const int32_t* features
    Cut* cuts  # the best of each


cdef inline void decode_ranks(
    RankColumn column, const double* value_of_rank, const int32_t* ids, intp n, double* values,
    intp step, intp size
) noexcept nogil:
    cdef intp row
    for row in range(n):
        values[row * step] = value_of_rank[rank_at(column, ids[row], size)]


cdef inline void read_values(
    const Table* table, const Node* node, intp feature, const int32_t* ids, intp n, double* values,
    intp step
) noexcept nogil:
    """Reads some of a node's rows: by way of their ranks if it can, which spare the cache."""
    cdef const double* value_of_rank = table.features[feature].value_of_rank
    if value_of_rank == NULL:
        gather_spaced(table.columns[feature], ids, n, values, step)
        return
    cdef RankColumn column = ranks_for(table, feature, node.n_rows)[0]
    if column.size == sizeof(uint8_t):
        decode_ranks(column, value_of_rank, ids, n, values, step, sizeof(uint8_t))
    else:
        decode_ranks(column, value_of_rank, ids, n, values, step, column.size)


cdef inline double* gather_node(
    Worker* worker, const Problem* problem, const Node* node, intp feature
) except NULL nogil:
    """A feature's values in a node, padded with NaN."""
    cdef intp n = node.n_rows, i
    cdef double* values = take_doubles(worker, n + MAX_LANES)
    read_values(&problem.table, node, feature, problem.store.ids + node.start, n, values, 1)
    for i in range(MAX_LANES):
        values[n + i] = NAN
    return values


cdef int search_column(Worker* worker, void* context, intp candidate) except -1 nogil:
    cdef ColumnSearch* search = <ColumnSearch*>context
    cdef Cut* cut = search.cuts + candidate
    clear_cut(cut)
    return scan_plainly(worker, search.summary, search.features[candidate], cut)


cdef int search_columns(
    Worker* worker, Summary* summary, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Searches each feature as a job of its own, and lets their cuts compete."""
    cdef ColumnSearch search = ColumnSearch(
        summary=summary, features=features, cuts=<Cut*>take(worker, count, sizeof(Cut))
    )
    cdef Cut* cut
    cdef intp candidate
    run_jobs(worker, search_column, &search, count, WORK_PER_SORTED_CELL * count * summary.n_rows)
    for candidate in range(count):
        cut = search.cuts + candidate
        if cut.feature >= 0 and takes_lead(summary, cut.feature, &cut.choice, best):
            best.threshold, best.below, best.above = cut.threshold, cut.below, cut.above
    return 0


cdef inline void mark_values(
    const Table* table, const double* values, intp n, Cut* cut
) noexcept nogil:
    """Also finds the values next to the threshold, which a random draw does not know."""
    cdef double beside[2]
    table.loops.mark_values(
        values, n, cut.threshold, cut.choice.missing_branch == RIGHT, cut.branches, beside
    )
    cut.below, cut.is_marked = beside[LEFT] + 0.0, True
    cut.above = beside[RIGHT] + 0.0 if cut.threshold < INFINITY else NAN


cdef int mark_by_values(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut
) except -1 nogil:
    read_threshold(problem, cut)
    mark_values(&problem.table, gather_node(worker, problem, node, cut.feature), node.n_rows, cut)
    return 0
