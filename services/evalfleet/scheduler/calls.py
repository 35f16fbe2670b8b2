"""What surrounds every call: a check of its request, a status code for its error, and a timer."""

import functools
import inspect
import logging
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.turns import Turns
from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    EvalfleetError,
    UnavailableError,
)
from evalfleet.wire import codes, unknown

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])
Response = TypeVar("Response")
Steps = Generator[Response | Future[None], None, None]

# By whether the requests and the responses are streams
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Service:
    metrics: Metrics


class PausingService(Service):
    turns: Turns


def rpc(method: Method) -> Method:
    @functools.wraps(method)
    def unary(service: Service, request: Any, context: grpc.ServicerContext) -> Any:
        with _Call(service.metrics, method.__name__, context):
            return method(service, _checked(request), context)

    @functools.wraps(method)
    def streaming(service: Service, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with _Call(service.metrics, method.__name__, context):
            yield from method(service, _checked(request), context)

    return cast(Method, streaming if inspect.isgeneratorfunction(method) else unary)


def pausing_rpc(method: Callable[..., Steps[Any]]) -> Callable[..., None]:
    """As `rpc`, for a method that yields futures among its responses, and `add_service` serves.

    It gives up its thread at each future, and goes on when that is done. If its caller has hung
    up by then, it is closed.
    """
    start = rpc(method)

    def serve(
        service: PausingService, request: Any, context: grpc.ServicerContext, send: Any
    ) -> None:
        steps, peer = start(service, request, context), context.peer()

        def advance() -> None:
            try:
                while context.is_active() and (step := next(steps, None)) is not None:
                    if isinstance(step, Future):
                        return step.add_done_callback(lambda _: service.turns.run(peer, advance))
                    send(step)
                steps.close()
            except Exception:  # It is from `abort`, which has set the status.
                pass
            send(None)

        advance()

    # As for its own health service, gRPC then passes `send`, and None sent to it ends the call.
    serve.experimental_non_blocking = True  # type: ignore[attr-defined]
    return serve


def add_service(server: grpc.Server, service: ServiceDescriptor, *parts: Service) -> None:
    """Serve each of the service's methods by the part that has it."""
    handlers = {}
    for method in service.methods:
        (serve,) = (getattr(part, method.name) for part in parts if hasattr(part, method.name))
        # Only a stream can pause, and a stream of one response is a unary answer on the wire.
        streams = method.server_streaming or hasattr(serve, "experimental_non_blocking")
        handlers[method.name] = _HANDLERS[method.client_streaming, streams](
            serve,
            GetMessageClass(method.input_type).FromString,
            GetMessageClass(method.output_type).SerializeToString,
        )
    server.add_registered_method_handlers(service.full_name, handlers)


def _checked(request: Any) -> Any:
    if not isinstance(request, Message):
        return map(_checked, request)
    unknown.refuse(request)
    return request


class _Call:
    def __init__(self, metrics: Metrics, method: str, context: grpc.ServicerContext) -> None:
        self._metrics, self._method, self._context = metrics, method, context

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        code, details = ("OK", None) if error is None else _ending(error)
        self._metrics.calls(self._method, code).observe(time.perf_counter() - self._began)
        if details is not None:
            self._context.abort(grpc.StatusCode[code], details)


def _ending(error: BaseException) -> tuple[str, str | None]:
    """A code's name, and what to tell a caller that is still there."""
    if isinstance(error, AccessDeniedError | ConfigurationError):  # Ours, and not the caller's.
        error = UnavailableError(str(error))
    if isinstance(error, EvalfleetError):
        code, details = codes.status_of(error)
        return code.name, details
    if isinstance(error, grpc.RpcError) or not isinstance(error, Exception):
        return "CANCELLED", None
    log.error("a call failed", exc_info=error)
    return "INTERNAL", "the scheduler failed; its log has the cause"
