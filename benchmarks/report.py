"""Writes the results as Markdown tables and a chart."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure as Picture

from benchmarks import targets
from benchmarks.results import ERROR_TOLERANCE, Figure, Results
from benchmarks.workloads import FOREST_SECTIONS, SECTIONS

LEGEND = f"""\
Each time is the whole call on one thread unless stated: the best of several runs, or one run of a
slow fit. In brackets is that time over fasttree's. The training error is the share of wrong labels
or of unexplained variance; "error" marks a peer whose own differs by more than {ERROR_TOLERANCE};
Snap ML's target leaves out the fits in which its error is the higher, since it grew a lesser tree.
An empty cell was not run, or is beyond what that library offers."""
COSTS_LEGEND = """\
A score is accuracy or R²: its mean and standard deviation over seeds. Memory is that after the fit,
after the first prediction, and pickled."""
LOOKAHEAD_PARTS = {
    "whole": "training accuracy at depth 3, beside ConTree",
    "samples": "the same on samples of the tables",
    "held_out": "held-out accuracy at depth 4, beside greedy growth at depth 5",
    "large": "training accuracy on the headline table at depth 5, beside scikit-learn",
}
SUMMARY_SECTIONS = {"headline": "Synthetic tables", "tables": "Real tables"}
SUMMARY_PEERS = ("fasttree", "numpy", "snapml", "scikit-learn")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{number(seconds * scale)} {unit}"


def figure_text(figure: Figure, unit: str = "x") -> str:
    return f"{'over ' * figure.or_more}{number(figure.value)}{unit}"


def cell(results: Results, name: str, peer: str, step: str = "fit") -> str:
    measurement, seconds = results.get(name, peer), results.seconds(name, peer, step)
    if seconds is None:
        return "failed" if "failed" in measurement else ""
    text = f"over {seconds:g} s" if "timed_out" in measurement else duration(seconds)
    if peer != "fasttree" and (ratio := results.ratio(name, peer, "fasttree", step)):
        text += f" ({figure_text(ratio)})"
    if step == "fit" and results.excess_error(name, peer):
        text += f", error {measurement['error']:.4f}"
    return text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def targets_table(results: Results) -> str:
    rows = []
    for check in targets.checks(results):
        assert check.figure
        verdict = "met" if check.met else "unknown" if check.figure.or_more else "**missed**"
        target = f"at {'most' if check.at_most else 'least'} {check.target:g}{check.unit}"
        rows.append([check.what, figure_text(check.figure, check.unit), target, verdict])
    return _table(["What", "Measured", "Target", "Result"], rows)


def _peers_in(results: Results, names: list[str], step: str = "fit") -> list[str]:
    """The peers that have something to show, in the order in which they are defined."""
    return [
        peer for peer in results.peers if any(cell(results, name, peer, step) for name in names)
    ]


def _means(results: Results, section: str, peers: Sequence[str], step: str = "fit") -> list[str]:
    means = (results.mean_ratio(section, peer, step=step) for peer in peers)
    return [figure_text(mean) if mean else "" for mean in means]


def summary_table(results: Results) -> str:
    """The headline fits and the real tables, beside the main peers."""
    peers = [peer for peer in SUMMARY_PEERS if peer in results.peers]
    rows = []
    for section, title in SUMMARY_SECTIONS.items():
        for name in results.names(section):
            shape = _detail(results.get(name, "fasttree").get("shape"))
            rows.append([f"`{name}`", shape, *(cell(results, name, peer) for peer in peers)])
        if any(means := _means(results, section, peers)):
            rows.append([f"**{title}, geometric mean**", "", *means])
    return _table(["Workload", "Rows x columns", *(results.peers[p]["title"] for p in peers)], rows)


def _times_table(results: Results, section: str, step: str = "fit") -> str:
    names = results.names(section)
    peers = _peers_in(results, names, step)
    details = {"Rows x columns": "shape", "Trees": "n_trees"}
    if step == "fit":
        details |= {"Training error": "error", "Peak bytes a cell": "bytes_a_cell"}
    details = {
        title: key
        for title, key in details.items()
        if any(key in results.get(name, "fasttree") for name in names)
    }
    rows = [
        [
            f"`{name}`",
            *(_detail(results.get(name, "fasttree").get(key)) for key in details.values()),
            *(cell(results, name, peer, step) for peer in peers),
        ]
        for name in names
        if step == "fit" or any(cell(results, name, peer, step) for peer in peers)
    ]
    has_mean = section in FOREST_SECTIONS or (section in SUMMARY_SECTIONS and step == "fit")
    if has_mean and any(means := _means(results, section, peers, step)):
        rows.append(["Geometric mean", *[""] * len(details), *means])
    return _table(["Workload", *details, *(results.peers[peer]["title"] for peer in peers)], rows)


def _detail(value: object) -> str:
    if isinstance(value, list | tuple):
        return " x ".join(f"{length:,}" for length in value)
    if isinstance(value, int):
        return str(value)
    return "" if value is None else f"{value:.4f}"


def _costs_table(results: Results) -> str:
    """Each forest's held-out score and memory."""
    peers = [peer for peer in ("fasttree", "scikit-learn") if peer in results.peers]
    rows = []
    for name in targets.forest_names(results):
        found = [results.get(name, peer) for peer in peers]
        scores = [
            f"{fmean(each['scores']):.4f} ± {stdev(each['scores']):.4f}" if "scores" in each else ""
            for each in found
        ]
        sizes = [
            " / ".join(number(size / 1e6) for size in each.get("memory", {}).values())
            for each in found
        ]
        rows.append([f"`{name}`", *scores, *sizes])
    titles = (f"{what}, {peer}" for what in ("Score", "MB") for peer in peers)
    return _table(["Workload", *titles], rows)


def _lookahead_table(tables: Mapping[str, Mapping[str, Any]]) -> str:
    accuracies = {"Greedy": "greedy", "Lookahead": "lookahead", "Optimal": "optimal"}
    times = {"Time": "seconds", "The peer's time": "peer_seconds"}
    rows = [
        [
            f"`{name}`",
            *(_detail(found.get(key)) for key in accuracies.values()),
            *(duration(found[key]) if key in found else "" for key in times.values()),
        ]
        for name, found in tables.items()
    ]
    return _table(["Table", *accuracies, *times], rows)


def _dask_table(fits: Mapping[str, Mapping[str, Any]]) -> str:
    counts = {"Rounds": "rounds", "Restarts": "restarts"}
    sizes = {
        "MB received": "received",
        "MB of client memory": "client_memory",
        "MB of tree": "tree",
    }
    rows = [
        [
            f"`{name}`",
            _detail(fit.get("shape")),
            duration(fit["fit"]) if "fit" in fit else "failed",
            _detail(fit.get("error")),
            *(_detail(fit.get("cluster", {}).get(key)) for key in counts.values()),
            *(
                number(fit["cluster"][key] / 1e6) if "cluster" in fit else ""
                for key in sizes.values()
            ),
        ]
        for name, fit in fits.items()
    ]
    return _table(["Fit", "Rows x columns", "Time", "Training error", *counts, *sizes], rows)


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
    if any(map(results.names, SUMMARY_SECTIONS)):
        yield "## Summary"
        yield summary_table(results)
    yield "## Targets"
    yield targets_table(results)
    yield from targets.faults(results)
    for section, (title, *_) in SECTIONS.items():
        if results.names(section):
            yield f"## {title}"
            yield _times_table(results, section)
        for name in results.names(section):
            for peer, measurement in results.rows[name]["peers"].items():
                if "choice" in measurement:
                    yield f"On `{name}`, {peer} chose {measurement['choice']}."
    if results.names("headline"):
        for step, rows in ("predict", "all training rows"), ("predict_one", "one row"):
            yield f"## Predicting {rows}"
            yield _times_table(results, "headline", step)
    for section in filter(results.names, FOREST_SECTIONS):
        for step, rows in ("predict", "many rows"), ("predict_one", "one row"):
            if _peers_in(results, results.names(section), step):
                yield f"## {SECTIONS[section].title}: predicting {rows}"
                yield _times_table(results, section, step)
    if targets.forest_names(results):
        yield "## Forests: held-out scores and memory"
        yield COSTS_LEGEND
        yield _costs_table(results)
    for part, title in LOOKAHEAD_PARTS.items():
        if results.lookahead.get(part):
            yield f"## Lookahead trees: {title}"
            yield _lookahead_table(results.lookahead[part])
    if results.dask:
        yield "## Dask tables"
        yield _dask_table(results.dask)


def chart(results: Results) -> Picture:
    """One panel of bars for each headline fit."""
    names = results.names("headline")
    peers = _peers_in(results, names)
    picture = Picture(figsize=(2 + 2.6 * len(names), 1.2 + 0.32 * len(peers)), layout="constrained")
    panels = picture.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for panel, name in zip(panels, names, strict=True):
        seconds = [results.seconds(name, peer) or 0 for peer in peers]
        colours = ["#1f77b4" if peer.startswith("fasttree") else "#b0b7bf" for peer in peers]
        bars = panel.barh([results.peers[peer]["title"] for peer in peers], seconds, color=colours)
        labels = [cell(results, name, peer).split(" (")[0] for peer in peers]
        panel.bar_label(bars, labels, padding=3, fontsize=9)
        panel.set_title(name.replace("-", ", ", 1).replace("-", " "), fontsize=10, loc="left")
        panel.margins(x=0.45)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    shape = _detail(results.get(names[0], "fasttree").get("shape"))
    picture.suptitle(f"Time to fit {shape}, on one thread unless stated", fontweight="bold")
    picture.supxlabel(f"{results.machine}, {results.vectors}", fontsize=8, color="dimgray")
    return picture


def write(results: Results, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.md").write_text("\n\n".join(_blocks(results)) + "\n", encoding="utf-8")
    if results.names("headline"):
        chart(results).savefig(folder / "headline.png", dpi=110)
