"""A table made ready for growing trees: X in place, and a small code for each of its cells."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdlib cimport free

from ..runtime.columns cimport Columns, gather
from ..runtime.hashing cimport mix
from ..runtime.scratch cimport (
    take, take_doubles, take_int32s, take_uint64s, take_zeroed
)
from ..runtime.worker cimport Scratch, Team, count_groups, dismiss, note_work, run_jobs

include "../runtime/tuning.pxi"
include "bins.pxi"
include "ranks.pxi"
include "usual_values.pxi"


cdef struct Coding:
    Table* table
    const int32_t* rows  # of X, in the order of their codes
    intp max_bins


cdef class PreparedTable:
    """Never changes, so any number of trees and threads may share it.

    With `coded_rows`, it is for one tree on those rows instead: only they are coded, in that
    order, and the tree's row store works in the codes themselves, which saves a copy.

    `needs` says what its trees need of it.
    """

    def __init__(self, source, needs, loops, Team team, coded_rows=None):
        cdef intp max_bins = needs.max_bins
        cdef Table* table = &self.table
        cdef const int64_t[::1] starts
        cdef const int32_t[::1] features
        cdef const double[::1] values
        cdef Columns columns
        self.source, self.coded_rows = source, coded_rows
        table.owner, table.n_features = <PyObject*>self, source.n_features
        table.loops = <Loops*>PyCapsule_GetPointer(loops[0], NULL)
        table.splitter = <Splitter*>PyCapsule_GetPointer(loops[1], NULL)
        self.describe_features(source.n_levels)
        if source.n_rows == 0:  # it only describes the features
            return
        if isinstance(source.data, tuple):
            starts, features, values = source.data
            self.borrowed = [starts, features, values]
            table.sparse.starts = &starts[0]
            if values.shape[0]:
                table.sparse.features, table.sparse.values = &features[0], &values[0]
            return
        columns = Columns(source.data)
        self.borrowed, table.columns = [columns], columns.columns
        cdef Listing listing = Listing(table=table, n_rows=source.n_rows, memory=&self.memory)
        if needs.may_thin and table.n_nominal == 0 and (
            listing.n_rows * table.n_features >= USUAL_FROM
        ):
            team.run_job(list_unusual_cells, &listing)
        if needs.ranks and table.n_ordered and table.columns:
            self.rank_features(team)
        if table.is_mostly_coded and source.n_rows <= BINS_OVER_CODED_FROM:
            max_bins = 0
        max_bins = max_bins if table.n_ordered and table.columns else 0
        if not (max_bins or table.n_nominal):
            return

        cdef const int32_t[::1] rows = (
            np.arange(source.n_rows, dtype=np.int32) if coded_rows is None else coded_rows
        )
        cdef intp n = rows.shape[0], index
        cdef Coding coding = Coding(table=table, rows=&rows[0], max_bins=max_bins)
        table.codes.n_rows = n
        table.codes.level_words = take_uint64s(&self.memory, count_level_words(table) * n)
        if max_bins:
            table.codes.bin_words = take_uint64s(&self.memory, count_bin_words(table) * n)
            for index in range(table.n_ordered):
                ordered_feature(table, index).lone_value = take_doubles(&self.memory, MAX_BINS)
        team.run_job(write_codes, &coding)

    cdef int describe_features(self, const int32_t[::1] n_levels) except -1:
        cdef Table* table = &self.table
        cdef PreparedFeature* feature
        cdef intp i, first
        table.features = <PreparedFeature*>take_zeroed(
            &self.memory, table.n_features, sizeof(PreparedFeature)
        )
        table.ordered_then_nominal = take_int32s(&self.memory, table.n_features)
        for i in range(table.n_features):
            feature = table.features + i
            feature.n_levels, feature.salt = -1 if n_levels is None else n_levels[i], mix(1, i)
            feature.index = table.n_ordered if feature.n_levels < 0 else table.n_nominal
            table.n_ordered += feature.n_levels < 0
            table.n_nominal += feature.n_levels >= 0
            table.max_levels = max(table.max_levels, feature.n_levels)
        for i in range(table.n_features):
            feature = table.features + i
            first = 0 if feature.n_levels < 0 else table.n_ordered
            table.ordered_then_nominal[first + feature.index] = i
        return 0

    cdef int rank_features(self, Team team) except -1:
        cdef const int32_t[::1] rows = np.arange(self.source.n_rows, dtype=np.int32)
        cdef RankingJob ranking = RankingJob(
            table=&self.table, rows=&rows[0], n_rows=rows.shape[0], features_per_job=0,
            memory=&self.memory,
        )
        return team.run_job(assign_ranks, &ranking)

    def column(self, intp feature):
        """One column of dense X, as a view."""
        data = self.source.data
        return data[feature] if isinstance(data, list) else data[:, feature]

    def __dealloc__(self):
        cdef intp feature
        if self.table.features:
            for feature in range(self.table.n_features):
                free(self.table.features[feature].ranks.data)
                free(self.table.features[feature].value_of_rank)
        dismiss(&self.memory)


cdef int write_codes(Worker* worker, void* context, intp _) except -1 nogil:
    cdef Coding* coding = <Coding*>context
    cdef Table* table = coding.table
    cdef intp tile
    if table.n_nominal:
        for tile in range(count_groups(table.codes.n_rows, TILE_ROWS)):
            code_levels(worker, coding, tile)
    if coding.max_bins:
        assign_bins(worker, table, coding.rows, coding.max_bins)
    return 0


cdef int code_levels(Worker* worker, const Coding* coding, intp tile) except -1 nogil:
    """Narrows one tile of rows' level codes. What is not a level's code counts as missing."""
    cdef const Table* table = coding.table
    cdef double values[TILE_ROWS]
    cdef intp start = tile * TILE_ROWS, n = min(<intp>TILE_ROWS, table.codes.n_rows - start)
    cdef intp index, feature, i
    cdef double missing
    cdef uint16_t* codes
    for index in range(table.n_ordered, table.n_features):
        feature = table.ordered_then_nominal[index]
        codes = level_codes(&table.codes, table.features + feature, start)
        missing = table.features[feature].n_levels
        gather(table.columns[feature], coding.rows + start, n, values)
        for i in range(n):
            codes[LEVEL_CODES_PER_WORD * i] = <uint16_t>(
                values[i] if 0 <= values[i] < missing else missing
            )
    return note_work(worker, n * table.n_nominal)
