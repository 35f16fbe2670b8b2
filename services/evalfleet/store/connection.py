"""Talks to Redis, and turns its failures into evalfleet's errors."""

import functools
import hashlib
import itertools
import logging
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import redis

from evalfleet.core.errors import (
    AccessDeniedError,
    ConfigurationError,
    FleetFullError,
    UnavailableError,
)

log = logging.getLogger(__name__)

Argument = str | bytes | int | float | memoryview


class Connection:
    """`address` is the URL without its secrets, fit for logs."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            if parts.scheme != "unix" and url.count("@") > parts.netloc.count("@"):
                raise ValueError  # A password's special character has ended the host's part early.
            self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            pool = redis.BlockingConnectionPool.from_url(
                url, protocol=2, socket_timeout=5, socket_connect_timeout=3, max_connections=64
            )
            pool.connection_class(**pool.connection_kwargs)  # Refuses unknown URL options now.
        except (ValueError, TypeError, redis.RedisError):
            # The library's message may quote the password.
            raise ConfigurationError(
                "redis: expected a URL such as redis://:PASSWORD@HOST:6379/0, rediss://... or "
                "unix:///PATH, with special characters percent-encoded"
            ) from None
        self.client: Any = redis.Redis(connection_pool=pool)

    def command(self, *words: Argument) -> Any:
        with self.translated():
            return self.client.execute_command(*words)

    def commands(self, lines: Iterable[Sequence[Argument]]) -> list[Any]:
        """Several commands in one round trip."""
        with self.translated(), self.client.pipeline(transaction=False) as pipeline:
            for words in lines:
                pipeline.execute_command(*words)
            return list(pipeline.execute())

    def script(self, name: str, keys: Sequence[str], *arguments: Argument) -> Any:
        source, sha = _script(name)
        try:
            return self.command("EVALSHA", sha, len(keys), *keys, *arguments)
        except redis.exceptions.NoScriptError:  # Redis forgets its scripts when it restarts.
            return self.command("EVAL", source, len(keys), *keys, *arguments)

    def wait_until_ready(self, stopping: threading.Event) -> bool:
        """Gives False if told to stop first. Raises ConfigurationError if this Redis won't do."""
        for attempt in itertools.count():
            try:
                info = self.command("INFO")
                break
            except UnavailableError as error:
                if attempt % 100 == 0:
                    log.warning(f"{error} Waiting for it.")
                if stopping.wait(0.1):
                    return False
        if int(str(info["redis_version"]).split(".")[0]) < 7 or info.get("cluster_enabled"):
            raise ConfigurationError(
                "redis: expected Redis 7.0 or later, or Valkey, not in cluster mode; "
                f"got {info['redis_version']} in {info.get('redis_mode')} mode"
            )
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            log.warning(f"Redis may evict jobs: its maxmemory-policy is {policy}, not noeviction")
        return True

    def memory(self) -> tuple[int, int]:
        """The bytes that Redis uses, and its limit or 0."""
        info = self.command("INFO", "memory")
        return info["used_memory"], info.get("maxmemory", 0)

    def close(self) -> None:
        self.client.connection_pool.disconnect()

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except redis.AuthenticationError:
            raise AccessDeniedError(f"Redis at {self.address} refused the password") from None
        except (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError) as error:
            raise UnavailableError(f"Redis at {self.address} is unavailable: {error}") from None
        except redis.ResponseError as error:
            if isinstance(error, redis.OutOfMemoryError) or "OOM command" in str(error):
                raise FleetFullError(
                    "Redis is out of memory. Accepted jobs go on; submit again when some have "
                    "finished, or raise its maxmemory"
                ) from None
            if isinstance(error, redis.exceptions.NoPermissionError):
                raise AccessDeniedError(f"Redis at {self.address} refused a command") from None
            if state := re.search(
                r"\b(BUSY|MISCONF|MASTERDOWN|NOREPLICAS|UNBLOCKED) .*", str(error)
            ):
                raise UnavailableError(
                    f"Redis at {self.address} is unavailable: {state[0]}"
                ) from None
            raise


@functools.cache
def _script(name: str) -> tuple[str, str]:
    """A script's source, after the preludes of its folder and the one above, and its SHA-1."""
    root, (folder, _, _) = files(__package__) / "scripts", name.rpartition("/")
    preludes = dict.fromkeys([root / "prelude.lua", root / folder / "prelude.lua"])
    body = (root / f"{name}.lua").read_text()
    flags, _, rest = body.partition("\n") if body.startswith("#!") else ("", "", body)
    source = "\n".join([flags, *(prelude.read_text() for prelude in preludes), rest])
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
