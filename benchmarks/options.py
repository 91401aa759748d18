"""The command-line options that choose workloads, which both commands take."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.measure import Budget
from benchmarks.workloads import SECTIONS, Workload, matches

REPOSITORY = Path(__file__).resolve().parents[1]
QUICK_SHRINK = 50
QUICK_PATIENCE = 0.02


def add_workload_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("workloads", nargs="*", help="names, sections or wildcard patterns (default: all)")
    add("--data", type=Path, metavar="DIR", help='Parquet tables, each with a "target" column')
    add("--all", action="store_true", help="add what is too slow for the usual run")
    add("--limit", type=float, metavar="S", help="give up a fit after this many seconds")
    add(
        "--quick",
        action="store_const",
        dest="shrink",
        const=QUICK_SHRINK,
        default=1,
        help=f"use 1/{QUICK_SHRINK} of the rows, and let targets be missed",
    )


def chosen(
    command: ArgumentParser, options: Namespace, among: list[Workload], *others: str
) -> list[Workload]:
    """The workloads that the patterns pick. A pattern may match one of the `others` instead."""
    if options.data and not any(options.data.glob("*.parquet")):
        command.error(f"there are no Parquet files in {options.data}")
    for pattern in options.workloads:
        if not matches([pattern], *others, *(name for w in among for name in (w.name, w.section))):
            command.error(f"no workload matches {pattern!r}; some need --data or --all")
    return [w for w in among if matches(options.workloads or ["*"], w.name, w.section)]


def budget(options: Namespace, workload: Workload) -> Budget:
    section = SECTIONS[workload.section]
    patience = QUICK_PATIENCE if options.shrink > 1 else section.patience
    return Budget(patience, options.limit or section.limit)
