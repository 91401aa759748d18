# Stores a dense table as a sparse one, if nearly every cell holds its column's *usual* value.
#
# That value may be anything, NaN included. Such tables give deep trees that peel off a few rows at
# a time, and a search by entries then skips the many cells that all say the same.

from libc.stdint cimport int32_t, int64_t, uint8_t

from ..runtime.columns cimport value_at
from ..runtime.scratch cimport take_int64s


cdef inline bint is_usual(double value, double usual) noexcept nogil:
    return (value == usual) | ((value != value) & (usual != usual))


cdef double find_usual_value(const double* values, intp n) noexcept nogil:
    """The majority, if there is one, by Boyer and Moore's vote."""
    cdef double leader = 0
    cdef intp votes = 0, i
    for i in range(n):
        leader = values[i] if votes == 0 else leader
        votes += 1 if is_usual(values[i], leader) else -1
    return leader + 0.0


cdef bint is_mostly_usual(const Table* table, intp n_rows, double* usual) noexcept nogil:
    """Judges by a sample, and finds the usual values. An ordinary table fails in a few columns."""
    cdef int32_t rows[USUAL_SAMPLE]
    cdef double values[USUAL_SAMPLE]
    cdef intp feature, i, n_unusual, left_to_spend = USUAL_SAMPLE * table.n_features
    for i in range(USUAL_SAMPLE):
        rows[i] = mix(2, i) % <size_t>n_rows
    for feature in range(table.n_features):
        gather(table.columns[feature], rows, USUAL_SAMPLE, values)
        usual[feature], n_unusual = find_usual_value(values, USUAL_SAMPLE), 0
        for i in range(USUAL_SAMPLE):
            n_unusual += not is_usual(values[i], usual[feature])
        left_to_spend -= n_unusual * (
            CELLS_PER_ENTRY if usual[feature] == usual[feature] else MISSING_CELLS_PER_ENTRY
        )
        if left_to_spend < 0:
            return False
    return True


cdef int drop_constant_features(
    Worker* worker, Table* table, intp n_rows, const int32_t* features, int64_t n_entries
) except -1 nogil:
    """If the features that have entries are mostly unusual, they alone make a good dense table."""
    cdef uint8_t* varies = <uint8_t*>take_zeroed(worker, table.n_features, sizeof(uint8_t))
    cdef intp feature, n_varying = 0
    cdef int64_t entry
    for entry in range(n_entries):
        varies[features[entry]] = True
    for feature in range(table.n_features):
        n_varying += varies[feature]
    if 2 * n_entries <= <int64_t>n_rows * n_varying:
        return False
    table.n_ordered = 0
    for feature in range(table.n_features):
        table.features[feature].index = table.n_ordered if varies[feature] else DROPPED
        table.ordered_then_nominal[table.n_ordered] = feature
        table.n_ordered += varies[feature]
    return True


cdef struct Listing:
    Table* table
    intp n_rows
    Worker* memory  # of the table


cdef int list_unusual_cells(Worker* worker, void* context, intp _) except -1 nogil:
    """Makes the table sparse, unless it has more unusual cells than its sample let on."""
    cdef Listing listing = (<Listing*>context)[0]
    cdef Table* table = listing.table
    cdef intp n_features = table.n_features, row, feature
    cdef double* usual = take_doubles(listing.memory, n_features)
    if not is_mostly_usual(table, listing.n_rows, usual):
        return 0
    cdef int64_t count = 0, most = listing.n_rows * n_features // (MISSING_CELLS_PER_ENTRY - 1)
    cdef int64_t* starts = take_int64s(listing.memory, listing.n_rows + 1)
    cdef int32_t* features = take_int32s(listing.memory, most + n_features)
    cdef double* values = take_doubles(listing.memory, most + n_features)
    cdef const Column* columns = table.columns
    cdef double value
    for row in range(listing.n_rows):
        starts[row] = count
        for feature in range(n_features):
            value = value_at(columns + feature, row)
            if value != usual[feature] and not is_usual(value, usual[feature]):
                features[count], values[count], count = feature, value, count + 1
        if count > most:
            return 0
        note_work(worker, n_features)
    starts[listing.n_rows] = count
    if drop_constant_features(worker, table, listing.n_rows, features, count):
        return 0
    table.sparse = SparseRows(starts=starts, features=features, values=values, usual=usual)
    table.columns = NULL
    return 0
