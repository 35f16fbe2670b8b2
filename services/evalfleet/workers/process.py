"""A worker in a process of its own, watched from the thread that feeds it."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable

import psutil

from evalfleet.processes.memory import new_descriptor
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.heartbeat import PREPARING
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Rejection, Report, kind_of, timed_out
from evalfleet.workers.heartbeat import BYTES, SharedHeartbeat
from evalfleet.workers.worker import Abandoned, WorkerConfig, WorkerLost

log = logging.getLogger(__name__)

TICK = 0.05
FROZEN_SECONDS = 3.0
STOP_SECONDS = 1.0  # To give up a batch, or to close its environments, before it is killed.
START_TRIES = 8
PREPARE_SECONDS = 120.0  # To import and to compile, however short the stall time-out is.

# One thread a worker: the workers fit the quota, and no result depends on a thread count.
_ONE_THREAD = dict.fromkeys(
    (f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")), "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}


class ProcessWorker:
    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._child: _Child | None = None
        self.restarts: Counter[str] = Counter()

    def start(self) -> None:
        self._ready_child(lambda: True)

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report | Rejection:
        child = self._ready_child(wanted)
        try:
            reply = child.run(batch, wanted)
        except (WorkerLost, Abandoned) as why:
            self._replace(child, kind_of(why.cause) if isinstance(why, WorkerLost) else "cancelled")
            raise
        if child.is_over_budget():
            log.info(
                "recycling a worker that outgrew its memory budget", extra={"env": batch.setup.env}
            )
            self._replace(child, "memory")
        if not isinstance(reply, Report | Rejection):
            raise Abandoned
        return reply

    def close(self) -> None:
        if self._child:
            self._child.end(patience=STOP_SECONDS)
            self._child = None

    def _replace(self, child: "_Child", kind: str = "crash") -> None:
        self.restarts[kind] += 1
        child.end(patience=0)
        self._child = None

    def _ready_child(self, wanted: Callable[[], bool]) -> "_Child":
        if self._child and self._child.exit_status() is not None:
            self._replace(self._child)
        tries = 0
        while self._child is None:
            child = self._child = _Child(self._config)
            try:
                if refusal := child.ask(self._config, wanted, None):
                    raise ConfigurationError(str(refusal))
            except WorkerLost as lost:
                self._replace(child)
                if (tries := tries + 1) == START_TRIES:
                    raise ConfigurationError(f"no worker could start: {lost.cause}") from None
            except BaseException:
                self._replace(child)
                raise
        return self._child


class _Child:
    """One process, from its start to its end. It is spawned, since forking gRPC is unsafe."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        ours, theirs = socket.socketpair()
        shared = new_descriptor(BYTES)
        self._heartbeat = SharedHeartbeat(shared)
        ours.settimeout(TICK)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # A batch goes in one piece.
        self._pipe = Pipe(ours, self._check)
        arguments = map(str, (os.getpid(), theirs.fileno(), shared))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "evalfleet.workers.child", *arguments],
                env=child_environment(),
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), shared, *self._config.device_sockets),
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        finally:
            theirs.close()
            os.close(shared)
        self._usage = psutil.Process(self._process.pid)
        self._measured = 0.0
        self._setup: Setup | None = None

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> object:
        """The child is sent the batch's fields, less a setup that is the same as the last."""
        fields = vars(batch).copy()
        if batch.setup == self._setup:
            del fields["setup"]
        self._setup = batch.setup
        return self.ask(fields, wanted, batch.setup.episode_timeout)

    def ask(self, message: object, wanted: Callable[[], bool], timeout: float | None) -> object:
        self._wanted, self._episode_timeout = wanted, timeout
        self._beats = self._heartbeat.beats
        self._stalled = self._frozen = self._unwanted = 0.0
        self._heartbeat.clear()
        try:
            self._pipe.send(message)
            reply = self._pipe.receive()
        except (EOFError, OSError, psutil.Error):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            raise self._lost(self.exit_status() or "the worker closed its pipe") from None
        if isinstance(reply, WorkerLost):
            raise reply
        return reply

    def exit_status(self) -> str | None:
        if (code := self._process.poll()) is None:
            return None
        if code >= 0:
            return f"the worker exited with status {code}"
        names = {int(number): number.name for number in signal.Signals}
        return f"the worker was killed by signal {names.get(-code, -code)}"

    def is_over_budget(self) -> bool:
        if (now := time.monotonic()) - self._measured < TICK / 2:
            return False
        self._measured = now
        with contextlib.suppress(psutil.Error):
            return bool(self._usage.memory_info().rss > self._config.memory)
        return False

    def end(self, patience: float) -> None:
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # A simulator's own children go too.
        self._process.wait()
        self._heartbeat.close()

    def _check(self) -> None:
        """Time is counted in ticks, so a pause of this process is not held against the child."""
        if status := self.exit_status():
            raise self._lost(status)
        if not self._wanted():
            self._heartbeat.ask_to_stop()
            self._unwanted += TICK
            if self._unwanted > STOP_SECONDS:
                raise Abandoned
        if self.is_over_budget():
            budget = self._config.memory // 2**20
            raise self._lost(f"the worker outgrew its memory budget of {budget} MiB")
        if self._beats != (beats := self._heartbeat.beats):
            self._beats, self._stalled, self._frozen = beats, 0.0, 0.0
        elif self._usage.status() == psutil.STATUS_STOPPED:
            self._frozen += TICK
            if self._frozen > FROZEN_SECONDS:
                raise self._lost("the worker was stopped by a signal")
        else:
            self._stalled += TICK
            self._check_stall()

    def _check_stall(self) -> None:
        if self._episode_timeout and self._heartbeat.timed:
            if self._stalled > self._episode_timeout:
                raise self._lost(timed_out(self._episode_timeout), final=True)
            return
        limit = self._config.stall_timeout
        if self._heartbeat.episode == PREPARING:
            limit = max(limit, PREPARE_SECONDS)
        if self._stalled > limit:
            raise self._lost(f"the worker hung: no step in {limit:g} s")

    def _lost(self, cause: str, final: bool = False) -> WorkerLost:
        return WorkerLost(cause, self._heartbeat.episode, final)


def child_environment() -> dict[str, str]:
    """The parent's import path, and none of the service's secrets."""
    secret = ("EVALFLEET_REDIS", "EVALFLEET_TOKEN", "EVALFLEET_CLIENT_", "EVALFLEET_EVALUATOR_")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(secret)}
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return inherited | _ONE_THREAD | {"PYTHONPATH": path}
