"""The JSON file of measurements, which a partial run updates."""

import json
import os
import platform
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple, Self, TypedDict

from benchmarks.measure import Measurement, proc_bytes, proc_field
from benchmarks.peers import Peer
from benchmarks.workloads import Workload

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


def this_machine() -> str:
    processor = proc_field("cpuinfo", "model name") or platform.machine()
    flags = proc_field("cpuinfo", "flags").split()
    vectors = "".join(f", {flag.upper()}" for flag in ("avx2", "avx512f") if flag in flags)
    memory = proc_bytes("meminfo", "MemTotal") / 2**30
    return (
        f"{processor}{vectors}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


@dataclass
class Results:
    machine: str
    shrink: int
    peers: dict[str, PeerNote] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text(encoding="utf-8")))

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        draft.replace(path)

    def introduce(self, peer: Peer) -> None:
        self.peers[peer.name] = PeerNote(title=peer.title, version=peer.version(), exact=peer.exact)

    def record(self, workload: Workload, peer: Peer, measurement: Measurement) -> None:
        earlier = self.rows[workload.name]["peers"] if workload.name in self.rows else {}
        self.rows[workload.name] = Row(
            section=workload.section,
            floor=workload.floor,
            reference=workload.reference,
            peers=earlier | {peer.name: measurement},
        )

    def arrange(self, workloads: list[Workload]) -> None:
        """Puts the rows in this order, whichever were measured first."""
        self.rows = {
            w.name: self.rows[w.name] for w in workloads if w.name in self.rows
        } | self.rows

    def names(self, section: str) -> list[str]:
        return [name for name, row in self.rows.items() if row["section"] == section]

    def get(self, name: str, peer: str) -> Measurement:
        return self.rows[name]["peers"].get(peer, {}) if name in self.rows else {}

    def seconds(self, name: str, peer: str, step: str = "fit") -> float | None:
        seconds = self.get(name, peer).get(step)
        return seconds if isinstance(seconds, int | float) else None

    def ratio(self, name: str, slow: str, fast: str, step: str = "fit") -> Figure | None:
        """How many times longer `slow` took than `fast`, if that is known."""
        longer, shorter = self.seconds(name, slow, step), self.seconds(name, fast, step)
        if longer is None or shorter is None or "timed_out" in self.get(name, fast):
            return None
        return Figure(longer / shorter, "timed_out" in self.get(name, slow))

    def disagrees(self, name: str, peer: str) -> bool:
        ours, theirs = self.get(name, "fasttree").get("error"), self.get(name, peer).get("error")
        if ours is None or theirs is None or not self.peers[peer]["exact"]:
            return False
        return not abs(ours - theirs) <= ERROR_TOLERANCE
