from libc.stdint cimport uint32_t, uint64_t

cdef extern from * nogil:
    """
    #if defined(__GNUC__)
    #define ft_lowest_bit __builtin_ctz
    #else
    #include <intrin.h>
    static inline int ft_lowest_bit(unsigned long mask) {
        _BitScanForward(&mask, mask);
        return (int)mask;
    }
    #endif
    """
    int lowest_bit "ft_lowest_bit"(uint32_t mask)  # its place; the mask is not 0

cdef enum:
    BITS_PER_WORD = 32


cdef inline void add_to_set(uint32_t* words, size_t member, bint is_added) noexcept nogil:
    words[member // BITS_PER_WORD] |= <uint32_t>is_added << (member % BITS_PER_WORD)


cdef inline int count_bits(uint64_t mask) noexcept nogil:
    """In pairs, then fours, then bytes, which a multiplication adds up.

    Compilers know this form, and use the one instruction where there is one.
    """
    mask -= (mask >> 1) & 0x5555555555555555ULL
    mask = (mask & 0x3333333333333333ULL) + ((mask >> 2) & 0x3333333333333333ULL)
    mask = (mask + (mask >> 4)) & 0x0F0F0F0F0F0F0F0FULL
    return (mask * 0x0101010101010101ULL) >> 56
