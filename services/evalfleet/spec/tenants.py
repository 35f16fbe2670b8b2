"""The teams that share a service. A job's id and a shared model's name say whose they are."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from evalfleet.spec import checks

# It has all that is stored by a service with no tenants file, or by the first release.
DEFAULT_TENANT = "default"
EVERY_TENANT = "*"
LONGEST_NAME = 80  # bytes, so that a blob's name fits a file system
LONGEST_ID = 3 * LONGEST_NAME + 65

A_NAME = (
    f"a name of up to {LONGEST_NAME} bytes that begins with a letter or a digit, with no @ or /"
)

is_job_id = re.compile(r"([\w.~%-]{1,240}\.)?[0-9a-f]{1,64}", re.ASCII).fullmatch


@dataclass(frozen=True)
class Tenant:
    """A team's settings. A limit of None leaves it to the service's own."""

    name: str = DEFAULT_TENANT
    weight: float = 1.0
    allow_code: bool = False
    max_stored_bytes: int | None = None
    max_queued_jobs: int | None = None
    max_queued_episodes: int | None = None
    max_history: int = 100_000


def checked_tenant(field: str, value: object) -> str:
    name = checks.text(field, value)
    if not is_tenant_name(name):
        raise checks.invalid(field, A_NAME, name)
    return name


def is_tenant_name(text: str) -> bool:
    is_short = text.isprintable() and len(text.encode()) <= LONGEST_NAME
    return is_short and bool(re.fullmatch(r"\w[^@/]*(?<! )", text))


def quoted(tenant: str) -> str:
    """As it is in ids and keys, where no name may pass for another."""
    return quote(tenant, safe="")


def job_id_for(tenant: str, digest: str) -> str:
    return digest if tenant == DEFAULT_TENANT else f"{quoted(tenant)}.{digest}"


def tenant_of(job_id: str) -> str:
    return unquote(job_id.rpartition(".")[0]) if "." in job_id[1:] else DEFAULT_TENANT


def shared_name(owner: str, name: str) -> str:
    """What other tenants call a model. A name of their own cannot hold an @."""
    return f"@{owner}/{name}"


def split_owner(name: str) -> tuple[str, str]:
    """The tenant that a model's name begins with, or nothing, and the rest."""
    found = re.fullmatch(r"@([^@/]+)/(.+)", name)
    return (found[1], found[2]) if found else ("", name)
