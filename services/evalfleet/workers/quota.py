"""How much of the machine this process may use: its container's share, not the node's."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cores(root: Path = Path("/")) -> int:
    """Whole cores within the CPU quota and the affinity mask, and at least one."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    limits = [len(allowed) if allowed else os.cpu_count() or 1]
    for group in _groups(root, "cpu"):
        words = _words(group / "cpu.max") or (
            _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            limits.append(int(words[0]) // int(words[1]))
    return max(min(limits), 1)


def memory(root: Path = Path("/")) -> int:
    """Bytes within the memory limit and the machine's own memory."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _groups(root, "memory"):
        words = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        limits += [int(word) for word in words if word.isdigit()]
    return min(limits)


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's control group and its ancestors, in cgroup v2 and v1."""
    mount = root / "sys/fs/cgroup"
    yield from (mount, mount / controller)
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path.startswith("/") and (not controllers or controller in controllers.split(",")):
            own = PurePosixPath(path).relative_to("/")
            base = mount / controller if controllers else mount
            yield from (base / group for group in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
