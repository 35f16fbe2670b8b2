"""Who may call what."""

import hmac
import ipaddress
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import grpc

from evalfleet.spec.errors import ConfigurationError
from evalfleet.wire import endpoint
from evalfleet.wire.tls import Tls

Role = Literal["client", "evaluator"]

# Health and reflection tell nothing that the protos do not, and are open.
ROLES: dict[str, Role] = {
    "evalfleet.v1.EvaluationService": "client",
    "evalfleet.v1.ModelService": "client",
    "evalfleet.v1.ReportService": "evaluator",
}


@dataclass(frozen=True)
class Access:
    """Raises ConfigurationError for tokens that would let a client report fitness."""

    client_token: str | None = field(default=None, repr=False)
    evaluator_token: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    allow_unauthenticated: bool = False

    def __post_init__(self) -> None:
        client, evaluator = self._header("client"), self._header("evaluator")
        if client and evaluator in (None, client):
            raise ConfigurationError(
                "--evaluator-token: expected one that differs from --client-token, or clients "
                "could report fitness"
            )

    def check_listener(self, host: str) -> None:
        knows_clients = self.client_token or (self.tls and self.tls.ca)
        guarded = knows_clients and self.evaluator_token
        if not (guarded or self.allow_unauthenticated or is_loopback(host)):
            raise ConfigurationError(
                f"--listen: {host} can be reached from other machines, and anyone there could "
                "run jobs or report fitness. Set --evaluator-token with --client-token or "
                "--tls-client-ca, or pass --allow-unauthenticated"
            )

    def refusal(self, role: Role, given: str | bytes) -> tuple[grpc.StatusCode, str] | None:
        """Why a call with this `authorization` header may not act in this role, if it may not."""
        expected = self._header(role)
        if not expected or _same(given, expected):
            return None
        other = self._header("client" if role == "evaluator" else "evaluator")
        if other and _same(given, other):
            return grpc.StatusCode.PERMISSION_DENIED, f"this call needs the {role} token"
        got = "another" if given else "none"
        return grpc.StatusCode.UNAUTHENTICATED, f"expected the {role} token, got {got}"

    def _header(self, role: Role) -> str | None:
        token = self.client_token if role == "client" else self.evaluator_token
        return None if token is None else endpoint.bearer(f"--{role}-token", token)


class TokenInterceptor(grpc.ServerInterceptor):
    """Refuses calls by their headers, before a message is waited for or parsed."""

    def __init__(self, access: Access, refused: Callable[[grpc.StatusCode], None]) -> None:
        self._access = access
        self._refused = refused

    def intercept_service(self, continuation: Any, details: grpc.HandlerCallDetails) -> Any:
        role = ROLES.get(details.method.strip("/").partition("/")[0])
        given = next((v for k, v in details.invocation_metadata if k == "authorization"), "")
        if not role or not (refusal := self._access.refusal(role, given)):
            return continuation(details)
        self._refused(refusal[0])
        return grpc.stream_stream_rpc_method_handler(lambda _, context: context.abort(*refusal))


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None)
    except OSError as error:
        raise ConfigurationError(f"--listen: {host} could not be resolved: {error}") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def _same(given: str | bytes, expected: str) -> bool:
    return hmac.compare_digest(str(given).encode(errors="replace"), expected.encode())
