# The state that criteria, search and growth share. `engine.pyx` opens with a glossary.
#
# From criteria/losses.pxi: Criterion

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fasttree._kernels.batch cimport Scoring
from fasttree._kernels.runtime.hashing cimport mix
from fasttree._kernels.runtime.worker cimport intp
from fasttree._kernels.table.prepared cimport Codes, Table

cdef enum:
    LEFT = 0
    RIGHT = 1

cdef enum Method:  # where a node's sequences come from
    SORTING, BATCHES, LISTS, RANKS, BINS, ENTRIES, DRAWS, SUMS, N_METHODS


cdef struct RowStore:
    # One tree's rows, as columns of `n_rows`, reordered so that each node is a range of them.
    intp n_rows, n_outputs
    intp n_classes  # over all outputs; 0 for regression
    const intp* first_class  # of each output, and the end
    int32_t* ids  # rows of X; for sparse X, places in `source_rows`
    int32_t* labels  # a column an output, with classes numbered across outputs; or NULL
    double* values  # a column an output; or NULL
    double* weights  # NULL if all are equal
    double* counts  # how many rows of X each row stands for; NULL for one each
    bint weights_are_counts  # `weights` and `counts` are then the same column
    bint weights_are_whole  # as in a bootstrap; their sums are then exact in any order
    bint keeps_ids  # whether ids move into leaves too, which a replay may go on to split
    Codes codes
    # Sparse X only. A row of X may be listed twice, so it needs another name in its entries.
    const int32_t* source_rows
    int32_t* positions  # where each id is in the store


cdef struct Rules:
    intp max_depth, min_samples_split, min_samples_leaf, max_features
    double min_weight_split, min_weight_leaf, level_penalty
    bint random_splits, multiway, gain_ratio
    const int8_t* monotonic  # a sign for each feature, or NULL


cdef struct Counts:  # of what the engine did, for tests
    int64_t nodes[<intp>N_METHODS]
    int64_t cuts_scanned, cuts_audited, cuts_above_bound
    double tightest  # the largest ratio of an audited gain to its bound


cdef struct Methods:
    # How to search. None of this changes the tree.
    intp bins_above  # a node with more rows is searched by bins
    intp lists_up_to  # a node with no more rows turns to lists if its bins rule out little
    intp batches_up_to  # a node with no more rows waits for a batch
    Scoring scoring  # in batches
    bint screens, keeps_histograms, keeps_lists, uses_ranks
    bint sorts_plainly, audits
    const double* count_logs  # sparse entropy: n log2(n) for each n up to the root's weight
    Counts* counts  # NULL unless a test asks


cdef struct CellSums:  # one feature of a node that is searched by SUMS
    intp n_items, n_present  # the cells that have rows, with and without that of missing values
    const double* low
    const double* high
    const double* sums  # a side's sums for each cell
    bint may_hide_cuts, was_drawn


cdef struct Problem:
    Table table
    RowStore store
    Criterion criterion
    Rules rules
    Methods methods
    CellSums* cell_sums  # of each feature, in place of the rows; else NULL


cdef struct Lists:  # sorted lists, for a subtree
    intp n_users
    intp start, stride  # the subtree's first row in the store; the distance between lists
    uint32_t* entries


cdef struct LocalRanks:  # for a subtree of a few rows: see `search/local_ranks.pxi`
    intp n_users, n_columns
    int32_t* features  # of each column
    int32_t* column_of  # for each ordered feature, its first column; -1 if it is constant
    int32_t* ranks  # for each row and column


cdef struct Histogram:  # sums by bin, for a node
    # The sums are in the units of the node where they were last tallied. These fields describe it.
    intp n_rows
    double weight, weight_scale, scale, squares
    double* centre  # one an output
    double* sums


cdef struct Entries:  # of sparse X, for a node's rows and perhaps some others of an ancestor's
    intp n_rows, n_runs  # a run is one feature's entries
    int32_t* run_features  # increasing
    int64_t* run_starts
    uint8_t* is_sorted  # of each run, which is sorted when it is first searched
    int32_t* ids
    double* values


cdef struct Node:
    intp start, n_rows, depth
    uint64_t path  # a hash of the seed and the branches taken
    double lower, upper  # monotonic bounds on the value
    bint is_binned  # whether bins suit it
    bint has_codes  # whether its bin codes are still in the order of its rows
    bint has_ranks_cached  # whether its rows' ranks were fetched, for it or for an ancestor
    uint64_t constant  # bit i is set if feature i is known to have a single value in the node
    uint32_t members  # a bit for each of its rows in `ranks`
    LocalRanks* ranks
    Lists* lists
    Histogram* histogram
    Entries* entries
    intp n_children, branch  # the latter leads to it from its parent
    intp parent, parent_fragment  # where its parent's record is; -1 at the top
    double parent_cost  # as a share of the root's; 0 if the parent's gain is already final


cdef inline uint64_t feature_hash(const Node* node, intp feature) noexcept nogil:
    """Random bits for a draw, fixed by the node's path and the feature."""
    return mix(~node.path, feature)


cdef inline Node* child_on(const Node* node, Node* children, intp branch) noexcept nogil:
    """Children are in reverse order, as they lie on the stack."""
    return children + node.n_children - 1 - branch


cdef inline bint may_split(const Problem* problem, intp n_rows, intp depth) noexcept nogil:
    return n_rows >= problem.rules.min_samples_split and depth < problem.rules.max_depth


cdef inline int direction_of(const Problem* problem, intp feature) noexcept nogil:
    """A feature's monotonic constraint: -1, 0 or 1."""
    return problem.rules.monotonic[feature] if problem.rules.monotonic else 0


cdef inline bint is_nominal(const Problem* problem, intp feature) noexcept nogil:
    return problem.table.features[feature].n_levels >= 0
