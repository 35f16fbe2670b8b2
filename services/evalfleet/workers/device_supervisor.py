"""Keeps a process on each device, and replaces one that dies, hangs or is stopped."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import Future

import psutil

from evalfleet.devices import names
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError
from evalfleet.workers.process import FROZEN_SECONDS, PREPARE_SECONDS, TICK, child_environment
from evalfleet.workers.worker import WorkerConfig

log = logging.getLogger(__name__)

START_TRIES = 3
# The libraries read these as they load, and no module that is imported later can undo them.
_SETTINGS = {
    "NVIDIA_TF32_OVERRIDE": "0",  # With TF32, cuBLAS and cuDNN keep only 10 bits of each factor.
    "TORCH_DISABLE_NATIVE_JIT": "1",  # Or some products would be compiled, with a C compiler.
}


class _Ended(Exception):
    """The process is gone, or must go."""


class DeviceSupervisor:
    """Starts the process at once.

    Attributes:
        descriptor: The socket through which workers reach it.
        ready: Gets the number of such devices, or ConfigurationError.
        failure: Set if the process could not be replaced.
        memory: The device's used and total bytes, as last reported.
    """

    def __init__(self, config: WorkerConfig, kind: str, index: int) -> None:
        self.name = f"{kind}:{index}"
        self._config, self._kind, self._index = config, kind, index
        self._outside, self._inside = socket.socketpair(type=socket.SOCK_DGRAM)
        self.descriptor = self._outside.fileno()
        self.ready: Future[int] = Future()
        self.failure: ConfigurationError | None = None
        self.memory = 0, 0
        self.restarts: Counter[str] = Counter()
        self._open = True
        # The process lives only as long as the thread that started it.
        self._thread = threading.Thread(target=self._keep, name="device", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        self._thread.join()
        self._outside.close()
        self._inside.close()

    def _keep(self) -> None:
        self._failed_starts = 0
        while self._open and not self.failure:
            try:
                self._run_process()
            except ConfigurationError as refusal:
                self.failure = refusal
            except (_Ended, OSError) as why:
                if self._failed_starts >= START_TRIES:
                    self.failure = ConfigurationError(f"device: {self.name} cannot be used: {why}")
                elif self._open:
                    self.restarts["device"] += 1
                    details = {"device": self.name, "cause": str(why)}
                    log.warning("replacing a device's process", extra=details)
        if not self.ready.done():
            self.ready.set_exception(self.failure or ConfigurationError("the pool was closed"))

    def _run_process(self) -> None:
        self._failed_starts += 1
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._process = self._spawn(theirs.fileno(), self._inside.fileno())
            ours.settimeout(TICK)
            try:
                self._listen(Pipe(ours, self._check))
            except (EOFError, OSError, psutil.Error):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(5)
                raise _Ended(f"its process ended with status {self._process.returncode}") from None
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                try:
                    self._process.wait(30)
                except subprocess.TimeoutExpired:
                    stuck = f"device: {self.name} is lost: its process is stuck in the driver"
                    raise ConfigurationError(stuck) from None

    def _spawn(self, *descriptors: int) -> subprocess.Popen[bytes]:
        arguments = map(str, (os.getpid(), *descriptors))
        simulate = {"NUMBA_ENABLE_CUDASIM": str(int(self._kind == "simulated"))}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "evalfleet.workers.device_child", *arguments],
            env=child_environment(self._config) | _SETTINGS | simulate,
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )

    def _listen(self, pipe: Pipe) -> None:
        step = max(self._config.stall_timeout, 1.0)
        preparation = max(step, PREPARE_SECONDS)
        self._silent, self._frozen, self._patience = 0.0, 0.0, preparation
        pipe.send((self._kind, self._index, self._config.env_modules))
        if isinstance(greeting := pipe.receive(), ConfigurationError):
            raise greeting
        siblings, self.memory = greeting
        self._failed_starts = 0
        if not self.ready.done():
            self.ready.set_result(siblings)
        while self._open:
            self._silent = self._frozen = 0.0
            self.memory, compile_seconds = pipe.receive()
            self._patience = step if compile_seconds is None else max(preparation, compile_seconds)

    def _check(self) -> None:
        """Time is counted in ticks, so a pause of this process is not held against the child."""
        if not self._open or self._process.poll() is not None:
            raise _Ended(f"its process ended with status {self._process.returncode}")
        self._silent += TICK
        if psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED:
            self._frozen += TICK
        if self._frozen > FROZEN_SECONDS:
            raise _Ended("its process was stopped by a signal")
        if self._silent > self._patience:
            raise _Ended(f"its process hung: no answer in {self._patience:g} s")


def take_devices(config: WorkerConfig) -> list[DeviceSupervisor]:
    """A supervisor for each device that gets a worker, once all are ready."""
    kind, indices = names.parse(config.device)
    if kind == "cpu":
        return []
    supervisors = [DeviceSupervisor(config, kind, indices[0] if indices else 0)]
    try:
        others = (indices or range(supervisors[0].ready.result()))[1 : max(config.count, 1)]
        supervisors += [DeviceSupervisor(config, kind, index) for index in others]
        for supervisor in supervisors:
            supervisor.ready.result()
    except BaseException:
        for supervisor in supervisors:
            supervisor.close()
        raise
    return supervisors
