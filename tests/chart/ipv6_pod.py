"""Starts a scheduler in a network namespace that has only ::1, and calls it as Kubernetes would.

Usage: python -m tests.chart.ipv6_pod FOLDER LISTEN METRICS
"""

import contextlib
import sys
import urllib.request
from pathlib import Path

import evalfleet as ef
from evalfleet.cli.up import redis_program
from tests.support.cluster import Process, evalfleet_command


def main(folder, listen, metrics):
    grpc_port, metrics_port = (address.rpartition(":")[2] for address in (listen, metrics))
    flags = "--listen", listen, "--metrics", metrics, "--allow-unauthenticated"
    scheduler = evalfleet_command("scheduler", "--redis=redis://[::1]:6379", *flags)
    processes = [
        Process([redis_program(), "--save", ""], folder / "redis.log", "ready to accept"),
        Process(scheduler, folder / "scheduler.log", "scheduler ready"),
    ]
    with contextlib.ExitStack() as stack:
        for process in processes:
            stack.callback(process.start(wait=False).kill)
            process.wait_until_ready()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"http://[::1]:{metrics_port}/readyz").close()
        with ef.connect(f"[::1]:{grpc_port}", patience=10) as fleet:
            assert not fleet.status().evaluators


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
