"""What surrounds every call: a status code for its error, and a timer."""

import functools
import inspect
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import grpc

from evalfleet.scheduler.metrics import Metrics
from evalfleet.spec.errors import AccessDeniedError, EvalfleetError, UnavailableError
from evalfleet.wire import codes

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])


class Service:
    metrics: Metrics


def rpc(method: Method) -> Method:
    @functools.wraps(method)
    def unary(service: Service, request: Any, context: grpc.ServicerContext) -> Any:
        with _Call(service.metrics, method.__name__, context):
            return method(service, request, context)

    @functools.wraps(method)
    def streaming(service: Service, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with _Call(service.metrics, method.__name__, context):
            yield from method(service, request, context)

    return cast(Method, streaming if inspect.isgeneratorfunction(method) else unary)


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
    if isinstance(error, AccessDeniedError):  # It is our Redis password, not the caller's token.
        error = UnavailableError(str(error))
    if isinstance(error, EvalfleetError):
        code, details = codes.status_of(error)
        return code.name, details
    if isinstance(error, grpc.RpcError) or not isinstance(error, Exception):
        return "CANCELLED", None
    log.error("a call failed", exc_info=error)
    return "INTERNAL", "the scheduler failed; its log has the cause"
