"""Errors as gRPC status codes, and back."""

import re

import grpc

from evalfleet.spec import errors
from evalfleet.wire import specs

Code = grpc.StatusCode

# A stock client takes 8 KB of metadata, and a character may travel as twelve bytes.
_LONGEST_DETAILS = 600

_CODES: dict[type[errors.EvalfleetError], Code] = {
    errors.WeightsExpiredError: Code.FAILED_PRECONDITION,
    errors.CodeExpiredError: Code.FAILED_PRECONDITION,
    errors.ModelNotFoundError: Code.NOT_FOUND,
    errors.InvalidJobError: Code.INVALID_ARGUMENT,
    errors.JobNotFoundError: Code.NOT_FOUND,
    errors.JobCancelledError: Code.ABORTED,
    errors.DeadlineExceededError: Code.DEADLINE_EXCEEDED,
    errors.ResultTimeoutError: Code.FAILED_PRECONDITION,
    errors.FleetFullError: Code.RESOURCE_EXHAUSTED,
    errors.UnavailableError: Code.UNAVAILABLE,
    errors.AccessDeniedError: Code.UNAUTHENTICATED,
}
_ERRORS = {code: error for error, code in reversed(_CODES.items())} | {
    Code.PERMISSION_DENIED: errors.AccessDeniedError,
    Code.NOT_FOUND: errors.JobNotFoundError,
}
# CANCELLED is what a scheduler that is shutting down answers.
_PASSING = {Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED}
# gRPC's words for a stream that something on the way has cut
_RESET = re.compile(r"RST_STREAM|Stream removed")
_TOO_LARGE = re.compile(r"http2 header with status: 413")


def is_passing(code: Code, details: str | None) -> bool:
    """Whether the same call may well succeed later, or on another scheduler."""
    if _TOO_LARGE.search(str(details)):
        return False
    return code in _PASSING or (
        code in (Code.INTERNAL, Code.UNKNOWN) and bool(_RESET.search(str(details)))
    )


def is_from_an_earlier_release(code: Code, details: str | None) -> bool:
    return code == Code.UNIMPLEMENTED or specs.earlier_release(details) is not None


def status_of(error: errors.EvalfleetError) -> tuple[Code, str]:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), Code.INTERNAL)
    return code, str(error)[:_LONGEST_DETAILS]


def error_of(code: Code, details: str | None) -> errors.EvalfleetError:
    if error := specs.earlier_release(details):
        return error
    if _TOO_LARGE.search(str(details)):
        return errors.ConfigurationError(
            "a proxy in front of the scheduler refused the request as too large (HTTP 413). Lift "
            "its cap on a body: in nginx, whose default is 1 MB, set client_max_body_size to 0"
        )
    if code == Code.FAILED_PRECONDITION and re.match(r"job \w+ has finished only", str(details)):
        return errors.ResultTimeoutError(details)
    if code == Code.NOT_FOUND and str(details).startswith(errors.ModelNotFoundError.OPENING):
        return errors.ModelNotFoundError(details)
    if str(details).startswith(errors.CodeExpiredError.OPENING):
        return errors.CodeExpiredError(details)
    if code in _ERRORS:
        return _ERRORS[code](details)
    return errors.EvalfleetError(f"the scheduler answered {code.name}: {details}")
