"""The speeds that evalfleet is meant to reach, and whether a run's entries reached them."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.records import Entry


class Verdict(NamedTuple):
    workload: str
    subject: str
    target: str
    measured: str = ""
    verdict: str = "not measured"


class Target(NamedTuple):
    """The subject is at least `ratio` times as fast as the fastest of the peers."""

    workload: str
    peers: Sequence[str]
    ratio: float
    subject: str = "service"

    def judge(self, entries: Sequence[Entry]) -> Verdict:
        row = self.workload, self.subject, f"{self.ratio:.3g}x {' and '.join(self.peers)}"
        found = _measured(entries, self.workload)
        if not found.keys() >= {self.subject, *self.peers}:
            return Verdict(*row)
        ratio, peer = min((found[self.subject].times_as_fast_as(found[p]), p) for p in self.peers)
        return Verdict(*row, f"{ratio:.3g}x {peer}", "met" if ratio >= self.ratio else "missed")


class Deadline(NamedTuple):
    """The subject's median job takes at most so many seconds."""

    workload: str
    seconds: float
    subject: str

    def judge(self, entries: Sequence[Entry]) -> Verdict:
        row = self.workload, self.subject, f"within {self.seconds:g} s"
        if not (entry := _measured(entries, self.workload).get(self.subject)):
            return Verdict(*row)
        seconds = entry.job_seconds()
        return Verdict(*row, f"{seconds:.2f} s", "met" if seconds <= self.seconds else "missed")


def _measured(entries: Sequence[Entry], workload: str) -> dict[str, Entry]:
    return {e.contestant: e for e in entries if e.workload == workload and e.status == "measured"}


HEADLINE = (
    Target("pendulum", ["gymnax"], 6),
    Target("cartpole", ["gymnax"], 1.5),
    Target("checkpoint", ["gymnax"], 1.5),
    Target("wide", ["gymnax"], 1.5),
    Target("hopper", ["rollout"], 0.85),
    Target("cheetah", ["rollout"], 0.95),
    Target("hopper-v4", ["pool"], 1.6),
    Target("any-env", ["pool"], 1.25),
    # At most 5% longer.
    Target("any-env", ["bare"], 1 / 1.05),
    Target("lander", ["bare"], 1 / 1.05),
    Target("atari", ["envpool_atari"], 1.2),
    # At most one and a half times as long.
    Target("round-trip", ["ray_empty"], 1 / 1.5),
)
TARGETS = (
    *HEADLINE,
    Target("hopper", ["pool", "envpool"], 1.6),
    Target("cheetah", ["pool", "envpool"], 1.6),
    Target("any-env", ["evotorch"], 1.5, subject="service_torch"),
    Target("checkpoint", ["sb3"], 40),
    # At most a tenth longer, on jobs of a second or more: one compiled, and one in Python.
    Target("long", ["local"], 1 / 1.1),
    Target("any-env", ["local"], 1 / 1.1),
    Deadline("start", 3, subject="new_script"),
    Target("options-hopper", ["options:plain"], 0.85, subject="options:info"),
    Target("options-hopper", ["options:plain"], 0.85, subject="options:xml_file"),
    Target("options-pendulum", ["options:plain"], 0.5, subject="options:stint"),
    Target("options-pendulum", ["options:plain"], 0.69, subject="options:moments"),
    Target("options-pendulum", ["options:plain"], 0.1, subject="options:collect"),
    # No slower, with a tenth allowed for noise.
    Target("options-pendulum", ["options:same_statistics"], 0.9, subject="options:new_statistics"),
    Target("own-function", ["own_pool:function"], 1, subject="own:function"),
    Target("own-module", ["own_pool:module"], 1, subject="own:module"),
    Target("own-compiled", ["own:custom"], 50, subject="own:compiled"),
    Target("onnx-mlp", ["local"], 0.9, subject="own:onnx_mlp"),
    Target("onnx-graph", ["own_pool:onnx_graph"], 1, subject="own:onnx_graph"),
)


def headline_contestants(workload: str) -> set[str]:
    """The service, `local()` and the peers of a workload's headline targets, if it has any."""
    peers = {peer for target in HEADLINE if target.workload == workload for peer in target.peers}
    return peers and {"service", "local", *peers}
