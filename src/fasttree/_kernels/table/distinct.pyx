"""Numbers the distinct values of a column by hashing, in one pass and in order of appearance."""

import numpy as np

from cpython.dict cimport PyDict_GetItemWithError
from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memset

from ..runtime.hashing cimport GOLDEN

ctypedef fused code_t:
    int8_t
    int16_t
    int32_t
    int64_t

ctypedef fused entry_t:
    int32_t
    float

cdef enum:
    FIRST_BITS = 8
    MOST_BITS_KEPT_SPARSE = 16


cdef struct Slot:
    uint64_t digest
    int32_t code  # -1 while the slot is free
    int32_t row


cdef inline uint64_t stir(uint64_t word) noexcept nogil:
    """A bijection, so items of up to eight bytes are equal exactly when their digests are."""
    return (word ^ (word >> 32)) * GOLDEN


cdef inline uint64_t digest_of(const uint8_t* item, Py_ssize_t width) noexcept nogil:
    cdef uint64_t digest = 0, word
    cdef uint32_t half
    while width >= 8:
        memcpy(&word, item, 8)
        digest = stir(digest ^ word)
        item += 8
        width -= 8
    if width == 0:
        return digest
    word = 0
    if width >= 4:
        memcpy(&half, item, 4)
        word = half
        item += 4
        width -= 4
    while width > 0:
        width -= 1
        word = (word << 8) | item[width]
    return stir(digest ^ word)


cdef Slot* rehash(Slot* old, size_t n_old, int bits) noexcept nogil:
    """Moves the slots to a table of 2**bits. Frees the old table, even if it returns NULL."""
    cdef size_t size = <size_t>1 << bits, index, place
    cdef Slot* slots = <Slot*>malloc(size * sizeof(Slot))
    if slots != NULL:
        memset(slots, 0xFF, size * sizeof(Slot))
        for index in range(n_old):
            if old[index].code >= 0:
                place = old[index].digest >> (64 - bits)
                while slots[place].code >= 0:
                    place = (place + 1) & (size - 1)
                slots[place] = old[index]
    free(old)
    return slots


cdef Py_ssize_t number_items(
    const uint8_t* items, Py_ssize_t n_rows, Py_ssize_t stride, Py_ssize_t width,
    Py_ssize_t limit, int32_t* codes, int32_t* firsts,
) noexcept nogil:
    """Returns the count of distinct items, limit + 1 if it passes the limit, -1 without memory."""
    cdef int bits = FIRST_BITS
    cdef size_t size = 1 << FIRST_BITS, place
    cdef Slot* slots = rehash(NULL, 0, bits)
    cdef Py_ssize_t row, count = 0
    cdef const uint8_t* item
    cdef uint64_t digest
    if slots == NULL:
        return -1
    for row in range(n_rows):
        item = items + row * stride
        digest = digest_of(item, 8) if width == 8 else digest_of(item, width)
        place = digest >> (64 - bits)
        while slots[place].code >= 0 and (
            slots[place].digest != digest
            or (width > 8 and memcmp(items + slots[place].row * stride, item, width) != 0)
        ):
            place = (place + 1) & (size - 1)
        if slots[place].code >= 0:
            codes[row] = slots[place].code
            continue
        slots[place] = Slot(digest, <int32_t>count, <int32_t>row)
        codes[row] = <int32_t>count
        firsts[count] = <int32_t>row
        count += 1
        if count > limit:
            break
        # Collisions cost mispredicted branches, so tables that fit the cache stay nearly empty.
        if <size_t>count > size // (16 if bits < MOST_BITS_KEPT_SPARSE else 2):
            bits += 1
            slots = rehash(slots, size, bits)
            size *= 2
            if slots == NULL:
                return -1
    free(slots)
    return count


def encode_items(array, Py_ssize_t limit):
    """Codes for a 1-D array's items, compared as bytes, and the first row with each code.

    Returns None as soon as more than `limit` are distinct. The array has 1 to 2**31 - 1 rows.
    """
    cdef const uint8_t[:, :] items = array[:, None].view(np.uint8)
    cdef Py_ssize_t n_rows = items.shape[0], count
    codes = np.empty(n_rows, np.int32)
    firsts = np.empty(min(n_rows, limit + 1), np.int32)
    cdef int32_t[::1] code_view = codes, first_view = firsts
    with nogil:
        count = number_items(
            &items[0, 0], n_rows, items.strides[0], items.shape[1], limit,
            &code_view[0], &first_view[0],
        )
    if count < 0:
        raise MemoryError()
    return None if count > limit else (codes, firsts[:count])


def encode_objects(list objects):
    """Codes for hashable objects, and the distinct ones. None and NaN get -1."""
    codes = np.empty(len(objects), np.int32)
    cdef int32_t[::1] code_view = codes
    cdef dict known = {None: -1}
    cdef PyObject* code
    cdef Py_ssize_t row
    for row in range(code_view.shape[0]):
        value = objects[row]
        code = PyDict_GetItemWithError(known, value)
        if code != NULL:
            code_view[row] = <object>code
        elif isinstance(value, float) and value != value:
            code_view[row] = -1
        else:
            code_view[row] = len(known) - 1
            known[value] = code_view[row]
    return codes, list(known)[1:]


def mark_codes(const code_t[::1] codes, uint8_t[::1] seen):
    """Sets `seen[code]` for each code. The last entry stands for all codes outside the others."""
    cdef uint64_t last = seen.shape[0] - 1
    cdef uint8_t* marks = &seen[0]
    cdef Py_ssize_t row
    with nogil:
        for row in range(codes.shape[0]):
            marks[min(<uint64_t>codes[row], last)] = 1


def translate(const code_t[::1] codes, const entry_t[::1] table, entry_t[::1] out):
    """Sets `out` to `table[codes]`. The last entry stands for all codes outside the others."""
    cdef uint64_t last = table.shape[0] - 1
    cdef Py_ssize_t row
    with nogil:
        for row in range(min(codes.shape[0], out.shape[0])):
            out[row] = table[min(<uint64_t>codes[row], last)]
