"""Flags that several commands share. Each also reads its EVALFLEET_* variable."""

import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from evalfleet.client.fleet import DEFAULT_ADDRESS
from evalfleet.spec import checks, limits

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Command], Command]

FILE = click.Path(exists=True, dir_okay=False)


class _Names(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        return rv.replace(",", " ").split()


class _Tokens(click.types.StringParamType):
    def split_envvar_value(self, rv: str) -> list[str]:
        """A token may hold a comma. A blank one is kept, so that it is refused."""
        return rv.split() or [rv]


class _Bytes(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not re.fullmatch(checks.SIZE, str(value)):
            self.fail(f"expected a size such as 500MB or 2GiB, got {value!r}", param, ctx)
        return int(checks.size("size", str(value)))


class Seconds(click.FloatRange):
    name = "seconds"

    def __init__(self, least: float) -> None:
        super().__init__(least, limits.SECONDS)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(seconds := super().convert(value, param, ctx)):
            self.fail(f"expected seconds, got {value!r}", param, ctx)
        return seconds

    def _describe_range(self) -> str:
        return f"x>={self.min:g}"


def pools(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(checks.name("--pool", name) for name in names))


def _findable(_: click.Context, __: click.Parameter, modules: tuple[str, ...]) -> tuple[str, ...]:
    """Look for them in the current folder too, as `python -m` would."""
    if modules:
        sys.path.append(os.getcwd())
    return modules


def variable_of(flag: str) -> str:
    return "EVALFLEET_" + flag.removeprefix("--").replace("-", "_").upper()


def option(flag: str, help: str, **settings: Any) -> Decorator[Any]:
    if settings.get("multiple"):
        settings.setdefault("type", _Names())
    return click.option(flag, help=help, envvar=variable_of(flag), show_envvar=True, **settings)


def tokens(flag: str, holders: str) -> Decorator[Any]:
    return option(
        flag, f"A token that {holders} may send. Repeatable.", multiple=True, type=_Tokens()
    )


def authorities(flag: str, help: str) -> Decorator[Any]:
    return option(flag, f"{help} Repeatable.", multiple=True, type=FILE)


def together(*decorators: Decorator[Any]) -> Decorator[Any]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


redis = option(
    "--redis",
    "redis://, rediss://, unix:// or redis+sentinel://HOST:PORT,HOST:PORT/NAME, with any password.",
    metavar="URL",
    required=True,
)
blobs = option(
    "--blobs",
    "Keep weights and large results in s3://BUCKET/PREFIX or a shared folder, and not in Redis.",
    metavar="URL",
)
log_level = option(
    "--log-level",
    "The least severe lines to log.",
    type=click.Choice(["debug", "info", "warning", "error"]),
    default="info",
)
listen = option("--listen", "Where to serve gRPC.", metavar="HOST:PORT", default=DEFAULT_ADDRESS)
metrics = option("--metrics", "Where to serve /metrics, /healthz and /readyz.", metavar="HOST:PORT")
device = option(
    "--device", "Where policies run: cpu, cuda, or cuda:N,M for some GPUs.", default="cpu"
)
client_token = tokens("--client-token", "clients")
tenants = option(
    "--tenants",
    "A JSON file of teams with their tokens, weights and quotas. Edits need no restart.",
    type=FILE,
)
allow_unauthenticated = option(
    "--allow-unauthenticated", "Listen beyond loopback with no tokens.", is_flag=True
)
allow_env_kwarg = option(
    "--allow-env-kwarg",
    "An environment argument in which clients may name files. Repeatable.",
    metavar="NAME",
    multiple=True,
)
allow_code = option(
    "--allow-code",
    "Run the policies, environments and modules that clients send. It is no sandbox.",
    is_flag=True,
)
worker_count = option(
    "--workers", "Worker processes.  [default: the CPU quota]", type=click.IntRange(1, 1024)
)
env_module = option(
    "--env-module",
    "A module that registers environments. Repeatable.",
    metavar="MODULE",
    multiple=True,
    callback=_findable,
)
worker_limits = together(
    option(
        "--worker-memory",
        "Replace a worker that outgrows this.  [default: its share of the memory limit]",
        type=_Bytes(),
    ),
    option(
        "--stall-timeout",
        "Replace a worker that makes no step for this long.  [default: 300]",
        type=Seconds(0.1),
    ),
)
client_tls = together(
    option("--tls", "Use TLS. Any of the three files turns it on.", is_flag=True),
    authorities("--tls-ca", "The authority that signed the scheduler's certificate."),
    option("--tls-cert", "This side's certificate, for mutual TLS.", type=FILE),
    option("--tls-key", "The certificate's private key.", type=FILE),
)
connection = together(
    option("--connect", "The scheduler.", metavar="HOST:PORT", default=DEFAULT_ADDRESS),
    option("--token", "The client token."),
    client_tls,
)
