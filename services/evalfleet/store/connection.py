"""Talks to Redis, and turns its failures into evalfleet's errors."""

import functools
import hashlib
import itertools
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any

import redis

from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    FleetFullError,
    UnavailableError,
)
from evalfleet.store.sockets import Argument, Command, Sockets, parse_info

log = logging.getLogger(__name__)

_DENIED = re.compile(r"ACL failure in script|The user executing the script")


class Connection:
    """Raises ConfigurationError for a malformed URL.

    Attributes:
        address: The URL without its secrets, fit for logs.
        make_room: Called when Redis is full, after which the commands are sent again. It frees
            some memory, or raises FleetFullError.
    """

    def __init__(self, url: str) -> None:
        try:
            self.address = _without_secrets(url)
            self._sockets = Sockets(url)
        except (ValueError, TypeError, redis.RedisError):
            # The library's message may quote the password.
            raise ConfigurationError(
                "redis: expected a URL such as redis://:PASSWORD@HOST:6379/0, rediss://..., "
                "unix:///PATH or redis+sentinel://HOST:26379,HOST:26379/NAME, with special "
                "characters percent-encoded"
            ) from None
        self.make_room: Callable[[], None] = _refuse
        self._known_scripts: set[str] = set()

    def command(self, *words: Argument) -> Any:
        return self.commands([words])[0]

    def commands(self, lines: Iterable[Command]) -> list[Any]:
        """Several commands in one round trip."""
        lines = list(lines)
        while True:
            try:
                return self._sockets.exchange(lines) if lines else []
            except redis.RedisError as error:
                if not isinstance(error, redis.OutOfMemoryError) and "OOM command" not in str(
                    error
                ):
                    raise self._translated(error) from None
            self.make_room()

    def script(
        self,
        name: str,
        keys: Sequence[str],
        *arguments: Argument,
        before: Sequence[Command] = (),
        after: Sequence[Command] = (),
    ) -> Any:
        """The script's reply. The commands around it share its round trip, and may be repeated."""
        source, sha = _script(name)
        call = ("EVALSHA", sha) if name in self._known_scripts else ("EVAL", source)
        try:
            replies = self.commands([*before, (*call, len(keys), *keys, *arguments), *after])
        except redis.exceptions.NoScriptError:  # Redis forgets its scripts when it restarts.
            self._known_scripts.clear()
            return self.script(name, keys, *arguments, before=before, after=after)
        self._known_scripts.add(name)
        return replies[len(before)]

    def messages(self, channel: str, stopping: threading.Event) -> Iterator[bytes]:
        """A channel's messages. Raises UnavailableError if the primary may have moved."""
        generation = self._sockets.generation
        try:
            connection = self._sockets.new()
            try:
                connection.send_command("SUBSCRIBE", channel)
                while not stopping.is_set():
                    if generation != self._sockets.generation:
                        raise redis.ConnectionError("its other connections were given up")
                    if connection.can_read(0.5):
                        kind, _, message = connection.read_response()
                        if kind == b"message":
                            yield message
            finally:
                connection.disconnect()
        except redis.RedisError as error:
            raise self._translated(error) from None

    def check(self) -> None:
        """Raises ConfigurationError if this Redis won't do."""
        try:
            info = self.info()
        except redis.ResponseError as error:  # Such as for a database that it does not have.
            raise ConfigurationError(f"redis: {self.address} answered: {error}") from None
        version, mode = info["redis_version"], info.get("redis_mode") or info.get("server_mode")
        if mode == "sentinel":
            raise ConfigurationError(
                f"redis: expected Redis at {self.address}, got a Sentinel. Name it as "
                "redis+sentinel://HOST:PORT/NAME, where NAME is what it calls the primary"
            )
        if int(version.split(".")[0]) < 7 or info.get("cluster_enabled") == "1":
            raise ConfigurationError(
                "redis: expected Redis 7.0 or later, or Valkey, not in cluster mode; "
                f"got {version} in {mode} mode"
            )
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            log.warning(f"Redis may evict jobs: its maxmemory-policy is {policy}, not noeviction")

    def memory(self) -> tuple[int, int]:
        """The bytes that Redis uses, and its limit or 0."""
        info = self.info("memory")
        return int(info["used_memory"]), int(info.get("maxmemory", 0))

    def info(self, *sections: str) -> dict[str, str]:
        return parse_info(self.command("INFO", *sections))

    def close(self) -> None:
        self._sockets.close()

    def _translated(self, error: redis.RedisError) -> Exception:
        if isinstance(error, redis.AuthenticationError):
            return AccessDeniedError(f"Redis at {self.address} refused the password")
        if isinstance(error, redis.ConnectionError | redis.TimeoutError):
            return UnavailableError(f"Redis at {self.address} is unavailable: {error}")
        if isinstance(error, redis.exceptions.NoPermissionError) or _DENIED.search(str(error)):
            return AccessDeniedError(f"Redis at {self.address} refused a command: {error}")
        if state := re.search(r"\b(BUSY|MISCONF|NOREPLICAS) .*", str(error)):
            return UnavailableError(f"Redis at {self.address} is unavailable: {state[0]}")
        return error


def wait_for(check: Callable[[], None], stopping: threading.Event) -> bool:
    """Repeat `check` while it raises UnavailableError. Gives False if told to stop first."""
    for attempt in itertools.count():
        try:
            check()
            break
        except UnavailableError as error:
            if attempt % 100 == 0:
                log.warning(f"{str(error).rstrip('.')}. Waiting for it.")
            if stopping.wait(0.1):
                return False
    return True


def _without_secrets(url: str) -> str:
    parts = re.fullmatch(r"([\w+]+)://([^/?#]*)([^?#]*)(.*)", url, re.DOTALL)
    # A later @ means that a password's special character has ended the host's part early.
    if not parts or (parts[1] != "unix" and "@" in parts[3] + parts[4]):
        raise ValueError
    return f"{parts[1]}://{parts[2].rpartition('@')[2]}{parts[3]}"


def _refuse() -> None:
    raise FleetFullError("Redis is out of memory")


@functools.cache
def _script(name: str) -> tuple[str, str]:
    """A script's source, after the common preludes and that of its folder, and its SHA-1."""
    root, (folder, _, _) = files(__package__) / "scripts", name.rpartition("/")
    preludes = [root / "preludes" / f"{one}.lua" for one in ("common", "shares", "accounts")]
    preludes += [root / folder / "prelude.lua"] if folder else []
    body = (root / f"{name}.lua").read_text()
    flags, _, rest = body.partition("\n") if body.startswith("#!") else ("", "", body)
    source = "\n".join([flags, *(prelude.read_text() for prelude in preludes), rest])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
