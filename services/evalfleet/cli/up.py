"""`evalfleet up`: Redis, a scheduler and an evaluator, as children of one command."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from socket import has_dualstack_ipv6
from typing import Any

import click

from evalfleet.cli import lifecycle, options, output
from evalfleet.processes.descendants import reap_orphans_if_init
from evalfleet.processes.parent import die_with
from evalfleet.spec.errors import ConfigurationError, UnavailableError

STOP_SECONDS = 10
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]" if has_dualstack_ipv6() else "127.0.0.1"}


@click.command()
@options.listen
@options.blobs
@options.worker_count
@options.env_module
@options.device
@options.worker_limits
@options.client_token
@options.tenants
@options.allow_unauthenticated
@options.allow_env_kwarg
@options.allow_code
@options.metrics
@options.log_level
def up(listen: str, metrics: str | None, **flags: Any) -> None:
    """Run Redis, a scheduler and an evaluator on this machine, until Ctrl-C.

    Jobs, results and blobs last only as long as the command does.
    """
    from evalfleet.store import Store
    from evalfleet.wire.endpoint import bearer

    # In the children's variable, a token with a space would be two.
    for token in flags["client_token"]:
        bearer("--client-token", token)
    stopping = lifecycle.stop_on_signals()
    reap_orphans_if_init()
    listen, address = _addresses(listen)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="evalfleet-")))
        redis_socket = folder / "redis.sock"
        # Variables, since any user can read a command line.
        settings = _variables(
            **flags,
            listen=listen,
            scheduler=address,
            redis=f"unix://{redis_socket}",
            evaluator_token=secrets.token_hex(16),
            grace=0,
            pool=("cpu",) if flags["device"] == "cpu" else ("gpu", "cpu"),
        )
        children: dict[str, subprocess.Popen[bytes]] = {}

        def start(name: str, command: list[str], ready: Callable[[], bool]) -> None:
            children[name] = stack.enter_context(_child(command, settings))
            _wait(ready, children, stopping)

        def service(name: str) -> list[str]:
            return [sys.executable, "-P", "-m", "evalfleet", name]

        exported = ["--metrics", metrics] if metrics else []
        start("Redis", _redis_command(redis_socket), redis_socket.exists)
        if flags["blobs"]:
            stack.enter_context(_deleting_blobs(f"unix://{redis_socket}", flags["blobs"]))
        # An evaluator shows itself once a scheduler has answered it.
        evaluators = Store(f"unix://{redis_socket}").evaluators
        start("scheduler", [*service("scheduler"), *exported], lambda: True)
        start("evaluator", service("evaluator"), lambda: bool(evaluators.live()))
        if not stopping.is_set():
            output.echo(f'Ready. Connect with evalfleet.connect("{address}"). Ctrl-C stops it.')
        _wait(lambda: False, children, stopping)


def _addresses(listen: str) -> tuple[str, str]:
    """Where to listen, with a free port in place of 0, and where that is from this machine."""
    from evalfleet.metrics.http import listening
    from evalfleet.wire.endpoint import split_address

    host, _ = split_address("--listen", listen)
    with listening("--listen", listen) as probe:
        port = probe.getsockname()[1]
    return f"{host}:{port}", f"{_WILDCARDS.get(host, host)}:{port}"


def _variables(**flags: object) -> dict[str, str]:
    # This command serves plain text and one metrics port, whatever is set for other services.
    ignored = ("EVALFLEET_TLS", "EVALFLEET_METRICS")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ignored)}
    for name, value in flags.items():
        if value not in (None, ()):
            text = " ".join(value) if isinstance(value, tuple) else str(value)
            variables[options.variable_of(name)] = text
    return variables | {lifecycle.PARENT_VARIABLE: str(os.getpid())}


@contextlib.contextmanager
def _deleting_blobs(redis: str, url: str) -> Iterator[None]:
    """Once this Redis is gone, nothing would ever use or delete them."""
    from evalfleet.store import Store

    blobs = Store(redis, url).blobs
    try:
        yield
    finally:
        try:
            blobs.delete_all()
        except UnavailableError as error:
            output.echo(f"The blobs in {url} were not deleted: {error}", err=True)


def _redis_command(redis_socket: Path) -> list[str]:
    place = ["--dir", str(redis_socket.parent), "--unixsocket", str(redis_socket)]
    return [redis_program(), *place, "--port", "0", "--save", "", "--logfile", "redis.log"]


def redis_program() -> str:
    """On the PATH, or in this Python's environment, where conda and `make test` put it."""
    for name in ("redis-server", "valkey-server"):
        if program := shutil.which(name) or shutil.which(name, path=Path(sys.prefix) / "bin"):
            return program
    raise ConfigurationError(
        "redis-server is not on the PATH. Install it with `apt-get install redis-server`, "
        "`brew install redis` or `conda install -c conda-forge redis-server`"
    )


@contextlib.contextmanager
def _child(command: list[str], variables: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, so that Ctrl-C reaches it only in its turn."""
    parent = os.getpid()
    is_redis = command[0] != sys.executable
    process = subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        # The services do this for themselves. Redis starts before gRPC has, so this fork is safe.
        preexec_fn=(lambda: die_with(parent)) if is_redis else None,
    )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _wait(
    ready: Callable[[], bool],
    children: dict[str, subprocess.Popen[bytes]],
    stopping: threading.Event,
) -> None:
    while not stopping.is_set():
        for name, process in children.items():
            if process.poll() is not None:
                raise click.ClickException(f"the {name} ended with status {process.returncode}")
        with contextlib.suppress(UnavailableError):
            if ready():
                return
        stopping.wait(0.1)
