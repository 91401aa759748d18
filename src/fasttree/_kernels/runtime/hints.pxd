# Hints to the compiler, which change speed alone.

cdef extern from * nogil:
    """
    #if defined(__GNUC__)
    #define ft_prefetch(address) __builtin_prefetch(address)
    #define ft_prefetch_far(address) __builtin_prefetch(address, 0, 2)
    #define ft_rarely(condition) __builtin_expect(condition, 0)
    #else
    #define ft_prefetch(address) ((void)(address))
    #define ft_prefetch_far(address) ((void)(address))
    #define ft_rarely(condition) (condition)
    #endif
    """
    void prefetch "ft_prefetch"(const void* address)
    void prefetch_far "ft_prefetch_far"(const void* address)  # into the second-level cache
    bint rarely "ft_rarely"(bint condition)

cdef enum:
    CACHE_LINE = 64  # bytes
