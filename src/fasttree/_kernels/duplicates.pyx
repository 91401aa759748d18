"""Finds the rows that repeat, class and all, so that each can be grown once with a count."""

from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from .columns cimport Column, Columns, value_at
from .problem cimport mix
from .worker cimport Team, Worker, dismiss, intp, spend, take

cdef enum:
    TILE_ROWS = 256


cdef struct Distinct:
    intp width, count, limit, mask
    int32_t* slots  # 1 + the index of a distinct row, or 0
    uint64_t* rows  # their bits


cdef inline intp index_of(Distinct* distinct, const uint64_t* row, uint64_t hashed) noexcept nogil:
    """Adds the row if it is new. Returns -1 if there is no room."""
    cdef intp slot = mix(hashed, 0) & distinct.mask, i
    cdef const uint64_t* known
    cdef uint64_t difference
    while distinct.slots[slot]:
        known, difference = distinct.rows + (distinct.slots[slot] - 1) * distinct.width, 0
        for i in range(distinct.width):
            difference |= known[i] ^ row[i]
        if difference == 0:
            return distinct.slots[slot] - 1
        slot = (slot + 1) & distinct.mask
    if distinct.count == distinct.limit:
        return -1
    memcpy(distinct.rows + distinct.count * distinct.width, row, distinct.width * 8)
    distinct.count += 1
    distinct.slots[slot] = distinct.count
    return distinct.count - 1


cdef intp count_rows(
    Worker* worker, const Column* columns, intp n_features, const int32_t* labels, intp n_rows,
    intp step, intp limit, int32_t* firsts, double* counts
) except -2 nogil:
    cdef intp width = n_features + 1, n_slots = 16, start = 0, n, i, feature, index
    while n_slots < 4 * limit:
        n_slots *= 2
    cdef Distinct distinct = Distinct(
        width, 0, limit, n_slots - 1, <int32_t*>memset(take(worker, n_slots * 4), 0, n_slots * 4),
        <uint64_t*>take(worker, limit * width * 8),
    )
    cdef uint64_t* tile = <uint64_t*>take(worker, TILE_ROWS * width * 8)
    cdef uint64_t hashes[TILE_ROWS]
    cdef uint64_t bits
    cdef Column column
    cdef double value
    while start < n_rows:
        n = min(<intp>TILE_ROWS, n_rows - start)
        for i in range(n):
            hashes[i] = tile[i * width + n_features] = labels[(start + i) * step]
        for feature in range(n_features):
            column = columns[feature]
            for i in range(n):
                value = value_at(&column, (start + i) * step)
                memcpy(&bits, &value, 8)
                tile[i * width + feature] = bits
                hashes[i] = (hashes[i] + (bits ^ bits >> 32)) * 0x9E3779B97F4A7C15ULL
        for i in range(n):
            index = index_of(&distinct, tile + i * width, hashes[i])
            if index < 0:
                return -1
            if counts[index] == 0:
                firsts[index] = (start + i) * step
            counts[index] += 1
        start += n
        spend(worker, n * width)
    return distinct.count


def count_duplicates(
    data, const int32_t[::1] labels, intp step, int32_t[::1] firsts, double[::1] counts
):
    """Among every `step`-th row, note where each distinct one first is and add to its count.

    Returns how many there are, or -1 as soon as they outnumber `firsts`.
    """
    cdef Columns columns = Columns(data)
    cdef Team team = Team(1, 0, None)
    cdef Worker worker
    cdef intp count
    team.enlist(&worker)
    try:
        with nogil:
            count = count_rows(
                &worker, columns.columns, columns.n_features, &labels[0], labels.shape[0] // step,
                step, firsts.shape[0], &firsts[0], &counts[0],
            )
    finally:
        dismiss(&worker)
    return count
