# The criteria: what each needs of the engine, and its formula. A new one is added here alone.
#
# A criterion for classes is a cost of their weights. One for real outputs is a *divergence* of a
# target from the mean. The rest of the engine asks for a loss by name only to take a shortcut, so a
# new one is searched plainly, and rightly, until a screen is shown to bound it.

from libc.math cimport M_LOG2E, fabs, log, log1p, log2, pow

from fasttree._kernels.runtime.worker cimport intp

cdef enum Loss:
    GINI, ENTROPY, SQUARED_ERROR, POISSON, QUANTILE

cdef enum ScreenKind:  # the form of a gain, if it is one that the screens can bound
    NO_SCREEN
    SQUARES  # the squared error of the values, or of the classes' indicators
    DEVIANCES  # the Poisson deviance of either
    BANDS  # see `search/quantile_screen.pxi`

cdef const double LEAST_DIVISOR = 1e-307  # whose inverse is still finite
# Under this, eight terms of the deviance's series are right to 1e-14 of it. Above it, the direct
# formula is right to 2e-13.
cdef const double SERIES_UP_TO = 0.03
cdef const double MAJORITY_FROM = 0.75  # a share whose logarithm would lose digits to rounding


cdef struct Criterion:
    Loss loss
    ScreenKind screen
    bint needs_ranks  # sums do not give its gain, so `quantiles.pxi` does
    bint needs_positive_sides  # no side may be all zeros, so each has a plain sum of its targets
    double degree  # its cost is in this power of the targets' unit
    double quantile
    double impurity_unit  # turns a cost for each unit of weight into the impurity that is stored


cdef Criterion read_criterion(given) except *:
    """Reads a `Criterion` of `_core/records.py`."""
    cdef Criterion criterion = Criterion(
        loss=GINI, screen=NO_SCREEN, needs_ranks=False, needs_positive_sides=False, degree=1,
        quantile=given.quantile, impurity_unit=1,
    )
    if given.loss == "gini":
        criterion.loss, criterion.screen = GINI, SQUARES
    elif given.loss == "entropy":
        criterion.loss, criterion.screen = ENTROPY, DEVIANCES
    elif given.loss == "squared_error":
        criterion.loss, criterion.screen, criterion.degree = SQUARED_ERROR, SQUARES, 2
    elif given.loss == "poisson":
        criterion.loss, criterion.screen, criterion.needs_positive_sides = POISSON, DEVIANCES, True
    elif given.loss == "quantile":  # whose cost is twice the pinball loss: see `ranking.pxi`
        criterion.loss, criterion.screen, criterion.needs_ranks = QUANTILE, BANDS, True
        criterion.impurity_unit = given.factor / 2
    else:
        raise ValueError(f"There is no loss called {given.loss!r}.")
    return criterion


def sums_targets(criterion):
    """Whether a side's sums hold each output's targets, after its deviations."""
    return read_criterion(criterion).needs_positive_sides


cdef inline double rescaled(const Criterion* criterion, double cost, double scale) noexcept nogil:
    """What a cost becomes if the targets are multiplied by `scale`."""
    if criterion.degree == 1:
        return cost * scale
    if criterion.degree == 2:
        return cost * scale * scale
    return cost * pow(scale, criterion.degree)


# Classes

cdef inline double class_cost(
    Loss loss, const double* counts, intp n_classes, double weight
) noexcept nogil:
    """Weight times impurity, of rows whose classes have these weights."""
    if loss == ENTROPY:
        return entropy_cost(counts, n_classes, weight)
    return gini_cost(counts, n_classes, weight)


cdef inline double gini_cost(const double* counts, intp n, double weight) noexcept nogil:
    """Adds up over pairs of classes, so that nothing cancels."""
    cdef double pairs = 0, seen = counts[0], share = 2 / weight
    cdef intp i
    for i in range(1, n):
        pairs += counts[i] * share * seen
        seen += counts[i]
    return pairs


cdef inline double entropy_cost(const double* counts, intp n, double weight) noexcept nogil:
    """In bits. A majority's term comes from the others' weight, which keeps its digits."""
    cdef double cost = 0, majority = 0, others = 0
    cdef intp i
    for i in range(n):
        if counts[i] > MAJORITY_FROM * weight:
            majority = counts[i]
        elif counts[i] > LEAST_DIVISOR * weight:
            others += counts[i]
            cost += counts[i] * log2(weight / counts[i])
    if majority > 0 and others > 0:
        cost += majority * log1p(others / majority) * M_LOG2E
    return cost


cdef double chance_of_classes(
    Loss loss, const double* counts, intp n_classes, double weight, double n_axes
) noexcept nogil:
    """One output's part in `Chance.unit`, if its classes vary along so many axes."""
    cdef double cost = class_cost(loss, counts, n_classes, weight)
    if loss == ENTROPY and n_classes > 1:
        # It is half a nat if the levels are large, and up to a bit if each has a row or two.
        return max(M_LOG2E / 2 * weight, min(cost, weight))
    return cost / n_axes


# Real outputs

cdef inline double divergence(Loss loss, double actual, double excess, double mean) noexcept nogil:
    """The cost of predicting `mean` for the target `actual`, which is `excess` above it.

    The mean must be what costs least, as under any Bregman divergence. A side then gains its weight
    times the divergence of its own mean from the node's.
    """
    if loss == POISSON:
        return poisson_deviance(actual, excess, mean)
    return excess * excess


cdef inline double poisson_deviance(double actual, double excess, double mean) noexcept nogil:
    """a log(a / b) - a + b, given a - b as `excess`, which keeps its digits when a is near b."""
    cdef double t = excess / mean
    if fabs(t) < SERIES_UP_TO:
        return excess * t * (
            1.0 / 2 - t * (1.0 / 6 - t * (1.0 / 12 - t * (1.0 / 20 - t * (
                1.0 / 30 - t * (1.0 / 42 - t * (1.0 / 56 - t / 72))))))
        )
    actual /= mean
    return (actual * mean * log(actual) if actual > 0 else 0) - excess


cdef inline double chance_of_output(Loss loss, double squares, double mean) noexcept nogil:
    """One output's part in `Chance.unit`, where that can be more than its cost. Otherwise 0."""
    if loss == POISSON and mean > 0:  # half of Pearson's statistic
        return squares / (2 * mean)
    return 0
