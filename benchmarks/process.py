"""Starts a contestant's process, gives it turns and stops it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import cache
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from benchmarks.policies.layout import Array
from benchmarks.records import Call
from benchmarks.roster import Contestant
from benchmarks.workloads import Workload

ROOT = Path(__file__).resolve().parent.parent
PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
LOOPBACK_ONLY = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
REPLY_SECONDS = 600
STOP_SECONDS = 30


class SkippedError(Exception):
    """The contestant cannot run here."""


class FailedError(Exception):
    """The contestant crashed or hung."""


class ContestantProcess:
    """One contestant on one workload. What it prints goes to `log`."""

    def __init__(self, contestant: Contestant, workload: Workload, log: Path) -> None:
        command = _command(contestant)
        self._log = log
        self._pipe, theirs = Pipe()
        with theirs, log.open("w") as output:
            self._process = subprocess.Popen(
                [*command, str(theirs.fileno())],
                cwd=ROOT,
                env={**os.environ, **contestant.environ},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                # A group of its own, so that `stop` reaches its workers and nothing else.
                start_new_session=True,
            )
        self._greeting = (contestant, workload)

    def start(self) -> dict[str, str]:
        """Wait until the contestant is ready, and return its packages' versions."""
        reply: dict[str, str] | str = self._ask(self._greeting)
        if isinstance(reply, str):
            raise SkippedError(reply)
        return reply

    def time(self, jobs: list[tuple[Array, int]]) -> list[Call]:
        """Time a call for each pair of weights and seed in turn, while the turn lasts."""
        calls: list[Call] = self._ask(jobs)
        return calls

    def stop(self) -> None:
        if self._pipe.closed:
            return
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                self._pipe.send([])
                self._process.wait(STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._pipe.close()

    def _ask(self, message: object) -> Any:
        with suppress(EOFError, OSError):
            self._pipe.send(message)
            for _ in range(REPLY_SECONDS):
                # Forked workers may hold the socket open after a crash, so it is no sign of life.
                exited = self._process.poll() is not None
                if self._pipe.poll(1):
                    return self._pipe.recv()
                if exited:
                    break
        raise FailedError(f"crashed or hung; see logs/{self._log.name}")


def _command(contestant: Contestant) -> list[str]:
    if contestant.in_peers_venv and not PEERS_PYTHON.exists():
        raise SkippedError("no .venv-peers; `make bench` creates it")
    if contestant.isolated and not _can_isolate():
        raise SkippedError("cannot make a loopback-only network namespace (`unshare -rn`, `ip`)")
    python = str(PEERS_PYTHON) if contestant.in_peers_venv else sys.executable
    return [*(LOOPBACK_ONLY if contestant.isolated else ()), python, "-m", "benchmarks.child"]


@cache
def _can_isolate() -> bool:
    try:
        subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    return True
