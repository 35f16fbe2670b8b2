"""Connections to one Redis. redis-py's own client and pool cost several times a command's trip."""

import queue
import time
from collections.abc import Sequence
from typing import Any

import hiredis
import redis

MOST_IN_USE = 64
WAIT_SECONDS = 20
# Redis may have closed a connection that has been idle for longer.
TRUSTED_SECONDS = 1.0

Argument = str | bytes | int | float | memoryview
Command = tuple[Argument, ...]
_pack: Any = hiredis.pack_command  # Its stub allows only commands of one word.


class Sockets:
    """Raises redis-py's errors."""

    def __init__(self, url: str) -> None:
        self._settings = redis.ConnectionPool.from_url(
            url, protocol=2, socket_timeout=5, socket_connect_timeout=3, socket_read_size=2**18
        )
        self.new()  # Making one refuses unknown URL options now.
        self._idle: list[tuple[Any, float]] = []
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(MOST_IN_USE):
            self._permits.put(None)

    def new(self) -> Any:
        """A connection of the caller's own. It connects when it is first used."""
        return self._settings.connection_class(**self._settings.connection_kwargs)

    def exchange(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip. Every command runs, and then the first refusal is raised."""
        packed = b"".join(map(_pack, commands))
        try:
            self._permits.get(timeout=WAIT_SECONDS)
        except queue.Empty:
            raise redis.ConnectionError("every connection to it is in use") from None
        try:
            connection = self._take()
            try:
                connection.send_packed_command([packed], check_health=False)
                replies = [_reply(connection) for _ in commands]
            except BaseException:
                connection.disconnect()
                self.close()  # What broke one has most likely broken all.
                raise
            self._idle.append((connection, time.monotonic()))
        finally:
            self._permits.put(None)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def close(self) -> None:
        while idle := self._pop():
            idle[0].disconnect()

    def _take(self) -> Any:
        while idle := self._pop():
            connection, since = idle
            if time.monotonic() - since < TRUSTED_SECONDS or _is_sound(connection):
                return connection
            connection.disconnect()
        return self.new()

    def _pop(self) -> tuple[Any, float] | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None


def _reply(connection: Any) -> Any:
    try:
        return connection.read_response()
    except redis.ResponseError as refusal:
        return refusal


def _is_sound(connection: Any) -> bool:
    try:
        return not connection.can_read()
    except redis.ConnectionError:
        return False
