"""Writes the passages of the README that hold figures."""

import re

from benchmarks import targets
from benchmarks.report import MAIN_SECTIONS, detail, duration, figure_text, table, time_rows
from benchmarks.results import Figure, Results

MARKED_PASSAGE = re.compile(r"(<!-- benchmark: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
PEERS = "fasttree", "numpy", "snapml", "scikit-learn"


def with_figures(readme: str, results: Results) -> str:
    """The README, with each marked passage written anew."""
    passages = {"opening": _opening(results), "speed": _speed(results)}
    return MARKED_PASSAGE.sub(lambda found: found[1] + passages[found[2]] + found[3], readme)


def _times(figure: Figure | None) -> str:
    if figure is None:
        raise ValueError("The README needs the results of a whole run, in which nothing failed.")
    return figure_text(figure, " times")


def _leads(results: Results, *sections: str) -> list[str]:
    return [_times(results.mean_ratio(section, "scikit-learn")) for section in sections]


def _opening(results: Results) -> str:
    synthetic, real = _leads(results, "headline", "tables")
    return f"""\
Exact decision trees for large tables: {synthetic} as fast as scikit-learn's on a million synthetic
rows, and {real} as fast on real tables.
"""


def _speed(results: Results) -> str:
    peers = [peer for peer in PEERS if peer in results.peers]
    rows = [
        {title: text for title, text in row.items() if title != "Training error"}
        for section, name in MAIN_SECTIONS.items()
        for row in time_rows(results, section, peers, mean_title=f"**{name}, geometric mean**")
    ]
    versions = f"scikit-learn {results.peers['scikit-learn']['version']}"
    if "snapml" in peers:
        versions += f" and Snap ML {results.peers['snapml']['version']}, which takes no NaN"
    second_thread = _times(results.mean_ratio("headline", "fasttree", "fasttree-2-threads"))
    forests, extra = _leads(results, "forests", "extra")
    roomy, tight = (_times(results.dask_ratio("spark", n)) for n in ("cluster", "tight-cluster"))
    huge, n_missed = results.dask["depth-12"], sum(not each.met for each in targets.checks(results))
    odd_shapes = (results.ratio(name, "scikit-learn") for name in results.names("shapes"))
    least = _times(min(filter(None, odd_shapes)))
    return f"""\
The table gives the time to fit on one thread, beside {versions}.
The real tables get full trees, with their text coded as integers.
Machine: {results.machine}, with `{results.vectors}` instructions.

{table(rows)}

- A second thread makes the synthetic fits {second_thread} as fast.
- Random forests fit {forests} as fast as scikit-learn's, and extra trees {extra} as fast.
- On a table that fits its workers' memory, a Dask cluster grows its exact tree {roomy} as fast as
  Spark grows an approximate one, or {tight} as fast if the table is too large for one task.
- A table of four times the workers' memory, {detail(huge["shape"])}, takes {duration(huge["fit"])}
  at depth 12 on two cores.
- Some odd shapes of table fit only {least} as fast as in scikit-learn, and {n_missed} of the
  project's targets are not met.
"""
