"""Packs X into small codes in the row store: a byte for a bin, two for a level.

Bins come from a sample. Any map that keeps the order is correct; even bins are merely faster.
"""

from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t, uint8_t, uint16_t
from libc.string cimport memset

from .columns cimport Column
from .hints cimport prefetch_far
from .lanes cimport GRID_CELLS, PADDING
from .problem cimport MAX_BINS, Feature, bin_codes, gather, level_codes, mix
from .sorting cimport argsort
from .worker cimport Scratch, run_jobs, spend, take

cdef enum:
    SAMPLE = 4096
    SMALL_SAMPLE = 63
    TILE_ROWS = 256  # few enough that rows of X stay in cache while each column is read
    TILES_A_JOB = 32


cdef struct Grid:
    double centre, scale
    bint has_lone_values
    uint8_t bin_of_cell[GRID_CELLS + 1]


cdef struct Binning:
    Problem* problem
    const int32_t* sample
    intp sample_size, max_bins
    Grid* grids


cdef double median_of(Worker* worker, const double* values, intp n) except? -1 nogil:
    cdef int32_t order[SMALL_SAMPLE]
    return values[order[argsort(worker, values, n, order) // 2]] if n else 0


cdef int place_grid(Worker* worker, const double* values, intp n, Grid* grid) except -1 nogil:
    """Centres the grid on the bulk of the values, and stretches it no further than they need."""
    cdef double few[SMALL_SAMPLE]
    cdef double distance, farthest = 0
    cdef intp i, count = 0
    for i in range(SMALL_SAMPLE):
        few[count] = values[i * n // SMALL_SAMPLE]
        count += fabs(few[count]) < INFINITY
    grid.centre, count = median_of(worker, few, count), 0
    for i in range(n):
        distance = fabs(values[i] - grid.centre)
        if 0 < distance < INFINITY:
            farthest = max(farthest, distance)
            few[i % SMALL_SAMPLE if count == SMALL_SAMPLE else count] = distance
            count += count < SMALL_SAMPLE
    farthest = min(2 * farthest, 2.0 ** 14 * median_of(worker, few, count))
    grid.scale = 1 / farthest if 1e-300 < farthest < 1e300 else 1
    return 0


cdef intp merge_cells(
    const int32_t* counts, int32_t* occupied, intp max_bins, Grid* grid
) noexcept nogil:
    """Gives each occupied cell a bin, or a share of one if there are too many. Counts the bins."""
    cdef intp cell, i, n_occupied = 0, total = 0, code = 0, filled = 0, done = 0, spare
    for cell in range(GRID_CELLS):
        occupied[n_occupied] = cell
        n_occupied, total = n_occupied + (counts[cell] > 0), total + counts[cell]
    cdef intp remaining = total
    cdef bint follows_spike = True, is_spike
    for i in range(n_occupied):
        cell, spare = occupied[i], max_bins - 1 - code
        # A cell with very many rows is kept apart from values that the sample missed.
        is_spike = 4 * counts[cell] > total
        if (follows_spike and i or is_spike) and cell > done and spare > 1:
            code, spare = code + (filled > 0), spare - (filled > 0)
            remaining, filled = remaining - filled, 1
        memset(grid.bin_of_cell + done, code, cell - done)
        if filled and spare and (
            is_spike or follows_spike or n_occupied - i <= spare
            or (2 * filled + counts[cell]) * (spare + 1) > 2 * remaining
        ):
            code, remaining, filled = code + 1, remaining - filled, 0
        grid.bin_of_cell[cell], filled, done = code, filled + counts[cell], cell + 1
        follows_spike = is_spike
    code += follows_spike and 0 < done < GRID_CELLS and code < max_bins - 1
    memset(grid.bin_of_cell + done, code, GRID_CELLS - done)
    grid.bin_of_cell[GRID_CELLS] = code + 1
    return code + 1


cdef int choose_bins(Worker* worker, void* context, intp index) except -1 nogil:
    cdef Binning* binning = <Binning*>context
    cdef Problem* problem = binning.problem
    cdef Feature* feature = problem.features + problem.ordered_then_nominal[index]
    cdef Grid* grid = binning.grids + index
    cdef intp n = binning.sample_size, i, code
    cdef double* values = <double*>take(worker, (n + PADDING) * 8)
    cdef int32_t* cells = <int32_t*>take(worker, (n + PADDING) * 4)
    cdef int32_t* counts = <int32_t*>take(worker, (GRID_CELLS + 1) * 4)
    gather(problem, problem.ordered_then_nominal[index], binning.sample, n, values)
    place_grid(worker, values, n, grid)
    problem.lanes.find_cells(values, n, grid.centre, grid.scale, cells)
    memset(counts, 0, (GRID_CELLS + 1) * 4)
    for i in range(n):
        counts[cells[i]] += 1
    feature.n_bins = merge_cells(
        counts, <int32_t*>take(worker, (n + 1) * 4), binning.max_bins, grid
    )

    # A guess at each bin's only value, which coding withdraws on seeing another.
    for code in range(MAX_BINS):
        feature.lone_value[code] = NAN
    for i in range(n):
        feature.lone_value[grid.bin_of_cell[cells[i]]] = values[i]
    for i in range(n):
        check_lone_value(feature.lone_value + grid.bin_of_cell[cells[i]], values[i])
    grid.has_lone_values = False
    for code in range(feature.n_bins):
        grid.has_lone_values |= feature.lone_value[code] == feature.lone_value[code]
    return spend(worker, 8 * n)


cdef inline void check_lone_value(double* lone_value, double value) noexcept nogil:
    if fabs(value - lone_value[0]) > 0:
        lone_value[0] = NAN  # threads may race, but all write the same


cdef inline void prefetch_tile(const Problem* problem, intp feature, intp start) noexcept nogil:
    """Fetches every eighth row: the other rows or columns in a cache line fetch the rest."""
    cdef const Column* column = problem.columns + feature
    cdef intp i
    for i in range(min(<intp>TILE_ROWS, problem.n_rows - start) // 8):
        prefetch_far(column.data + column.stride * problem.ids[start + 8 * i + feature % 8])


cdef int code_bins(Worker* worker, void* context, intp job) except -1 nogil:
    cdef Binning* binning = <Binning*>context
    cdef const Problem* problem = binning.problem
    cdef double values[TILE_ROWS]
    cdef int32_t cells[TILE_ROWS]
    cdef intp tile, start, n, index, feature, i
    cdef const Grid* grid
    cdef uint8_t* codes
    cdef uint8_t code
    cdef double* lone_values
    for tile in range(job * TILES_A_JOB, (job + 1) * TILES_A_JOB):
        start = tile * TILE_ROWS
        n = min(<intp>TILE_ROWS, problem.n_rows - start)
        if n <= 0:
            break
        for index in range(problem.n_ordered):
            feature, grid = problem.ordered_then_nominal[index], binning.grids + index
            codes = bin_codes(problem, feature, start)
            gather(problem, feature, problem.ids + start, n, values)
            prefetch_tile(problem, feature, start + n)
            problem.lanes.find_cells(values, n, grid.centre, grid.scale, cells)
            lone_values = problem.features[feature].lone_value if grid.has_lone_values else NULL
            for i in range(n):
                codes[8 * i] = code = grid.bin_of_cell[cells[i]]
                if lone_values:
                    check_lone_value(lone_values + code, values[i])
        spend(worker, n * problem.n_ordered)
    return 0


cdef int assign_bins(
    Worker* worker, Problem* problem, intp max_bins, double* lone_values
) except -1 nogil:
    """Fills `bin_words`. `lone_values` is room for MAX_BINS values an ordered feature."""
    cdef Scratch mark = worker.scratch
    cdef intp n = problem.n_rows, size = min(n, 8 * max_bins + n // 256, <intp>SAMPLE)
    cdef intp gap = n // size, i
    cdef int32_t* sample = <int32_t*>take(worker, size * 4)
    cdef Feature* feature
    cdef Binning binning = Binning(
        problem, sample, size, max_bins, <Grid*>take(worker, problem.n_ordered * sizeof(Grid))
    )
    for i in range(size):  # jittered, so that periodic data cannot hide from it
        sample[i] = problem.ids[<long long>i * n // size + <intp>(mix(0, i) % <size_t>gap)]
    for i in range(problem.n_ordered):
        problem.features[problem.ordered_then_nominal[i]].lone_value = lone_values + i * MAX_BINS
    run_jobs(worker, choose_bins, &binning, problem.n_ordered, 8 * size * problem.n_ordered)
    problem.total_bins = 0
    for i in range(problem.n_ordered):
        feature = problem.features + problem.ordered_then_nominal[i]
        feature.first_bin = problem.total_bins
        problem.total_bins += feature.n_bins + 1
    run_jobs(
        worker, code_bins, &binning, (n - 1) // (TILE_ROWS * TILES_A_JOB) + 1, n * problem.n_ordered
    )
    worker.scratch = mark
    return 0


cdef int code_levels(Worker* worker, void* context, intp job) except -1 nogil:
    cdef const Problem* problem = <Problem*>context
    cdef double values[TILE_ROWS]
    cdef intp start = job * TILE_ROWS, n = min(<intp>TILE_ROWS, problem.n_rows - start), index, i
    cdef intp feature
    cdef double missing
    cdef uint16_t* codes
    for index in range(problem.n_ordered, problem.n_features):
        feature = problem.ordered_then_nominal[index]
        codes, missing = level_codes(problem, feature, start), problem.features[feature].n_levels
        gather(problem, feature, problem.ids + start, n, values)
        for i in range(n):
            codes[4 * i] = <uint16_t>(values[i] if 0 <= values[i] < missing else missing)
    return spend(worker, n * problem.n_nominal)


cdef int assign_levels(Worker* worker, const Problem* problem) except -1 nogil:
    """Fills `level_words`."""
    return run_jobs(worker, code_levels, <void*>problem, (problem.n_rows - 1) // TILE_ROWS + 1, 0)
