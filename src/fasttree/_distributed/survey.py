"""The first pass over a table: its rows, columns and classes, and a sample for the bins."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.delayed import Delayed
from numpy.typing import NDArray

from fasttree._core.records import MAX_ROWS
from fasttree._distributed.alignment import RawPart
from fasttree._distributed.digests import Digest
from fasttree._distributed.scheduling import merged, task
from fasttree._input.table import check_row_limit, column_label
from fasttree._input.targets import encode_labels, read_outputs, read_values, read_weights

MOST_CLASSES = 4096  # each adds a sum to every cell of every feature

_SAMPLED_CELLS = 1 << 19
_FEWEST_SAMPLED_ROWS = 256
_MOST_SAMPLED_ROWS = 8192
_LARGEST_TERM = np.finfo(np.float64).max / MAX_ROWS


class Question(NamedTuple):
    """What a survey is to look for."""

    names: list[str] | None
    listed: frozenset[int]  # the columns of which every distinct value is needed
    has_classes: bool
    is_poisson: bool

    def label(self, place: int) -> str:
        return column_label(self.names[place] if self.names else None, place)


class Labels(NamedTuple):
    """One output's classes, and the rows in each."""

    classes: NDArray[Any]
    counts: NDArray[np.float64]


class Survey(NamedTuple):
    """What is known of some parts of a table. It is the same size for any number of rows."""

    n_rows: int
    digests: list[Digest]
    sample: Any  # a frame, indexed by random keys of which the lowest are kept
    labels: list[Labels]  # empty in regression
    # Of the rows that have weight. The extremes are those of each output, and then the weights'.
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    total: NDArray[np.float64]  # of each output, for a first guess at its mean


def take_survey(parts: list[Delayed], question: Question) -> Survey:
    """Read every part once."""
    surveys = [task(_survey_part, part, question, index) for index, part in enumerate(parts)]
    survey: Survey = merged(surveys, partial(_merge, question)).compute()
    if survey.n_rows == 0:
        raise ValueError("Found a Dask table with 0 sample(s) while a minimum of 1 is required.")
    return survey


def _sample_size(n_features: int) -> int:
    return min(max(_SAMPLED_CELLS // n_features, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)


def _survey_part(part: RawPart, question: Question, index: int) -> Survey:
    n_rows, nothing = part.n_rows, np.empty(0)
    if n_rows == 0:
        return Survey(0, [], None, [], nothing, nothing, nothing)
    check_row_limit(n_rows, "X")
    frame = pd.DataFrame(part.X, copy=False)
    if question.names is not None:
        frame = frame[question.names]
    digests = [
        Digest.of(column, question.label(place), needs_all=place in question.listed)
        for place, (_, column) in enumerate(frame.items())
    ]
    # The lowest of `n_rows` uniform keys lie about one exponential step over `n_rows` apart.
    generator, size = np.random.default_rng(index), min(_sample_size(len(digests)), n_rows)
    sample = frame.iloc[generator.choice(n_rows, size, replace=False)]
    sample.index = generator.exponential(1 / n_rows, size).cumsum()

    labels, values = [], np.empty((0, n_rows))
    if question.has_classes:
        outputs = map(encode_labels, read_outputs(part.y, n_rows, keep_types=True))
        labels = [_counted(classes, codes, None) for codes, classes in outputs]
    else:
        values = read_values(part.y, n_rows, poisson=question.is_poisson, is_part=True).values
    weights = read_weights(part.weights, n_rows, is_part=True)
    numbers = np.vstack([values, np.ones(n_rows) if weights is None else weights])
    counts = numbers[-1] > 0
    return Survey(
        n_rows,
        digests,
        sample,
        labels,
        numbers.min(axis=1, where=counts, initial=np.inf),
        numbers.max(axis=1, where=counts, initial=-np.inf),
        values.clip(-_LARGEST_TERM, _LARGEST_TERM).sum(axis=1),
    )


def _counted(classes: NDArray[Any], codes: NDArray[np.int32], counts: Any) -> Labels:
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has more than {MOST_CLASSES:,} classes, the most for a Dask table. If y is a "
            "quantity, use a regressor."
        )
    return Labels(classes, np.bincount(codes, counts).astype(np.float64))


def _merge(question: Question, *surveys: Survey) -> Survey:
    n_rows = sum(survey.n_rows for survey in surveys)
    check_row_limit(n_rows, "X")
    filled = [survey for survey in surveys if survey.n_rows]
    if not filled:
        return surveys[0]
    digests = [
        Digest.merge(list(parts), question.label(place))
        for place, parts in enumerate(zip(*(each.digests for each in filled), strict=True))
    ]
    sample = pd.concat([each.sample for each in filled]).sort_index()
    return Survey(
        n_rows,
        digests,
        sample.iloc[: _sample_size(len(digests))].copy(),
        [_merge_labels(parts) for parts in zip(*(each.labels for each in filled), strict=True)],
        np.min([each.lowest for each in filled], axis=0),
        np.max([each.highest for each in filled], axis=0),
        np.sum([each.total for each in filled], axis=0),
    )


def _merge_labels(parts: tuple[Labels, ...]) -> Labels:
    """NumPy would make text of numbers that meet text, where pandas keeps both as objects."""
    kinds = {part.classes.dtype.kind for part in parts}
    dtype = None if len(kinds) == 1 or kinds <= set("fiu") else object
    codes, classes = encode_labels(np.concatenate([part.classes for part in parts], dtype=dtype))
    return _counted(classes, codes, np.concatenate([part.counts for part in parts]))
