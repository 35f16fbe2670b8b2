"""One call: who makes it, and so what it can see."""

import functools

import grpc

from evalfleet.scheduler import audit
from evalfleet.scheduler.rights import Refusal
from evalfleet.scheduler.tenants_file import Caller
from evalfleet.spec.tenants import is_job_id, tenant_of


class Call:
    def __init__(self, method: str, caller: Caller, context: grpc.ServicerContext) -> None:
        self.method, self.caller, self.context = method, caller, context
        self.tenant = caller.tenant.name
        self.is_operator = caller.role == "operator"

    @functools.cached_property
    def peer(self) -> str:
        return self.context.peer()

    def may_see(self, job_id: str) -> bool:
        """Another tenant's job is answered for as one that does not exist."""
        if self.is_operator or tenant_of(job_id) == self.tenant:
            return True
        if is_job_id(job_id):
            self.audit_refusal(f"the job is of the tenant {tenant_of(job_id)!r}")
        return False

    def takes_delivery(self, job_id: str) -> bool:
        """A result that somebody has only looked at is kept for its owner."""
        return self.caller.role != "reader" and tenant_of(job_id) == self.tenant

    def refusal(self, reason: str) -> Refusal:
        return Refusal(reason, self.caller)

    def audit(self, event: str, **facts: object) -> None:
        audit.record(event, tenant=self.tenant, who=self.caller.who, peer=self.peer, **facts)

    def audit_refusal(self, reason: str) -> None:
        self.audit("call refused", method=self.method, reason=reason)
