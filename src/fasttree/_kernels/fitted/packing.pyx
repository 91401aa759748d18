"""Stores records in fewer bytes, without loss, by leaving out what they share with a blank one.

A record is 16 words of 4 bytes. Packed, it is a mask of 16 bits, low byte first, and then the words
whose bits are set: those that differ from the blank's. One spare word ends the whole, so that the
loops can copy every word and choose only whether to move on.
"""

from cpython.bytes cimport PyBytes_AsString, PyBytes_FromStringAndSize
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from ..runtime.bits cimport count_bits

import numpy as np

cdef enum:
    WORDS = 16
    WORD_BYTES = 4
    MASK_BYTES = 2


cdef inline uint32_t mask_at(const uint8_t* place) noexcept nogil:
    return place[0] | (place[1] << 8)


def pack(const uint32_t[::1] records, const uint32_t[::1] blank):
    """Returns the bytes for some records, which come as their words."""
    cdef Py_ssize_t n_records = records.shape[0] // WORDS, n_kept = 0, record, word
    cdef uint32_t usual[WORDS]
    cdef const uint32_t* words
    cdef uint32_t mask, differs
    cdef uint8_t* start
    memcpy(usual, &blank[0], sizeof(usual))
    with nogil:
        for record in range(n_records):
            words, differs = &records[record * WORDS], 0
            for word in range(WORDS):
                differs += words[word] != usual[word]
            n_kept += differs
    packed = PyBytes_FromStringAndSize(NULL, n_records * MASK_BYTES + (n_kept + 1) * WORD_BYTES)
    cdef uint8_t* place = <uint8_t*>PyBytes_AsString(packed)
    with nogil:
        for record in range(n_records):
            words, mask = &records[record * WORDS], 0
            start, place = place, place + MASK_BYTES
            for word in range(WORDS):
                differs = words[word] != usual[word]
                memcpy(place, &words[word], WORD_BYTES)
                place += differs * WORD_BYTES
                mask |= differs << word
            start[0], start[1] = <uint8_t>mask, mask >> 8
        memset(place, 0, WORD_BYTES)
    return packed


def unpack(const uint8_t[::1] packed, const uint32_t[::1] blank):
    """Returns the records' words. Bytes that `pack` cannot have written are a ValueError."""
    cdef Py_ssize_t end = packed.shape[0] - WORD_BYTES, at = 0, n_records = 0, record, word
    cdef uint32_t mask, found, is_kept
    with nogil:
        while at < end:
            at += MASK_BYTES + count_bits(mask_at(&packed[at])) * WORD_BYTES
            n_records += 1
    if at != end:
        raise ValueError("Invalid tree: its packed nodes are cut short.")
    result = np.empty(n_records * WORDS, np.uint32)
    cdef uint32_t[::1] records = result
    with nogil:
        at = 0
        for record in range(n_records):
            mask = mask_at(&packed[at])
            at += MASK_BYTES
            for word in range(WORDS):
                is_kept = (mask >> word) & 1
                memcpy(&found, &packed[at], WORD_BYTES)
                records[record * WORDS + word] = blank[word] ^ ((blank[word] ^ found) & -is_kept)
                at += is_kept * WORD_BYTES
    return result
