"""A real Redis, schedulers and evaluators, as processes on loopback that a test owns."""

import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import psutil
import redis
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

import evalfleet as ef
from evalfleet.cli.up import redis_program
from evalfleet.store import keys
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
ENVS = "tests.support.envs"
HAZARDS = "tests.support.hazards"
# The keys that outlast jobs
ACCOUNTS = {keys.HISTORY, keys.USAGE, f"{keys.USAGE}:minutes", f"{keys.USAGE}:hours"}
DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def clean_environment(**more):
    """This process's variables, less any that would point a service somewhere else."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("EVALFLEET_")}
    # This checkout's source, whichever one the environment has installed.
    return kept | {"PYTHONPATH": os.pathsep.join([str(ROOT / "services"), str(ROOT)])} | more


def evalfleet_command(*arguments):
    return [sys.executable, "-m", "evalfleet", *map(str, arguments)]


class Process:
    """A command that can be killed, frozen and started again. `address` is where it listens."""

    def __init__(self, command, log, ready, address=None, variables=None):
        self.command, self.log, self.address = command, log, address
        self._ready, self._variables = ready, variables or {}
        self.popen = None

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                env=clean_environment(**self._variables),
            )
        return self.wait_until_ready() if wait else self

    def is_ready(self):
        alive = self.popen.poll() is None
        output = self.log.read_bytes()[self._log_start :].decode(errors="replace")
        assert alive, f"{self.command} ended:\n{output}"
        return self._ready in output.lower()

    def wait_until_ready(self):
        eventually(self.is_ready, timeout=120)
        return self

    def is_serving(self):
        """What a scheduler tells a health check."""
        with grpc.insecure_channel(self.address) as channel:
            answer = HealthStub(channel).Check(HealthCheckRequest(), timeout=60)
        return answer.status == answer.SERVING

    def refusal(self):
        """What it said, once it has ended in failure by itself."""
        code, said = self.popen.wait(120), self.log.read_text()
        assert code > 0, said
        assert "Traceback" not in said
        return said

    def events(self):
        """The structured lines of its log."""
        whole_lines = self.log.read_text(errors="replace").split("\n")[:-1]
        return [json.loads(line) for line in whole_lines if line[:2] == '{"']

    def logged(self, message):
        return [event for event in self.events() if message in event["message"]]

    def children(self):
        return psutil.Process(self.popen.pid).children()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def terminate(self, timeout=60):
        self.popen.terminate()
        return self.popen.wait(timeout)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def restart(self, wait=True):
        self.kill()
        return self.start(wait)


class Cluster:
    """Starts Redis at once, with `redis_flags`. Leaving the `with` block kills everything."""

    def __init__(self, folder, *redis_flags):
        self.folder, self.schedulers, self.evaluators = Path(folder), [], []
        self._cleanup = contextlib.ExitStack()
        self._servers = itertools.count()
        self.redis = self.add_redis(*redis_flags)
        self.redis_port = int(self.redis.address.rpartition(":")[2])
        self.redis_url = f"redis://{self.redis.address}"

    def add_redis(self, *flags):
        """Each but the first keeps its files in a folder of its own."""
        number, port = next(self._servers), free_port()
        name = f"redis-{number}" if number else "redis"
        folder = self.folder / name if number else self.folder
        folder.mkdir(exist_ok=True)
        place = ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder)]
        command = [redis_program(), *place, "--save", "", *map(str, flags)]
        return self._start(name, command, "ready to accept connections", f"127.0.0.1:{port}")

    def add_sentinel(self, *settings):
        """`settings` are lines of its file."""
        name, port = f"sentinel-{next(self._servers)}", free_port()
        file = self.folder / f"{name}.conf"
        file.write_text("\n".join(["bind 127.0.0.1", f"port {port}", *settings]))
        command = [redis_program(), str(file), "--sentinel"]
        return self._start(name, command, "+monitor", f"127.0.0.1:{port}")

    def add_scheduler(self, *flags, wait=True, variables=None):
        address = f"127.0.0.1:{free_port()}"
        command = evalfleet_command("scheduler", "--redis", self.redis_url, "--listen", address)
        name = f"scheduler-{len(self.schedulers)}"
        command += map(str, flags)
        self.schedulers.append(
            self._start(name, command, "scheduler ready", address, wait, variables)
        )
        return self.schedulers[-1]

    def add_evaluator(self, *flags, workers=1, wait=True, variables=None):
        """It reports to the schedulers added so far. A later flag overrides an earlier one."""
        schedulers = () if "--scheduler" in flags else ("--scheduler", self.address)
        command = evalfleet_command(
            *("evaluator", "--redis", self.redis_url, *schedulers),
            *("--workers", workers, "--env-module", ENVS, "--env-module", HAZARDS, *flags),
        )
        name = f"evaluator-{len(self.evaluators)}"
        self.evaluators.append(self._start(name, command, "evaluator ready", None, wait, variables))
        return self.evaluators[-1]

    @property
    def address(self):
        return ",".join(scheduler.address for scheduler in self.schedulers)

    def connect(self, **options):
        return self._cleanup.enter_context(ef.connect(self.address, **options))

    def redis_client(self, server=None):
        url = f"redis://{server.address}" if server else self.redis_url
        return self._cleanup.enter_context(redis.Redis.from_url(url, protocol=2))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _start(self, name, command, ready, address=None, wait=True, variables=None):
        process = Process(command, self.folder / f"{name}.log", ready, address, variables)
        process.start(wait=False)
        self._cleanup.callback(process.kill)
        return process.wait_until_ready() if wait else process
