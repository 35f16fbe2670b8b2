"""Talks to Redis, and turns its failures into evalfleet's errors."""

import functools
import hashlib
import itertools
import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis

from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    FleetFullError,
    UnavailableError,
)
from evalfleet.store.sockets import Argument, Command, Sockets

log = logging.getLogger(__name__)


class Connection:
    """`address` is the URL without its secrets, fit for logs."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme != "unix" and url.count("@") > parts.netloc.count("@"):
                raise ValueError  # A password's special character has ended the host's part early.
            self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            self._sockets = Sockets(url)
        except (ValueError, TypeError, redis.RedisError):
            # The library's message may quote the password.
            raise ConfigurationError(
                "redis: expected a URL such as redis://:PASSWORD@HOST:6379/0, rediss://... or "
                "unix:///PATH, with special characters percent-encoded"
            ) from None
        self._known_scripts: set[str] = set()

    def command(self, *words: Argument) -> Any:
        return self.commands([words])[0]

    def commands(self, lines: Iterable[Command]) -> list[Any]:
        """Several commands in one round trip."""
        try:
            return self._sockets.exchange(lines) if (lines := list(lines)) else []
        except redis.RedisError as error:
            raise self._translated(error) from None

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
        """What is published on a channel, until told to stop."""
        connection = self._sockets.new()
        try:
            connection.send_command("SUBSCRIBE", channel)
            while not stopping.is_set():
                if connection.can_read(0.5):
                    kind, _, message = connection.read_response()
                    if kind == b"message":
                        yield message
        except redis.RedisError as error:
            raise self._translated(error) from None
        finally:
            connection.disconnect()

    def wait_until_ready(self, stopping: threading.Event) -> bool:
        """Gives False if told to stop first. Raises ConfigurationError if this Redis won't do."""
        for attempt in itertools.count():
            try:
                info = self._info()
                break
            except UnavailableError as error:
                if attempt % 100 == 0:
                    log.warning(f"{error} Waiting for it.")
                if stopping.wait(0.1):
                    return False
        if int(info["redis_version"].split(".")[0]) < 7 or info.get("cluster_enabled") == "1":
            raise ConfigurationError(
                "redis: expected Redis 7.0 or later, or Valkey, not in cluster mode; "
                f"got {info['redis_version']} in {info.get('redis_mode')} mode"
            )
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            log.warning(f"Redis may evict jobs: its maxmemory-policy is {policy}, not noeviction")
        return True

    def memory(self) -> tuple[int, int]:
        """The bytes that Redis uses, and its limit or 0."""
        info = self._info("memory")
        return int(info["used_memory"]), int(info.get("maxmemory", 0))

    def close(self) -> None:
        self._sockets.close()

    def _info(self, *sections: str) -> dict[str, str]:
        text = self.command("INFO", *sections).decode(errors="replace")
        return dict(line.split(":", 1) for line in text.splitlines() if ":" in line)

    def _translated(self, error: redis.RedisError) -> Exception:
        if isinstance(error, redis.AuthenticationError):
            return AccessDeniedError(f"Redis at {self.address} refused the password")
        if isinstance(error, redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError):
            return UnavailableError(f"Redis at {self.address} is unavailable: {error}")
        if isinstance(error, redis.OutOfMemoryError) or "OOM command" in str(error):
            return FleetFullError(
                "Redis is out of memory. Accepted jobs go on; submit again when some have "
                "finished, or raise its maxmemory"
            )
        if isinstance(error, redis.exceptions.NoPermissionError):
            return AccessDeniedError(f"Redis at {self.address} refused a command")
        if state := re.search(r"\b(BUSY|MISCONF|MASTERDOWN|NOREPLICAS|UNBLOCKED) .*", str(error)):
            return UnavailableError(f"Redis at {self.address} is unavailable: {state[0]}")
        return error


@functools.cache
def _script(name: str) -> tuple[str, str]:
    """A script's source, after the preludes of its folder and the one above, and its SHA-1."""
    root, (folder, _, _) = files(__package__) / "scripts", name.rpartition("/")
    preludes = dict.fromkeys([root / "prelude.lua", root / folder / "prelude.lua"])
    body = (root / f"{name}.lua").read_text()
    flags, _, rest = body.partition("\n") if body.startswith("#!") else ("", "", body)
    source = "\n".join([flags, *(prelude.read_text() for prelude in preludes), rest])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
