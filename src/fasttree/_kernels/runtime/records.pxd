# The records that growth writes and every other kernel reads. `_core/records.py` has their dtypes,
# and says what each field holds.

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    LEAF = -2
    NO_BRANCH = 0xFFFF


cdef struct NodeRecord:
    double threshold
    double below
    double above
    double impurity
    double weight
    double gain
    int32_t parent
    int32_t feature
    int32_t n_rows
    uint16_t missing_branch
    uint8_t saw_missing
    uint8_t stops_unseen


cdef struct LevelRecord:
    int32_t node
    uint16_t code
    uint16_t branch


cdef inline const LevelRecord* find_level(
    const LevelRecord* levels, Py_ssize_t n_levels, double code
) noexcept nogil:
    """Bisects the levels that a split lists. Returns NULL if the code is not among them."""
    cdef Py_ssize_t half
    while n_levels > 1:
        half = n_levels // 2
        levels += half * (levels[half].code <= code)
        n_levels -= half
    return levels if levels.code == code else NULL


cdef inline uint16_t unseen_branch(const NodeRecord* split) noexcept nogil:
    """The branch of a level that a split does not list."""
    return NO_BRANCH if split.stops_unseen else split.missing_branch


cdef inline double stored_gain(double fall, double cost) noexcept nogil:
    """A fall in a node's cost, or 0 if it is so small a share of that cost as to be rounding."""
    cdef double rounding = 1e-12
    return fall if fall > rounding * cost else 0


cdef inline bint gains_enough(double gain, double root_impurity, double limit) noexcept nogil:
    """The `min_impurity_decrease` rule. A gain at the limit, up to rounding, is enough."""
    cdef double rounding = 1e-10
    return not gain * root_impurity * (1 + rounding) < limit


cdef inline double best_first_key(double gain) noexcept nogil:
    """Best-first growth opens the least key first; gains equal up to rounding share a key."""
    cdef int dropped = 20  # of the mantissa's 52 bits, which leaves steps of 2e-10
    cdef uint64_t bits
    memcpy(&bits, &gain, sizeof(gain))
    bits = ((bits + (1 << (dropped - 1))) >> dropped) << dropped
    memcpy(&gain, &bits, sizeof(gain))
    return -gain
