"""The measurements of one run, and their JSON file."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, NotRequired, Self, TypedDict

from benchmarks.measure import Measurement, proc_bytes, proc_field
from benchmarks.peers import Peer
from benchmarks.workloads import Workload

FILE_NAME = "results.json"
# Equally good splits can lead to slightly different errors further down a tree of limited size.
ERROR_TOLERANCE = 1e-3


class Row(TypedDict):
    section: str
    floor: float | None
    reference: str
    peers: dict[str, Measurement]


class Figure(NamedTuple):
    value: float
    or_more: bool = False  # a peer ran out of time


class PeerNote(TypedDict):
    title: str
    version: str | None
    exact: bool


class Accuracies(TypedDict):
    """Of the trees on one table of the lookahead benchmark, with the seconds that they took."""

    greedy: float
    lookahead: float
    optimal: NotRequired[float]
    seconds: NotRequired[float]
    peer_seconds: NotRequired[float]


# Its parts are "whole", "samples", "held_out" and "large". Each has an entry for each table.
Findings = dict[str, dict[str, Accuracies]]


def this_machine() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    memory = proc_bytes("meminfo", "MemTotal") / 2**30
    return (
        f"{processor}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


@dataclass
class Results:
    machine: str
    vectors: str  # the instruction set that fasttree used
    shrink: int
    section_sizes: dict[str, int]  # the workloads in each section, timed or not
    peers: dict[str, PeerNote] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    lookahead: Findings = field(default_factory=dict)
    dask: dict[str, Measurement] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / FILE_NAME).read_text(encoding="utf-8")))

    def save(self, folder: Path) -> None:
        path = folder / FILE_NAME
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        draft.replace(path)

    def introduce(self, peer: Peer) -> None:
        self.peers[peer.name] = PeerNote(title=peer.title, version=peer.version(), exact=peer.exact)

    def record(self, workload: Workload, peer: Peer, measurement: Measurement) -> None:
        row = Row(
            section=workload.section, floor=workload.floor, reference=workload.reference, peers={}
        )
        self.rows.setdefault(workload.name, row)["peers"][peer.name] = measurement

    def title(self, peer: str) -> str:
        return self.peers[peer]["title"] if peer in self.peers else peer

    def names(self, *sections: str) -> list[str]:
        return [name for name, row in self.rows.items() if row["section"] in sections]

    def get(self, name: str, peer: str = "fasttree") -> Measurement:
        return self.rows[name]["peers"].get(peer, {}) if name in self.rows else {}

    def seconds(self, name: str, peer: str, step: str = "fit") -> float | None:
        seconds = self.get(name, peer).get(step)
        return seconds if isinstance(seconds, int | float) else None

    def ratio(
        self, name: str, slow: str, fast: str = "fasttree", step: str = "fit"
    ) -> Figure | None:
        """How many times longer `slow` took than `fast`, if that is known."""
        longer, shorter = self.seconds(name, slow, step), self.seconds(name, fast, step)
        if longer is None or shorter is None or "timed_out" in self.get(name, fast):
            return None
        return Figure(longer / shorter, "timed_out" in self.get(name, slow))

    def mean_ratio(
        self, section: str, slow: str, fast: str = "fasttree", step: str = "fit"
    ) -> Figure | None:
        """The geometric mean of `ratio`, if it is known for the whole of a section."""
        ratios = [r for name in self.names(section) if (r := self.ratio(name, slow, fast, step))]
        if len(ratios) != self.section_sizes.get(section):
            return None
        return Figure(geometric_mean(r.value for r in ratios), any(r.or_more for r in ratios))

    def dask_ratio(self, slow: str, fast: str) -> Figure | None:
        longer, shorter = (self.dask.get(name, {}).get("fit") for name in (slow, fast))
        return Figure(longer / shorter) if longer and shorter else None

    def excess_error(self, name: str, peer: str) -> float:
        """How far fasttree's training error is above an exact peer's; 0 if close or unknown."""
        ours, theirs = self.get(name).get("error"), self.get(name, peer).get("error")
        if ours is None or theirs is None or not self.peers[peer]["exact"]:
            return 0
        return 0 if abs(ours - theirs) <= ERROR_TOLERANCE else ours - theirs
