"""Turns a table, targets and rules into the kernels' `Problem`, and picks the search methods."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from .bins cimport assign_bins, assign_levels
from .columns cimport Columns
from .histograms cimport bin_width
from .lanes cimport Lanes
from .problem cimport (
    ABSOLUTE_ERROR, ENTROPY, GINI, MAX_BINS, MAX_LIST_ROWS, POISSON, SQUARED_ERROR, Feature, mix
)
from .worker cimport Team, dismiss, take

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define FT_HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    #else
    #define FT_HAS_AVX2 0
    #endif
    """
    const bint FT_HAS_AVX2

HAS_AVX2 = FT_HAS_AVX2

CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}

cdef enum:
    BINS_FROM = 4096  # rows in the whole table
    HISTOGRAM_BYTES = 1 << 26


cdef class Plan:
    """Takes over `ids`, `targets` and `weights` as the row store, which growth reorders."""

    def __init__(self, table, rules, ids, targets, n_classes, weights, weights_are_counts, paths):
        cdef Problem* problem = &self.problem
        cdef intp* first_class
        cdef intp n = len(ids), output
        cdef Columns columns
        self.borrowed = []
        problem.n_rows, problem.n_outputs, problem.n_features = n, len(targets), table.n_features
        problem.ids = <int32_t*>self.borrow(ids)
        problem.weights = <double*>self.borrow(weights)
        if isinstance(table.data, tuple):
            problem.row_starts = <const int64_t*>self.borrow(table.data.indptr)
            problem.entry_features = <const int32_t*>self.borrow(table.data.indices)
            problem.entry_values = <const double*>self.borrow(table.data.values)
            problem.positions = <int32_t*>take(&self.store, table.n_rows * 4)
            for output in range(n):
                problem.positions[problem.ids[output]] = output
        else:
            columns = Columns(table.data)
            self.borrowed.append(columns)
            problem.columns = columns.columns
        self.describe_features(table.n_levels)

        self.max_classes = max(n_classes) if n_classes else 1
        if n_classes:
            problem.labels = <int32_t*>self.borrow(targets)
            problem.first_class = first_class = <intp*>take(
                &self.store, (len(targets) + 1) * sizeof(intp)
            )
            first_class[0] = 0
            for output in range(problem.n_outputs):
                problem.n_classes += n_classes[output]
                first_class[output + 1] = problem.n_classes
        else:
            problem.values = <double*>self.borrow(targets)

        problem.criterion = CRITERIA[rules.criterion]
        problem.max_depth = n if rules.max_depth is None else min(rules.max_depth, n)
        self.set_size_limits(rules, weights, weights_are_counts)
        problem.max_features = min(rules.max_features or table.n_features, table.n_features)
        problem.random_splits, problem.multiway = rules.random_splits, rules.multiway
        problem.gain_ratio, problem.level_penalty = rules.gain_ratio, rules.level_penalty
        problem.monotonic = <const int8_t*>self.borrow(rules.monotonic)
        problem.lanes = <Lanes*>PyCapsule_GetPointer(paths.loops, NULL)
        problem.screens = paths.screens and problem.criterion != ABSOLUTE_ERROR
        self.forced_bins_above = -1 if paths.bins_above is None else paths.bins_above

    cdef int set_size_limits(self, rules, weights, bint weights_are_counts) except -1:
        cdef Problem* problem = &self.problem
        cdef intp n = problem.n_rows
        leaf = rules.min_samples_leaf
        split = max(rules.min_samples_split, 2 * leaf)
        if rules.min_weight_fraction_leaf:
            problem.min_weight_leaf = (
                rules.min_weight_fraction_leaf * (n if weights is None else weights.sum())
            )
            if weights is not None and not weights_are_counts:
                # Sums of weights carry rounding; counts do not.
                problem.min_weight_leaf *= 1 - 1e-11
        problem.weights_are_counts = weights_are_counts
        if weights_are_counts:
            problem.min_weight_leaf = max(problem.min_weight_leaf, min(leaf, 2**31))
            problem.min_weight_split, leaf, split = min(split, 2**31), 1, 2
        problem.min_weight_split = max(problem.min_weight_split, 2 * problem.min_weight_leaf)
        problem.min_samples_leaf, problem.min_samples_split = min(leaf, n), min(split, n + 1)
        return 0

    cdef void* borrow(self, array) except? NULL:
        if array is None or array.size == 0:
            return NULL
        cdef const unsigned char[::1] memory = array.reshape(-1).view("u1")
        self.borrowed.append(memory)
        return <void*>&memory[0]

    cdef int describe_features(self, level_counts) except -1:
        cdef Problem* problem = &self.problem
        cdef const int32_t* n_levels = <const int32_t*>self.borrow(level_counts)
        cdef intp n = problem.n_features, feature, count
        problem.features = <Feature*>take(&self.store, n * sizeof(Feature))
        problem.ordered_then_nominal = <int32_t*>take(&self.store, n * 4)
        for feature in range(n):
            count = n_levels[feature] if n_levels else -1
            problem.features[feature] = Feature(
                count, problem.n_ordered if count < 0 else problem.n_nominal, mix(1, feature), 0,
                0, NULL
            )
            problem.n_ordered += count < 0
            problem.n_nominal += count >= 0
            problem.max_levels = max(problem.max_levels, count)
        for feature in range(n):
            problem.ordered_then_nominal[
                problem.features[feature].index
                + (problem.n_ordered if problem.features[feature].n_levels >= 0 else 0)
            ] = feature
        return 0

    cdef int choose_methods(self, Worker* worker) except -1 nogil:
        """The ratios here are measured costs a cell; they affect speed alone."""
        cdef Problem* problem = &self.problem
        cdef intp n = problem.n_rows, drawn = problem.max_features, forced = self.forced_bins_above
        if problem.n_nominal:
            problem.level_words = <uint64_t*>take(&self.store, (problem.n_nominal + 3) // 4 * n * 8)
            assign_levels(worker, problem)
        problem.keeps_lists = problem.n_features <= 12 * drawn
        if not (
            problem.columns != NULL and problem.n_ordered > 0
            and problem.screens and not problem.random_splits
            and (n > forced if forced >= 0 else n > BINS_FROM and problem.n_features <= 100 * drawn)
        ):
            return 0
        cdef intp channels = problem.n_outputs
        if problem.labels and not (problem.criterion == GINI and problem.n_classes == 2):
            channels = problem.n_classes
        # Wide tables get fewer bins, so that their histograms stay in cache.
        cdef intp budget = 1536 if problem.n_ordered <= 64 else 640
        cdef intp max_bins = min(max(budget // channels, 63), MAX_BINS - 1)
        problem.bin_words = <uint64_t*>take(&self.store, (problem.n_ordered + 7) // 8 * n * 8)
        assign_bins(
            worker, problem, max_bins, <double*>take(&self.store, problem.n_ordered * MAX_BINS * 8)
        )
        cdef intp room = max(<intp>HISTOGRAM_BYTES, n * problem.n_ordered)
        problem.keeps_histograms = (
            problem.n_features <= 3 * drawn and 8 * problem.total_bins * bin_width(problem) <= room
        )
        # A node needs enough rows a bin to repay going over the bins.
        cdef double rows_a_bin = 6 + min(channels, 32) / 2.0
        if problem.values:
            rows_a_bin += 2.5 * (min(channels, 8) - 1)
        cdef double rows = 32 + rows_a_bin * problem.total_bins / problem.n_ordered
        problem.bins_above = <intp>(rows if problem.keeps_lists else rows / 4)
        problem.lists_up_to = MAX_LIST_ROWS
        if forced >= 0:
            problem.bins_above, problem.lists_up_to = forced, 0
        return 0

    def prepare(self, Team team):
        cdef Worker worker
        team.enlist(&worker)
        try:
            with nogil:
                self.choose_methods(&worker)
        finally:
            dismiss(&worker)

    def __dealloc__(self):
        dismiss(&self.store)
