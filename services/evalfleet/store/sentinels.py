"""Asks Redis's Sentinels which server is the primary."""

import contextlib
import re
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from evalfleet.spec.errors import AccessDeniedError, ConfigurationError

SCHEMES = {"redis+sentinel": "redis", "rediss+sentinel": "rediss"}
DEFAULT_PORT = 26379
INTERVAL = 1.0

Address = tuple[str, int]


class Sentinels:
    """Those of a `redis+sentinel://` URL. Raises ValueError if it is malformed.

    A primary that has been replaced can go on taking writes for many seconds, all of which are
    lost. The Sentinels are therefore asked all the time, and `moved` is called on a new answer.

    Attributes:
        url: How to connect to the primary, but for its host and port.
    """

    def __init__(self, url: str, moved: Callable[[], None]) -> None:
        parts = urlsplit(url.replace("[", "%5B").replace("]", "%5D"))  # It allows one IPv6 host.
        user, at, hosts = parts.netloc.rpartition("@")
        if not (path := re.fullmatch(r"/([^/]+)(/\d*)?", parts.path)):
            raise ValueError
        self._name = unquote(path[1])
        options = dict(parse_qsl(parts.query))
        login = {word: options.pop(f"sentinel_{word}", None) for word in ("username", "password")}
        self.url = (
            f"{SCHEMES[parts.scheme]}://{user}{at}primary{path[2] or ''}?{urlencode(options)}"
        )
        parsed = redis.ConnectionPool.from_url(self.url).connection_kwargs
        settings = {name: value for name, value in parsed.items() if name.startswith("ssl_")}
        settings |= {"ssl": parts.scheme.startswith("rediss"), "retry": Retry(NoBackoff(), 0)}
        settings |= {"protocol": 2, "socket_timeout": 1, "socket_connect_timeout": 1, **login}
        addresses = [_address(unquote(host)) for host in hosts.split(",")]
        self._group: Any = Sentinel(addresses, sentinel_kwargs=settings)
        self._moved = moved
        self._primary: Address | None = None
        self._first_answer = threading.Lock()
        self._closed = threading.Event()

    def primary(self) -> Address:
        """As last heard, so that services go on while no Sentinel answers."""
        with self._first_answer:
            if self._primary is None:
                try:
                    self._primary = self._group.discover_master(self._name)
                except redis.RedisError:
                    raise self._why_none() from None
                threading.Thread(target=self._watch, name="sentinels", daemon=True).start()
            return self._primary

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(INTERVAL):
            with contextlib.suppress(redis.RedisError):
                if (primary := self._group.discover_master(self._name)) != self._primary:
                    self._primary = primary
                    self._moved()

    def _why_none(self) -> Exception:
        """redis-py has one error for a passing outage and for a mistake in the URL."""
        names, reason = set[str](), "they know of none that is up"
        for sentinel in self._group.sentinels:
            where = "{host}:{port}".format_map(sentinel.connection_pool.connection_kwargs)
            try:
                names.update(sentinel.sentinel_masters())
            except (redis.AuthenticationError, redis.exceptions.NoPermissionError):
                return AccessDeniedError(
                    f"the Sentinel at {where} refused access. Give its password in the URL, as "
                    "?sentinel_password=PASSWORD"
                )
            except redis.ResponseError:
                return ConfigurationError(
                    f"redis: expected a Sentinel at {where}, got a server that is not one. A "
                    f"Sentinel's usual port is {DEFAULT_PORT}"
                )
            except redis.RedisError as error:
                reason = str(error)
        if names and self._name not in names:
            return ConfigurationError(
                f"redis: expected a name that the Sentinels know, one of {sorted(names)}, "
                f"got {self._name!r}"
            )
        return MasterNotFoundError(f"no Sentinel names a primary: {reason}")


def _address(text: str) -> Address:
    parts = urlsplit(f"//{text.strip()}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or DEFAULT_PORT
