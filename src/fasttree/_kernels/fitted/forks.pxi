# A fork: one node's test in 16 bytes, and the child to which it sends a value.

cdef extern from "<math.h>" nogil:
    bint islessequal(double, double)
    bint isunordered(double, double)

cdef enum:
    MISSING_BITS = 2  # of a fork's `feature_and_missing`
    MISSING_MASK = (1 << MISSING_BITS) - 1
    MAPPED = MISSING_MASK  # in those bits: the fork has a LevelMap
    BRANCH_BITS = 16  # of an entry in a LevelMap
    BRANCH_MASK = (1 << BRANCH_BITS) - 1
    MAP_WORDS_PER_LEVEL = 5  # at most, with the map's header
    SIGN_BIT = 63
    NAN_BITS = 51  # that a quiet NaN can carry
    GAP_BIT = NAN_BITS - 1  # of a mask
    MASKED_CODES = GAP_BIT - 1  # these have a bit each, and the next is for all other codes

cdef const uint64_t QUIET_NAN = 0x7FF8000000000000ULL
cdef const uint32_t GOLDEN_32 = 0x9E3779B1U  # 2^32 over the golden ratio, which spreads codes


# A nominal split's threshold is a NaN. If the split is binary and its codes are low, the NaN
# carries a mask, in which each code's bit is its branch. Otherwise it carries a LevelMap's place.
cdef union Test:
    double threshold  # infinity at a leaf
    uint64_t bits


cdef struct Fork:
    Test test
    uint32_t first_child
    uint32_t feature_and_missing  # the feature, above the branch for NaN, or MAPPED


cdef struct LevelMap:  # an open-addressed hash table, at most half full
    uint32_t shift
    uint32_t missing_branch
    uint32_t unseen_branch
    # Then 2 ** (32 - shift) entries: code + 1 above the branch, or 0 if vacant.


cdef inline uint32_t* entry_for(LevelMap* map, uint32_t code) noexcept nogil:
    """Finds a code's entry, or the vacancy where it belongs."""
    cdef uint32_t* entries = <uint32_t*>(map + 1)
    cdef uint32_t place = <uint32_t>(code * GOLDEN_32) >> map.shift
    while (entries[place] >> BRANCH_BITS) != code + 1 and entries[place]:
        place = (place + 1) & (UINT32_MAX >> map.shift)
    return &entries[place]


cdef inline Py_ssize_t feature_of(const Fork* fork) noexcept nogil:
    return fork.feature_and_missing >> MISSING_BITS


cdef inline int bit_of(double code) noexcept nogil:
    """The place of a level's code in a mask."""
    return <int>code if 0 <= code < MASKED_CODES else MASKED_CODES + (code != code)


cdef inline uint32_t branch_without_order(
    const Fork* fork, uint32_t* maps, double x
) noexcept nogil:
    """Routes a missing value, or a level's code."""
    if not isnan(fork.test.threshold):
        return fork.feature_and_missing & MISSING_MASK
    if (fork.feature_and_missing & MISSING_MASK) != MAPPED:
        return (fork.test.bits >> bit_of(x)) & 1
    cdef LevelMap* map = <LevelMap*>(maps + (fork.test.bits ^ QUIET_NAN))
    if not 0 <= x < NO_BRANCH:
        return map.missing_branch if isnan(x) else map.unseen_branch
    cdef uint32_t entry = entry_for(map, <uint32_t>x)[0]
    return entry & BRANCH_MASK if entry else map.unseen_branch


cdef inline Py_ssize_t child_for(
    const Fork* fork, uint32_t* maps, double x, double threshold
) noexcept nogil:
    # One comparison picks the side, and sets aside both missing values and nominal splits.
    if rarely(isunordered(threshold, x)):
        return fork.first_child + branch_without_order(fork, maps, x)
    return <Py_ssize_t>fork.first_child + 1 - islessequal(x, threshold)


cdef inline Fork dead_end(uint32_t place) noexcept nogil:
    cdef Fork fork
    fork.test.threshold, fork.first_child, fork.feature_and_missing = INFINITY, place, 0
    return fork


cdef Py_ssize_t write_map(
    LevelMap* map, const LevelRecord* levels, Py_ssize_t n_levels, uint32_t missing, uint32_t unseen
) noexcept nogil:
    """Fills zeroed memory. Returns the words used: at most 3, and 4 a level."""
    cdef Py_ssize_t level, n_entries = 2
    map[0] = LevelMap(shift=31, missing_branch=missing, unseen_branch=unseen)
    while n_entries < 2 * n_levels:
        n_entries *= 2
        map.shift -= 1
    for level in range(n_levels):
        entry_for(map, levels[level].code)[0] = (
            ((<uint32_t>levels[level].code + 1) << BRANCH_BITS) | levels[level].branch
        )
    return sizeof(LevelMap) // sizeof(uint32_t) + n_entries


cdef inline Test uniform_mask(bint branch) noexcept nogil:
    """A mask that sends everything one way. Its sign is set, as a Probe needs."""
    cdef Test test
    test.bits = (<uint64_t>1 << SIGN_BIT) | QUIET_NAN
    if branch:
        test.bits |= (<uint64_t>1 << NAN_BITS) - 1
    return test


cdef Test mask_of(const LevelRecord* levels, Py_ssize_t n_levels, bint missing) noexcept nogil:
    """The mask of a binary split, whose unlisted levels follow the missing values."""
    cdef Test test = uniform_mask(missing)
    cdef Py_ssize_t level
    for level in range(n_levels):
        test.bits ^= <uint64_t>(levels[level].branch ^ missing) << levels[level].code
    return test


cdef Test gate_mask_of(
    const LevelRecord* levels, Py_ssize_t n_levels, bint stops_gaps
) noexcept nogil:
    """The mask that sends the listed levels down branch 0, and all others down branch 1."""
    cdef Test test = uniform_mask(1)
    cdef Py_ssize_t level
    for level in range(n_levels):
        test.bits ^= <uint64_t>1 << levels[level].code
    if not stops_gaps:
        test.bits ^= <uint64_t>1 << GAP_BIT
    return test
