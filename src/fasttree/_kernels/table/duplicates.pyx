"""Finds the rows that repeat, with their targets and weight, to grow each once with a count."""

from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..runtime.columns cimport Column, Columns, are_side_by_side
from ..runtime.hashing cimport GOLDEN, mix
from ..runtime.hints cimport prefetch
from ..runtime.scratch cimport take, take_uint64s, take_zeroed
from ..runtime.worker cimport Team, Worker, intp, note_work

include "../runtime/tuning.pxi"

cdef enum:
    SLOTS_PER_ROW = 4  # at least, so that probes are short


cdef struct Matching:
    const Column* columns
    const int32_t* rows  # of X; every `step`-th is looked at
    const Column* tags  # the targets and weights, in the order of `rows`
    intp n_features, n_tags, n_rows, step
    int32_t* firsts
    double* counts
    # The distinct rows so far, in an open-addressed hash table. A count of -1 means too many.
    intp count, limit, mask
    int32_t* slots  # 1 + the index of a distinct row, or 0
    uint64_t* known  # their cells' bits


cdef inline intp index_of(Matching* matching, const uint64_t* row, uint64_t hashed) noexcept nogil:
    """Adds the row if it is new. Returns -1 if there is no room."""
    cdef intp slot = mix(hashed, 0) & matching.mask
    cdef intp width = matching.n_features + matching.n_tags, i
    cdef const uint64_t* known
    cdef uint64_t difference
    while matching.slots[slot]:
        known, difference = matching.known + (matching.slots[slot] - 1) * width, 0
        for i in range(width):
            difference |= known[i] ^ row[i]
        if difference == 0:
            return matching.slots[slot] - 1
        slot = (slot + 1) & matching.mask
    if matching.count == matching.limit:
        return -1
    memcpy(matching.known + matching.count * width, row, width * sizeof(uint64_t))
    matching.count += 1
    matching.slots[slot] = matching.count
    return matching.count - 1


cdef inline void read_bits(
    Column column, const int32_t* rows, intp n, uint64_t* cells, intp step, uint64_t* hashes
) noexcept nogil:
    """Copies some rows' cells, `step` apart, and stirs them into the rows' hashes."""
    cdef const char* cell
    cdef uint64_t bits
    cdef uint32_t narrow
    cdef intp i
    for i in range(n):
        cell = column.data + rows[i] * column.stride
        if column.is_double:
            memcpy(&bits, cell, sizeof(bits))
        else:
            memcpy(&narrow, cell, sizeof(narrow))
            bits = narrow
        cells[i * step], hashes[i] = bits, (hashes[i] + (bits ^ (bits >> 32))) * GOLDEN


cdef intp pair_columns(const Column* columns, intp count, Column* paired) noexcept nogil:
    """Two float32 columns that lie side by side have the bits of one float64 column."""
    cdef int32_t[2] neighbours = [0, 1]
    cdef intp i = 0, n_paired = 0
    while i < count:
        paired[n_paired] = columns[i]
        if i + 1 < count and not columns[i].is_double and (
            are_side_by_side(columns + i, neighbours, 2)
        ):
            paired[n_paired].is_double, i = True, i + 1
        i, n_paired = i + 1, n_paired + 1
    return n_paired


cdef int count_rows(Worker* worker, void* context, intp _) except -1 nogil:
    """Reads X a tile of rows at a time, column by column, and looks each row up."""
    cdef Matching matching = (<Matching*>context)[0]
    cdef Column* columns = <Column*>take(worker, matching.n_features, sizeof(Column))
    matching.n_features = pair_columns(matching.columns, matching.n_features, columns)
    cdef intp width = matching.n_features + matching.n_tags, step = matching.step
    cdef intp start = 0, n, i, feature, index, ahead
    while matching.mask < SLOTS_PER_ROW * matching.limit:
        matching.mask = 2 * matching.mask + 1
    matching.slots = <int32_t*>take_zeroed(worker, matching.mask + 1, sizeof(int32_t))
    matching.known = take_uint64s(worker, matching.limit * width)
    cdef uint64_t* tile = take_uint64s(worker, TILE_ROWS * width)
    cdef uint64_t hashes[TILE_ROWS]
    cdef int32_t rows[TILE_ROWS]
    cdef int32_t places[TILE_ROWS]
    (<Matching*>context).count = -1
    while start < matching.n_rows:
        n = min(<intp>TILE_ROWS, matching.n_rows - start)
        for i in range(n):
            places[i], hashes[i] = (start + i) * step, 0
            rows[i] = matching.rows[places[i]]
        for feature in range(matching.n_features):
            read_bits(columns[feature], rows, n, tile + feature, width, hashes)
        for feature in range(matching.n_tags):
            read_bits(
                matching.tags[feature], places, n, tile + matching.n_features + feature, width,
                hashes
            )
        for i in range(n):
            ahead = min(start + n + i, matching.n_rows - 1) * step  # in the next tile
            prefetch(columns[0].data + matching.rows[ahead] * columns[0].stride)
            index = index_of(&matching, tile + i * width, hashes[i])
            if index < 0:
                return 0
            if matching.counts[index] == 0:
                matching.firsts[index] = places[i]
            matching.counts[index] += 1
        start += n
        note_work(worker, n * width)
    (<Matching*>context).count = matching.count
    return 0


def count_duplicates(
    data, const int32_t[::1] rows, list tags, intp step, int32_t[::1] firsts, double[::1] counts
):
    """Among every `step`-th of `rows`, note each distinct one's first place and add to its count.

    `tags` are float columns, in the order of `rows`, that must have equal bits too.
    Returns how many there are, or -1 as soon as they outnumber `firsts`.
    """
    cdef Columns columns = Columns(data), tag_columns = Columns(tags)
    cdef Matching matching = Matching(
        columns=columns.columns, rows=&rows[0], tags=tag_columns.columns,
        n_features=columns.n_features, n_tags=len(tags), n_rows=rows.shape[0] // step, step=step,
        firsts=&firsts[0], counts=&counts[0], count=0, limit=firsts.shape[0], mask=0, slots=NULL,
        known=NULL,
    )
    Team().run_job(count_rows, &matching)
    return matching.count
