"""Who a caller is, by its token."""

import ipaddress
import logging
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalfleet.scheduler import audit, tenants_file
from evalfleet.scheduler.tenants_file import Caller, Role, Tenants, fingerprint
from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.tenants import DEFAULT_TENANT, Tenant
from evalfleet.wire import endpoint
from evalfleet.wire.tls import Tls

log = logging.getLogger(__name__)

# With no tenants file, --allow-code alone decides.
_ONLY_TENANT = Tenant(allow_code=True)


class Access:
    """A role may have several tokens, so that one can be replaced while it is in use.

    Raises ConfigurationError for tokens that would let a client report fitness, and for a
    tenants file that is broken from the start.

    Attributes:
        tenants: Those of the last good file, and none if there is no file.
        problem: What is wrong with the file as it is now, if anything is.
    """

    def __init__(
        self,
        client_token: Sequence[str] = (),
        evaluator_token: Sequence[str] = (),
        tls: Tls | None = None,
        allow_unauthenticated: bool = False,
        tenants: str | None = None,
    ) -> None:
        self.tls, self._allow_unauthenticated = tls, allow_unauthenticated
        self._file = Path(tenants) if tenants else None
        clients = dict(_callers("--client-token", client_token, "member"))
        evaluators = dict(_callers("--evaluator-token", evaluator_token, "evaluator"))
        self._knows_clients, self.knows_evaluators = bool(clients or tenants), bool(evaluators)
        if self._knows_clients and (not evaluators or clients.keys() & evaluators):
            raise ConfigurationError(
                "--evaluator-token: expected one that differs from every client's token, or "
                "clients could report fitness"
            )
        self._callers = self._of_flags = clients | evaluators
        self.tenants: dict[str, Tenant] = {}
        self.problem = ""
        self._content: bytes | None = None
        if self._file:
            self._read(self._file)

    def check_listener(self, host: str) -> None:
        knows_clients = self._knows_clients or (self.tls and self.tls.ca)
        guarded = knows_clients and self.knows_evaluators
        if not (guarded or self._allow_unauthenticated or is_loopback(host)):
            raise ConfigurationError(
                f"--listen: {host} can be reached from other machines, and anyone there could "
                "run jobs or report fitness. Set --evaluator-token with --client-token, --tenants "
                "or --tls-client-ca, or pass --allow-unauthenticated"
            )

    def caller(self, header: str | bytes, as_evaluator: bool) -> Caller | None:
        """Who sends this `authorization` header. A role that has no token is open to all."""
        if not (self.knows_evaluators if as_evaluator else self._knows_clients):
            return _ANY_EVALUATOR if as_evaluator else _ANY_CLIENT
        return self._callers.get(fingerprint(header))

    def refresh(self) -> bool:
        """Read the file again. Gives whether the tenants have changed."""
        try:
            changed = self._file is not None and self._read(self._file)
        except ConfigurationError as error:
            if self.problem != str(error):
                log.error(f"{error}. The last good file stays in force")
            self.problem, changed = str(error), False
        if changed:
            audit.record("tenants file read again", tenants=list(self.tenants))
        return changed

    def _read(self, file: Path) -> bool:
        try:
            changed = (content := file.read_bytes()) != self._content
            if changed:
                self._use(tenants_file.parse(content, self._of_flags))
        except (OSError, ConfigurationError) as error:
            why = f"cannot read it: {error.strerror}" if isinstance(error, OSError) else error
            raise ConfigurationError(f"--tenants: {file}: {why}") from None
        self._content, self.problem = content, ""
        return changed

    def _use(self, read: Tenants) -> None:
        self.tenants = {DEFAULT_TENANT: Tenant()} | read.by_name
        default = self.tenants[DEFAULT_TENANT]
        self._callers = read.callers | {
            key: caller._replace(tenant=default) for key, caller in self._of_flags.items()
        }


_ANY_CLIENT, _ANY_EVALUATOR = Caller("member", _ONLY_TENANT, ""), Caller("evaluator", Tenant(), "")


def is_loopback(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None)
    except OSError as error:
        raise ConfigurationError(f"--listen: {host} could not be resolved: {error}") from None
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def _callers(flag: str, tokens: Sequence[str], role: Role) -> Iterator[tuple[bytes, Caller]]:
    for token in tokens:
        yield fingerprint(endpoint.bearer(flag, token)), Caller(role, _ONLY_TENANT, flag)
