"""Who may call what."""

import functools
import hmac
import ipaddress
import socket
from collections.abc import Callable, Sequence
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
    """A role may have several tokens, so that one can be replaced while it is in use.

    Raises ConfigurationError for tokens that would let a client report fitness.
    """

    client_token: Sequence[str] = field(default=(), repr=False)
    evaluator_token: Sequence[str] = field(default=(), repr=False)
    tls: Tls | None = None
    allow_unauthenticated: bool = False

    def __post_init__(self) -> None:
        client, evaluator = self._headers["client"], self._headers["evaluator"]
        if client and (not evaluator or client & evaluator):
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
        expected = self._headers[role]
        if not expected or _is_among(given, expected):
            return None
        if _is_among(given, self._headers["client" if role == "evaluator" else "evaluator"]):
            return grpc.StatusCode.PERMISSION_DENIED, f"this call needs the {role} token"
        got = "another" if given else "none"
        return grpc.StatusCode.UNAUTHENTICATED, f"expected the {role} token, got {got}"

    @functools.cached_property
    def _headers(self) -> dict[Role, set[str]]:
        return {
            "client": {endpoint.bearer("--client-token", one) for one in self.client_token},
            "evaluator": {
                endpoint.bearer("--evaluator-token", one) for one in self.evaluator_token
            },
        }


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


def _is_among(given: str | bytes, headers: set[str]) -> bool:
    encoded = str(given).encode(errors="replace")
    return any(hmac.compare_digest(encoded, header.encode()) for header in headers)
