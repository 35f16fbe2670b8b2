"""What surrounds every call: a status code for its error, and a timer."""

import functools
import inspect
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import grpc

from evalfleet.core.errors import AccessDeniedError, EvalfleetError, UnavailableError
from evalfleet.scheduler.metrics import Metrics
from evalfleet.wire import codes

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])


class Service:
    metrics: Metrics


def rpc(method: Method) -> Method:
    @functools.wraps(method)
    def unary(service: Service, request: Any, context: grpc.ServicerContext) -> Any:
        with _timed(service, method.__name__, context), _with_status(context):
            return method(service, request, context)

    @functools.wraps(method)
    def streaming(service: Service, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with _timed(service, method.__name__, context), _with_status(context):
            yield from method(service, request, context)

    return cast(Method, streaming if inspect.isgeneratorfunction(method) else unary)


@contextmanager
def _timed(service: Service, method: str, context: Any) -> Iterator[None]:
    began, code = time.perf_counter(), grpc.StatusCode.CANCELLED
    try:
        yield
        code = grpc.StatusCode.OK
    finally:
        calls = service.metrics.calls.labels(method, (context.code() or code).name)
        calls.observe(time.perf_counter() - began)


@contextmanager
def _with_status(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except AccessDeniedError as error:  # It is this scheduler's Redis password, not the caller's.
        context.abort(*codes.status_of(UnavailableError(str(error))))
    except EvalfleetError as error:
        context.abort(*codes.status_of(error))
    except grpc.RpcError:
        raise  # The caller hung up.
    except Exception:
        log.exception("a call failed")
        context.abort(grpc.StatusCode.INTERNAL, "the scheduler failed; its log has the cause")
