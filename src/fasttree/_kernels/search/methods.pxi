# Chooses how each node is searched, and calls that method's file. No other file tells the methods
# apart, except the audit. The choice never changes a split, and `tuning.pxi` has its numbers.
#
#     ENTRIES  X is sparse, or was thinned to its unusual cells
#     BATCHES  the node is small, and waits with others of its size for `_splitter.pyx`
#     BINS     the node is large, and its bins rule out most cuts
#     DRAWS    the splitter is random
#     RANKS    the node draws few of the features
#     LISTS    any other node with no more rows than a list can number
#     SORTING  none of the above, as for a large node under a criterion without bins
#     SUMS     the rows lie elsewhere, so `growth/summed.pxi` asks for it by name
#
# From criteria/losses.pxi: Criterion, DEVIANCES, ENTROPY, GINI, SQUARES, read_criterion
# From criteria/sides.pxi: WEIGHT
# From criteria/summary.pxi: Summary
# From search/cuts.pxi: Cut, bit_of
# From search/screening.pxi: Screen, can_screen, count_channels, search_screened
# From search/lists.pxi: MAX_LIST_ROWS, copy_lists, hand_down_lists, mark_by_list, release_lists,
#     sort_lists
# From search/list_screen.pxi: WEIGHT_STEP
# From search/list_search.pxi: scan_list, screen_lists
# From search/local_ranks.pxi: MAX_LOCAL_ROWS, hand_down_ranks, rank_locally, release_ranks
# From search/rank_search.pxi: fetch_ranks, scan_places, screen_ranks
# From search/histograms.pxi: bin_width, hand_down_histogram, refresh_histogram, release_histogram
# From search/bin_search.pxi: mark_by_bins, scan_bins, screen_bins
# From search/columns.pxi: mark_by_values, search_columns
# From search/draws.pxi: search_draws
# From search/levels.pxi: mark_by_levels, search_levels
# From search/entries.pxi: collect_entries, hand_down_entries, mark_by_entries, release_entries,
#     search_entries
# From search/sums.pxi: search_sums
# From search/batch_targets.pxi: MAX_BATCH_CHANNELS, MAX_COUNTED_WEIGHT, MAX_LOGGED_WEIGHT,
#     MAX_WEIGHT_RATIO

from fasttree._core.records import Needs

from libc.math cimport ldexp, log2
from libc.stdint cimport int32_t, uint16_t

from fasttree._kernels.batch cimport BY_CHANNELS, BY_LOGS, BY_PAIRS, LAST_RANK, MAX_BATCH_ROWS
from fasttree._kernels.runtime.scratch cimport take_int32s
from fasttree._kernels.runtime.worker cimport Scratch, Worker, intp
from fasttree._kernels.table.prepared cimport DROPPED, MAX_BINS

cdef list METHOD_NAMES = [
    "sorting", "batches", "lists", "ranks", "bins", "entries", "draws", "sums"
]


# For a table: what to prepare

def find_needs(source, double n_sharing, intp n_rows, intp n_outputs, n_classes, rules, paths):
    """What a tree on so many of the source's rows needs of its prepared table.

    `n_sharing` is about how many such trees share the table, and 0 if it is this tree's own.
    """
    cdef Criterion criterion = read_criterion(rules.criterion)
    ranks = paths.ranks
    if ranks is None:
        ranks = repays_ranks(source, n_sharing, n_rows, rules)
    if rules.random_splits:  # which reads ranks as a compact copy of X
        return Needs(max_bins=0, ranks=ranks, may_thin=False)
    if not screens_sums(&criterion) or paths.sorts_plainly or not paths.screens:
        return Needs(max_bins=0, ranks=False, may_thin=False)
    cdef intp n_channels = count_tallied_channels(&criterion, n_classes, n_outputs)
    return Needs(
        max_bins=count_bins(source, n_rows, n_channels, rules, paths),
        ranks=ranks and n_outputs == 1,
        # Thinning reads every row of the source, which a tree on a few of them would not repay.
        may_thin=paths.thins and (n_sharing or 2 * n_rows > source.n_rows),
    )


cdef inline bint screens_sums(const Criterion* criterion) noexcept nogil:
    """Whether a side's sums bound its gain, as bins and ranks require."""
    return criterion.screen == SQUARES or criterion.screen == DEVIANCES


cdef intp count_tallied_channels(const Criterion* criterion, n_classes, intp n_outputs) except -1:
    """The terms that a screen adds up at the root."""
    if n_classes is None:
        return n_outputs
    return 1 if criterion.screen == SQUARES and n_classes == (2,) else sum(n_classes)


cdef bint repays_ranks(source, double n_sharing, intp n_rows, rules) except -1:
    """Whether most of the work is in nodes too small for bins, and lists would serve them badly.

    Lists serve badly where most features are not drawn, and where a single list would leave the
    other lanes of its vector empty. The trees must also read enough to repay sorting every column.
    """
    cdef intp n_features = source.n_features, drawn = rules.max_features or n_features
    cdef double n_levels = log2(n_rows)
    if rules.max_depth is not None and rules.max_depth < n_levels:
        n_levels = rules.max_depth
        if (n_rows >> <intp>n_levels) > RANKS_FROM_SMALL_NODES:
            return False
    if n_features == 1:
        return n_rows > BINS_FROM and rules.max_depth is None and not rules.random_splits
    cdef double reads_per_cell = n_sharing * n_rows * n_levels * drawn / source.n_rows / n_features
    return n_features >= RANKS_FROM_UNDRAWN * drawn and reads_per_cell >= (
        DRAWN_READS_PER_RANKED_CELL if rules.random_splits else READS_PER_RANKED_CELL
    )


cdef intp count_bins(source, intp n_rows, intp n_channels, rules, paths) except -1:
    """The most bins that a feature should have for a tree on so many rows; 0 if none serve."""
    cdef intp n_features = source.n_features, drawn = rules.max_features or n_features
    cdef bint repays = n_rows > BINS_FROM and n_features <= BINS_UP_TO_UNDRAWN * drawn
    if paths.bins_above is not None:
        repays = n_rows > paths.bins_above
    if not repays:
        return 0
    cdef intp n_ordered = n_features if source.n_levels is None else (source.n_levels < 0).sum()
    cdef intp sums = NARROW_BIN_SUMS if n_ordered <= NARROW_UP_TO else WIDE_BIN_SUMS
    return min(max(sums // n_channels, <intp>FEWEST_BINS), MAX_BINS - 1)


# For a tree: from which sizes each method serves

cdef int choose_methods(Problem* problem, request) except -1:
    """Fills in the problem's `methods`, once it has its rows and rules."""
    cdef const Table* table = &problem.table
    cdef const RowStore* store = &problem.store
    cdef Methods* methods = &problem.methods
    cdef intp drawn = problem.rules.max_features
    paths = request.paths
    methods.screens, methods.sorts_plainly = paths.screens, paths.sorts_plainly
    methods.uses_ranks = request.needs.ranks and table.most_ranks
    methods.keeps_lists = table.n_features <= LISTS_KEPT_UP_TO * drawn
    choose_batches(problem, request)
    if table.codes.bin_words == NULL or not request.needs.max_bins:
        return 0

    cdef size_t histogram_bytes = table.total_bins * bin_width(store) * sizeof(double)
    methods.keeps_histograms = table.n_features <= HISTOGRAMS_KEPT_UP_TO * drawn and (
        histogram_bytes <= <size_t>max(<intp>HISTOGRAM_BYTES, store.n_rows * table.n_ordered)
    )
    methods.bins_above = count_rows_worth_bins(problem, request.n_classes)
    methods.lists_up_to = MAX_LIST_ROWS
    if paths.bins_above is not None:
        methods.bins_above, methods.lists_up_to = paths.bins_above, 0
    return 0


cdef int choose_batches(Problem* problem, request) except -1:
    """Decides up to which size nodes wait for a batch, if any do, and how they are scored there."""
    cdef const Table* table = &problem.table
    cdef const RowStore* store = &problem.store
    cdef const Rules* rules = &problem.rules
    cdef Methods* methods = &problem.methods
    cdef bint is_whole = store.weights == NULL or store.weights_are_whole
    if store.labels and store.n_outputs == 1 and is_whole:
        if problem.criterion.loss == ENTROPY:
            methods.scoring = BY_LOGS
        elif problem.criterion.loss == GINI and store.n_classes > CLASSES_SUMMED_UP_TO:
            methods.scoring = BY_PAIRS
    if methods.scoring == BY_CHANNELS and problem.criterion.screen != SQUARES:
        return 0
    if rules.multiway or rules.gain_ratio or rules.random_splits or methods.sorts_plainly:
        return 0
    if table.columns == NULL or table.n_ordered == 0 or table.most_ranks >= LAST_RANK:
        return 0
    if not (methods.uses_ranks or methods.keeps_lists):
        return 0

    cdef intp most = MAX_BATCH_ROWS if methods.uses_ranks else MAX_LOCAL_ROWS
    cdef double most_leaves = min(
        store.n_rows // rules.min_samples_leaf, ldexp(1, rules.max_depth - request.start.depth)
    )
    if request.paths.batches_up_to is not None:
        methods.batches_up_to = min(request.paths.batches_up_to, most)
    elif most_leaves * rules.max_features >= BATCHES_FROM_TRIALS:
        methods.batches_up_to = BATCHED_LISTS_UP_TO
        if methods.uses_ranks and not request.rules.max_leaf_nodes:  # best-first nodes go singly
            methods.batches_up_to = BATCHED_RANKS_UP_TO
    return 0


cdef intp count_rows_worth_bins(const Problem* problem, n_classes) except -1:
    """How many rows a node may have before bins are quicker than the tree's other method."""
    cdef const Table* table = &problem.table
    if problem.methods.uses_ranks:
        return BINS_OVER_CODED_FROM if table.is_mostly_coded else BINS_OVER_RANKS_FROM
    cdef intp n_channels = count_tallied_channels(
        &problem.criterion, n_classes, problem.store.n_outputs
    )
    cdef double rows_per_bin = rows_worth_a_bin(n_channels, problem.store.values != NULL)
    cdef double rows = BINNED_ROWS_FROM + rows_per_bin * table.total_bins / table.n_ordered
    if not problem.methods.keeps_lists:
        rows /= BIN_ADVANTAGE_WITHOUT_LISTS
    if table.loops.has_network:
        rows *= LIST_ADVANTAGE_WITH_NETWORK
    return <intp>rows


cdef inline bint suits_bins(const Problem* problem, intp n_rows, intp depth) noexcept nogil:
    cdef intp levels_left = problem.rules.max_depth - depth, advantage = 1
    if levels_left <= NEAR_LAST_LEVEL:
        advantage = (
            BIN_ADVANTAGE_AT_LAST_LEVEL if levels_left == 1 else BIN_ADVANTAGE_NEAR_LAST_LEVEL
        )
    return n_rows * advantage > problem.methods.bins_above and may_split(problem, n_rows, depth)


# For a node: its method, and that method's steps

cdef inline bint suits_batches(const Summary* summary) noexcept nogil:
    """Whether `_splitter.pyx` can search a small node, and as exactly as the scanner would."""
    cdef const Problem* problem = summary.problem
    if problem.methods.scoring == BY_PAIRS:
        return summary.totals[WEIGHT] <= MAX_COUNTED_WEIGHT * summary.weight_scale
    if problem.methods.scoring == BY_LOGS:
        return summary.totals[WEIGHT] <= MAX_LOGGED_WEIGHT * summary.weight_scale
    return (
        count_channels(summary) <= MAX_BATCH_CHANNELS
        and summary.totals[WEIGHT] <= MAX_WEIGHT_RATIO * summary.least_weight
    )


cdef inline int prepare_for_batch(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil:
    """Makes sure that the node's ranks are at hand: the table's, or else its subtree's own."""
    release_histogram(node)
    node.is_binned = False
    if problem.methods.uses_ranks:
        release_lists(node)
        if not node.has_ranks_cached:
            fetch_ranks(problem, node)
    elif not node.ranks:
        if not node.lists:
            sort_lists(worker, problem, node)
        rank_locally(worker, problem, node)
    return 0


cdef inline bint suits_ranks(const Summary* summary) noexcept nogil:
    """A place with no weight counts as empty, so no row's weight may round down to nothing."""
    cdef const Problem* problem = summary.problem
    return (
        problem.methods.uses_ranks and summary.least_weight * WEIGHT_STEP >= 1
        and min(summary.n_rows, problem.table.most_ranks) * summary.width <= SUMS_BY_PLACE_UP_TO
        and can_screen(summary)
    )


cdef inline int prepare_method(Worker* worker, const Summary* summary, Node* node) except -1 nogil:
    """Returns the node's method, having built the entries, histogram or lists that it needs."""
    cdef const Problem* problem = summary.problem
    release_ranks(node)  # which only batches read
    if problem.table.columns == NULL:
        if node.entries == NULL:
            collect_entries(worker, problem, node)
        return ENTRIES
    if node.lists:
        if problem.table.n_ordered * node.lists.stride > CACHED_ENTRIES and (
            COPY_LISTS_ABOVE < node.n_rows < node.lists.stride // COPY_LISTS_SHRUNK_BY
        ):
            copy_lists(problem, node)
        return LISTS
    if node.is_binned and can_screen(summary):
        if problem.methods.keeps_histograms:
            refresh_histogram(worker, summary, node)
        return BINS
    release_histogram(node)
    if problem.methods.uses_ranks and not node.has_ranks_cached:
        fetch_ranks(problem, node)
    if problem.rules.random_splits:
        return DRAWS
    if problem.methods.sorts_plainly:
        return SORTING
    if suits_ranks(summary):
        node.is_binned = False
        return RANKS
    if problem.table.n_ordered == 0 or node.n_rows > MAX_LIST_ROWS:
        return SORTING
    if problem.methods.keeps_lists:
        sort_lists(worker, problem, node)
        node.is_binned = False
    return LISTS


cdef inline int search_once(
    Worker* worker, Summary* summary, Method method, const int32_t* features, intp count, Cut* best
) except -1 nogil:
    """Lets each feature's best cut compete with `best`, by the node's method."""
    cdef const Table* table = &summary.problem.table
    cdef const int32_t* ordered = table.ordered_then_nominal
    cdef const int32_t* nominal = ordered + table.n_ordered
    cdef intp candidate, feature, n_ordered = table.n_ordered, n_nominal = table.n_nominal
    if method == ENTRIES:
        return search_entries(worker, summary, features, count, best)
    if method == SUMS:
        return search_sums(worker, summary, features, count, best)
    cdef Scratch mark = worker.scratch
    cdef int32_t* by_kind
    cdef bint may_vary
    if count < table.n_features:
        by_kind, n_ordered, n_nominal = take_int32s(worker, count), 0, 0
        for candidate in range(count):
            if is_nominal(summary.problem, features[candidate]):
                n_nominal += 1
                by_kind[count - n_nominal] = features[candidate]
            else:
                by_kind[n_ordered] = feature = features[candidate]
                may_vary = (summary.constant & bit_of(feature)) == 0
                n_ordered += may_vary & (table.features[feature].index != DROPPED)
        ordered, nominal = by_kind, by_kind + count - n_nominal

    # The nominal features come first, and so give the screens a floor.
    for candidate in range(n_nominal):
        search_levels(worker, summary, nominal[candidate], best)
    if n_ordered and method == DRAWS:
        search_draws(worker, summary, ordered, n_ordered, best)
    elif n_ordered and method == SORTING:
        search_columns(worker, summary, ordered, n_ordered, best)
    elif n_ordered:
        search_screened(worker, summary, method, ordered, n_ordered, best)
    worker.scratch = mark
    return 0


cdef inline int run_screen(
    Worker* worker, Summary* summary, Method method, Screen* screen
) except -1 nogil:
    """Bounds the candidates' cuts, and fills in the rest of the screen."""
    if method == LISTS:
        return screen_lists(worker, summary, screen)
    if method == RANKS:
        return screen_ranks(worker, summary, screen)
    return screen_bins(worker, summary, screen)


cdef inline int scan_candidate(
    Worker* worker, Summary* summary, Method method, const Screen* screen, intp candidate,
    float limit, Cut* best
) except -1 nogil:
    """Scores those of a candidate's cuts whose bounds reach `limit`, and lets the best compete."""
    if method == LISTS:
        return scan_list(worker, summary, screen, candidate, limit, best)
    if method == RANKS:
        return scan_places(worker, summary, screen, candidate, limit, best)
    return scan_bins(worker, summary, screen, candidate, limit, best)


cdef inline void forget_unkept_lists(const Node* node, Method method, Cut* best) noexcept nogil:
    """Ends a search. A cut's `locator` must not point into lists that the node did not keep."""
    if method != BINS and not node.lists:
        best.locator = -1


cdef inline int mark_branches(
    Worker* worker, const Problem* problem, const Node* node, Cut* cut
) except -1 nogil:
    """Writes the branch that each of the node's rows takes."""
    cdef uint16_t* branches = cut.branches
    if cut.is_marked:
        return 0
    if is_nominal(problem, cut.feature):
        mark_by_levels(worker, problem, node, cut, branches)
    elif node.entries:
        mark_by_entries(problem, node, cut, branches)
    elif node.lists:
        mark_by_list(problem, node, cut, branches)
    elif cut.locator >= 0:
        mark_by_bins(worker, problem, node, cut, branches)
    else:
        mark_by_values(worker, problem, node, cut)
    return 0


# For its children: what they inherit

cdef inline void start_top(const Problem* problem, Node* top) noexcept nogil:
    """Decides whether the node at which growth starts is binned."""
    top.is_binned = top.has_codes = (
        problem.store.codes.bin_words != NULL and suits_bins(problem, top.n_rows, top.depth)
    )


cdef inline bint pass_on_bins(
    const Problem* problem, const Node* node, Node* children, bint goes_on
) noexcept nogil:
    """Decides which children are binned, and says whether the bin codes must move with the rows.

    They also move for the lists of a discrete feature, which are sorted by them.
    """
    cdef bint moves_codes = node.is_binned and goes_on and problem.table.has_discrete_feature
    cdef intp i
    for i in range(node.n_children):
        if node.is_binned and suits_bins(problem, children[i].n_rows, node.depth + 1):
            children[i].is_binned = moves_codes = True
    for i in range(node.n_children):
        children[i].has_codes = moves_codes
    return moves_codes


cdef inline int hand_down(
    Worker* worker, const Problem* problem, Node* node, const Cut* cut, Node* children, bint goes_on
) except -1 nogil:
    """Gives the children the node's ranks, entries or lists, once they have their rows.

    `goes_on` says whether any of them may be split.
    """
    if node.ranks:
        hand_down_ranks(node, cut, children)
    elif node.entries:
        hand_down_entries(problem, node, children, goes_on)
    elif node.lists and goes_on and node.n_children == 2:
        hand_down_lists(worker, problem, node, cut, children)
    release_lists(node)
    return 0


cdef inline int open_children(
    Worker* worker, const Problem* problem, Node* parent, Node* children
) except -1 nogil:
    """Hands down a histogram. That takes a tally, so it waits until the children's turn."""
    return hand_down_histogram(worker, problem, parent, children) if parent.histogram else 0


cdef inline int make_independent(const Problem* problem, Node* node) except -1 nogil:
    """Readies a node for another thread, with which lists must not be shared."""
    return copy_lists(problem, node) if node.lists else 0


cdef inline void release(Node* node) noexcept nogil:
    """Frees what the search built for a node."""
    release_ranks(node)
    release_lists(node)
    release_histogram(node)
    release_entries(node)


cdef inline void move(Node* source, Node* target) noexcept nogil:
    """Copies a node. The copy owns what the search built for it."""
    target[0] = source[0]
    source.ranks, source.lists, source.histogram, source.entries = NULL, NULL, NULL, NULL
