"""Times fasttree beside other libraries, and writes results.json, results.md and headline.png.

A run replaces the measurements that it takes and keeps the rest, so the work can be done in parts.
It exits with status 1 if fasttree fails, or if its training error differs from scikit-learn's.
"""

import argparse
import sys
from collections.abc import Sequence
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from tqdm import tqdm

from benchmarks import report
from benchmarks.measure import isolated
from benchmarks.peers import PEERS, Peer
from benchmarks.results import Results, this_machine
from benchmarks.workloads import Workload, catalogue

PUBLISHED = Path(__file__).parents[1] / "docs" / "results"
SCRATCH = Path(__file__).parents[1] / "build"
QUICK_SHRINK = 50


def parser() -> argparse.ArgumentParser:
    optional = ", ".join(peer.name for peer in PEERS if not peer.by_default)
    command = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = command.add_argument
    add("workloads", nargs="*", help="names, sections or wildcard patterns (default: all)")
    add("--peers", nargs="+", metavar="NAME", help=f"or patterns (default: all but {optional})")
    add("--data", type=Path, metavar="DIR", help='Parquet tables, each with a "target" column')
    add("--quick", action="store_true", help=f"use 1/{QUICK_SHRINK} of the rows")
    add("--tune", action="store_true", help="time fasttree alone, beside the published figures")
    add("--limit", type=float, default=120, metavar="S", help="for one fit (default: 120 seconds)")
    add("--missing", action="store_true", help="take only measurements that are not on file")
    add("--output", type=Path, metavar="DIR", help="default: docs/results, or under build/")
    add("--list", action="store_true", help="show what would be timed")
    add("--report", action="store_true", help="write the table and chart again, timing nothing")
    return command


def matches(patterns: Sequence[str], *names: str) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def select(options: argparse.Namespace, workloads: list[Workload]) -> list[tuple[Workload, Peer]]:
    usual = ["fasttree"] if options.tune else [peer.name for peer in PEERS if peer.by_default]
    for pattern in options.workloads:
        if not any(matches([pattern], w.name, w.section) for w in workloads):
            parser().error(f"no workload matches {pattern!r}; real tables need --data")
    for pattern in options.peers or []:
        if not matches([pattern], *(peer.name for peer in PEERS)):
            parser().error(f"no peer matches {pattern!r}: {', '.join(p.name for p in PEERS)}")
    return [
        (workload, peer)
        for workload in workloads
        if matches(options.workloads or ["*"], workload.name, workload.section)
        for peer in PEERS
        if matches(options.peers or usual, peer.name) and peer.can_run(workload)
    ]


def earlier_results(paths: Sequence[Path], shrink: int) -> Results:
    """The first of these files whose times can be compared with new ones."""
    fresh = Results(this_machine(), shrink)
    for path in filter(Path.exists, paths):
        results = Results.load(path)
        if (results.machine, results.shrink) == (fresh.machine, shrink):
            return results
        print(f"{path} is for another machine or size, so its figures are not used.")
    return fresh


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    scratch = "quick" if options.quick else "tuning" if options.tune else None
    folder = options.output or (SCRATCH / f"benchmark-{scratch}" if scratch else PUBLISHED)
    file = folder / "results.json"
    if options.report:
        report.write(Results.load(file), folder)
        return 0

    shrink = QUICK_SHRINK if options.quick else 1
    workloads = catalogue(shrink, options.data)
    results = earlier_results([PUBLISHED / file.name if options.tune else file], shrink)
    runs = select(options, workloads)
    if options.missing:
        runs = [(w, peer) for w, peer in runs if not results.get(w.name, peer.name)]
    if options.list:
        for workload in (w for w in workloads if any(w is other for other, _ in runs)):
            peers = " ".join(peer.name for other, peer in runs if other is workload)
            print(f"{workload.section:9} {workload.name:25} {peers}")
        return 0

    for peer in PEERS:
        if any(peer is other for _, other in runs):
            results.introduce(peer)
    patience = 0.05 if options.quick else 1
    progress = tqdm(runs, unit="fit", disable=None)
    for workload, peer in progress:
        progress.set_description(f"{workload.name}, {peer.name}")
        measure = partial(peer.measure, workload, options.limit, patience)
        results.record(workload, peer, isolated(measure, options.limit))
        results.arrange(workloads)
        results.save(file)
        outcome = report.cell(results, workload.name, peer.name)
        progress.write(f"{workload.name:25} {peer.title:23} {outcome}")
        sys.stdout.flush()

    report.write(results, folder)
    print(f"\n{report.targets_table(results)}\n\nThe full table and the chart are in {folder}.")
    return any(
        "failed" in results.get(w.name, "fasttree") or results.disagrees(w.name, w.reference)
        for w, _ in runs
    )


if __name__ == "__main__":
    sys.exit(main())
