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

# CANCELLED is what a scheduler that is shutting down answers.
_TRY_ANOTHER = {codes.Code.UNAVAILABLE, codes.Code.DEADLINE_EXCEEDED, codes.Code.CANCELLED}


class Schedulers(Generic[Stub]):
    """One or more schedulers, with commas between their addresses.

    Attributes:
        metadata: To be passed with every call.
    """

    def __init__(
        self, addresses: str, stub: Callable[[Any], Stub], token: str | None, tls: Tls | None
    ) -> None:
        targets = [part.strip() for part in str(addresses).split(",")]
        for target in targets:
            endpoint.split_address("address", target)
        self.addresses = addresses
        self.metadata = (
            () if token is None else (("authorization", endpoint.bearer("token", token)),)
        )
        self._answered = 0.0
        self._channels = [
            grpc.secure_channel(target, tls.for_client(), endpoint.CLIENT_OPTIONS)
            if tls
            else grpc.insecure_channel(target, endpoint.CLIENT_OPTIONS)
            for target in targets
        ]
        self._stubs = [stub(channel) for channel in self._channels]
        self._current = 0

    def call(
        self, attempt: Callable[[Stub], Answer], patience: float, give_up: float = math.inf
    ) -> Answer:
        """Repeat `attempt`, which must be safe to repeat, until a scheduler answers it.

        Raises UnavailableError once each has been tried, if none has answered anything for
        `patience` seconds or the monotonic clock has reached `give_up`. Otherwise raises the error
        that a scheduler's status stands for.
        """
        began = time.monotonic()
        for failures in itertools.count(1):
            current = self._current
            try:
                answer = attempt(self._stubs[current])
                break
            except grpc.RpcError as error:
                if error.code() not in _TRY_ANOTHER:
                    raise codes.error_of(error.code(), error.details()) from None
                self._current = (current + 1) % len(self._stubs)
                if failures % len(self._stubs):
                    continue
                allowed = patience if self._answered else min(patience, FIRST_PATIENCE)
                if time.monotonic() >= min(max(began, self._answered) + allowed, give_up):
                    raise UnavailableError(
                        f"no scheduler at {self.addresses} could serve: {error.details()}"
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
