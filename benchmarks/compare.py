"""Times the fasttree that Python imports (the head) beside that of an earlier commit (the base).

It exits with status 1 if the head fails, is clearly slower on a workload, or misses the gain over
this base that the headline fits should show.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.measure import Budget, Measurement, isolated
from benchmarks.options import REPOSITORY, add_workload_options, budget, chosen
from benchmarks.peers import FASTTREE
from benchmarks.report import duration
from benchmarks.workloads import Workload, catalogue

ROUNDS = 3
# Best times on an idle machine differ by up to about half of this margin.
CLEARLY_SLOWER = 1.1
HEADLINE_GAIN_OVER = {"c18da1e": 1.5}  # by base commit


class Comparison(NamedTuple):
    """The best seconds of each side, or None if it never finished."""

    workload: Workload
    base: float | None
    head: float | None

    @property
    def gain(self) -> float | None:
        return self.base / self.head if self.base and self.head else None

    def __str__(self) -> str:
        base, head = (duration(best) if best else "unfinished" for best in (self.base, self.head))
        gain = f"{self.gain:.2f}x" if self.gain else ""
        return f"{self.workload.name:32} {base:>10} {head:>10} {gain:>8}"


def parser() -> argparse.ArgumentParser:
    command = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    command.add_argument("base", help="a commit, branch or tag")
    add_workload_options(command)
    command.add_argument(
        "--built", type=Path, metavar="DIR", help="a folder that already holds the base's package"
    )
    return command


def git(*arguments: str | Path) -> str:
    return subprocess.check_output(["git", *arguments], cwd=REPOSITORY, text=True).strip()


def build(commit: str, folder: Path) -> Path:
    """Compiles a commit in `folder`, and returns the folder from which to import it."""
    print(f"Building {commit[:7]}, which takes some minutes.", flush=True)
    archive, packages = folder / "fasttree.tar.gz", folder / "packages"
    git("archive", "--prefix=fasttree/", "--output", archive, commit)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*install, "--target", str(packages), str(archive)], check=True)
    return packages


def measure_in(packages: Path, workload: Workload, allowed: Budget) -> Measurement:
    """Times the fasttree in that folder. The process must not have imported another."""
    sys.path.insert(0, str(packages))
    import fasttree

    if not Path(fasttree.__file__).is_relative_to(packages):
        raise ImportError(f"Expected fasttree from {packages}, but got {fasttree.__file__}.")
    return replace(FASTTREE, is_compared=False).measure(workload, allowed)


def compare(workload: Workload, base: Path, head: Path, allowed: Budget) -> Comparison:
    """The sides take turns, and turns at going first, so that a busy spell slows both."""
    sides = [base, head]
    times: list[list[float]] = [[], []]
    for turn in range(ROUNDS):
        for side in (1, 0) if turn % 2 else (0, 1):
            result = isolated(partial(measure_in, sides[side], workload, allowed), allowed.limit)
            if "fit" in result and "timed_out" not in result:
                times[side].append(result["fit"])
    return Comparison(workload, min(times[0], default=None), min(times[1], default=None))


def headline_gain(comparisons: Sequence[Comparison]) -> float | None:
    """The geometric mean over the headline fits, if all were timed."""
    gains = [c.gain for c in comparisons if c.workload.section == "headline" and c.gain]
    n_fits = sum(workload.section == "headline" for workload in catalogue(1, None))
    return geometric_mean(gains) if len(gains) == n_fits else None


def misses(comparisons: Sequence[Comparison], commit: str) -> Iterator[str]:
    for each in comparisons:
        if each.gain and each.gain < 1 / CLEARLY_SLOWER:
            yield f"{each.workload.name} takes {1 / each.gain:.2f} times as long as in the base."
    gain = headline_gain(comparisons)
    for base, target in HEADLINE_GAIN_OVER.items():
        if gain and commit.startswith(base) and gain < target:
            yield f"The headline fits should be {target}x as fast as in {base}."


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    workloads = chosen(parser(), options, catalogue(options.shrink, options.data, huge=options.all))
    try:
        commit = git("rev-parse", "--verify", "--quiet", f"{options.base}^{{commit}}")
    except subprocess.CalledProcessError:
        parser().error(f"there is no commit {options.base!r}")
    if options.built and not (options.built / "fasttree").is_dir():
        parser().error(f"there is no fasttree package in {options.built}")
    installed = find_spec("fasttree")
    if not installed or not installed.origin:
        parser().error("there is no fasttree to import; `make compare` builds it")
    head = Path(installed.origin).parents[1]

    comparisons = []
    with tempfile.TemporaryDirectory() as folder:
        base = options.built.resolve() if options.built else build(commit, Path(folder))
        print(f"{'workload':32} {commit[:7]:>10} {'head':>10} {'gain':>8}")
        for workload in workloads:
            comparisons.append(compare(workload, base, head, budget(options, workload)))
            print(comparisons[-1], flush=True)
    if gain := headline_gain(comparisons):
        print(f"{'headline, geometric mean':54} {gain:7.2f}x")
    problems = [f"{c.workload.name} did not finish." for c in comparisons if c.head is None]
    if not any(c.base for c in comparisons):
        problems.append("The base finished no workload.")
    if options.shrink == 1:
        problems += misses(comparisons, commit)
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
