"""Times fasttree beside other libraries, and writes results.json, results.md and headline.png.

It exits with status 1 if a target is missed, if fasttree or its reference fails, or if fasttree's
tree fits the training rows worse than the reference's.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.metadata import PackageNotFoundError
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from benchmarks import beyond_memory, lookahead, readme, report, targets
from benchmarks.measure import isolated
from benchmarks.options import REPOSITORY, add_workload_options, budget, chosen
from benchmarks.peers import Peer, all_peers
from benchmarks.results import Results, this_machine
from benchmarks.workloads import Workload, catalogue, matches
from fasttree._kernels.vectors import RUNNABLE
from fasttree._tree.paths import current_paths

PUBLISHED = REPOSITORY / "docs" / "results"
SCRATCH = REPOSITORY / "build" / "benchmark"
# These parts have peers of their own, so `--peers` leaves them out unless they are named.
OWN_PARTS = lookahead.NAME, beyond_memory.NAME


def parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add_workload_options(command)
    add = command.add_argument
    add("--peers", nargs="+", metavar="NAME", help="names or wildcard patterns")
    add("--output", type=Path, default=SCRATCH, metavar="DIR", help="default: build/benchmark")
    add("--publish", action="store_true", help="also write docs/results and the README's figures")
    add("--contree", action="store_true", help="time ConTree on the whole UCI tables: minutes")
    add("--list", action="store_true", help="show what would be timed")
    add("--report", action="store_true", help="write the tables and chart again, timing nothing")
    return command


def chosen_peers(options: argparse.Namespace, vectors: str) -> list[Peer]:
    peers = all_peers([name for name in RUNNABLE if name != vectors])
    for pattern in options.peers or []:
        if not matches([pattern], *(peer.name for peer in peers)):
            parser().error(f"no peer matches {pattern!r}: {', '.join(p.name for p in peers)}")
    if options.peers:
        return [peer for peer in peers if matches(options.peers, peer.name)]
    if not find_spec("snapml"):  # it has no build for recent Pythons
        peers = [peer for peer in peers if peer.name != "snapml"]
    return [peer for peer in peers if peer.by_default or options.all]


def take_measurements(
    options: argparse.Namespace, runs: list[tuple[Workload, Peer]], results: Results
) -> None:
    progress = tqdm(runs, unit="fit", disable=None)
    for workload, peer in progress:
        progress.set_description(f"{workload.name}, {peer.name}")
        allowed = budget(options, workload)
        measurement = isolated(partial(peer.measure, workload, allowed), allowed.limit)
        results.record(workload, peer, measurement)
        results.save(options.output)
        outcome = report.cell(results, workload.name, peer.name)
        progress.write(f"{workload.name:32} {peer.title:23} {outcome}")
        sys.stdout.flush()


def write_report(results: Results, folder: Path) -> None:
    report.write(results, folder)
    if folder.resolve() == PUBLISHED:
        page = REPOSITORY / "README.md"
        page.write_text(readme.with_figures(page.read_text("utf-8"), results), "utf-8")


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    is_part = options.workloads or options.peers or options.shrink > 1 or options.report
    if options.publish and (is_part or not options.data):
        parser().error("--publish takes one whole run at full size, with --data")
    if options.publish and not beyond_memory.has_spark():
        parser().error("--publish needs pyspark and Java, since the README quotes Spark's time")
    if options.report:
        write_report(Results.load(options.output), options.output)
        return 0

    vectors = current_paths().vectors
    known = catalogue(options.shrink, options.data, huge=options.all)
    workloads = chosen(parser(), options, known, *OWN_PARTS)
    peers = chosen_peers(options, vectors)
    patterns = options.workloads or ([] if options.peers else ["*"])
    parts = [name for name in OWN_PARTS if matches(patterns, name)]
    if options.contree and not lookahead.has_solver():
        parser().error("--contree needs pycontree, which is not installed")
    if options.list:
        for workload in workloads:
            names = " ".join(peer.name for peer in peers if peer.can_run(workload))
            print(f"{workload.section:9} {workload.name:32} {names}")
        for name in parts:
            print(name)
        return 0

    runs = [(workload, peer) for workload in workloads for peer in peers if peer.can_run(workload)]
    section_sizes = dict(Counter(workload.section for workload in known))
    results = Results(this_machine(), vectors, options.shrink, section_sizes)
    for peer in peers:
        if any(map(peer.can_run, workloads)):
            try:
                results.introduce(peer)
            except PackageNotFoundError, FileNotFoundError:
                parser().error(f"{peer.title} is not installed; choose others with --peers")
    take_measurements(options, runs, results)
    if lookahead.NAME in parts:
        results.lookahead = lookahead.measure(
            options.data, options.shrink, solves_whole=options.contree
        )
    if beyond_memory.NAME in parts:
        results.dask = beyond_memory.measure(options.shrink)
    for folder in [options.output, PUBLISHED] if options.publish else [options.output]:
        results.save(folder)
        write_report(results, folder)
    print(
        f"\n{report.targets_table(targets.checks(results))}\n", *targets.faults(results), sep="\n"
    )
    print(f"The full tables are in {folder}.")
    return 0 if targets.passed(results) else 1


if __name__ == "__main__":
    sys.exit(main())
