"""Who may call what. What a call may then see is its tenant's, as `Call` has it."""

from collections.abc import Callable
from typing import Any

import grpc

from evalfleet.scheduler import audit
from evalfleet.scheduler.access import Access
from evalfleet.scheduler.tenants_file import Caller, Role
from evalfleet.spec.errors import EvalfleetError

READ: tuple[Role, ...] = ("reader", "member", "operator")
WRITE: tuple[Role, ...] = ("member", "operator")
REPORT: tuple[Role, ...] = ("evaluator",)

# A method that is not here cannot be served. Health and reflection tell nothing that the protos
# do not, and are open.
RULES: dict[str, dict[str, tuple[Role, ...]]] = {
    "evalfleet.v1.EvaluationService": {
        **dict.fromkeys(("Evaluate", "SubmitJob", "SubmitJobs", "StopJob", "CancelJob"), WRITE),
        **dict.fromkeys(("UploadWeights", "UploadCode"), WRITE),
        **dict.fromkeys(("GetJob", "WatchJob", "AwaitJobs", "FetchResult"), READ),
        **dict.fromkeys(("ListJobs", "GetStatus"), READ),
    },
    "evalfleet.v1.ModelService": {
        **dict.fromkeys(("PublishVersion", "DeleteVersions", "ShareModel"), WRITE),
        **dict.fromkeys(("ListModels", "ListVersions", "FetchVersion", "ListScores"), READ),
    },
    "evalfleet.v1.AccountService": dict.fromkeys(("GetUsage", "ListHistory"), READ),
    "evalfleet.v1.ReportService": dict.fromkeys(("Ping", "ReportTask", "ReportTasks"), REPORT),
}
_BY_PATH = {
    f"/{service}/{method}": roles
    for service, methods in RULES.items()
    for method, roles in methods.items()
}


class Refusal(EvalfleetError):
    """The caller may not do this. `caller` is None if its token is not known."""

    def __init__(self, reason: str, caller: Caller | None) -> None:
        super().__init__(reason)
        self.caller = caller
        self.code = grpc.StatusCode["PERMISSION_DENIED" if caller else "UNAUTHENTICATED"]

    def audit(self, method: str, peer: str) -> None:
        known = {"tenant": self.caller.tenant.name, "who": self.caller.who} if self.caller else {}
        audit.record("call refused", **known, peer=peer, method=method, reason=str(self))


def admitted(access: Access, roles: tuple[Role, ...], metadata: Any) -> Caller:
    """The caller that sent these headers. Raises Refusal unless it has one of the roles."""
    header = next((value for key, value in metadata if key == "authorization"), "")
    caller = access.caller(header, as_evaluator=roles is REPORT)
    if caller and caller.role in roles:
        return caller
    kind = "evaluator" if roles is REPORT else "client"
    if not caller:
        raise Refusal(f"expected the {kind} token, got {'another' if header else 'none'}", None)
    if caller.role == "reader" and roles is WRITE:
        raise Refusal("this call changes something, and the token is read-only", caller)
    raise Refusal(f"this call needs the {kind} token", caller)


class TokenInterceptor(grpc.ServerInterceptor):
    """Refuses calls by their headers, before a message is waited for or parsed."""

    def __init__(self, access: Access, refused: Callable[[grpc.StatusCode], None]) -> None:
        self._access = access
        self._refused = refused

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        try:
            if roles := _BY_PATH.get(details.method):
                admitted(self._access, roles, details.invocation_metadata)
        except Refusal as refusal:
            return self._handler_of(refusal, details.method.rpartition("/")[2])
        return continuation(details)

    def _handler_of(self, refusal: Refusal, method: str) -> Any:
        def refuse(_: object, context: grpc.ServicerContext) -> None:
            refusal.audit(method, context.peer())
            self._refused(refusal.code)
            context.abort(refusal.code, str(refusal))

        return grpc.stream_stream_rpc_method_handler(refuse)
