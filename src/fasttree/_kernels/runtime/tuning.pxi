# The numbers that choose among the engine's methods. None can change a split. Those of a general
# tool, such as the sort, stay beside it.

cdef enum:
    # Which nodes are searched by bins
    BINS_FROM = 4096  # rows in the whole tree
    BINS_UP_TO_UNDRAWN = 100  # features for each one drawn; with more, coding them all is wasted
    NARROW_UP_TO = 64  # ordered features, whose histograms may be large and still stay in cache
    NARROW_BIN_SUMS = 1536  # bins * channels of one feature
    WIDE_BIN_SUMS = 640
    FEWEST_BINS = 63
    HISTOGRAM_BYTES = 1 << 26  # a node may keep this much, or a byte a cell if that is more
    BINNED_ROWS_FROM = 32  # rows that a binned node needs, on top of `rows_worth_a_bin` per bin
    LIST_ADVANTAGE_WITH_NETWORK = 2  # lists serve nodes this much larger if vectors sort them
    # Sorting repays its cost only over several levels, so near the depth limit bins serve nodes
    # that are this many times smaller.
    BIN_ADVANTAGE_AT_LAST_LEVEL = 8
    BIN_ADVANTAGE_NEAR_LAST_LEVEL = 3
    NEAR_LAST_LEVEL = 3

    # Under `max_features`: the most features, for each one drawn, that are cheaper to keep up to
    # date than to rebuild when drawn
    HISTOGRAMS_KEPT_UP_TO = 3
    LISTS_KEPT_UP_TO = 12
    BIN_ADVANTAGE_WITHOUT_LISTS = 4

    # Coding X
    BIN_SAMPLE = 4096  # the most rows from which bins are chosen
    SAMPLED_ROWS_PER_BIN = 8
    ROWS_PER_SAMPLED_ROW = 256
    TILE_ROWS = 256  # few enough that rows of X stay in cache while each column is read
    TILES_PER_JOB = 32

    # Ranks
    RANKS_FROM_UNDRAWN = 3  # features for each one drawn
    # Ranking the table must be repaid by so many reads of a cell, for each cell ranked. Draws gain
    # less from ranks than a search does.
    READS_PER_RANKED_CELL = 2
    DRAWN_READS_PER_RANKED_CELL = 8
    RANKS_FROM_SMALL_NODES = 1 << 12  # rows, to which the depth limit must let nodes shrink
    RANKED_TOGETHER_UP_TO = 16  # columns: a cache line of float32
    CELLS_RANKED_TOGETHER = 1 << 21
    RANKS_CACHED_UP_TO = 5 << 17  # bytes
    ROWS_PER_SCATTERED_ROW = 16  # a node with over one in this many rows reads ranks by column
    BINS_OVER_RANKS_FROM = 4000  # rows, unless most features have few values
    BINS_OVER_CODED_FROM = 1 << 20  # rows, if most features have few values
    DISTINCT_VALUES_UP_TO = 1 << 12  # a column with no more is read through its ranks
    SUMS_BY_PLACE_UP_TO = 1 << 22  # rows * sums

    # Searching bins
    ROWS_PER_TALLY = 1 << 20  # between looks for Ctrl-C
    ROWS_PER_BLOCK = 512  # one block is searched for open bins while X arrives for the last
    ZOOM_FROM = 192  # opened rows
    SUMS_PER_SORTED_ROW = 16  # summing this many rows costs as much as sorting one

    # Searching lists
    LISTS_PER_SORTING_JOB = 16
    NETWORK_ROWS_PER_LANE = 512  # a longer list goes to the radix sort
    LISTS_PER_SPLITTING_JOB = 64
    KEPT_LANES = 48  # with more, bounds would crowd the cache: they are computed again if needed
    BALANCE_FROM = 256  # rows, from which rounding would loosen the bounds near a list's ends
    CACHED_ENTRIES = 1 << 16  # in a larger block, a small node's lists lie too far apart
    COPY_LISTS_ABOVE = 16  # rows
    COPY_LISTS_SHRUNK_BY = 6

    # Batches of small nodes
    BATCHED_LISTS_UP_TO = 24  # rows; in larger nodes, lists that are kept sorted cost less
    BATCHED_RANKS_UP_TO = 96  # rows, where the table has ranks
    CLASSES_SUMMED_UP_TO = 3  # with more, counting them is quicker than a channel for each
    BATCHES_FROM_TRIALS = 1024  # that the rows and depth allow; fewer do not repay the set-up
    TRIALS_PER_BATCH = 192  # once it has so many, it takes no further node
    BUSH_ROWS = 1 << 13  # enough to fill batches, and few enough to stay in the cache
    BUSH_VALUES = 1 << 17  # rows * the numbers in a node's value, which are many with many classes
    BUSHES_PER_THREAD = 8

    # Searching levels, and quantiles
    RENUMBER_UP_TO = 3  # rows for each level, up to which those present get numbers of their own
    SCREEN_SUBSETS_FROM = 6  # levels
    LOW_LEVELS = 8  # whose subsets are the lanes of that screen
    COUNTS_APART_FROM = 8  # rows for each sum, from which counts go to several tables in turn
    SUMS_APART_FROM = 8  # the same for a squared error, in rows for each group
    BANDS_FROM = 3  # features
    STEPS_PER_ROW = 16  # that a walking quantile may take, before a Fenwick tree takes over
    CHECKPOINT = 16  # rows between the running sums that subsets are bisected on

    # Random cuts
    CELLS_PER_DRAWN_TILE = 1 << 15  # a larger node is read twice
    ROWS_PER_DRAWN_STRIP = 32
    ROWS_DRAWN_ALONG_FROM = 12  # for each lane that a tile would use
    CELLS_READ_TOGETHER = 1 << 20

    # Dense tables that are searched by their unusual cells
    USUAL_FROM = 1 << 14  # cells
    USUAL_SAMPLE = 128  # rows
    CELLS_PER_ENTRY = 50  # an entry costs as much as this many cells that hold a usual number
    MISSING_CELLS_PER_ENTRY = 8  # and as this many missing ones, which are screened twice
    LOGGED_COUNTS_PER_ROW = 8  # sparse entropy is screened if the mean whole weight is no higher

    # Moving rows
    VECTOR_PARTITION_FROM = 48  # rows
    UPKEEP_PER_ROW = 8  # in cells: what a row costs a node besides its features
    NODES_PER_JOB = 1 << 15  # when fragments are joined

# The floor starts at this share of a screen's best figure. The share is higher where that figure
# is nearer the true gain: a list gives only a bound, while a bin's edge is all but exact.
cdef const float FLOOR_UNDER_LISTS = 0.99
cdef const float FLOOR_UNDER_PLACES = 0.9985
cdef const float FLOOR_UNDER_EDGES = 0.999
cdef const float LIKELY_TIED = 0.9999  # ceilings this close are scanned in order of priority
# The share of bins left open, from which sorted lists are quicker; and the same for one or two
# features, whose lists are cheap.
cdef const double MOSTLY_OPEN = 0.6
cdef const double MOSTLY_OPEN_IF_FEW = 0.2
# A band has at least FIRST_BAND times the square root of the node's rows, and at least BAND_GROWTH
# times the rows between it and the quantile.
cdef const double FIRST_BAND = 0.2
cdef const double BAND_GROWTH = 0.3
# A histogram is tallied afresh once its rounding reaches this share of one row's part in the sums.
cdef const double STALE_NOISE = 1e-3


cdef inline double rows_worth_a_bin(Py_ssize_t n_channels, bint has_values) noexcept nogil:
    """The rows that a node needs for each bin, to repay going over its bins."""
    cdef double rows = 6 + min(n_channels, 32) / 2.0
    return rows + 2.5 * (min(n_channels, 8) - 1) if has_values else rows
