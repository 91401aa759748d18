# Builds a tree's `Problem`: fills its row store, and reads its criterion and rules.
#
# From criteria/losses.pxi: ENTROPY, read_criterion
# From search/list_screen.pxi: WEIGHT_STEP
# From search/batch_targets.pxi: list_count_logs
# From search/methods.pxi: METHOD_NAMES, choose_methods, suits_bins

from libc.stdint cimport int8_t, int32_t, uint64_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.scratch cimport take_int32s, take_intps, take_uint64s
from fasttree._kernels.runtime.worker cimport Team, Worker, dismiss, intp, note_work, run_jobs
from fasttree._kernels.table.prepared cimport PreparedTable, count_bin_words, count_level_words

# A sum of weights that is meant to equal a limit may fall this far short of it.
cdef const double ROUNDING_OF_WEIGHTS = 1e-11


cdef class Census:
    """Counts what the engine does, for tests. Threads may lose each other's counts."""

    cdef Counts counts
    cdef public intp rows_merged, tasks

    @property
    def nodes(self):
        """How many searches each method began."""
        return dict(zip(METHOD_NAMES, self.counts.nodes))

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
    """Owns a `Problem`, whose row store takes over and reorders `rows`, `targets` and `weights`.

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
        self.problem.criterion = read_criterion(request.rules.criterion)
        self.read_rules(request.rules, request.start.depth)
        has_total = weights is not None and request.rules.min_weight_fraction_leaf
        self.read_leaf_limits(request.rules, weights.base.sum() if has_total else store.n_rows)
        choose_methods(&self.problem, request)
        self.take_census(request.paths)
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
        self.problem.criterion = read_criterion(criterion)
        return 0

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

    cdef int take_census(self, paths) except -1:
        if paths.census is not None:
            self.problem.methods.counts = &(<Census?>paths.census).counts
            self.problem.methods.audits = paths.audits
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
        if self.problem.criterion.loss == ENTROPY and total <= LOGGED_COUNTS_PER_ROW * n:
            self.problem.methods.count_logs = list_count_logs(&self.memory, total)
        return 0

    def __dealloc__(self):
        dismiss(&self.memory)
