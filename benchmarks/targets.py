"""Holds the measurements against the project's targets."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.results import Figure, Results

# Geometric means over the headline fits. Floors for single workloads are in workloads.py.
HEADLINE = {"scikit-learn": 75, "snapml": 15}
HEADLINE_WITH_AVX512 = {"scikit-learn": 140, "snapml": 28}
HEADLINE_GAIN_OVER = {"c18da1e": 1.5}  # by base commit
SECOND_THREAD = 1.75

REAL_TABLES = 20  # their geometric mean beside scikit-learn
SNAP_ML = 5
SNAP_ML_ON_SMALL_TABLES = 3
SMALL_TABLE_ROWS = 4_000
PEAK_BYTES_A_CELL = 3.5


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


def checks(results: Results) -> list[Check]:
    """Every target for which there are measurements."""
    parts = (_headline, _real_tables, _floors, _snap_ml, _reading, _search, _scale)
    return [check for part in parts for check in part(results) if check.figure]


def faults(results: Results) -> Iterator[str]:
    """What is wrong at any size, and would otherwise leave a target unchecked or unfairly met."""
    for name, row in results.rows.items():
        for peer, measurement in row["peers"].items():
            is_ours = peer.startswith("fasttree")
            if "failed" in measurement and (is_ours or peer == row["reference"]):
                yield f"`{name}`: {peer} failed with {measurement['failed']}."
            if "timed_out" in measurement and is_ours:
                yield f"`{name}`: {peer} ran out of time."
        if not results.excess_error(name, row["reference"]) <= 0:  # NaN is a fault too
            yield f"`{name}`: fasttree's training error is above that of {row['reference']}."


def passed(results: Results) -> bool:
    """The targets are for full size, so only a fault fails a quick run."""
    targets_hold = results.shrink > 1 or all(check.met for check in checks(results))
    return targets_hold and not any(faults(results))


def _real_tables(results: Results) -> Iterator[Check]:
    mean = results.mean_ratio("tables", "scikit-learn")
    yield Check("Real tables beside scikit-learn", mean, REAL_TABLES)


def _headline(results: Results) -> Iterator[Check]:
    for peer, target in (HEADLINE_WITH_AVX512 if results.vectors == "avx512" else HEADLINE).items():
        if mean := results.mean_ratio("headline", peer):
            yield Check(f"Headline fits beside {results.peers[peer]['title']}", mean, target)
    second_thread = results.mean_ratio("headline", "fasttree", "fasttree-2-threads")
    yield Check("Headline fits, two threads beside one", second_thread, SECOND_THREAD)
    for step, rows, least in ("predict", "all rows", 3), ("predict_one", "one row", 8):
        for name in results.names("headline"):
            ratio = results.ratio(name, "scikit-learn", "fasttree", step)
            yield Check(f"`{name}`, predict {rows}, beside scikit-learn", ratio, least)


def _floors(results: Results) -> Iterator[Check]:
    for name, row in results.rows.items():
        if row["floor"] and (ratio := results.ratio(name, row["reference"], "fasttree")):
            reference = results.peers[row["reference"]]["title"]
            yield Check(f"`{name}` beside {reference}", ratio, row["floor"])


def _snap_ml(results: Results) -> Iterator[Check]:
    """Every fit has this target, so only the closest and any misses are listed."""
    met = []
    for name in results.rows:
        ratio = results.ratio(name, "snapml", "fasttree")
        # With a higher training error, Snap ML stopped short of the tree that was asked for.
        if ratio is None or results.excess_error(name, "snapml") < 0:
            continue
        n_rows, _ = results.get(name, "fasttree")["shape"]
        target = SNAP_ML if n_rows >= SMALL_TABLE_ROWS else SNAP_ML_ON_SMALL_TABLES
        check = Check(f"`{name}` beside Snap ML exact", ratio, target)
        if check.met:
            met.append((ratio.value / target, check))
        else:
            yield check
    if met:
        _, closest = min(met)
        yield closest._replace(what=f"{closest.what}, the closest of {len(met)} that meet it")


def _reading(results: Results) -> Iterator[Check]:
    """Reading costs less than growing if it is less than half of the fit."""
    for name in results.names("frames"):
        if share := results.ratio(name, "fasttree-reading", "fasttree"):
            percent = Figure(100 * share.value)
            yield Check(f"`{name}`, reading's share of the fit", percent, 50, "%", at_most=True)


def _search(results: Results) -> Iterator[Check]:
    for name in results.names("search"):
        cost = results.ratio(name, "fasttree", "fasttree-one-fit")
        yield Check(f"`{name}`, whole path with five folds", cost, 10, " fits", at_most=True)


def _scale(results: Results) -> Iterator[Check]:
    for name in results.names("scale"):
        ours = results.get(name, "fasttree")
        if name.endswith("-memory") and "bytes_a_cell" in ours:
            what, peak = f"`{name}`, peak beyond X", Figure(ours["bytes_a_cell"])
            yield Check(what, peak, PEAK_BYTES_A_CELL, " bytes a cell", at_most=True)
        base = results.get(name.removesuffix("-tenfold"), "fasttree")
        if name.endswith("-tenfold") and "row_levels" in ours and "row_levels" in base:
            growth = (ours["fit"] / ours["row_levels"]) / (base["fit"] / base["row_levels"])
            yield Check(f"`{name}`, time per row and level", Figure(growth), 1.5, at_most=True)
