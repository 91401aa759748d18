from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from ..batch cimport Splitter
from ..runtime.columns cimport Column
from ..runtime.worker cimport Team, Worker, intp
from ..vectors.loops cimport BIN_CODES_PER_WORD, Loops, RankColumn

cdef enum:
    MAX_BINS = 256  # of one feature, the last being for missing values
    LEVEL_CODES_PER_WORD = 4
    DROPPED = -1  # the index of a constant feature that is left out of the ordered ones


cdef struct PreparedFeature:
    intp n_levels  # negative if ordered. Code `n_levels` is for missing values
    intp index  # among the ordered features, or among the nominal ones
    uint64_t salt  # random bits, for priorities
    intp n_bins  # code `n_bins` is for missing values
    intp first_bin  # within a histogram
    double* lone_value  # the one value in each bin, or NaN if there may be several
    bint is_discrete  # whether each bin held just one value in the sample
    RankColumn ranks  # of all rows of X, if the table is ranked
    RankColumn ranks_by_row  # the same, where a row's ranks lie together
    intp n_ranks
    bint has_gaps  # known only if it has ranks
    double* value_of_rank  # NULL unless there are few


cdef struct Codes:
    # Columns of words, each `n_rows` long. A word holds a row's codes for several features.
    intp n_rows
    uint64_t* bin_words  # NULL if there are no bins
    uint64_t* level_words


cdef struct SparseRows:  # as in SciPy's CSR format
    const int64_t* starts
    const int32_t* features
    const double* values
    const double* usual  # what each feature holds where it has no entry; NULL for zeros


cdef struct Table:
    const Column* columns  # NULL if X is sparse
    SparseRows sparse
    PyObject* owner  # the PreparedTable
    intp n_features, n_ordered, n_nominal, max_levels, total_bins
    intp most_ranks  # of any feature, the missing values' included; 0 if there are no ranks
    bint is_mostly_coded  # whether most ordered features have a `value_of_rank`
    intp ranks_by_row_up_to  # rows in a node
    const char* ranks_by_row  # NULL if the table is so small that its columns stay in the cache
    intp row_of_ranks  # in bytes
    bint has_discrete_feature
    PreparedFeature* features
    int32_t* ordered_then_nominal
    Codes codes
    const Loops* loops
    const Splitter* splitter


cdef class PreparedTable:
    cdef Table table
    cdef readonly object source, coded_rows
    cdef Worker memory
    cdef list borrowed

    cdef int describe_features(self, const int32_t[::1] n_levels) except -1
    cdef int rank_features(self, Team team) except -1


cdef inline uint8_t* bin_codes(
    const Codes* codes, const PreparedFeature* feature, intp row
) noexcept nogil:
    """A row's code. The next row's is BIN_CODES_PER_WORD further on."""
    cdef size_t word = <size_t>feature.index // BIN_CODES_PER_WORD
    cdef size_t place = <size_t>feature.index % BIN_CODES_PER_WORD
    return <uint8_t*>(codes.bin_words + word * codes.n_rows + row) + place


cdef inline uint16_t* level_codes(
    const Codes* codes, const PreparedFeature* feature, intp row
) noexcept nogil:
    """A row's code. The next row's is LEVEL_CODES_PER_WORD further on."""
    cdef size_t word = <size_t>feature.index // LEVEL_CODES_PER_WORD
    cdef size_t place = <size_t>feature.index % LEVEL_CODES_PER_WORD
    return <uint16_t*>(codes.level_words + word * codes.n_rows + row) + place


cdef inline intp count_bin_words(const Table* table) noexcept nogil:
    return (table.n_ordered + BIN_CODES_PER_WORD - 1) // BIN_CODES_PER_WORD


cdef inline intp count_level_words(const Table* table) noexcept nogil:
    return (table.n_nominal + LEVEL_CODES_PER_WORD - 1) // LEVEL_CODES_PER_WORD


cdef inline bint is_lone(double lone_value) noexcept nogil:
    """Whether a bin is known to hold just one value."""
    return lone_value == lone_value
