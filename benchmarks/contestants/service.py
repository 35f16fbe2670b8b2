"""evalfleet as deployed: client, gRPC, scheduler, Redis, evaluator and workers."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import evalfleet as ef
from benchmarks.contestants import Evaluate
from benchmarks.contestants._fleet import evaluate_on
from benchmarks.workloads import CORES, Workload

STARTUP_SECONDS = 120


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    address = _free_address()
    up = [sys.executable, "-m", "evalfleet", "up", "--listen", address, "--workers", str(CORES)]
    with subprocess.Popen(up) as service:
        try:
            _wait_for_evaluator(service, address)
            with ef.connect(address) as fleet:
                yield evaluate_on(fleet, workload)
        finally:
            service.terminate()


def _free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def _wait_for_evaluator(service: subprocess.Popen[bytes], address: str) -> None:
    deadline = time.monotonic() + STARTUP_SECONDS
    while time.monotonic() < deadline:
        if service.poll() is not None:
            raise RuntimeError(f"`evalfleet up` exited with status {service.returncode}")
        with suppress(ConnectionError, ef.EvalfleetError):
            # A plain connection first, or gRPC's reconnect back-off would count as cold start.
            host, port = address.split(":")
            socket.create_connection((host, int(port))).close()
            with ef.connect(address) as fleet:
                if fleet.status().evaluators:
                    return
        time.sleep(0.05)
    raise TimeoutError(f"no evaluator joined {address} within {STARTUP_SECONDS} s")
