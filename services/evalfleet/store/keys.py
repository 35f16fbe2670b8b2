"""Every key's name. `docs/explanation/storage.md` says what each holds.

What belongs to a tenant is named here as the default tenant has it, and `of` gives any other's.
"""

import functools
from urllib.parse import quote

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.tenants import DEFAULT_TENANT, quoted

FORMAT_VERSION = 1
PREFIX = f"evalfleet:{FORMAT_VERSION}:"

ACTIVE = PREFIX + "jobs:active"
FINISHED = PREFIX + "jobs:finished"
DELIVERED = PREFIX + "jobs:delivered"
DROPPED = PREFIX + "jobs:dropped"
QUEUED_EPISODES = PREFIX + "jobs:episodes"
UNSCORED = PREFIX + "jobs:unscored"
MODELS = PREFIX + "models"
POOLS = PREFIX + "pools"
EVALUATORS = PREFIX + "evaluators"
EVALUATOR_DETAILS = PREFIX + "evaluators:details"
FINISH_CHANNEL = PREFIX + "finished"
TENANTS = PREFIX + "tenants"
SHARED_MODELS = PREFIX + "models:shared"
LIMITS = PREFIX + "limits"
STORED = PREFIX + "stored"
USAGE = PREFIX + "usage"
HISTORY = PREFIX + "history"


def of(tenant: str, key: str) -> str:
    if tenant == DEFAULT_TENANT:
        return key
    return f"{PREFIX}tenant:{quoted(tenant)}:{key.removeprefix(PREFIX)}"


def job(job_id: str) -> str:
    return f"{PREFIX}job:{job_id}"


def results(job_id: str) -> str:
    return f"{job(job_id)}:results"


def weights(digest: str, tenant: str = DEFAULT_TENANT) -> str:
    return of(tenant, f"{PREFIX}weights:{digest}")


def code(digest: str, tenant: str = DEFAULT_TENANT) -> str:
    return of(tenant, f"{PREFIX}code:{digest}")


def with_users(key: str) -> tuple[str, str]:
    """Weights or code, and the set of what uses them."""
    return key, f"{key}:jobs"


def upload(nonce: str) -> str:
    return f"{PREFIX}upload:{nonce}"


def request(fingerprint: str) -> str:
    return f"{PREFIX}request:{fingerprint}"


def versions(model: str) -> str:
    return _of_model(model, "versions")


def pruned(model: str) -> str:
    return _of_model(model, "pruned")


def policies(model: str) -> str:
    return _of_model(model, "policies")


def scores(model: str) -> str:
    return _of_model(model, "scores")


def _of_model(name: str, part: str) -> str:
    """Quoted, so that no name can pass for another's key."""
    return f"{PREFIX}model:{quote(name, safe='')}:{part}"


def stream(pool: str, priority: str) -> str:
    return f"{PREFIX}pool:{pool}:{priority}"


def wakeup(pool: str) -> str:
    """A list that idle evaluators block on."""
    return f"{PREFIX}pool:{pool}:bell"


def wakeup_of_software(pool: str, software_id: str) -> str:
    return f"{wakeup(pool)}:{software_id}"


def slow_tasks(pool: str, software_id: str) -> str:
    """Tasks of which an idle evaluator may run a copy."""
    return f"{PREFIX}pool:{pool}:copies:{software_id}"


def totals(pool: str) -> str:
    return f"{PREFIX}pool:{pool}:totals"


def of_job(accepted: AcceptedJob) -> list[str]:
    """The KEYS of every script in `scripts/job/`, in the order that its prelude names them."""
    spec, tenant, own = accepted.spec, accepted.tenant, job(accepted.id)
    return [
        *(own, f"{own}:tasks", f"{own}:results"),
        *with_users(weights(accepted.weights.digest, accepted.weights_tenant)),
        *_of_queue(tenant, spec.pool, spec.priority),
        *(key for one in spec.code for key in with_users(code(one.digest, tenant))),
    ]


@functools.lru_cache(1024)
def _of_queue(tenant: str, pool: str, priority: str) -> tuple[str, ...]:
    own = (of(tenant, key) for key in (stream(pool, priority), ACTIVE, FINISHED, QUEUED_EPISODES))
    return *own, wakeup(pool), totals(pool), UNSCORED, POOLS, FINISH_CHANNEL
