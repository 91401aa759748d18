"""Holds the measurements against the project's targets. Single fits' floors are in workloads.py."""

from collections.abc import Iterable, Iterator
from math import inf, sqrt
from statistics import fmean, variance
from typing import NamedTuple

from benchmarks.results import Accuracies, Figure, Results
from benchmarks.workloads import FOREST_SECTIONS, SECTIONS

SMALL_TABLE_ROWS = 4_000
# For two means of five seeds, this many standard deviations is about three standard errors.
SEED_DEVIATIONS = 2


class Check(NamedTuple):
    what: str
    figure: Figure
    target: float
    unit: str
    is_ceiling: bool

    @property
    def met(self) -> bool:
        value = self.figure.value
        return value <= self.target if self.is_ceiling else value >= self.target


# A check is None where its measurement is lacking.
Checks = Iterator[Check | None]


def at_least(target: float, what: str, figure: Figure | None, unit: str = "x") -> Check | None:
    return figure and Check(what, figure, target, unit, is_ceiling=False)


def at_most(target: float, what: str, figure: Figure | None, unit: str = "x") -> Check | None:
    return figure and Check(what, figure, target, unit, is_ceiling=True)


def checks(results: Results) -> list[Check]:
    """Every target for which there are measurements."""
    parts = _trees, _snap_ml, _overheads, _forest_times, _forest_costs, _lookahead, _dask
    return [check for part in parts for check in part(results) if check]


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


def _misses_and_closest(found: Iterable[Check | None]) -> Checks:
    """For a target that many workloads have."""
    met = []
    for check in filter(None, found):
        if check.met:
            share = check.figure.value / check.target
            met.append((-share if check.is_ceiling else share, check))
        else:
            yield check
    if met:
        _, closest = min(met)
        yield closest._replace(what=f"{closest.what}, the closest of {len(met)} that meet it")


def _trees(results: Results) -> Checks:
    mean, has_avx512 = results.mean_ratio, results.vectors == "avx512"
    for peer, usual, with_avx512 in ("scikit-learn", 75, 140), ("snapml", 15, 28):
        what = f"Headline fits beside {results.title(peer)}"
        yield at_least(with_avx512 if has_avx512 else usual, what, mean("headline", peer))
    second_thread = mean("headline", "fasttree", "fasttree-2-threads")
    yield at_least(1.75, "Headline fits, two threads beside one", second_thread)
    for step, rows, target in ("predict", "all rows", 3), ("predict_one", "one row", 8):
        for name in results.names("headline"):
            ratio = results.ratio(name, "scikit-learn", step=step)
            yield at_least(target, f"`{name}`, predict {rows}, beside scikit-learn", ratio)
    yield at_least(20, "Real tables beside scikit-learn", mean("tables", "scikit-learn"))
    for name, row in results.rows.items():
        if row["floor"]:
            what = f"`{name}` beside {results.title(row['reference'])}"
            yield at_least(row["floor"], what, results.ratio(name, row["reference"]))


def _snap_ml(results: Results) -> Checks:
    found = []
    for name in results.names(*SECTIONS.keys() - FOREST_SECTIONS):
        # With a higher training error, Snap ML stopped short of the tree that was asked for.
        if (ratio := results.ratio(name, "snapml")) and results.excess_error(name, "snapml") >= 0:
            n_rows, _ = results.get(name)["shape"]
            target = 5 if n_rows >= SMALL_TABLE_ROWS else 3
            found.append(at_least(target, f"`{name}` beside Snap ML exact", ratio))
    return _misses_and_closest(found)


def _overheads(results: Results) -> Checks:
    for name in results.names("frames"):
        if share := results.ratio(name, "fasttree-reading"):
            percent = Figure(100 * share.value)
            yield at_most(50, f"`{name}`, reading's share of the fit", percent, "%")
    for name in results.names("search"):
        cost = results.ratio(name, "fasttree", "fasttree-one-fit")
        yield at_most(10, f"`{name}`, whole path with five folds", cost, " fits")
    for name in results.names("scale"):
        ours, base = results.get(name), results.get(name.removesuffix("-tenfold"))
        if name.endswith("-memory") and "bytes_per_cell" in ours:
            peak = Figure(ours["bytes_per_cell"])
            yield at_most(3.5, f"`{name}`, peak beyond X", peak, " bytes per cell")
        if name.endswith("-tenfold") and "row_levels" in ours and "row_levels" in base:
            growth = (ours["fit"] / ours["row_levels"]) / (base["fit"] / base["row_levels"])
            yield at_most(1.5, f"`{name}`, time per row and level", Figure(growth))
        for step in "save", "load":
            if seconds := results.seconds(name, "fasttree", step):
                yield at_most(2, f"`{name}`, {step} as an archive", Figure(seconds), " s")


def _forest_times(results: Results) -> Checks:
    mean, ratio = results.mean_ratio, results.ratio
    yield at_least(12, "Random forests beside scikit-learn", mean("forests", "scikit-learn"))
    yield at_least(5, "Random forests beside oneDAL (binned)", mean("forests", "onedal"))
    yield at_least(5, "Extra trees beside scikit-learn", mean("extra", "scikit-learn"))
    yield from _misses_and_closest(
        at_least(2, f"`{name}` beside oneDAL", ratio(name, "onedal"))
        for name in results.names("forests")
    )
    second_thread = mean("forests", "fasttree", "fasttree-2-threads")
    yield at_least(1.85, "Random forests, two threads beside one", second_thread)
    for section in FOREST_SECTIONS:
        what = f"{SECTIONS[section].title}, predict many rows, beside scikit-learn"
        yield at_least(5, what, mean(section, "scikit-learn", step="predict"))
    one_row = []
    for name in results.names(*FOREST_SECTIONS):
        what = f"`{name}`, predict one row, beside scikit-learn"
        one_row.append(at_least(50, what, ratio(name, "scikit-learn", step="predict_one")))
    yield from _misses_and_closest(one_row)


def _forest_costs(results: Results) -> Checks:
    memory, scores = [], []
    for name in results.names(*FOREST_SECTIONS):
        ours, theirs = results.get(name), results.get(name, "scikit-learn")
        if "memory" in ours and "memory" in theirs:
            share = max(size / theirs["memory"][when] for when, size in ours["memory"].items())
            memory.append(at_most(1, f"`{name}`, memory over scikit-learn's", Figure(share)))
            what = f"`{name}`, held-out score below scikit-learn's"
            shortfall = Figure(_in_deviations(theirs["scores"], ours["scores"]))
            scores.append(at_most(SEED_DEVIATIONS, what, shortfall, " deviations"))
    yield from _misses_and_closest(memory)
    yield from _misses_and_closest(scores)


def _in_deviations(some: list[float], others: list[float]) -> float:
    """How far the first mean is above the second, in standard deviations between seeds."""
    lead, deviation = fmean(some) - fmean(others), sqrt((variance(some) + variance(others)) / 2)
    return lead / deviation if deviation else inf if lead > 0 else 0


def _lookahead(results: Results) -> Checks:
    def tables(part: str, key: str) -> list[Accuracies]:
        return [each for each in results.lookahead.get(part, {}).values() if key in each]

    for part, target, title in ("whole", 97, "the UCI tables"), ("samples", 95, "samples of them"):
        solved = tables(part, "optimal")
        if gap := sum(each["optimal"] - each["greedy"] for each in solved):
            closed = Figure(100 * sum(each["lookahead"] - each["greedy"] for each in solved) / gap)
            yield at_least(target, f"Lookahead, gap to the optimum closed on {title}", closed, "%")
    races = ("whole", 200, "ConTree"), ("large", 3, "scikit-learn's greedy tree, depth 5")
    for part, target, peer in races:
        if raced := tables(part, "peer_seconds"):
            ratio = sum(each["peer_seconds"] for each in raced) / sum(e["seconds"] for e in raced)
            yield at_least(target, f"Lookahead beside {peer}", Figure(ratio))
    if scored := tables("held_out", "greedy"):
        behind = Figure(100 * fmean(each["greedy"] - each["lookahead"] for each in scored))
        what = "Lookahead at depth 4, held-out accuracy short of greedy at depth 5"
        yield at_most(0.5, what, behind, " points")


def _dask(results: Results) -> Checks:
    for name in "cluster", "threads":
        yield at_least(3, f"Dask, `{name}`, beside Spark MLlib", results.dask_ratio("spark", name))
        what = f"Dask, `{name}`, time over reading and fitting in memory"
        yield at_most(4, what, results.dask_ratio(name, "memory"))
    traffic = {name: each["cluster"] for name, each in results.dask.items() if "cluster" in each}
    for name in sorted(traffic.keys() & {"depth-12", "leaves-of-1000"}):
        restarts = Figure(traffic[name]["restarts"])
        yield at_most(0, f"Dask, `{name}`, workers restarted", restarts, "")
    if traffic.keys() >= {"depth-12", "tenth"}:
        fits = traffic["depth-12"], traffic["tenth"]
        received = [fit["received"] - fit["tree"] for fit in fits]
        memory = [fit["client_memory"] for fit in fits]
        for cost, (whole, tenth) in ("bytes received", received), ("memory", memory):
            what = f"Dask, the client's {cost} at ten times the rows"
            yield at_most(2, what, Figure(whole / max(tenth, 1)))
