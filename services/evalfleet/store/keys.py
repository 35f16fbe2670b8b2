"""Every key's name. `docs/explanation/storage.md` says what each holds."""

from urllib.parse import quote

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import PRIORITIES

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


def job(job_id: str) -> str:
    return f"{PREFIX}job:{job_id}"


def results(job_id: str) -> str:
    return f"{job(job_id)}:results"


def weights(digest: str) -> str:
    return f"{PREFIX}weights:{digest}"


def weights_users(digest: str) -> str:
    return f"{weights(digest)}:jobs"


def code(digest: str) -> str:
    return f"{PREFIX}code:{digest}"


def of_code(digest: str) -> tuple[str, str]:
    """The code, and its users."""
    return code(digest), f"{code(digest)}:jobs"


def upload(nonce: str) -> str:
    return f"{PREFIX}upload:{nonce}"


def request(fingerprint: str) -> str:
    return f"{PREFIX}request:{fingerprint}"


def versions(model: str) -> str:
    return _of_model(model, "versions")


def policies(model: str) -> str:
    return _of_model(model, "policies")


def scores(model: str) -> str:
    return _of_model(model, "scores")


def _of_model(name: str, part: str) -> str:
    """Quoted, so that no name can pass for another's key."""
    return f"{PREFIX}model:{quote(name, safe='')}:{part}"


def stream(pool: str, priority: str) -> str:
    return f"{PREFIX}pool:{pool}:{priority}"


def streams(pool: str) -> list[str]:
    return [stream(pool, priority) for priority in PRIORITIES]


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
    spec, digest = accepted.spec, accepted.weights.digest
    return [
        job(accepted.id),
        f"{job(accepted.id)}:tasks",
        results(accepted.id),
        stream(spec.pool, spec.priority),
        wakeup(spec.pool),
        totals(spec.pool),
        weights(digest),
        weights_users(digest),
        ACTIVE,
        FINISHED,
        QUEUED_EPISODES,
        UNSCORED,
        POOLS,
        FINISH_CHANNEL,
        *(key for one in spec.code for key in of_code(one.digest)),
    ]
