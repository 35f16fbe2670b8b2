"""Ends the processes that a worker's simulator has started, however the worker ends.

They are found by the worker's process group, and by a variable that they inherit from it, which
also finds those that have left the group.
"""

import contextlib
import os
import signal
import sys
import threading
import time

import psutil

MARK = "EVALFLEET_WORKER"
REAP_SECONDS = 1.0

_guard_pipes: list[int] = []  # A forked simulator must not hold them open.


def end(group: int, mark: str) -> None:
    """Call it once the worker itself has been waited for."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
    for pid in [-group, *_kill_marked(mark)]:
        with contextlib.suppress(ChildProcessError):  # They are ours only if this is process 1.
            while True:
                os.waitpid(pid, 0)


def end_with_this_process() -> None:
    """For a worker whose parent is killed too. A shell waits for the worker's pipe to close."""
    theirs, ours = os.pipe()
    script = f'read _; exec "$0" -P -m {__name__} >/dev/null 2>&1'
    as_input = [(os.POSIX_SPAWN_DUP2, theirs, 0)]
    os.posix_spawn(
        "/bin/sh", ["sh", "-c", script, sys.executable], os.environ, file_actions=as_input
    )
    os.close(theirs)
    _guard_pipes.append(ours)
    os.register_at_fork(after_in_child=_close_guard_pipes)


def reap_orphans_if_init() -> None:
    """Process 1 of a container inherits every orphan, which stays a zombie until it is reaped."""
    if os.getpid() == 1:
        threading.Thread(target=_reap_for_ever, name="reaper", daemon=True).start()


def _close_guard_pipes() -> None:
    while _guard_pipes:
        os.close(_guard_pipes.pop())


def _reap_for_ever() -> None:
    """A child of our own gets one round in which its owner can read its status."""
    before: set[int] = set()
    while True:
        time.sleep(REAP_SECONDS)
        processes = (one.info for one in psutil.process_iter(["pid", "ppid", "status"]))
        zombies = {p["pid"] for p in processes if (p["ppid"], p["status"]) == (1, "zombie")}
        for pid in zombies & before:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        before = zombies


def _kill_marked(mark: str) -> list[int]:
    """It looks again until it finds no more, since one may just have started another."""
    killed: list[int] = []
    while found := [pid for pid in psutil.pids() if pid not in killed and _is_marked(pid, mark)]:
        for pid in found:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        killed += found
    return killed


def _is_marked(pid: int, mark: str) -> bool:
    try:
        return pid != os.getpid() and psutil.Process(pid).environ().get(MARK) == mark
    except (psutil.Error, OSError):
        return False


if __name__ == "__main__":
    _kill_marked(os.environ[MARK])
    os.killpg(0, signal.SIGKILL)
