"""What surrounds every call: the caller's token before it, and a status code for its error."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import grpc

from evalfleet.core.errors import AccessDeniedError, EvalfleetError, UnavailableError
from evalfleet.scheduler.access import Access, Role
from evalfleet.wire import codes

log = logging.getLogger(__name__)

Method = TypeVar("Method", bound=Callable[..., Any])


class Service:
    role: Role
    access: Access


def rpc(method: Method) -> Method:
    @functools.wraps(method)
    def unary(service: Service, request: Any, context: grpc.ServicerContext) -> Any:
        with _guarded(service, context):
            return method(service, request, context)

    @functools.wraps(method)
    def streaming(service: Service, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        with _guarded(service, context):
            yield from method(service, request, context)

    return cast(Method, streaming if inspect.isgeneratorfunction(method) else unary)


@contextmanager
def _guarded(service: Service, context: grpc.ServicerContext) -> Iterator[None]:
    service.access.admit(service.role, context)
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
