"""Errors as gRPC status codes, and back."""

import grpc

from evalfleet.spec import errors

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


def status_of(error: errors.EvalfleetError) -> tuple[Code, str]:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), Code.INTERNAL)
    return code, str(error)[:_LONGEST_DETAILS]


def error_of(code: Code, details: str | None) -> errors.EvalfleetError:
    if code == Code.NOT_FOUND and str(details).startswith(errors.ModelNotFoundError.OPENING):
        return errors.ModelNotFoundError(details)
    if str(details).startswith(errors.CodeExpiredError.OPENING):
        return errors.CodeExpiredError(details)
    if code in _ERRORS:
        return _ERRORS[code](details)
    return errors.EvalfleetError(f"the scheduler answered {code.name}: {details}")
