"""Holds the measurements against the project's targets."""

from collections.abc import Iterable, Iterator
from math import inf, sqrt
from statistics import fmean, variance
from typing import NamedTuple

from benchmarks.results import Accuracies, Figure, Results
from benchmarks.workloads import FOREST_SECTIONS, SECTIONS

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

# Geometric means over the tables, by section and peer.
FOREST_FITS = {
    ("forests", "scikit-learn"): 12,
    ("forests", "onedal"): 5,
    ("extra", "scikit-learn"): 5,
}
ONE_DAL_ON_EVERY_TABLE = 2
FOREST_SECOND_THREAD = 1.85
FOREST_PREDICT, FOREST_PREDICT_ONE = 5, 50
# Two means of five seeds differ by 0.63 deviations or so, which makes this three standard errors.
SEED_DEVIATIONS = 2
SAVING_SECONDS = 2

# Lookahead trees, by part of their benchmark.
GAP_CLOSED = {"whole": (97, "the UCI tables"), "samples": (95, "samples of them")}
LOOKAHEAD_SPEED = {"whole": (200, "ConTree"), "large": (3, "scikit-learn's greedy tree, depth 5")}
POINTS_BEHIND = 0.5

# Fits of Dask tables.
SPARK = 3
TIMES_A_FIT_IN_MEMORY = 4
CLIENT_AT_TEN_TIMES_THE_ROWS = 2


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
    found = (
        check
        for part in (*parts, _forest_times, _forest_costs, _lookahead, _dask)
        for check in part(results)
    )
    return [check for check in found if check.figure]


def faults(results: Results) -> Iterator[str]:
    """What is wrong at any size, and would otherwise leave a target unchecked or unfairly met."""
    for name, row in results.rows.items():
        for peer, measurement in row["peers"].items():
            is_ours = peer.startswith("fasttree")
            if "failed" in measurement and (is_ours or peer in {row["reference"], "onedal"}):
                yield f"`{name}`: {peer} failed with {measurement['failed']}."
            if "timed_out" in measurement and is_ours:
                yield f"`{name}`: {peer} ran out of time."
        if not results.excess_error(name, row["reference"]) <= 0:  # NaN is a fault too
            yield f"`{name}`: fasttree's training error is above that of {row['reference']}."
    for name, measurement in results.dask.items():
        if "failed" in measurement:
            yield f"Dask, `{name}`: failed with {measurement['failed']}."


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
    found = []
    for name, row in results.rows.items():
        if row["section"] in FOREST_SECTIONS:
            continue
        ratio = results.ratio(name, "snapml", "fasttree")
        # With a higher training error, Snap ML stopped short of the tree that was asked for.
        if ratio is None or results.excess_error(name, "snapml") < 0:
            continue
        n_rows, _ = results.get(name, "fasttree")["shape"]
        target = SNAP_ML if n_rows >= SMALL_TABLE_ROWS else SNAP_ML_ON_SMALL_TABLES
        found.append(Check(f"`{name}` beside Snap ML exact", ratio, target))
    yield from _misses_and_closest(found)


def _misses_and_closest(found: Iterable[Check]) -> Iterator[Check]:
    """For a target that many workloads have."""
    margins = []
    for check in found:
        if check.figure and check.met:
            share = check.figure.value / check.target
            margins.append((-share if check.at_most else share, check))
        else:
            yield check
    if margins:
        _, closest = min(margins)
        yield closest._replace(what=f"{closest.what}, the closest of {len(margins)} that meet it")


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
        for step in "save", "load":
            if (seconds := results.seconds(name, "fasttree", step)) is not None:
                what = f"`{name}`, {step} as an archive"
                yield Check(what, Figure(seconds), SAVING_SECONDS, " s", at_most=True)


def _forest_times(results: Results) -> Iterator[Check]:
    for (section, peer), target in FOREST_FITS.items():
        if mean := results.mean_ratio(section, peer):
            what = f"{SECTIONS[section].title} beside {results.peers[peer]['title']}"
            yield Check(what, mean, target)
    names = results.names("forests")
    ratios = {name: results.ratio(name, "onedal", "fasttree") for name in names}
    yield from _misses_and_closest(
        Check(f"`{name}` beside oneDAL", ratio, ONE_DAL_ON_EVERY_TABLE)
        for name, ratio in ratios.items()
    )
    second_thread = results.mean_ratio("forests", "fasttree", "fasttree-2-threads")
    yield Check("Random forests, two threads beside one", second_thread, FOREST_SECOND_THREAD)
    for section in FOREST_SECTIONS:
        many = results.mean_ratio(section, "scikit-learn", step="predict")
        what = f"{SECTIONS[section].title}, predict many rows, beside scikit-learn"
        yield Check(what, many, FOREST_PREDICT)
    yield from _misses_and_closest(
        Check(
            f"`{name}`, predict one row, beside scikit-learn",
            results.ratio(name, "scikit-learn", "fasttree", "predict_one"),
            FOREST_PREDICT_ONE,
        )
        for name in forest_names(results)
    )


def _forest_costs(results: Results) -> Iterator[Check]:
    memory, scores = [], []
    for name in forest_names(results):
        ours, theirs = results.get(name, "fasttree"), results.get(name, "scikit-learn")
        if "memory" not in ours or "memory" not in theirs:
            continue
        share = max(size / theirs["memory"][when] for when, size in ours["memory"].items())
        what = f"`{name}`, memory over scikit-learn's"
        memory.append(Check(what, Figure(share), 1, at_most=True))
        what = f"`{name}`, held-out score below scikit-learn's"
        shortfall = Figure(_in_deviations(theirs["scores"], ours["scores"]))
        scores.append(Check(what, shortfall, SEED_DEVIATIONS, " deviations", at_most=True))
    yield from _misses_and_closest(memory)
    yield from _misses_and_closest(scores)


def forest_names(results: Results) -> list[str]:
    return [name for section in FOREST_SECTIONS for name in results.names(section)]


def _in_deviations(some: list[float], others: list[float]) -> float:
    """How far the first mean is above the second, in standard deviations between seeds."""
    lead, deviation = fmean(some) - fmean(others), sqrt((variance(some) + variance(others)) / 2)
    return lead / deviation if deviation else inf if lead > 0 else 0


def _lookahead(results: Results) -> Iterator[Check]:
    def tables(part: str, key: str) -> list[Accuracies]:
        return [each for each in results.lookahead.get(part, {}).values() if key in each]

    for part, (target, title) in GAP_CLOSED.items():
        solved = tables(part, "optimal")
        if gap := sum(each["optimal"] - each["greedy"] for each in solved):
            closed = Figure(100 * sum(each["lookahead"] - each["greedy"] for each in solved) / gap)
            yield Check(f"Lookahead, gap to the optimum closed on {title}", closed, target, "%")
    for part, (target, peer) in LOOKAHEAD_SPEED.items():
        if raced := tables(part, "peer_seconds"):
            ratio = sum(each["peer_seconds"] for each in raced) / sum(e["seconds"] for e in raced)
            yield Check(f"Lookahead beside {peer}", Figure(ratio), target)
    if scored := tables("held_out", "greedy"):
        behind = Figure(100 * fmean(each["greedy"] - each["lookahead"] for each in scored))
        what = "Lookahead at depth 4, held-out accuracy short of greedy at depth 5"
        yield Check(what, behind, POINTS_BEHIND, " points", at_most=True)


def _dask(results: Results) -> Iterator[Check]:
    def ratio(slow: str, fast: str) -> Figure | None:
        longer, shorter = (results.dask.get(name, {}).get("fit") for name in (slow, fast))
        return Figure(longer / shorter) if longer and shorter else None

    for name in "cluster", "threads":
        yield Check(f"Dask, `{name}`, beside Spark MLlib", ratio("spark", name), SPARK)
        what = f"Dask, `{name}`, time over reading and fitting in memory"
        yield Check(what, ratio(name, "memory"), TIMES_A_FIT_IN_MEMORY, at_most=True)
    traffic = {name: each["cluster"] for name, each in results.dask.items() if "cluster" in each}
    for name in sorted(traffic.keys() & {"depth-12", "leaves-of-1000"}):
        restarts = Figure(traffic[name]["restarts"])
        yield Check(f"Dask, `{name}`, workers restarted", restarts, 0, "", at_most=True)
    if traffic.keys() >= {"depth-12", "tenth"}:
        whole, tenth = traffic["depth-12"], traffic["tenth"]
        for figure, more, less in [
            (
                "bytes received",
                whole["received"] - whole["tree"],
                tenth["received"] - tenth["tree"],
            ),
            ("memory", whole["client_memory"], tenth["client_memory"]),
        ]:
            what = f"Dask, the client's {figure} at ten times the rows"
            yield Check(
                what, Figure(more / max(less, 1)), CLIENT_AT_TEN_TIMES_THE_ROWS, at_most=True
            )
