# Gives each cell of an ordered feature its rank among the column's distinct values, from 1. A
# missing value gets 0. Sorting every column repays itself only over many trees.
#
# From table/bins.pxi: ordered_feature

from libc.stdint cimport UINT8_MAX, UINT16_MAX, int32_t, uint8_t, uint16_t, uint32_t

from ..runtime.scratch cimport allocate, take_uint32s
from ..runtime.sorting cimport argsort
from ..vectors.loops cimport RankColumn, rank_at


cdef struct RankingJob:
    Table* table
    const int32_t* rows  # all of them, in order
    intp n_rows, features_per_job
    Worker* memory  # of the table


cdef inline void write_ranks(const uint32_t* ranks, intp n, RankColumn column) noexcept nogil:
    cdef intp row
    for row in range(n):
        if column.size == sizeof(uint8_t):
            (<uint8_t*>column.data)[row * column.step] = ranks[row]
        elif column.size == sizeof(uint16_t):
            (<uint16_t*>column.data)[row * column.step] = ranks[row]
        else:
            (<uint32_t*>column.data)[row * column.step] = ranks[row]


cdef int rank_column(
    Worker* worker, const double* values, intp n, PreparedFeature* feature
) except -1 nogil:
    """Gives the feature a column of ranks, as narrow as will hold them."""
    cdef Scratch mark = worker.scratch
    cdef int32_t* order = take_int32s(worker, n)
    cdef uint32_t* ranks = take_uint32s(worker, n)
    cdef intp n_present = argsort(worker, values, n, order), i, size
    cdef double previous = NAN
    cdef uint32_t rank = 0
    for i in range(n_present):
        rank, previous = rank + (values[order[i]] != previous), values[order[i]]
        ranks[order[i]] = rank
    for i in range(n_present, n):
        ranks[order[i]] = 0
    size = 1 if rank <= UINT8_MAX else 2 if rank <= UINT16_MAX else 4
    feature.ranks = RankColumn(data=allocate(n, size), size=size, step=1)
    feature.n_ranks, feature.has_gaps = rank + 1, n_present < n
    if rank < DISTINCT_VALUES_UP_TO:
        feature.value_of_rank = <double*>allocate(rank + 1, sizeof(double))
        for i in range(n):
            feature.value_of_rank[ranks[i]] = values[i]
    write_ranks(ranks, n, feature.ranks)
    worker.scratch = mark
    return 0


cdef int rank_some_columns(Worker* worker, void* context, intp job) except -1 nogil:
    """Reads a few columns together, since a cache line of X may hold a cell of each."""
    cdef RankingJob* ranking = <RankingJob*>context
    cdef const Table* table = ranking.table
    cdef intp n = ranking.n_rows, first = job * ranking.features_per_job, start = 0, i
    cdef intp count = min(ranking.features_per_job, table.n_ordered - first)
    cdef double* values = take_doubles(worker, count * n)
    while start < n:
        for i in range(count):
            gather(
                table.columns[table.ordered_then_nominal[first + i]], ranking.rows + start,
                min(<intp>TILE_ROWS, n - start), values + i * n + start,
            )
        note_work(worker, count * TILE_ROWS)
        start += TILE_ROWS
    for i in range(count):
        rank_column(worker, values + i * n, n, ordered_feature(table, first + i))
    return 0


cdef int copy_ranks_by_row(Worker* worker, void* context, intp job) except -1 nogil:
    """Copies some tiles of rows from each feature's own column into the row-major table."""
    cdef RankingJob* ranking = <RankingJob*>context
    cdef uint32_t ranks[TILE_ROWS]
    cdef intp tile, start, n, index, row
    cdef RankColumn source, target
    for tile in range(job * TILES_PER_JOB, (job + 1) * TILES_PER_JOB):
        start = tile * TILE_ROWS
        n = min(<intp>TILE_ROWS, ranking.n_rows - start)
        if n <= 0:
            break
        for index in range(ranking.table.n_ordered):
            source = ordered_feature(ranking.table, index).ranks
            target = ordered_feature(ranking.table, index).ranks_by_row
            for row in range(n):
                ranks[row] = rank_at(source, start + row, source.size)
            target.data = <char*>target.data + start * target.step * target.size
            write_ranks(ranks, n, target)
            note_work(worker, n)
    return 0


cdef int assign_ranks(Worker* worker, void* context, intp _) except -1 nogil:
    """Ranks every ordered feature. A table too large for the cache gets a row-major copy too."""
    cdef RankingJob* ranking = <RankingJob*>context
    cdef Table* table = ranking.table
    cdef intp n = ranking.n_rows, n_ordered = table.n_ordered, index, size = 1, row_bytes = 0
    ranking.features_per_job = min(max(CELLS_RANKED_TOGETHER // n, 1), <intp>RANKED_TOGETHER_UP_TO)
    run_jobs(
        worker, rank_some_columns, context, count_groups(n_ordered, ranking.features_per_job),
        n * n_ordered,
    )
    cdef PreparedFeature* feature
    cdef intp n_coded = 0
    for index in range(n_ordered):
        feature = ordered_feature(table, index)
        feature.ranks_by_row = feature.ranks
        size, row_bytes = max(size, feature.ranks.size), row_bytes + feature.ranks.size
        n_coded += feature.value_of_rank != NULL
        table.most_ranks = max(table.most_ranks, feature.n_ranks)
    table.is_mostly_coded = 2 * n_coded > n_ordered
    table.ranks_by_row_up_to = min(
        n // ROWS_PER_SCATTERED_ROW, RANKS_CACHED_UP_TO // (size * n_ordered)
    )
    if n * row_bytes <= RANKS_CACHED_UP_TO:
        return 0
    cdef char* by_row = <char*>take(ranking.memory, n * n_ordered, size)
    table.ranks_by_row, table.row_of_ranks = by_row, size * n_ordered
    for index in range(n_ordered):
        ordered_feature(table, index).ranks_by_row = RankColumn(
            data=by_row + index * size, size=size, step=n_ordered
        )
    cdef intp n_jobs = count_groups(n, TILE_ROWS * TILES_PER_JOB)
    return run_jobs(worker, copy_ranks_by_row, context, n_jobs, n * n_ordered)
