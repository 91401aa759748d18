"""How a scikit-learn twin must read the columns: levels as our codes, and numbers as float32."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder
from sklearn.utils import check_array

from fasttree._convert.twin_nodes import MOST_CATEGORIES
from fasttree._describe.named import NamedTree

Floats = NDArray[np.float64]

_PRINTED_GAPS = ("None", "nan", "<NA>", "NaT")
_BEYOND_ANY_CODE = 1 << 20


class TwinColumns:
    """The columns of some trees that share them. Refuses any that scikit-learn cannot take."""

    def __init__(self, subjects: Sequence[NamedTree]) -> None:
        self._names, self._features = subjects[0].names, subjects[0].features
        splits = np.concatenate([each.tree.nodes[~each.tree.is_leaf] for each in subjects])
        self._beside_cuts = _sorted_cells(
            np.tile(splits["feature"], 2), np.append(splits["below"], splits["above"])
        )
        # scikit-learn reads a new level as a gap. Where the two part ways, it gets a spare code.
        parts_ways = (splits["stops_unseen"] == 1) & (splits["missing_branch"] <= 1)
        self._has_spare_code = np.isin(np.arange(len(self._names)), splits["feature"][parts_ways])
        n_levels = [
            len(f.levels) if f.kind in ("nominal", "ordered") else -1 for f in self._features
        ]
        self.n_codes: NDArray[np.intp] = n_levels + self._has_spare_code  # -1 for numbers
        tested = set(np.unique(splits["feature"]).tolist())
        for index in range(len(self._names)):
            if problem := self._problem_with(index, is_tested=index in tested):
                raise ValueError(f"scikit-learn's trees {problem}. Encode it as numbers and refit.")

    def _problem_with(self, index: int, *, is_tested: bool) -> str | None:
        name, feature = self._names[index], self._features[index]
        if feature.unit is not None:
            return f"take no dates or times, but column {name!r} is {feature.kind}"
        if self.n_codes[index] < 0:
            return None
        if is_tested and self.n_codes[index] > MOST_CATEGORIES:
            most = MOST_CATEGORIES - self._has_spare_code[index]
            return f"split at most {most} levels, but column {name!r} has {len(feature.levels):,}"
        if not any(all(isinstance(each, kind) for each in feature.levels) for kind in (str, Real)):
            return f"take levels that are all text or all numbers, unlike column {name!r}"
        return None

    def encoding(self) -> dict[str, Any]:
        """The attributes by which scikit-learn turns levels into our codes, and gaps into NaN."""
        is_categorical = self.n_codes >= 0
        names = ("is_categorical_", "_categorical_counts", "_categorical_encoder", "_preprocessor")
        if not is_categorical.any():
            return dict.fromkeys(names)
        indices = np.flatnonzero(is_categorical).tolist()
        # An encoder needs a category even for an identifier, which has no levels and no splits.
        levels = [self._features[index].levels or ("",) for index in indices]
        coders = [
            (str(index), _coder(own, bool(self._has_spare_code[index])), [place])
            for place, (index, own) in enumerate(zip(indices, levels, strict=True))
        ]
        # As arrays, the columns lose their names, which the encoders would miss from their fit.
        as_objects = FunctionTransformer(np.asarray, kw_args={"dtype": object})
        as_floats = FunctionTransformer(
            check_array, kw_args={"dtype": np.float32, "ensure_all_finite": False}
        )
        preprocessor = ColumnTransformer(
            [
                ("categorical", make_pipeline(as_objects, ColumnTransformer(coders)), indices),
                ("numerical", as_floats, ~is_categorical),
            ]
        )
        row = np.zeros((1, len(is_categorical)), object)
        row[0, indices] = [own[0] for own in levels]
        preprocessor.set_output(transform="default").fit(row)
        encoder = _encoder(*levels).fit(row[:, indices])
        values = is_categorical, self.n_codes, encoder, preprocessor
        return dict(zip(names, values, strict=True), categorical_features=is_categorical.tolist())

    def thresholds(self, subject: NamedTree) -> Floats:
        """Thresholds that still part the training values after scikit-learn has rounded those.

        Only the float32 nearest to a threshold is in doubt. It must go where the training value
        goes that rounds to it, and that may be one which a forest's member did not draw.
        """
        nodes = subject.tree.nodes
        self._check_float32_suffices(nodes)
        thresholds: Floats = nodes["threshold"].copy()
        cuts = np.flatnonzero(~subject.tree.is_leaf & np.isfinite(_rounded(thresholds)))
        exact, nearest = thresholds[cuts], _rounded(thresholds[cuts])
        goes_left = self._values_behind(nearest, nodes[cuts]) <= exact
        just_under = np.nextafter(nearest, -np.inf)
        thresholds[cuts] = np.where(goes_left, exact.clip(min=nearest), exact.clip(max=just_under))
        return thresholds

    def _values_behind(self, singles: Floats, splits: NDArray[Any]) -> Floats:
        """The value of a split's column that each float32 most likely stands for.

        That is one which the split itself saw, or else one which any split saw. Failing both, a
        column of float32 holds the float32 itself, and any other its shortest decimal.
        """
        below, above = _below(splits), splits["above"]
        values = singles.copy()
        is_wide = (_rounded(splits["below"]) != splits["below"]) | (_rounded(above) != above)
        values[is_wide] = singles[is_wide].astype(np.float32).astype(str).astype(float)
        wanted = splits["feature"] + 1j * singles
        after = self._beside_cuts.searchsorted(wanted)
        for places in after - 1, after:
            seen = self._beside_cuts.take(places, mode="clip")
            is_match = (seen.real == wanted.real) & (_rounded(seen.imag) == singles)
            values = np.where(is_match, seen.imag, values)
        for own in below, above:
            values = np.where(_rounded(own) == singles, own, values)
        return values

    def _check_float32_suffices(self, nodes: NDArray[Any]) -> None:
        below, threshold, above = _below(nodes), nodes["threshold"], nodes["above"]
        is_fitted = (below <= threshold) & (threshold < above)  # and not moved in the arrays
        low, high = _rounded(below), _rounded(above)
        for faulty, reason in (
            (is_fitted & (np.isinf(low) | np.isinf(high)), "cannot hold"),
            (is_fitted & (low == high), "cannot tell apart"),
        ):
            if faulty.any():
                node = faulty.argmax()
                raise ValueError(
                    f"scikit-learn rounds its input to float32, which {reason} the values "
                    f"{below[node]} and {above[node]} of column "
                    f"{self._names[nodes['feature'][node]]!r} that node {node} separates. "
                    "Shift or scale the column and refit."
                )


def _below(splits: NDArray[Any]) -> Floats:
    """A threshold that was set by hand has no value below it, and stands for its own left side."""
    return np.where(np.isnan(splits["below"]), splits["threshold"], splits["below"])


def _rounded(numbers: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32).astype(np.float64)


def _sorted_cells(features: NDArray[Any], values: Floats) -> NDArray[np.complex128]:
    """Pairs of a feature and a value as complex numbers, which NumPy sorts and searches by both."""
    is_finite = np.isfinite(values)
    return np.unique(np.append(features[is_finite] + 1j * values[is_finite], -1))


def _encoder(*columns: Sequence[Any], unknown: float = np.nan) -> Any:
    """An encoder that gives each column's values their positions."""
    return OrdinalEncoder(
        categories=[np.array(values, object) for values in columns],
        dtype=np.float32,
        handle_unknown="use_encoded_value",
        unknown_value=unknown,
    )


def _coder(levels: Sequence[Any], has_spare_code: bool) -> Any:
    """The steps from one column's values to their codes."""
    steps: list[Any] = []
    gaps: Sequence[Any] = None, np.nan
    if isinstance(levels[0], str) and set(levels).isdisjoint(_PRINTED_GAPS):
        # Levels such as intervals are kept as their text, so the values are printed first.
        steps, gaps = [FunctionTransformer(np.asarray, kw_args={"dtype": str})], _PRINTED_GAPS
    if not has_spare_code:
        return make_pipeline(*steps, _encoder(levels))
    # The first encoder tells new levels from gaps, and the second knows no code of a gap.
    first = _encoder([*levels, *gaps], unknown=_BEYOND_ANY_CODE)
    return make_pipeline(*steps, first, _encoder([*range(len(levels)), _BEYOND_ANY_CODE]))
