# An upper bound, in float32, on a channel's term under entropy and Poisson.
#
# A side's term is f(x, b) = (b + x) log(1 + x / b) - x, where b is the channel's expected sum on
# that side and x the excess over it. f falls as b rises, so a b that errs low keeps the bound. It
# rises with |x|, and for the same |x| is larger on the negative side, but never above f(2|x|, b).

# An excess that is computed as x >= -e, for an error e, may truly be as low as -2e. Moving x up
# by 5e takes it to at least twice any negative value that it may have, and past any positive one.
cdef const float ERRORS_COVERING_EITHER_SIGN = 5
# b + x must stay positive after rounding, so x / b stops three steps of float32 short of -1. That
# only raises the logarithm.
cdef const float LOWEST_GROWTH = -0.9999998
# The logarithm's relative error is under 2e-6, and it multiplies f + x. The share of f is covered
# by `screen_unit`; this covers that of x, twice over for the other roundings.
cdef const float LOGARITHM_SLACK = 4e-6
# A smaller b is raised to this, so that no product underflows. The true logarithm may then be as
# large as that of any ratio of two doubles: ln(2^1024 / 2^-1074) is 1,454.
cdef const float LEAST_EXPECTED = 1e-18
cdef const float LARGEST_LOGARITHM = 1500


cdef inline floats side_deviance(
    floats excess, floats expected, float error, bint may_vanish
) noexcept nogil:
    """Bounds f for an x within `error` of `excess`, and a b of at least `expected`."""
    excess = excess + select(
        less(excess, splat(-error)), splat(-error), splat(ERRORS_COVERING_EITHER_SIGN * error)
    )
    expected = larger(expected, splat(LEAST_EXPECTED))
    cdef floats growth = log_growth(expected, larger(excess, splat(LOWEST_GROWTH) * expected))
    cdef floats slack = splat(LOGARITHM_SLACK)
    if may_vanish:  # as only a weighted side can
        slack = select(less(expected, splat(2 * LEAST_EXPECTED)), splat(LARGEST_LOGARITHM), slack)
    return (expected + excess) * growth - excess + slack * absolute(excess)


cdef inline floats deviance(
    floats deviation, floats left, floats right, const Channel* channel, bint may_vanish
) noexcept nogil:
    """Bounds the term of a cut with these weights on its sides, where S is `deviation`."""
    return (
        side_deviance(deviation, splat(channel.mean) * left, channel.error, may_vanish)
        + side_deviance(-deviation, splat(channel.mean) * right, channel.error, may_vanish)
    )
