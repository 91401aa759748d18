# Gives each cell of an ordered feature a one-byte bin code.
#
# Any map that keeps the order is correct; even bins are merely faster. A value is placed on a fine
# grid by arithmetic alone, and a table, made from a sample, merges the grid's cells into bins.

from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memset

from ..runtime.hints cimport prefetch_far
from ..runtime.sorting cimport argsort
from ..vectors.loops cimport GRID_CELLS, PADDING

cdef enum:
    SMALL_SAMPLE = 63  # values, whose median places the grid
    SPIKE_FROM = 4  # a cell with more than one in this many rows is a spike
    ROWS_PER_PREFETCH = 8

# The grid reaches at most this many times the median distance from its centre, so that outliers
# leave most of its octaves to the bulk.
cdef const double FARTHEST_REACH = 2.0 ** 14


cdef struct Grid:
    double centre, scale
    bint has_lone_values
    uint8_t bin_of_cell[GRID_CELLS + 1]


cdef struct Binning:
    Table* table
    const int32_t* rows
    const int32_t* sample
    intp sample_size, max_bins
    Grid* grids  # one for each ordered feature


cdef inline PreparedFeature* ordered_feature(const Table* table, intp index) noexcept nogil:
    return table.features + table.ordered_then_nominal[index]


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
    farthest = min(2 * farthest, FARTHEST_REACH * median_of(worker, few, count))
    grid.scale = 1 / farthest if 1e-300 < farthest < 1e300 else 1
    return 0


cdef intp merge_cells(
    const int32_t* counts, int32_t* occupied, intp max_bins, Grid* grid
) noexcept nogil:
    """Fills `bin_of_cell` from the sample's `counts`, and returns the number of bins.

    Each occupied cell gets a bin of its own if there are enough. Otherwise a bin is closed once it
    holds about its share of the rows that remain. Counts of 3 1 2 2 4 in three bins give
    (3 1) (2 2) (4). Empty cells join the bin before them, except around a spike, such as the zeros
    of a column of amounts: it must stay alone in its bin to be a lone value, so the values that the
    sample missed on either side get other bins. `occupied` is room for the occupied cells.
    """
    cdef intp cell, i, n_occupied = 0, total = 0
    for cell in range(GRID_CELLS):
        occupied[n_occupied] = cell
        n_occupied, total = n_occupied + (counts[cell] > 0), total + counts[cell]
    cdef intp code = 0, filled = 0  # the open bin, and the rows in it
    cdef intp remaining = total, spare  # the rows from the open bin on, and the bins after it
    cdef intp done = 0  # cells
    cdef bint follows_spike = True, is_spike
    for i in range(n_occupied):
        cell, spare = occupied[i], max_bins - 1 - code
        is_spike = SPIKE_FROM * counts[cell] > total
        if ((follows_spike and i > 0) or is_spike) and cell > done and spare > 1:
            code, spare = code + (filled > 0), spare - (filled > 0)  # a bin for the empty cells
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
    """Makes one feature's grid and bins from the sample."""
    cdef Binning* binning = <Binning*>context
    cdef Table* table = binning.table
    cdef PreparedFeature* feature = ordered_feature(table, index)
    cdef Grid* grid = binning.grids + index
    cdef intp n = binning.sample_size, i, code
    cdef double* values = take_doubles(worker, n + PADDING)
    cdef int32_t* cells = take_int32s(worker, n + PADDING)
    cdef int32_t* counts = <int32_t*>take_zeroed(worker, GRID_CELLS + 1, sizeof(int32_t))
    gather(table.columns[table.ordered_then_nominal[index]], binning.sample, n, values)
    place_grid(worker, values, n, grid)
    table.loops.find_cells(values, n, grid.centre, grid.scale, cells)
    for i in range(n):
        counts[cells[i]] += 1
    feature.n_bins = merge_cells(counts, take_int32s(worker, n + 1), binning.max_bins, grid)

    # A guess at each bin's only value, which coding withdraws on seeing another.
    for code in range(MAX_BINS):
        feature.lone_value[code] = NAN
    for i in range(n):
        feature.lone_value[grid.bin_of_cell[cells[i]]] = values[i]
    for i in range(n):
        check_lone_value(feature.lone_value + grid.bin_of_cell[cells[i]], values[i])
    feature.is_discrete, grid.has_lone_values = True, False
    for i in range(n):
        code = grid.bin_of_cell[cells[i]]
        feature.is_discrete &= code == feature.n_bins or is_lone(feature.lone_value[code])
    for code in range(feature.n_bins):
        grid.has_lone_values |= is_lone(feature.lone_value[code])
    return note_work(worker, SAMPLED_ROWS_PER_BIN * n)


cdef inline void check_lone_value(double* lone_value, double value) noexcept nogil:
    if fabs(value - lone_value[0]) > 0:
        lone_value[0] = NAN  # threads may race, but all write the same


cdef inline void prefetch_tile(const Binning* binning, intp feature, intp start) noexcept nogil:
    """Fetches one row in a few: the other rows or columns in a cache line fetch the rest."""
    cdef const Column* column = binning.table.columns + feature
    cdef const int32_t* rows = binning.rows + start + feature % ROWS_PER_PREFETCH
    cdef intp i
    for i in range(min(<intp>TILE_ROWS, binning.table.codes.n_rows - start) // ROWS_PER_PREFETCH):
        prefetch_far(column.data + column.stride * rows[ROWS_PER_PREFETCH * i])


cdef int code_bins(Worker* worker, void* context, intp job) except -1 nogil:
    """Codes some tiles of rows, each for every ordered feature."""
    cdef Binning* binning = <Binning*>context
    cdef const Table* table = binning.table
    cdef double values[TILE_ROWS]
    cdef int32_t cells[TILE_ROWS]
    cdef intp tile, start, n, index, feature, i
    cdef const Grid* grid
    cdef uint8_t* codes
    cdef uint8_t code
    cdef double* lone_values
    for tile in range(job * TILES_PER_JOB, (job + 1) * TILES_PER_JOB):
        start = tile * TILE_ROWS
        n = min(<intp>TILE_ROWS, table.codes.n_rows - start)
        if n <= 0:
            break
        for index in range(table.n_ordered):
            feature, grid = table.ordered_then_nominal[index], binning.grids + index
            codes = bin_codes(&table.codes, table.features + feature, start)
            gather(table.columns[feature], binning.rows + start, n, values)
            prefetch_tile(binning, feature, start + n)
            table.loops.find_cells(values, n, grid.centre, grid.scale, cells)
            lone_values = table.features[feature].lone_value if grid.has_lone_values else NULL
            for i in range(n):
                codes[BIN_CODES_PER_WORD * i] = code = grid.bin_of_cell[cells[i]]
                if lone_values:
                    check_lone_value(lone_values + code, values[i])
        note_work(worker, n * table.n_ordered)
    return 0


cdef int assign_bins(
    Worker* worker, Table* table, const int32_t* rows, intp max_bins
) except -1 nogil:
    """Chooses every ordered feature's bins, and fills the table's `bin_words` for these rows."""
    cdef intp n = table.codes.n_rows, n_ordered = table.n_ordered, i
    cdef intp size = min(
        n, SAMPLED_ROWS_PER_BIN * max_bins + n // ROWS_PER_SAMPLED_ROW, <intp>BIN_SAMPLE
    )
    cdef int32_t* sample = take_int32s(worker, size)
    cdef Binning binning = Binning(
        table=table, rows=rows, sample=sample, sample_size=size, max_bins=max_bins,
        grids=<Grid*>take(worker, n_ordered, sizeof(Grid)),
    )
    for i in range(size):  # jittered, so that periodic data cannot hide from it
        sample[i] = rows[<int64_t>i * n // size + <intp>(mix(0, i) % <size_t>(n // size))]
    run_jobs(worker, choose_bins, &binning, n_ordered, SAMPLED_ROWS_PER_BIN * size * n_ordered)
    for i in range(n_ordered):
        ordered_feature(table, i).first_bin = table.total_bins
        table.total_bins += ordered_feature(table, i).n_bins + 1
        table.has_discrete_feature |= ordered_feature(table, i).is_discrete
    return run_jobs(
        worker, code_bins, &binning, count_groups(n, TILE_ROWS * TILES_PER_JOB), n * n_ordered
    )
