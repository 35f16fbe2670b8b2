"""Calls whichever scheduler answers."""

import itertools
import math
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import grpc

from evalfleet.spec.errors import UnavailableError
from evalfleet.wire import codes, endpoint
from evalfleet.wire.tls import Tls

Stub = TypeVar("Stub")
Answer = TypeVar("Answer")

# A scheduler that has never answered is more likely a wrong address than an outage.
FIRST_PATIENCE = 5.0


class Schedulers(Generic[Stub]):
    """One or more schedulers, with commas between their addresses.

    Attributes:
        metadata: To be passed with every call.
    """

    def __init__(
        self, addresses: str, stub: Callable[[Any], Stub], token: str | None, tls: Tls | None
    ) -> None:
        targets = [part.strip() for part in str(addresses).split(",")]
        self.addresses = addresses
        self.metadata = (
            () if token is None else (("authorization", endpoint.bearer("token", token)),)
        )
        self._answered = 0.0
        self._channels = [
            grpc.secure_channel(target, tls.for_client(), endpoint.client_options(target))
            if tls
            else grpc.insecure_channel(target, endpoint.client_options(target))
            for target in targets
        ]
        self._stubs = [stub(channel) for channel in self._channels]
        self._current = 0

    @property
    def current(self) -> Stub:
        """The one that `call` would try first."""
        return self._stubs[self._current]

    def call(
        self, attempt: Callable[[Stub], Answer], patience: float, give_up: float = math.inf
    ) -> Answer:
        """Repeat `attempt`, which must be safe to repeat, until a scheduler answers it.

        Raises UnavailableError once each has been tried, if none has answered anything for
        `patience` seconds or the monotonic clock has reached `give_up`. Otherwise raises the error
        that a scheduler's status stands for.
        """
        began, too_old = time.monotonic(), set()
        for failures in itertools.count(1):
            current = self._current
            try:
                answer = attempt(self._stubs[current])
                break
            except grpc.RpcError as error:
                code, details = error.code(), error.details()
                if codes.is_from_an_earlier_release(code, details):
                    too_old.add(current)  # During a rollout, another may know better.
                    is_final = len(too_old) == len(self._stubs)
                else:
                    too_old.discard(current)
                    is_final = not codes.is_passing(code, details)
                if is_final:
                    raise codes.error_of(code, details) from None
                self._current = (current + 1) % len(self._stubs)
                if failures % len(self._stubs):
                    continue
                allowed = patience if self._answered else min(patience, FIRST_PATIENCE)
                if time.monotonic() >= min(max(began, self._answered) + allowed, give_up):
                    raise UnavailableError(
                        f"no scheduler at {self.addresses} could serve: {details}"
                    ) from None
                time.sleep(min(0.02 * failures, 0.5))
        self.note_answer()
        return answer

    def note_answer(self) -> None:
        """A long stream calls this, so that its age does not count as an outage."""
        self._answered = time.monotonic()

    def close(self) -> None:
        for channel in self._channels:
            channel.close()
