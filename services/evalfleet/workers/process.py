"""A worker's process, watched from the thread that feeds it."""

import contextlib
import math
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

import psutil

from evalfleet.processes import descendants
from evalfleet.processes.memory import new_descriptor
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.heartbeat import PREPARING
from evalfleet.spec.job import Batch
from evalfleet.spec.options import Setup
from evalfleet.spec.report import timed_out
from evalfleet.workers.heartbeat import BYTES, SharedHeartbeat
from evalfleet.workers.stack import Stack
from evalfleet.workers.worker import Abandoned, Activity, WorkerConfig, WorkerLost

TICK = 0.05
FROZEN_SECONDS = 3.0
STALL_SECONDS = 5.0  # With no step for so long, the job's status says where the worker is.
STOP_SECONDS = 1.0  # To give up a batch, or to close its environments, before it is killed.
PREPARE_SECONDS = 120.0  # To import and to compile, however short the stall time-out is.
_PREPARING = Activity(is_preparing=True)
_OWN_FAULTS = signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL
_OWN_SECRETS = "^EVALFLEET_(REDIS|SENTINEL|BLOBS|TENANTS|TOKEN|CLIENT_|EVALUATOR_)"

# One thread a worker: the workers fit the quota, and no result depends on a thread count.
_ONE_THREAD = dict.fromkeys(
    (f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")), "1"
) | {"VECLIB_MAXIMUM_THREADS": "1"}


class Child:
    """One process, from its start to its end. It is spawned, since forking gRPC is unsafe."""

    def __init__(
        self,
        config: WorkerConfig,
        has_modules: bool,
        on_measure: Callable[[int], None],
    ) -> None:
        folder = tempfile.mkdtemp(prefix="evalfleet-modules-") if has_modules else ""
        self._config, self._on_measure = replace(config, folder=folder), on_measure
        self._stack, self._mark = Stack(), secrets.token_hex(16)
        self.software, self.activity = "", _PREPARING
        self.tenants: set[str] = set()  # Whose batches it has seen
        ours, theirs = socket.socketpair()
        shared = new_descriptor(BYTES)
        self._heartbeat = SharedHeartbeat(shared)
        ours.settimeout(TICK)
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**20)  # A batch goes in one piece.
        self._pipe = Pipe(ours, self._check)
        arguments = map(str, (os.getpid(), theirs.fileno(), shared, self._stack.descriptor))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "evalfleet.workers.child", *arguments],
                env=child_environment(config) | {descendants.MARK: self._mark},
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), shared, self._stack.descriptor, *config.device_sockets),
                start_new_session=True,  # Ctrl-C is for the parent to handle.
            )
        finally:
            theirs.close()
            os.close(shared)
        self._usage = psutil.Process(self._process.pid)
        self._measured = 0.0
        self._setup: Setup | None = None

    def start(self, wanted: Callable[[], bool]) -> None:
        """Raises ConfigurationError if it cannot work."""
        if isinstance(reply := self._ask(self._config, wanted, None), ConfigurationError):
            raise reply
        self.software = str(reply)

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> object:
        """The child is sent the batch's fields, less a setup that is the same as the last."""
        fields = vars(batch).copy()
        if batch.setup is self._setup or batch.setup == self._setup:
            del fields["setup"]
        self._is_new, self._setup = self._setup is None, batch.setup
        self._seeds = batch.seeds
        return self._ask(fields, wanted, batch.setup.episode_timeout)

    def _ask(self, message: object, wanted: Callable[[], bool], timeout: float | None) -> object:
        self._wanted, self._episode_timeout = wanted, timeout
        self._beats = self._heartbeat.beats
        self._stalled = self._frozen = self._unwanted = 0.0
        self._heartbeat.clear()
        self.activity = _PREPARING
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
        self._on_measure(resident := self.resident())
        return resident > self._config.memory

    def resident(self) -> int:
        with contextlib.suppress(psutil.Error):
            return int(self._usage.memory_info().rss)
        return 0

    def end(self, patience: float) -> None:
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        self._process.wait()
        descendants.end(self._process.pid, self._mark)
        self._heartbeat.close()
        self._stack.close()
        if self._config.folder:
            shutil.rmtree(self._config.folder, ignore_errors=True)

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
        self.activity = Activity(self._heartbeat.episode == PREPARING, self._stall())

    def _stall(self) -> str:
        episode = self._heartbeat.episode
        least = 6 * STALL_SECONDS if episode == PREPARING else STALL_SECONDS
        if self._stalled < least:
            return ""
        seconds = least * 2 ** int(math.log2(self._stalled / least))  # Each change is logged.
        if episode == PREPARING:
            return f"a worker has spent over {seconds:g} s on importing, building or compiling"
        where = f" of the episode with seed {self._seeds[episode]}" if episode >= 0 else ""
        limit = (self._heartbeat.timed and self._episode_timeout) or self._config.stall_timeout
        return (
            f"a worker has been in one step{where} for over {seconds:g} s, "
            f"and is replaced at {limit:g} s"
        )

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
        episode, has_code = self._heartbeat.episode, self._setup and self._setup.code
        if has_code and self._process.poll() is None:
            self._stack.ask(self._process.pid)
        elif has_code and self._is_new and episode == 0:  # Nothing ran before it to be blamed.
            final = self._process.returncode >= 0 or -self._process.returncode in _OWN_FAULTS
        return WorkerLost(cause, episode, final, self._stack.read())


def child_environment(config: WorkerConfig) -> dict[str, str]:
    """The parent's import path, and none of the service's secrets."""
    secret = re.compile("|".join(filter(None, [_OWN_SECRETS, config.withheld])))
    inherited = {name: value for name, value in os.environ.items() if not secret.search(name)}
    path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
    return inherited | _ONE_THREAD | {"PYTHONPATH": path}
