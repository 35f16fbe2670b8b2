"""Carries frequent unary calls over streams that stay open, which saves gRPC most of its work."""

import queue
import time
from typing import Any

import grpc

# A caller gets streams once it calls this often. Each takes a thread of the scheduler.
OFTEN_SECONDS = 0.5
MOST_IDLE = 4
# A stream is used for so long, and its last call may then take this much more. A new one may lead
# to another scheduler.
USE_SECONDS, SPARE_SECONDS = 10.0, 5.0
REST_SECONDS = 60.0  # After a scheduler has refused a stream

# These may come from the stream's age, or from a proxy's view of it, and not from the request.
_DOUBTFUL = {
    grpc.StatusCode[name]
    for name in ("UNIMPLEMENTED", "DEADLINE_EXCEEDED", "CANCELLED", "INTERNAL", "UNKNOWN")
}


class KeptStreams:
    """It is called as `unary` is. `stream` must answer each request as that would.

    A request must be safe to repeat: if its stream fails, it goes again as a unary call.
    """

    def __init__(self, unary: Any, stream: Any) -> None:
        self._unary, self._open = unary, stream
        self._idle: list[_Stream] = []
        self._last_call = self._rest_until = -REST_SECONDS

    def __call__(self, request: object, timeout: float, metadata: object) -> Any:
        now = time.monotonic()
        is_often, self._last_call = now - self._last_call < OFTEN_SECONDS, now
        if is_often and now > self._rest_until:
            stream = self._take(now) or _Stream(self._open, metadata)
            try:
                response = stream.call(request)
            except StopIteration:
                pass
            except grpc.RpcError as error:
                if error.code() not in _DOUBTFUL:
                    raise
                if error.code() == grpc.StatusCode.UNIMPLEMENTED:
                    self._rest_until = now + REST_SECONDS
            else:
                self._keep(stream)
                return response
        return self._unary(request, timeout=timeout, metadata=metadata)

    def _take(self, now: float) -> "_Stream | None":
        try:
            while not (stream := self._idle.pop()).is_usable(now):
                stream.close()
        except IndexError:
            return None
        return stream

    def _keep(self, stream: "_Stream") -> None:
        if len(self._idle) < MOST_IDLE:
            self._idle.append(stream)
        else:
            stream.close()


class _Stream:
    """It has one request on its way at most."""

    def __init__(self, open_stream: Any, metadata: object) -> None:
        self._requests = requests = queue.SimpleQueue[object]()
        self._last_use = time.monotonic() + USE_SECONDS
        self._responses = open_stream(
            iter(requests.get, None), timeout=USE_SECONDS + SPARE_SECONDS, metadata=metadata
        )
        self._responses.add_done_callback(lambda _: requests.put(None))  # Ends gRPC's thread.

    def is_usable(self, now: float) -> bool:
        return now < self._last_use and not self._responses.done()

    def call(self, request: object) -> Any:
        try:
            self._requests.put(request)
            return next(self._responses)
        except BaseException:
            self._responses.cancel()
            raise

    def close(self) -> None:
        self._requests.put(None)
