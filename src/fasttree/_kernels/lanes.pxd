# The loops that are compiled once for each vector level. `lanes.pxi` has their bodies.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

from .worker cimport intp

cdef enum:
    MAX_LANES = 8
    OVERRUN = 8  # entries that a vector may touch past the end of a list
    OUTPUTS_A_TABLE = 4  # the vector primitives' block
    PADDING = 32  # values that a vector may read or write past the end of an array
    GRID_STEPS = 128  # cells in an octave of distance from the grid's centre
    GRID_OCTAVES = 24
    GRID_CELLS = 2 * GRID_STEPS * GRID_OCTAVES  # and one more for missing values


cdef struct Channel:
    # A class or a real output. S is its sum, less `mean` times the weight, left of a cut.
    const int32_t* table  # lists: each row's class, or its deviation in fixed point
    int32_t label  # the class, or -1
    float mean, error  # `error` bounds that of S


cdef struct ListScreen:
    intp n_rows, n_channels
    bint is_deviance
    bint shares_tables  # each OUTPUTS_A_TABLE outputs lie side by side in one table
    const Channel* channels
    const int32_t* weights  # in fixed point and rounded down, or NULL
    int32_t total_weight
    float rounding  # what covers the channels' errors in a sum of squares
    const float* factors  # for each cut: 0 if a side is too small, else what its sum still needs
    int32_t n_positive  # Poisson: odd values in the last table, of which each side needs one
    int32_t* running  # room for a vector a channel


cdef struct BinScreen:
    # Arrays have a value for the edge before each bin, and for the end.
    intp n_bins
    bint is_deviance, edges_only
    Channel channel
    float* left
    float* right
    float* deviation  # S
    float* own  # in each bin: the class's weight, or the squared deviations
    float* rest  # the other classes' weight, or all the weight
    float more_left, more_right, more_deviation  # what the missing values add
    float least_weight  # classes: lighter sides count as empty


cdef struct Tally:
    # Rows to add to up to four features' bins.
    intp n_rows, n_features, width
    const uint8_t* codes[4]
    double* bins[4]
    const int32_t* labels
    const double* values
    const double* weights
    double weight_scale, centre, scale


cdef struct Lanes:
    intp width
    void (*screen_lists)(
        const ListScreen*, const uint32_t**, intp, float*, float*
    ) noexcept nogil
    void (*screen_bins)(const BinScreen*, float*, float*) noexcept nogil
    void (*tally)(const Tally*) noexcept nogil
    void (*find_cells)(const double*, intp, double, double, int32_t*) noexcept nogil
    void (*partition_column)(void*, intp, intp, const uint16_t*, void*) noexcept nogil
    void (*partition_lists)(
        uint32_t*, intp, intp, intp, intp, const int32_t*, uint32_t*
    ) noexcept nogil
