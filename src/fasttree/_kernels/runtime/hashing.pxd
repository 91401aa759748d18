from libc.stdint cimport uint64_t

cdef extern from *:
    # 2^64 over the golden ratio. Multiplying by it spreads a number's bits upwards, reversibly.
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t mix(uint64_t seed, uint64_t salt) noexcept nogil:
    """A hash of two numbers, with SplitMix64's finaliser."""
    seed += (salt + 1) * GOLDEN
    seed = (seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9ULL
    seed = (seed ^ (seed >> 27)) * 0x94D049BB133111EBULL
    return seed ^ (seed >> 31)


cdef inline uint64_t hashed_priority(uint64_t path, uint64_t salt) noexcept nogil:
    """A feature's priority at a node. Different salts give different priorities."""
    return (path ^ salt) * GOLDEN
