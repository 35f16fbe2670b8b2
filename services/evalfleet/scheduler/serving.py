"""What surrounds every call: its caller, a check of its request, a status code, and a timer.

A service's method takes a request and a `Call`. It returns its response, or yields a stream's.
"""

import contextlib
import inspect
import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from evalfleet.scheduler.access import Access
from evalfleet.scheduler.call import Call
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.rights import RULES, Refusal, admitted
from evalfleet.scheduler.turns import Turns
from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    EvalfleetError,
    FleetFullError,
    UnavailableError,
)
from evalfleet.store.quotas import QuotaError
from evalfleet.wire import codes, unknown

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])
Response = TypeVar("Response")
Steps = Generator[Response | Future[None], None, None]

# The streams that repeat a unary method, and how many of each may be open. Each has a thread.
REPEATING = {"SubmitJobs": ("SubmitJob", 32), "ReportTasks": ("ReportTask", 2048)}

# By whether the requests and the responses are streams
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


def pausing(method: Method) -> Method:
    """Marks a method that yields futures among its responses.

    It gives up its thread at each future, and goes on when that is done. If its caller has hung
    up by then, or its token has been withdrawn, it is closed.
    """
    method.pauses = True  # type: ignore[attr-defined]
    return method


class Serving:
    def __init__(self, server: grpc.Server, access: Access, metrics: Metrics, turns: Turns) -> None:
        self._server, self.access, self.metrics, self.turns = server, access, metrics, turns

    def add(self, service: ServiceDescriptor, *parts: object) -> None:
        """Serve each of the service's methods by the part that has it."""
        handlers = {}
        for described in service.methods:
            name, most_streams = REPEATING.get(described.name, (described.name, 0))
            (method,) = (getattr(part, name) for part in parts if hasattr(part, name))
            served = _Served(self, service.full_name, name, method)
            # Only a stream can pause, and a stream of one response is a unary answer on the wire.
            streams = inspect.isgeneratorfunction(method)
            serve = served.streaming if streams else served.unary
            if most_streams:
                streams, serve = True, partial(served.repeating, threading.Semaphore(most_streams))
            handlers[described.name] = _HANDLERS[described.client_streaming, streams](
                served.pausing if hasattr(method, "pauses") else serve,
                GetMessageClass(described.input_type).FromString,
                GetMessageClass(described.output_type).SerializeToString,
            )
        self._server.add_registered_method_handlers(service.full_name, handlers)


class _Served:
    """One method."""

    def __init__(self, serving: Serving, service: str, name: str, method: Any) -> None:
        self._serving, self._name, self._method = serving, name, method
        self._roles = RULES[service][name]

    def unary(self, request: Any, context: grpc.ServicerContext) -> Any:
        began, call = time.perf_counter(), None
        try:
            response = self._method(_checked(request), call := self._call(context))
        except BaseException as error:
            self._fail(error, call, context, began)
            raise
        self._time("OK", began)
        return response

    def repeating(
        self, room: threading.Semaphore, requests: Iterator[Any], context: grpc.ServicerContext
    ) -> Iterator[Any]:
        """Each request is a call of its own, whose token may have been withdrawn since the last."""
        if not room.acquire(blocking=False):
            context.abort(grpc.StatusCode.UNIMPLEMENTED, f"no room for a stream: call {self._name}")
        try:
            with contextlib.suppress(grpc.RpcError):  # Its caller has hung up.
                for request in requests:
                    yield self.unary(request, context)
        finally:
            room.release()

    def streaming(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        began, call = time.perf_counter(), None
        try:
            for step in self._method(_checked(request), call := self._call(context)):
                yield step
                if isinstance(step, Future):
                    self._call(context)
        except BaseException as error:
            self._fail(error, call, context, began)
            raise
        self._time("OK", began)

    def pausing(self, request: Any, context: grpc.ServicerContext, send: Any) -> None:
        steps: Any = self.streaming(request, context)
        peer, turns = context.peer(), self._serving.turns

        def advance() -> None:
            try:
                while context.is_active() and (step := next(steps, None)) is not None:
                    if isinstance(step, Future):
                        return step.add_done_callback(lambda _: turns.run(peer, advance))
                    send(step)
                steps.close()
            except Exception:  # It is from `abort`, which has set the status.
                pass
            send(None)

        advance()

    # As for its own health service, gRPC then passes `send`, and None sent to it ends the call.
    pausing.experimental_non_blocking = True  # type: ignore[attr-defined]

    def _call(self, context: grpc.ServicerContext) -> Call:
        caller = admitted(self._serving.access, self._roles, context.invocation_metadata())
        return Call(self._name, caller, context)

    def _time(self, code: str, began: float) -> None:
        self._serving.metrics.calls(self._name, code).observe(time.perf_counter() - began)

    def _fail(
        self, error: BaseException, call: Call | None, context: grpc.ServicerContext, began: float
    ) -> None:
        code, details = _ending(error)
        self._time(code, began)
        if isinstance(error, Refusal):
            error.audit(self._name, context.peer())
        elif call and isinstance(error, FleetFullError):
            call.audit_refusal(str(error))
        if call and isinstance(error, QuotaError):
            self._serving.metrics.tenants.count_refusal(call.tenant, error.kind)
        if details is not None:
            context.abort(grpc.StatusCode[code], details)


def _checked(request: Any) -> Any:
    if not isinstance(request, Message):
        return map(_checked, request)
    unknown.refuse(request)
    return request


def _ending(error: BaseException) -> tuple[str, str | None]:
    """A code's name, and what to tell a caller that is still there."""
    if isinstance(error, Refusal):
        return error.code.name, str(error)
    if isinstance(error, AccessDeniedError | ConfigurationError):  # Ours, and not the caller's.
        error = UnavailableError(str(error))
    if isinstance(error, EvalfleetError):
        code, details = codes.status_of(error)
        return code.name, details
    if isinstance(error, grpc.RpcError) or not isinstance(error, Exception):
        return "CANCELLED", None
    log.error("a call failed", exc_info=error)
    return "INTERNAL", "the scheduler failed; its log has the cause"
