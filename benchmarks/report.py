"""Writes the results as Markdown tables and a chart."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure as Picture

from benchmarks import targets
from benchmarks.results import ERROR_TOLERANCE, Figure, Results
from benchmarks.workloads import FOREST_SECTIONS, SECTIONS

LEGEND = f"""\
Each time is that of the whole call, on one thread unless stated: the best of several runs, or one
run of a slow fit. In brackets is that time over fasttree's. An empty cell was not run, or is beyond
what that library offers. The training error is the share of wrong labels or of unexplained
variance, and a peer's is shown where it differs from fasttree's by more than {ERROR_TOLERANCE}."""
COSTS_LEGEND = """\
A score is accuracy or R²: its mean and standard deviation over seeds. Memory is that after the fit,
after the first prediction, and pickled."""
LOOKAHEAD_PARTS = {
    "whole": "training accuracy at depth 3, beside ConTree",
    "samples": "the same on samples of the tables",
    "held_out": "held-out accuracy at depth 4, beside greedy growth at depth 5",
    "large": "training accuracy on the headline table at depth 5, beside scikit-learn",
}
MAIN_SECTIONS = {"headline": "Synthetic tables", "tables": "Real tables"}
STEP_HEADINGS = {
    "fit": "## {}",
    "predict": "### {}: predicting many rows",
    "predict_one": "### {}: predicting one row",
}
FIT_DETAILS = {
    "Rows x columns": "shape",
    "Trees": "n_trees",
    "Training error": "error",
    "Peak bytes per cell": "bytes_per_cell",
}

# A row of a table, by the titles of its columns.
Cells = dict[str, str]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def figure_text(figure: Figure, unit: str = "x") -> str:
    return f"{'over ' if figure.or_more else ''}{number(figure.value)}{unit}"


def cell(results: Results, name: str, peer: str, step: str = "fit") -> str:
    measurement, seconds = results.get(name, peer), results.seconds(name, peer, step)
    if seconds is None:
        return "failed" if step == "fit" and "failed" in measurement else ""
    text = f"over {seconds:g} s" if "timed_out" in measurement else duration(seconds)
    if peer != "fasttree" and (ratio := results.ratio(name, peer, step=step)):
        text += f" ({figure_text(ratio)})"
    if step == "fit" and results.excess_error(name, peer):
        text += f", error {measurement['error']:.4f}"
    return text


def detail(value: object) -> str:
    """A shape, a count or a share."""
    if isinstance(value, list | tuple):
        return " x ".join(f"{length:,}" for length in value)
    if isinstance(value, int):
        return str(value)
    return "" if value is None else f"{value:.4f}"


def table(rows: Iterable[Cells]) -> str:
    """The first row names every column. Those that are empty throughout are left out."""
    rows = list(rows)
    titles = [title for title in rows[0] if any(row.get(title) for row in rows)]
    lines = [titles, ["---"] * len(titles), *([row.get(t, "") for t in titles] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def targets_table(checks: Iterable[targets.Check]) -> str:
    rows = [
        {
            "What": check.what,
            "Measured": figure_text(check.figure, check.unit),
            "Target": f"at {'most' if check.is_ceiling else 'least'} {check.target:g}{check.unit}",
            "Result": "met" if check.met else "unknown" if check.figure.or_more else "**missed**",
        }
        for check in checks
    ]
    return table(rows) if rows else "No target was measured."


def time_rows(
    results: Results, section: str, peers: Sequence[str], step: str = "fit", mean_title: str = ""
) -> Iterator[Cells]:
    """A row for each workload that took this step. With a title for it, their mean follows."""
    for name in results.names(section):
        ours = results.get(name)
        times = {results.title(peer): cell(results, name, peer, step) for peer in peers}
        if any(times.values()):
            details = {title: detail(ours.get(key)) for title, key in FIT_DETAILS.items()}
            yield {"Workload": f"`{name}`"} | (details if step == "fit" else {}) | times
    ratios = {results.title(peer): results.mean_ratio(section, peer, step=step) for peer in peers}
    means = {title: figure_text(ratio) for title, ratio in ratios.items() if ratio}
    if mean_title and means:
        yield {"Workload": mean_title} | means


def _cost_row(results: Results, name: str) -> Cells:
    """A forest's held-out score and memory."""
    scores, sizes = {}, {}
    for peer in "fasttree", "scikit-learn":
        found = results.get(name, peer)
        seeds, memory = found.get("scores"), found.get("memory", {})
        scores[f"Score, {peer}"] = f"{fmean(seeds):.4f} ± {stdev(seeds):.4f}" if seeds else ""
        sizes[f"MB, {peer}"] = " / ".join(number(size / 1e6) for size in memory.values())
    return {"Workload": f"`{name}`"} | scores | sizes


def _lookahead_rows(tables: dict[str, Any]) -> Iterator[Cells]:
    trees = "greedy", "lookahead", "optimal"
    for name, found in tables.items():
        row = {"Table": f"`{name}`"} | {tree.title(): detail(found.get(tree)) for tree in trees}
        for title, key in ("Time", "seconds"), ("The peer's time", "peer_seconds"):
            row[title] = duration(found[key]) if key in found else ""
        yield row
    everywhere = (tree for tree in trees if all(tree in found for found in tables.values()))
    means = {tree.title(): detail(fmean(f[tree] for f in tables.values())) for tree in everywhere}
    yield {"Table": "Mean"} | means


def _dask_row(name: str, fit: Any) -> Cells:
    traffic = fit.get("cluster", {})
    row = {
        "Fit": f"`{name}`",
        "Rows x columns": detail(fit.get("shape")),
        "Time": duration(fit["fit"]) if "fit" in fit else "failed",
        "Training error": detail(fit.get("error")),
        "Rounds": detail(traffic.get("rounds")),
        "Restarts": detail(traffic.get("restarts")),
    }
    sizes = {
        "MB received": "received",
        "MB of client memory": "client_memory",
        "MB of tree": "tree",
    }
    for title, key in sizes.items():
        row[title] = number(traffic[key] / 1e6) if traffic else ""
    return row


def _blocks(results: Results) -> Iterator[str]:
    versions = [f"{p['title']} {p['version']}" for p in results.peers.values() if p["version"]]
    yield "# Benchmark results"
    yield f"One run of `python -m benchmarks`. {results.machine}."
    yield f"fasttree used its `{results.vectors}` instruction set unless another is named."
    if versions:
        yield f"Peers: {', '.join(versions)}."
    if results.shrink > 1:
        yield f"**Quick mode**, on 1/{results.shrink} of the rows: the targets are for full size."
    yield LEGEND
    yield "## Targets"
    yield targets_table(targets.checks(results))
    yield from targets.faults(results)
    for section, (title, *_) in SECTIONS.items():
        for step, heading in STEP_HEADINGS.items():
            has_mean = section in FOREST_SECTIONS or (section in MAIN_SECTIONS and step == "fit")
            mean_title = "Geometric mean" if has_mean else ""
            if rows := list(time_rows(results, section, list(results.peers), step, mean_title)):
                yield heading.format(title)
                yield table(rows)
        for name in results.names(section):
            for peer, measurement in results.rows[name]["peers"].items():
                if "choice" in measurement:
                    yield f"On `{name}`, {peer} chose {measurement['choice']}."
    if forests := results.names(*FOREST_SECTIONS):
        yield "## Forests: held-out scores and memory"
        yield COSTS_LEGEND
        yield table(_cost_row(results, name) for name in forests)
    for part, title in LOOKAHEAD_PARTS.items():
        if found := results.lookahead.get(part):
            yield f"## Lookahead trees: {title}"
            yield table(_lookahead_rows(found))
    if results.dask:
        yield "## Dask tables"
        yield table(_dask_row(name, fit) for name, fit in results.dask.items())


def chart(results: Results) -> Picture:
    """One panel of bars for each headline fit."""
    names = results.names("headline")
    peers = [peer for peer in results.peers if any(cell(results, name, peer) for name in names)]
    picture = Picture(figsize=(2 + 2.6 * len(names), 1.2 + 0.32 * len(peers)), layout="constrained")
    panels = picture.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        seconds = [results.seconds(name, peer) or 0 for peer in peers]
        colours = ["#1f77b4" if peer.startswith("fasttree") else "#b0b7bf" for peer in peers]
        bars = panel.barh([*map(results.title, peers)], seconds, color=colours)
        labels = [cell(results, name, peer).split(" (")[0] for peer in peers]
        panel.bar_label(bars, labels, padding=3, fontsize=9)
        panel.set_title(name.replace("-", ", ", 1).replace("-", " "), fontsize=10, loc="left")
        panel.margins(x=0.45)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    shape = detail(results.get(names[0]).get("shape"))
    picture.suptitle(f"Time to fit {shape}, on one thread unless stated", fontweight="bold")
    picture.supxlabel(f"{results.machine}, {results.vectors}", fontsize=8, color="dimgray")
    return picture


def write(results: Results, folder: Path) -> None:
    (folder / "results.md").write_text("\n\n".join(_blocks(results)) + "\n", encoding="utf-8")
    if results.names("headline"):
        chart(results).savefig(folder / "headline.png", dpi=110)
