# What the engine knows of the vector loops. `lanes.pyx` has their bodies.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from ..batch cimport Batch, PaddedRows
from ..runtime.bits cimport add_to_set
from ..runtime.columns cimport Column
from ..runtime.worker cimport intp

cdef extern from *:
    enum:
        MAX_LANES "FT_MAX_LANES"  # of any instruction set; `setup.py` takes it from their list
        OVERRUN "FT_MAX_LANES"  # entries that a vector may touch past the end of a list
        PADDING "(4 * FT_MAX_LANES)"  # values that vectors may touch past the end of an array

cdef enum:
    OUTPUTS_PER_TABLE = 4  # FT_BLOCK in `vectors.h`
    FEATURES_PER_TALLY = 4  # their bins together fit in the fastest cache
    BIN_CODES_PER_WORD = 8  # a row's codes lie together, so that one move partitions several

    COPIES_OF_SUMS = 4
    WORDS_PER_PLACED_ROW = 3  # the most bit words that are worth going over to save a digit

    # An entry of a sorted list holds a value's rank above its row within the node.
    ROW_BITS = 16  # as FT_ROW and FT_RANK_MASK in `vectors.h` have it
    ROW_MASK = (1 << ROW_BITS) - 1

    # The grid from which bins are made is logarithmic in the distance from its centre.
    GRID_STEP_BITS = 7
    GRID_STEPS = 1 << GRID_STEP_BITS  # cells in an octave
    GRID_OCTAVES = 24
    GRID_CELLS = 2 * GRID_STEPS * GRID_OCTAVES  # and one more for missing values


cdef struct Channel:
    # A class or a real output. S is its sum, less `mean` times the weight, left of a cut.
    const int32_t* table  # lists: each row's slot, or its deviation in fixed point
    int32_t label  # the class, or -1
    float mean
    float error  # a bound on the error in S


cdef struct Band:
    # A range of targets under a quantile loss. `search/quantile_screen.pxi` explains it.
    int32_t rank  # of the last target below its inner end
    int32_t start  # the first value of the running weight above that rank
    float margin, width


cdef struct ListScreen:
    # A node's targets and weights in fixed point, as tables that are looked up by row.
    intp n_rows, n_channels
    bint is_deviance
    bint shares_tables  # each OUTPUTS_PER_TABLE outputs lie side by side in one table
    const Channel* channels
    const int32_t* weights  # rounded down, or NULL if all are equal
    int32_t total_weight
    float rounding  # what covers the channels' errors in a sum of squares
    const float* factors  # what each cut's sum of terms is multiplied by; 0 if it is not allowed
    int32_t n_positive  # under Poisson, the rows above zero, which are odd in the last table
    int32_t* running  # room for each channel's running sum: a vector or, for places, one value
    const Band* bands  # in place of the channels under a quantile loss; else NULL
    const int32_t* ranks  # of the targets
    float share_above  # of the weight, above the quantile


cdef struct RankColumn:
    void* data
    intp size  # the bytes in a rank
    intp step  # the distance, in ranks, from one row's to the next row's


cdef struct Places:
    # A node's rows in one feature's order. `search/rank_search.pxi` explains it.
    int32_t* of_row  # NULL if the places are the ranks themselves, and have not been read
    intp count  # 0 if the feature is constant
    bint has_missing  # at place 0
    float* bounds  # on the cut after each place
    int32_t* sums  # each class's exact weight by place, if that is still at hand; else NULL
    intp stride  # between the classes


cdef struct RankScreen:
    # What the features of a node have in common, and room to work in.
    intp n_sums  # for each place: one a class, or the deviations and the weight
    int32_t least_rows  # of a side
    bint counts_rows  # in one more sum, if a limit needs the rows and they have weights
    intp most_places
    int32_t* ranks
    uint64_t* words
    int32_t* bits_before
    int32_t* sums


cdef struct BinScreen:
    # One channel of one feature, for a total weight of one.
    intp n_bins
    bint is_deviance
    bint edges_only  # each bin holds one value, so there are no cuts within it
    Channel channel
    # At the edge before each bin, and at the end: the weight on either side, and S.
    float* left
    float* right
    float* deviation
    # In each bin: the class's weight and the other classes'; or the squared deviations and the
    # weight.
    float* own
    float* rest
    float more_left, more_right, more_deviation  # what the missing values add
    float least_weight  # classes: lighter sides count as empty


cdef struct CodeSet:
    # Some bin codes, in two forms: wide vectors test bits, and other code looks up bytes.
    uint32_t bits[16]  # a bit for each of 256, padded to a vector
    uint8_t has[256]


cdef struct BinSums:  # of one real output in one bin
    double rows, weight
    double deviation, squares  # both weighted


cdef struct Tally:
    # Rows to add to some features' bins. A bin has `width` sums, and a row's code is at
    # `BIN_CODES_PER_WORD * row`.
    intp n_rows, n_features, width
    const uint8_t* codes[FEATURES_PER_TALLY]
    double* bins[FEATURES_PER_TALLY]
    const int32_t* labels
    const double* values
    const double* weights
    double weight_scale, centre, scale


cdef struct Draws:
    # A random cut for each of some features, a lane each. The arrays have a value a lane.
    double* tile  # some rows' values, `stride` apart
    intp n_rows, stride
    double* lowest
    double* highest
    double* n_missing
    double* thresholds
    double* missing_as  # what stands for a missing value: -inf to go left, or NaN
    bint has_missing  # in any lane
    int32_t* live  # the lanes whose feature is not constant
    intp n_live
    intp width  # of a side's sums
    double* sums  # an array for each of the left side's sums, and then for each of the right's


cdef struct Term:
    # What a range of the tile's rows adds to some of the sides' sums.
    intp first, end
    const double* amounts  # of each row, padded; NULL for ones
    # Arrays among the left side's sums, or NULL: those that count the rows, and those that add up
    # their amounts.
    double* counted[2]
    double* summed[2]


cdef struct Loops:
    intp width, double_width  # lanes of float32, and of float64
    bint has_network  # whether `sort_list` may be used
    void (*find_ranges)(Draws* draws) noexcept nogil
    void (*read_rows)(
        const Column* first, intp count, const int32_t* ids, const Draws* draws
    ) noexcept nogil
    void (*sum_terms)(const Draws* draws, const Term* terms, intp n_terms) noexcept nogil
    intp (*find_range_along)(double* values, intp n, double* lowest, double* highest) noexcept nogil
    intp (*sort_list)(double* values, intp n, int32_t* room, uint32_t* entries) noexcept nogil
    void (*sum_terms_along)(
        const Draws* draws, const Term* terms, intp n_terms, intp lane, const double* values
    ) noexcept nogil
    void (*mark_values)(
        const double* values, intp n, double threshold, bint missing_go_right, uint16_t* marks,
        double* beside
    ) noexcept nogil
    void (*screen_lists)(
        const ListScreen* screen, const uint32_t** lists, intp n_lists, float* bounds, float* best
    ) noexcept nogil
    void (*add_every_trial)(
        Batch* batch, const PaddedRows* rows, const int32_t* ranks, const int32_t* features,
        intp n_columns
    ) noexcept nogil
    void (*place_rows)(
        const RankScreen* screen, const RankColumn* column, const int32_t* ids, intp n,
        Places* places
    ) noexcept nogil
    void (*read_ranks)(
        const RankColumn* column, const int32_t* ids, intp n, int32_t* ranks
    ) noexcept nogil
    void (*tally_ranks)(
        const ListScreen* tables, const RankScreen* screen, const int32_t* ids,
        const RankColumn* columns, Places** places, intp count, int32_t* sums
    ) noexcept nogil
    float (*screen_places)(
        const ListScreen* tables, const RankScreen* screen, Places* places
    ) noexcept nogil
    void (*group_places)(
        const Places* places, intp n, const int32_t* cuts, intp n_cuts, int32_t* room,
        int32_t* groups
    ) noexcept nogil
    void (*mark_places)(
        const Places* places, intp n, int32_t cut, bint missing_go_right, uint16_t* marks,
        int32_t* beside
    ) noexcept nogil
    void (*screen_bins)(const BinScreen* screen, float* edges, float* bounds) noexcept nogil
    float (*find_highest)(const float* bounds, intp n) noexcept nogil
    intp (*find_reaching)(const float* bounds, intp n, float limit, int32_t* places) noexcept nogil
    void (*tally)(const Tally* rows) noexcept nogil
    void (*find_cells)(
        const double* values, intp n, double centre, double scale, int32_t* cells
    ) noexcept nogil
    intp (*find_coded_rows)(
        const uint8_t* codes, intp n, const CodeSet* wanted, intp first_row, int32_t* rows
    ) noexcept nogil
    void (*mark_coded_rows)(
        const uint8_t* codes, intp n, const CodeSet* wanted, uint16_t* marks
    ) noexcept nogil
    void (*partition_column)(
        void* items, intp size, intp n, const uint16_t* sides, void* spare
    ) noexcept nogil
    void (*partition_lists)(
        uint32_t* entries, intp n_lists, intp stride, intp n, intp n_left, const int32_t* new_rows,
        uint32_t* spare
    ) noexcept nogil


cdef inline void add_code(CodeSet* codes, size_t code, bint is_added) noexcept nogil:
    add_to_set(codes.bits, code, is_added)
    codes.has[code] = is_added


cdef inline uint32_t rank_at(RankColumn column, intp row, intp size) noexcept nogil:
    """`size` is the column's, given apart so that it can be a constant."""
    if size == sizeof(uint8_t):
        return (<const uint8_t*>column.data)[row * column.step]
    if size == sizeof(uint16_t):
        return (<const uint16_t*>column.data)[row * column.step]
    return (<const uint32_t*>column.data)[row * column.step]


cdef inline uint32_t rank_of(uint32_t entry) noexcept nogil:
    return entry >> ROW_BITS


cdef inline int32_t row_of(uint32_t entry) noexcept nogil:
    return entry & ROW_MASK


cdef inline bint is_constant(const uint32_t* entries, intp n) noexcept nogil:
    """Whether a sorted list has one rank throughout, and so no cut."""
    return rank_of(entries[0] ^ entries[n - 1]) == 0
