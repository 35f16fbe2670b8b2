"""Workers follow the container's quota, not the node."""

import os

import pytest

from evalfleet.workers import quota

V1, V2 = "4:cpu,cpuacct:/\n3:memory:/\n", "0::/\n"


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Lays out the control groups of a node with 64 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)

    def lay_out(membership, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in {"proc/self/cgroup": membership, **named}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return lay_out


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (V2, {"cpu.max": "200000 100000\n"}, 2),
        (V2, {"cpu.max": "250000 100000\n"}, 2),
        (V2, {"cpu.max": "50000 100000\n"}, 1),
        (V2, {"cpu.max": "max 100000\n"}, 64),
        (V2, {"cpu.max": "12800000 100000\n"}, 64),
        ("0::/pod/box\n", {"pod/cpu.max": "300000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ("", {}, 64),
    ],
)
def test_the_cores_are_those_of_the_quota(node, membership, files, cores):
    assert quota.cores(node(membership, files)) == cores


@pytest.mark.parametrize(
    ("membership", "file"), [(V2, "memory.max"), (V1, "memory/memory.limit_in_bytes")]
)
def test_the_memory_is_that_of_the_limit(node, membership, file):
    assert quota.memory(node(membership, {file: "536870912\n"})) == 2**29
