"""Every key's name. `docs/storage.md` says what each holds."""

from evalfleet.core.job import AcceptedJob
from evalfleet.core.spec import PRIORITIES

FORMAT_VERSION = 1
PREFIX = f"evalfleet:{FORMAT_VERSION}:"

ACTIVE = PREFIX + "jobs:active"
FINISHED = PREFIX + "jobs:finished"
DELIVERED = PREFIX + "jobs:delivered"
QUEUED_EPISODES = PREFIX + "jobs:episodes"
POOLS = PREFIX + "pools"
EVALUATORS = PREFIX + "evaluators"
FINISH_CHANNEL = PREFIX + "finished"


def job(job_id: str) -> str:
    return f"{PREFIX}job:{job_id}"


def results(job_id: str) -> str:
    return f"{job(job_id)}:results"


def weights(digest: str) -> str:
    return f"{PREFIX}weights:{digest}"


def weights_users(digest: str) -> str:
    return f"{weights(digest)}:jobs"


def upload(nonce: str) -> str:
    return f"{PREFIX}upload:{nonce}"


def stream(pool: str, priority: str) -> str:
    return f"{PREFIX}pool:{pool}:{priority}"


def streams(pool: str) -> list[str]:
    return [stream(pool, priority) for priority in PRIORITIES]


def bell(pool: str) -> str:
    return f"{PREFIX}pool:{pool}:bell"


def totals(pool: str) -> str:
    return f"{PREFIX}pool:{pool}:totals"


def of_job(accepted: AcceptedJob) -> list[str]:
    """The KEYS of every script in `scripts/job/`, in the order that its prelude names them."""
    spec, digest = accepted.spec, accepted.weights.digest
    return [
        job(accepted.id),
        f"{job(accepted.id)}:tasks",
        results(accepted.id),
        stream(spec.pool, spec.priority),
        bell(spec.pool),
        totals(spec.pool),
        weights(digest),
        weights_users(digest),
        ACTIVE,
        FINISHED,
        QUEUED_EPISODES,
        POOLS,
        FINISH_CHANNEL,
    ]
