"""Holds the measurements against the project's targets."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.results import Figure, Results

N_HEADLINE_FITS = 4


class Check(NamedTuple):
    what: str
    figure: Figure | None  # None where a measurement is lacking
    target: float
    unit: str = "x"
    at_most: bool = False

    @property
    def met(self) -> bool:
        if self.figure is None:
            return False
        value = self.figure.value
        return value <= self.target if self.at_most else value >= self.target


def headline_ratio(results: Results, slow: str, fast: str = "fasttree") -> Figure | None:
    """The geometric mean over the headline fits, once all four are known."""
    ratios = [r for name in results.names("headline") if (r := results.ratio(name, slow, fast))]
    if len(ratios) < N_HEADLINE_FITS:
        return None
    return Figure(geometric_mean(r.value for r in ratios), any(r.or_more for r in ratios))


def checks(results: Results) -> list[Check]:
    """Every target for which there are measurements."""
    parts = (_headline, _floors, _snap_ml, _search, _scale)
    return [check for part in parts for check in part(results) if check.figure]


def _headline(results: Results) -> Iterator[Check]:
    yield Check("Headline fits beside scikit-learn", headline_ratio(results, "scikit-learn"), 75)
    yield Check("Headline fits beside Snap ML exact", headline_ratio(results, "snapml"), 15)
    second_thread = headline_ratio(results, "fasttree", "fasttree-2-threads")
    yield Check("Headline fits, two threads beside one", second_thread, 1.7)
    for step, rows, target in ("predict", "all rows", 3), ("predict_one", "one row", 8):
        for name in results.names("headline"):
            ratio = results.ratio(name, "scikit-learn", "fasttree", step)
            yield Check(f"`{name}`, predict {rows}, beside scikit-learn", ratio, target)


def _floors(results: Results) -> Iterator[Check]:
    for name, row in results.rows.items():
        if row["floor"] and (ratio := results.ratio(name, row["reference"], "fasttree")):
            reference = results.peers[row["reference"]]["title"]
            yield Check(f"`{name}` beside {reference}", ratio, row["floor"])


def _snap_ml(results: Results) -> Iterator[Check]:
    """Every fit has this target, so only the closest and any misses are listed."""
    fits = [
        Check(f"`{name}` beside Snap ML exact", ratio, 3)
        for name in results.rows
        if (ratio := results.ratio(name, "snapml", "fasttree"))
        and not results.disagrees(name, "snapml")
    ]
    yield from (check for check in fits if not check.met)
    if met := [check for check in fits if check.met]:
        least = min(check.figure for check in met if check.figure)
        yield Check(f"The closest of {len(met)} further fits beside Snap ML exact", least, 3)


def _search(results: Results) -> Iterator[Check]:
    for name in results.names("search"):
        cost = results.ratio(name, "fasttree", "fasttree-one-fit")
        yield Check(f"`{name}`, whole path with five folds", cost, 10, " fits", at_most=True)


def _scale(results: Results) -> Iterator[Check]:
    for name in results.names("scale"):
        ours = results.get(name, "fasttree")
        if name.startswith("memory-") and "bytes_a_cell" in ours:
            peak = Figure(ours["bytes_a_cell"])
            yield Check(f"`{name}`, peak beyond X", peak, 3.5, " bytes a cell", at_most=True)
        base = results.get(name.removeprefix("tenfold-"), "fasttree")
        if name.startswith("tenfold-") and "row_levels" in ours and "row_levels" in base:
            growth = (ours["fit"] / ours["row_levels"]) / (base["fit"] / base["row_levels"])
            yield Check(f"`{name}`, time per row and level", Figure(growth), 1.5, at_most=True)
