# The state that the growth kernels share. `_splitter.pyx` opens with a glossary.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from .columns cimport Column
from .lanes cimport Lanes
from .nodes cimport LevelRecord
from .worker cimport intp

cdef enum:
    MAX_BINS = 256  # of one feature, the last being for missing values
    MAX_LIST_ROWS = 0xFFFF
    MISSING_RANK = 0xFFFF

cdef enum Criterion:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR


cdef struct Feature:
    intp n_levels  # negative if ordered. Code `n_levels` is for missing values
    intp index  # among the ordered features, or among the nominal ones
    uint64_t salt  # random bits, for priorities
    intp n_bins  # code `n_bins` is for missing values
    intp first_bin  # within a histogram
    double* lone_value  # the one value in each bin, or NaN if there may be several


cdef struct Problem:
    # X, dense or as compressed rows.
    const Column* columns
    const int64_t* row_starts
    const int32_t* entry_features
    const double* entry_values
    intp n_features, n_ordered, n_nominal, max_levels, total_bins
    Feature* features
    int32_t* ordered_then_nominal

    # The row store: columns of `n_rows`, kept so that each node is a range of them.
    intp n_rows, n_outputs
    int32_t* ids  # rows of X, increasing within a node
    int32_t* labels  # a column an output; classes are numbered across outputs
    double* values  # a column an output
    double* weights  # NULL if all are equal
    bint weights_are_counts  # each row stands for that many equal rows of X
    uint64_t* bin_words  # eight bin codes each; NULL without method B
    uint64_t* level_words  # four level codes each
    int32_t* positions  # sparse X only: where each row of X is in the store

    Criterion criterion
    intp n_classes  # over all outputs; 0 for regression
    const intp* first_class  # of each output, and the end

    intp max_depth, min_samples_split, min_samples_leaf, max_features
    double min_weight_split, min_weight_leaf, level_penalty
    bint random_splits, multiway, gain_ratio
    const int8_t* monotonic

    # How to search. None of these changes the tree.
    const Lanes* lanes
    intp bins_above, lists_up_to  # between the two, lists replace bins that rule out little
    bint screens, keeps_histograms, keeps_lists


cdef struct Lists:  # method A, for a subtree
    intp n_users, start, stride
    uint32_t* entries  # for each ordered feature, rank << 16 | row within its node


cdef struct Histogram:  # method B, for a node
    # The node where the sums were last built from rows, in whose units they are.
    intp n_rows
    double weight, weight_scale, scale, squares
    double* centre
    double* sums


cdef struct Entries:  # sparse X, for a node and maybe rows that it has lost
    intp n_rows, n_runs
    int32_t* run_features  # increasing
    int64_t* run_starts
    int32_t* ids
    double* values  # increasing within a run


cdef struct Node:
    intp start, n_rows, depth
    uint64_t path  # a hash of the seed and the branches taken
    double lower, upper  # monotonic bounds on the value
    bint is_binned  # whether method B suits it; its bin codes are stale if not
    Lists* lists
    Histogram* histogram
    Entries* entries
    intp n_children, parent, parent_chunk
    double parent_cost


cdef struct Cut:
    intp feature  # negative until a cut is found
    uint64_t priority
    double gain
    double merit, top_merit  # gain less any penalty: its own, and the highest of any cut
    double lean
    bint wants_lists  # the search by bins was given up
    bint is_unsettled  # a cut that lost a tie to an earlier leader may tie with this one
    double split_entropy  # of the branches, times the weight; only for the gain ratio
    intp n_branches, missing_branch  # the latter only if `saw_missing`
    bint saw_missing
    double threshold, below, above
    intp locator  # lists: how many entries go left; bins: the bin of `below`
    uint32_t signature  # lists: which rows it parts from the first, if they are few; else 0
    LevelRecord* levels
    intp n_levels


cdef struct Sequence:
    # A node's rows in one feature's order, missing values last, and the cuts worth scoring.
    int32_t* items  # a row within the node, or ~g for the rows summed in group g
    intp n_items, n_present
    const double* groups
    int32_t* cuts  # increasing; each counts the items before it
    intp n_cuts
    intp missing_branch  # the one branch to try for missing values, or -1 for both
    int direction  # the monotonic constraint
    double min_rows, min_weight  # of a side


cdef struct Sides:  # of each cut in a sequence, on one side
    double* scores  # -inf if the side is not allowed
    double* values  # only under a monotonic constraint


cdef struct Screen:
    # Upper bounds for some features: gain <= bound * unit + slack. Zero means no cut.
    const int32_t* features
    intp n_features
    float* ceilings  # one a feature
    float estimate  # a little under the best gain, most likely
    double unit, slack
    bint is_loose  # so much is left open that sorted lists would be quicker
    void* details  # the method's own


cdef inline uint64_t mix(uint64_t seed, uint64_t salt) noexcept nogil:
    """A hash of two numbers, with SplitMix64's finaliser."""
    seed += (salt + 1) * 0x9E3779B97F4A7C15ULL
    seed = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
    seed = (seed ^ (seed >> 27)) * 0x94D049BB133111EBULL
    return seed ^ (seed >> 31)


cdef inline uint64_t feature_hash(const Node* node, intp feature) noexcept nogil:
    return mix(~node.path, feature)


cdef inline bint may_split(const Problem* problem, intp n_rows, intp depth) noexcept nogil:
    return n_rows >= problem.min_samples_split and depth < problem.max_depth


cdef inline bint suits_bins(const Problem* problem, intp n_rows, intp depth) noexcept nogil:
    """Sorting repays its cost only over several levels, so bins serve longer near the last."""
    cdef intp levels_left = problem.max_depth - depth
    cdef intp advantage = 6 if levels_left == 1 else 2 if levels_left <= 3 else 1
    return n_rows * advantage > problem.bins_above and may_split(problem, n_rows, depth)


cdef inline void gather(
    const Problem* problem, intp feature, const int32_t* ids, intp n, double* values
) noexcept nogil:
    cdef Column column = problem.columns[feature]
    cdef intp i
    if column.is_double:
        for i in range(n):
            values[i] = (<const double*>(column.data + ids[i] * column.stride))[0]
    else:
        for i in range(n):
            values[i] = (<const float*>(column.data + ids[i] * column.stride))[0]


cdef inline uint8_t* bin_codes(const Problem* problem, intp feature, intp start) noexcept nogil:
    """A row's code is at `8 * row`."""
    cdef intp index = problem.features[feature].index
    return <uint8_t*>(problem.bin_words + index // 8 * problem.n_rows + start) + index % 8


cdef inline uint16_t* level_codes(const Problem* problem, intp feature, intp start) noexcept nogil:
    """A row's code is at `4 * row`."""
    cdef intp index = problem.features[feature].index
    return <uint16_t*>(problem.level_words + index // 4 * problem.n_rows + start) + index % 4
