# Prepares a node for the screen of its sorted lists under a quantile loss.
#
# Let a side's prediction move up from the node's quantile q. While it passes t, the cost falls at
# twice the side's *surplus*: its weight above t, less 1 - q of its whole weight. It stops when that
# reaches zero, so a cut gains twice the integral of the positive surplus of either side. Moving
# down is the mirror image. The surplus only shrinks on the way out, so the targets' range is cut
# into *bands*, and the surplus at a band's inner end bounds it across the band.
#
# The sides' surpluses x and T - x add up to the node's, which is never positive. So the larger is
# |x - T/2| + T/2, which takes one running sum for each band.
#
# From criteria/sides.pxi: WEIGHT
# From criteria/ranking.pxi: ABOVE, Ranked, ranked_rows, ranks_of
# From criteria/summary.pxi: Summary
# From search/screening.pxi: ROUNDING_OF_A_TERM, ROUNDING_PER_CHANNEL, Screen
# From search/lists.pxi: take_table
# From search/list_screen.pxi: ABOVE_NO_CUT, FIXED_POINT, round_weights

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fasttree._kernels.runtime.scratch cimport take
from fasttree._kernels.runtime.worker cimport Worker, intp
from fasttree._kernels.vectors.loops cimport Band, ListScreen

# A surplus takes six operations in float32, each erring by 6e-8 of at most the whole weight.
cdef const double ROUNDING_OF_SURPLUS = 1e-6
cdef const double NARROWEST_BAND = 1e-30  # so that its product with a surplus stays normal


cdef inline intp lay_bands(
    const Summary* summary, intp side, double step, const ListScreen* tables, Band* bands
) noexcept nogil:
    """Covers one half of the ranked rows with bands that widen outwards, and counts them."""
    cdef const Ranked* rows = ranked_rows(summary, 0)
    cdef intp n = summary.n_rows, quantile = summary.ranking.n_lower[0], count = 0, end
    cdef intp outwards = 1 if side == ABOVE else -1, last = n if side == ABOVE else 1, at = quantile
    cdef intp i, length
    cdef double error = n + ROUNDING_OF_SURPLUS * FIXED_POINT  # a step for each rounded weight
    cdef double fewest = FIRST_BAND * sqrt(n), beyond = 0, above, half_surplus
    for i in range((last - quantile) * outwards):
        beyond += <int32_t>(rows[last - i * outwards].weight * step)
    while at != last:
        end = at + outwards
        if rows[end].deviation != rows[at].deviation:
            length = <intp>max(fewest, BAND_GROWTH * (at - quantile) * outwards, 1.0)
            end = at + outwards * min(length, (last - at) * outwards)
            above = beyond if side == ABOVE else tables.total_weight - beyond
            half_surplus = (above - tables.share_above * <double>tables.total_weight) / 2
            bands[count] = Band(
                rank=min(at, at + outwards), start=<int32_t>-half_surplus,
                margin=-outwards * half_surplus - error,
                width=max(fabs(rows[end].deviation - rows[at].deviation), NARROWEST_BAND),
            )
            count += 1
        while at != end:
            at += outwards
            beyond -= <int32_t>(rows[at].weight * step)
    return count


cdef int prepare_bands(
    Worker* worker, const Summary* summary, ListScreen* tables, Screen* screen
) except -1 nogil:
    """Like `prepare_channels`, for one output."""
    cdef intp n = summary.n_rows, side
    cdef double step = FIXED_POINT / summary.totals[WEIGHT]
    cdef Band* bands = <Band*>take(worker, n, sizeof(Band))
    tables.n_rows, tables.n_channels, tables.rounding, tables.bands = n, 0, ABOVE_NO_CUT, bands
    tables.share_above = 1 - summary.criterion.quantile
    tables.weights = round_weights(worker, summary, step, &tables.total_weight)
    tables.ranks = <int32_t*>memcpy(
        take_table(worker, summary.node, 1), ranks_of(summary, 0), n * sizeof(int32_t)
    )
    for side in range(2):
        tables.n_channels += lay_bands(summary, side, step, tables, bands + tables.n_channels)
    screen.unit = 2 * (1 + ROUNDING_OF_A_TERM + ROUNDING_PER_CHANNEL * tables.n_channels) / step
    return 0
