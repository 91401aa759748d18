# Builds a tree's `Problem`: fills its row store, reads the rules, and picks the search methods.

from fasttree._core.records import Needs

from libc.math cimport log2
from libc.stdint cimport int8_t, int32_t, uint64_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.scratch cimport take_doubles, take_int32s, take_intps, take_uint64s
from fasttree._kernels.runtime.worker cimport Team, Worker, dismiss, intp, note_work, run_jobs
from fasttree._kernels.table.prepared cimport (
    MAX_BINS, PreparedTable, count_bin_words, count_level_words
)
from fasttree._kernels.vectors.loops cimport MAX_MASK_ROWS

# A sum of weights that is meant to equal a limit may fall this far short of it.
cdef const double ROUNDING_OF_WEIGHTS = 1e-11


cdef class Census:
    """Counts what the engine does, for tests. Threads may lose each other's counts."""

    cdef Counts counts
    cdef public intp rows_merged, tasks

    @property
    def nodes(self):
        """How many searches each method began."""
        names = ["sorting", "masks", "lists", "ranks", "bins", "entries", "sums"]
        return dict(zip(names, self.counts.nodes))

    @property
    def cuts(self):
        return {
            "scanned": self.counts.cuts_scanned,
            "audited": self.counts.cuts_audited,
            "above their bounds": self.counts.cuts_above_bound,
        }

    @property
    def tightest(self):
        return self.counts.tightest


cdef intp count_tallied_channels(criterion, n_classes, intp n_outputs) except -1:
    """The terms that a screen adds up at the root."""
    if n_classes is None:
        return n_outputs
    return 1 if criterion.loss == "gini" and n_classes == (2,) else sum(n_classes)


def find_needs(source, bint is_shared, intp n_rows, intp n_outputs, n_classes, rules, paths):
    """What a tree on so many of the source's rows needs of its prepared table."""
    ranks = paths.ranks
    if ranks is None:
        ranks = repays_ranks(source.n_features, is_shared, n_rows, rules)
    if rules.random_splits:  # to which ranks are a compact copy of X
        return Needs(max_bins=0, ranks=ranks, may_thin=False)
    if rules.criterion.loss == "quantile" or paths.sorts_plainly or not paths.screens:
        return Needs(max_bins=0, ranks=False, may_thin=False)
    return Needs(
        max_bins=count_bins(source, n_rows, n_outputs, n_classes, rules, paths),
        ranks=ranks and n_outputs == 1,
        may_thin=paths.thins and (is_shared or 2 * n_rows > source.n_rows),  # it reads every row
    )


cdef bint repays_ranks(intp n_features, bint is_shared, intp n_rows, rules) except -1:
    """Whether most of the work is in nodes too small for bins, and lists would serve them badly.

    They do where most features are not drawn, and where one list would leave its vector empty.
    """
    if rules.max_depth is not None and n_rows >> min(rules.max_depth, 62) > RANKS_FROM_SMALL_NODES:
        return False
    if n_features == 1:
        return n_rows > BINS_FROM and rules.max_depth is None and not rules.random_splits
    return is_shared and n_features >= RANKS_FROM_UNDRAWN * (rules.max_features or n_features)


cdef intp count_bins(source, intp n_rows, intp n_outputs, n_classes, rules, paths) except -1:
    """The most bins that a feature should have for a tree on so many rows; 0 if none serve."""
    cdef intp n_features = source.n_features, drawn = rules.max_features or n_features
    cdef bint repays = n_rows > BINS_FROM and n_features <= BINS_UP_TO_UNDRAWN * drawn
    if paths.bins_above is not None:
        repays = n_rows > paths.bins_above
    if not repays:
        return 0
    cdef intp n_ordered = n_features if source.n_levels is None else (source.n_levels < 0).sum()
    cdef intp sums = NARROW_BIN_SUMS if n_ordered <= NARROW_UP_TO else WIDE_BIN_SUMS
    cdef intp n_channels = count_tallied_channels(rules.criterion, n_classes, n_outputs)
    return min(max(sums // n_channels, <intp>FEWEST_BINS), MAX_BINS - 1)


cdef inline bint suits_bins(const Problem* problem, intp n_rows, intp depth) noexcept nogil:
    cdef intp levels_left = problem.rules.max_depth - depth, advantage = 1
    if levels_left <= NEAR_LAST_LEVEL:
        advantage = (
            BIN_ADVANTAGE_AT_LAST_LEVEL if levels_left == 1 else BIN_ADVANTAGE_NEAR_LAST_LEVEL
        )
    return n_rows * advantage > problem.methods.bins_above and may_split(problem, n_rows, depth)


cdef bint are_whole(const double* weights, intp n) noexcept nogil:
    """Whether the weights are whole numbers, and their sum is under the screens' step."""
    cdef double total = 0
    cdef intp row
    for row in range(n):
        total += weights[row]
        if total >= WEIGHT_STEP or weights[row] != <int32_t>weights[row]:
            return False
    return True


cdef int copy_word_column(Worker* worker, void* context, intp index) except -1 nogil:
    """Copies one column of codes from the table to the row store: level words first, then bins."""
    cdef const Problem* problem = <Problem*>context
    cdef const Codes* shared = &problem.table.codes
    cdef const RowStore* store = &problem.store
    cdef intp n_level_words = count_level_words(&problem.table), row
    cdef const uint64_t* source = shared.level_words
    cdef uint64_t* target = store.codes.level_words
    if index >= n_level_words:
        source, target, index = shared.bin_words, store.codes.bin_words, index - n_level_words
    source, target = source + index * shared.n_rows, target + index * store.n_rows
    for row in range(store.n_rows):
        target[row] = source[store.ids[row]]
    return note_work(worker, store.n_rows)


cdef int copy_codes(Worker* worker, void* context, intp _) except -1 nogil:
    cdef const Problem* problem = <Problem*>context
    cdef intp n_words = count_level_words(&problem.table)
    if problem.store.codes.bin_words:
        n_words += count_bin_words(&problem.table)
    return run_jobs(worker, copy_word_column, context, n_words, n_words * problem.store.n_rows)


cdef class Plan:
    """Owns a `Problem`. Its row store takes over `rows`, `targets` and `weights`, and reorders them.

    `targets` has a row for each output, and `weights` may be None.
    """

    cdef Problem problem
    cdef Worker memory
    cdef object request
    cdef list borrowed

    def __init__(
        self, PreparedTable table, int32_t[::1] rows, targets, double[::1] weights, request,
        Team team
    ):
        cdef RowStore* store = &self.problem.store
        cdef double[::1] counts
        self.request, self.borrowed = request, [table, rows]
        self.problem.table = table.table
        store.ids = &rows[0]
        self.read_targets(targets, weights, request.n_classes)
        store.weights_are_whole = store.weights and are_whole(store.weights, store.n_rows)
        if request.counts is not None:
            counts = request.counts
            store.counts, store.weights_are_counts = &counts[0], &counts[0] == store.weights
        self.read_criterion(request.rules.criterion)
        self.read_rules(request.rules, request.start.depth)
        has_total = weights is not None and request.rules.min_weight_fraction_leaf
        self.read_leaf_limits(request.rules, weights.base.sum() if has_total else store.n_rows)
        self.choose_methods(request.paths)
        if table.table.columns == NULL:
            self.rename_sparse_rows()
        else:
            self.find_codes(table, team)

    cdef int start_without_table(
        self, targets, double[::1] weights, n_classes, criterion
    ) except -1:
        """In place of `__init__`, for a subclass that only sums rows, in the caller's thread."""
        self.work_alone()
        self.read_targets(targets, weights, n_classes)
        return self.read_criterion(criterion)

    cdef int work_alone(self) except -1:
        cdef Team team = Team()
        self.borrowed = [team]
        team.enlist(&self.memory)
        return 0

    cdef int read_targets(self, targets, double[::1] weights, n_classes) except -1:
        cdef RowStore* store = &self.problem.store
        cdef int32_t[:, ::1] labels
        cdef double[:, ::1] values
        self.borrowed += [targets, weights]
        store.n_outputs, store.n_rows = targets.shape
        if weights is not None:
            store.weights = &weights[0]
        if n_classes is None:
            values = targets
            store.values = &values[0, 0]
            return 0
        labels = targets
        store.labels = &labels[0, 0]
        return self.number_classes(n_classes)

    cdef int number_classes(self, n_classes) except -1:
        """Numbers the classes across outputs, so that each has a place of its own in a bin."""
        cdef RowStore* store = &self.problem.store
        cdef intp* first_class = take_intps(&self.memory, store.n_outputs + 1)
        cdef intp output, row
        first_class[0] = 0
        for output in range(store.n_outputs):
            first_class[output + 1] = first_class[output] + <intp>n_classes[output]
        for output in range(1, store.n_outputs):
            for row in range(store.n_rows):
                store.labels[output * store.n_rows + row] += first_class[output]
        store.first_class, store.n_classes = first_class, first_class[store.n_outputs]
        return 0

    cdef int read_criterion(self, criterion) except -1:
        cdef bint has_values = self.problem.store.values != NULL
        cdef bint is_deviance = criterion.loss in ("entropy", "poisson")
        cdef bint needs_ranks = criterion.loss == "quantile"
        self.problem.criterion = Criterion(
            is_deviance=is_deviance, needs_ranks=needs_ranks,
            needs_positive_sides=is_deviance and has_values,
            is_quadratic=criterion.loss == "squared_error", quantile=criterion.quantile,
            impurity_unit=criterion.factor / 2 if needs_ranks else 1,  # see `ranking.pxi`
        )
        return 0

    cdef int read_rules(self, given, intp depth) except -1:
        cdef Rules* rules = &self.problem.rules
        cdef intp deepest = depth + self.problem.store.n_rows
        cdef intp n_features = self.problem.table.n_features
        cdef const int8_t[::1] monotonic
        rules.max_depth = deepest if given.max_depth is None else min(given.max_depth, deepest)
        rules.max_features = min(given.max_features or n_features, n_features)
        rules.random_splits, rules.multiway = given.random_splits, given.multiway
        rules.gain_ratio, rules.level_penalty = given.gain_ratio, given.level_penalty
        if given.monotonic is not None:
            monotonic = given.monotonic
            rules.monotonic = &monotonic[0]
            self.borrowed.append(monotonic)
        return 0

    cdef int read_leaf_limits(self, given, double total_weight) except -1:
        """Where a row stands for several, limits on rows become limits on weight."""
        cdef Rules* rules = &self.problem.rules
        cdef intp n = self.problem.store.n_rows
        cdef bint are_counts = self.problem.store.weights_are_counts
        leaf = given.min_samples_leaf
        split = max(given.min_samples_split, 2 * leaf)
        rules.min_weight_leaf = given.min_weight_fraction_leaf * total_weight
        if self.problem.store.weights and not are_counts:
            rules.min_weight_leaf *= 1 - ROUNDING_OF_WEIGHTS
        rules.min_weight_split = 2 * rules.min_weight_leaf
        if are_counts:
            rules.min_weight_leaf = max(rules.min_weight_leaf, leaf)
            rules.min_weight_split, leaf, split = max(rules.min_weight_split, split), 1, 2
        rules.min_samples_leaf, rules.min_samples_split = min(leaf, n), min(split, n + 1)
        return 0

    cdef int choose_methods(self, paths) except -1:
        cdef const Table* table = &self.problem.table
        cdef const RowStore* store = &self.problem.store
        cdef Methods* methods = &self.problem.methods
        cdef intp drawn = self.problem.rules.max_features
        methods.screens = paths.screens
        if paths.screens and not self.problem.criterion.needs_ranks:
            methods.masks_up_to = min(<intp>MAX_MASK_ROWS, (
                MASKED_ROWS_A_LANE * table.loops.width if paths.masks_up_to is None
                else <intp>paths.masks_up_to
            ))
        methods.sorts_plainly = paths.sorts_plainly
        methods.uses_ranks = self.request.needs.ranks and table.most_ranks
        methods.keeps_lists = table.n_features <= LISTS_KEPT_UP_TO * drawn
        if paths.census is not None:
            methods.counts, methods.audits = &(<Census?>paths.census).counts, paths.audits
        if table.codes.bin_words == NULL or not self.request.needs.max_bins:
            return 0
        cdef size_t histogram_bytes = table.total_bins * bin_width(store) * sizeof(double)
        methods.keeps_histograms = table.n_features <= HISTOGRAMS_KEPT_UP_TO * drawn and (
            histogram_bytes <= <size_t>max(<intp>HISTOGRAM_BYTES, store.n_rows * table.n_ordered)
        )
        cdef intp n_channels = count_tallied_channels(
            self.request.rules.criterion, self.request.n_classes, store.n_outputs
        )
        cdef double rows = BINNED_ROWS_FROM + (
            rows_worth_a_bin(n_channels, store.values != NULL) * table.total_bins / table.n_ordered
        )
        if not methods.keeps_lists:
            rows /= BIN_ADVANTAGE_WITHOUT_LISTS
        if table.loops.has_network:
            rows *= LIST_ADVANTAGE_WITH_NETWORK
        if methods.uses_ranks:
            rows = BINS_OVER_CODED_FROM if table.is_mostly_coded else BINS_OVER_RANKS_FROM
        methods.bins_above = <intp>rows
        methods.lists_up_to = MAX_LIST_ROWS
        if paths.bins_above is not None:
            methods.bins_above, methods.lists_up_to = paths.bins_above, 0
        return 0

    cdef int find_codes(self, PreparedTable table, Team team) except -1:
        """Takes over the codes of a table that is for this tree alone, or copies its rows'."""
        cdef RowStore* store = &self.problem.store
        cdef intp n = store.n_rows
        if table.coded_rows is not None:
            store.codes = table.table.codes
            return 0
        store.codes.n_rows = n
        store.codes.level_words = take_uint64s(&self.memory, count_level_words(&table.table) * n)
        if table.table.codes.bin_words != NULL and self.request.needs.max_bins and (
            suits_bins(&self.problem, n, self.request.start.depth)
        ):
            store.codes.bin_words = take_uint64s(&self.memory, count_bin_words(&table.table) * n)
        return team.run_job(copy_codes, &self.problem)

    cdef int rename_sparse_rows(self) except -1:
        cdef RowStore* store = &self.problem.store
        cdef intp n = store.n_rows, row
        store.source_rows = <int32_t*>memcpy(
            take_int32s(&self.memory, n), store.ids, n * sizeof(int32_t)
        )
        store.positions = take_int32s(&self.memory, n)
        for row in range(n):
            store.ids[row] = store.positions[row] = row
        cdef intp total = 0
        for row in range(n):
            total += <intp>store.weights[row] if store.weights_are_whole else 1
        cdef double* logs
        if store.labels and self.problem.criterion.is_deviance and total <= LOGGED_COUNTS_A_ROW * n:
            self.problem.methods.count_logs = logs = take_doubles(&self.memory, total + 1)
            for row in range(total + 1):
                logs[row] = row * log2(row) if row else 0
        return 0

    def __dealloc__(self):
        dismiss(&self.memory)
