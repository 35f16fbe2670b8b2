"""Connections to Redis's primary. redis-py's client and pool cost several times a round trip."""

import logging
import queue
import re
import time
from collections.abc import Sequence
from typing import Any

import hiredis
import redis

from evalfleet.store import metrics, sentinels

log = logging.getLogger(__name__)

MOST_IN_USE = 64
WAIT_SECONDS = 20
# Redis may have closed a connection that has been idle for longer.
TRUSTED_SECONDS = 1.0
# What a primary answers once it has become a replica.
_DEMOTED = re.compile(r"\b(READONLY|MASTERDOWN|UNBLOCKED) |read ?only replica")

Argument = str | bytes | int | float | memoryview
Command = tuple[Argument, ...]
_pack: Any = hiredis.pack_command  # Its stub allows only commands of one word.


class Sockets:
    """Raises redis-py's errors.

    Attributes:
        generation: Rises whenever the connections made so far may lead to the wrong server.
    """

    def __init__(self, url: str) -> None:
        self._sentinels = None
        if url.partition("://")[0] in sentinels.SCHEMES:
            self._sentinels = sentinels.Sentinels(url, self.start_over)
            url = self._sentinels.url
        self._settings = redis.ConnectionPool.from_url(
            url, protocol=2, socket_timeout=5, socket_connect_timeout=3, socket_read_size=2**18
        )
        self._unconnected()  # Making one refuses unknown URL options now.
        self.generation = 0
        self._server: str | None = None
        self._idle: list[tuple[Any, int, float]] = []
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(MOST_IN_USE):
            self._permits.put(None)

    def new(self) -> Any:
        """A connection of the caller's own, and never to a replica, whose data may be old."""
        connection = self._unconnected()
        if self._sentinels:
            connection.host, connection.port = self._sentinels.primary()
        try:
            connection.send_command("INFO")
            info = parse_info(connection.read_response())
            if info.get("role") == "slave":
                raise redis.ConnectionError("it is a replica, and not the primary")
        except BaseException:
            connection.disconnect()
            raise
        before, self._server = self._server, info.get("run_id")
        if before not in (None, self._server):
            metrics.FAILOVERS.inc()
            log.warning("Redis has failed over or restarted")
        return connection

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip. Every command runs, and then the first refusal is raised."""
        packed = b"".join(map(_pack, commands))
        try:
            self._permits.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise redis.ConnectionError("every connection to it is in use") from None
        try:
            generation = self.generation
            connection = self._take()
            try:
                connection.send_packed_command([packed], check_health=False)
                replies = [_reply(connection) for _ in commands]
            except BaseException:
                connection.disconnect()
                self.start_over()  # What broke one has most likely broken all.
                raise
            self._idle.append((connection, generation, time.monotonic()))
        finally:
            self._permits.put(None)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def start_over(self) -> None:
        """Give up every connection, so that the primary's address is looked up again."""
        self.generation += 1
        while idle := self._pop():
            idle[0].disconnect()

    def close(self) -> None:
        if self._sentinels:
            self._sentinels.close()
        self.start_over()

    def _unconnected(self) -> Any:
        return self._settings.connection_class(**self._settings.connection_kwargs)

    def _take(self) -> Any:
        while idle := self._pop():
            connection, generation, since = idle
            recent = time.monotonic() - since < TRUSTED_SECONDS
            if generation == self.generation and (recent or _is_sound(connection)):
                return connection
            connection.disconnect()
        return self.new()

    def _pop(self) -> tuple[Any, int, float] | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


def parse_info(reply: bytes) -> dict[str, str]:
    lines = reply.decode(errors="replace").splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _reply(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as refusal:
        if isinstance(refusal, redis.ReadOnlyError) or _DEMOTED.search(str(refusal)):
            raise redis.ConnectionError("it has become a replica") from None
        return refusal


def _is_sound(connection: Any) -> bool:
    try:
        return not connection.can_read()
    except redis.ConnectionError:
        return False
