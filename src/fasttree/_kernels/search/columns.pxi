# The search by SORTING, straight from X, with each feature as a job of its own.

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint16_t

from fasttree._kernels.runtime.columns cimport gather
from fasttree._kernels.runtime.scratch cimport take, take_doubles
from fasttree._kernels.runtime.worker cimport Worker, intp, run_jobs


cdef struct ColumnSearch:
    Summary* summary
    const int32_t* features
    Cut* cuts  # the best of each


cdef inline double* gather_node(
    Worker* worker, const Problem* problem, const Node* node, intp feature
) except NULL nogil:
    cdef double* values = take_doubles(worker, node.n_rows)
    gather(problem.table.columns[feature], problem.store.ids + node.start, node.n_rows, values)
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
    run_jobs(worker, search_column, &search, count, WORK_A_SORTED_CELL * count * summary.n_rows)
    for candidate in range(count):
        cut = search.cuts + candidate
        if cut.feature >= 0 and takes_lead(summary, cut.feature, &cut.choice, best):
            best.threshold, best.below, best.above = cut.threshold, cut.below, cut.above
    return 0


cdef int mark_by_values(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut, uint16_t* branches
) except -1 nogil:
    """Also finds the values next to the threshold, which a random draw does not know."""
    cdef const double* values = gather_node(worker, problem, node, cut.feature)
    cdef double below = -INFINITY, above = INFINITY, value
    cdef double sides[2]  # the value on its own side and NaN on the other, without a branch
    cdef intp row
    for row in range(node.n_rows):
        value = values[row]
        sides[LEFT] = sides[RIGHT] = NAN
        sides[value > cut.threshold] = value
        below, above = max(below, sides[LEFT]), min(above, sides[RIGHT])
        branches[row] = branch_for(cut, value)
    cut.below, cut.above = below + 0.0, above + 0.0 if cut.threshold < INFINITY else NAN
    return 0
