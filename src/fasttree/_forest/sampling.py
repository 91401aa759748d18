"""Which rows each member of a forest grows on.

The draws are scikit-learn's, number for number, so a seed picks the same rows in both libraries.
They follow from the member's seed, and are drawn again whenever they are needed.
"""

import threading
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fasttree._core.records import MAX_ROWS, Targets
from fasttree._forest.bootstrap import count_draws

_FEW_DRAWS = 10  # as in scikit-learn, which warns below this or the cube root of the rows

_this_thread = threading.local()


class UnknownSampleError(ValueError, AttributeError):
    """A forest cannot tell a member's rows, so ``hasattr`` denies them too."""


@dataclass(frozen=True, eq=False)
class Sampling:
    """How a fit drew its members' rows."""

    n_rows: int
    n_draws: int | None  # with replacement; None if each member has every row
    weights: NDArray[np.float64] | None  # to which a row's chance of being drawn is proportional

    @classmethod
    def of(cls, targets: Targets, n_draws: int | None) -> Self:
        """With a copy of the weights, which may be the caller's."""
        weights = targets.weights
        return cls(targets.n_rows, n_draws, None if weights is None else weights.copy())

    @classmethod
    def bootstrap(cls, targets: Targets, max_samples: float | None) -> Self:
        """Draws in proportion to the weights. A float `max_samples` is a share of their sum."""
        n_rows, weights = targets.n_rows, targets.weights
        if max_samples is None or isinstance(max_samples, Integral):
            n_draws = float(min(max_samples or n_rows, MAX_ROWS + 1))
        else:
            with np.errstate(over="ignore"):
                total = n_rows if weights is None else float(weights.sum())
            n_draws = max(max_samples * total, 1)
            if np.floor(n_draws) < max(_FEW_DRAWS, n_rows ** (1 / 3)):
                # scikit-learn's tests match some of these words.
                what = "number of samples" if weights is None else "total sum of sample weights"
                warnings.warn(
                    f"Using the fractional value {max_samples=} when the {what} is {total} "
                    f"results in a low number ({int(n_draws)}) of bootstrap samples. Give "
                    "max_samples as a number of rows.",
                    UserWarning,
                    stacklevel=3,
                )
        if n_draws > MAX_ROWS:
            raise ValueError(
                f"max_samples={max_samples} asks for more than {MAX_ROWS:,} rows a tree. A float "
                "is a share of the total weight, and an int is a number of rows."
            )
        return cls.of(targets, int(n_draws))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Sampling) or self._sizes != other._sizes:
            return False
        if self.weights is None or other.weights is None:
            return self.weights is other.weights
        return self.weights is other.weights or np.array_equal(self.weights, other.weights)

    def __hash__(self) -> int:
        return hash(self._sizes)

    @property
    def _sizes(self) -> tuple[int, int | None]:
        return self.n_rows, self.n_draws

    def __reduce__(self) -> tuple[Any, ...]:
        return Sampling, (*self._sizes, self.weights)

    def rows(self, seed: int) -> NDArray[np.int32]:
        """The rows that a member drew, in the order of the draws."""
        if self.n_draws is None:
            return np.arange(self.n_rows, dtype=np.int32)
        if self.weights is None:
            return _generator(seed).randint(self.n_rows, size=self.n_draws, dtype=np.int32)
        return self._rows_at(_generator(seed).random_sample(self.n_draws)).astype(np.int32)

    def counts(self, seed: int) -> NDArray[np.int32]:
        """How often a member drew each row."""
        if self.n_draws is None:
            return np.ones(self.n_rows, np.int32)
        if self.weights is None:
            return count_draws(_generator(seed), self.n_rows, self.n_draws)
        points = _generator(seed).random_sample(self.n_draws)
        points.sort()  # which makes the search several times faster
        return np.bincount(self._rows_at(points), minlength=self.n_rows).astype(np.int32)

    @property
    def chances(self) -> NDArray[np.float64] | None:
        """Each row's chance at one draw; None without weights."""
        if self.weights is None:
            return None
        weights = _tamed(self.weights)
        chances: NDArray[np.float64] = weights / weights.sum()
        return chances

    def chances_of_being_out(self) -> Any:
        """Each row's chance that a member does not draw it; one number for all without weights."""
        if self.n_draws is None:
            return 0.0
        return (1 - (1 / self.n_rows if self.chances is None else self.chances)) ** self.n_draws

    def unweighted(self) -> Self:
        """As many draws, with the same chance for every row."""
        return replace(self, weights=None)

    def sklearn_attributes(self) -> dict[str, Any]:
        """What scikit-learn's forests keep of it, and tools that draw the same rows again read."""
        return {
            "_n_samples": self.n_rows,
            "_n_samples_bootstrap": self.n_draws,
            "_sample_weight": self.weights,
        }

    def _rows_at(self, points: NDArray[np.float64]) -> NDArray[np.intp]:
        return self._cumulative_chances.searchsorted(points, side="right")

    @cached_property
    def _cumulative_chances(self) -> NDArray[np.float64]:
        assert self.chances is not None
        running = self.chances.cumsum()
        chances: NDArray[np.float64] = running / running[-1]
        return chances


def sampling_of(member: object) -> Sampling:
    """How a member's rows were drawn. It carries that along, into whichever forest it is put."""
    sampling = getattr(member, "_sampling", None)
    if not isinstance(sampling, Sampling) or type(getattr(member, "random_state", None)) is not int:
        raise UnknownSampleError(
            "estimators_ holds a tree that no forest grew as it is, so its sample is unknown."
        )
    return sampling


def balancing_weights(targets: Targets) -> NDArray[np.float64]:
    """The weights, scaled for each output so that the classes which have any weigh the same."""
    weights, factors = targets.weights, np.ones(targets.n_rows)
    for codes in targets.values:
        totals = np.bincount(codes, weights)
        shares = np.count_nonzero(totals) * totals
        factors *= np.divide(totals.sum(), shares, np.zeros(len(totals)), where=totals > 0)[codes]
    return factors if weights is None else weights * factors


def _tamed(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The same proportions, exactly, with a sum that is finite."""
    scaled: NDArray[np.float64] = np.ldexp(weights, -np.frexp(weights.max())[1])
    return scaled


def _generator(seed: int) -> np.random.RandomState:
    """The thread's generator, seeded. Making a new one takes as long as growing a small tree."""
    if not hasattr(_this_thread, "generator"):
        _this_thread.generator = np.random.RandomState()
    generator: np.random.RandomState = _this_thread.generator
    generator.seed(seed)
    return generator
