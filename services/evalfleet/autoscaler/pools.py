"""The pools to size, as the operator describes them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from evalfleet.spec import checks
from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.status import EvaluatorStatus, FleetStatus

MOST_PODS = 100_000
_KEYS = ("deployment", "workers", "minReplicas", "maxReplicas")


@dataclass(frozen=True)
class Pool:
    """`workers` is the number in each pod."""

    name: str
    deployment: str
    workers: int
    min_pods: int
    max_pods: int

    def pods_in(self, status: FleetStatus) -> list[EvaluatorStatus]:
        """The live evaluators that are this Deployment's pods. Others may serve the pool too."""
        prefix = f"{self.deployment}-"[:58]  # Kubernetes cuts a longer one to name a pod.
        return [e for e in status.evaluators if self.name in e.pools and e.host.startswith(prefix)]


def read_pools(path: Path) -> list[Pool]:
    """Read a JSON object with an entry for each pool. Raises ConfigurationError."""
    try:
        described = json.loads(path.read_text())
        if not isinstance(described, dict):
            raise checks.invalid("the file", "an object with an entry for each pool", described)
        pools = [_pool(name, settings) for name, settings in described.items()]
        if len({pool.deployment for pool in pools}) < len(pools):
            raise checks.invalid("deployment", "one for each pool", [p.deployment for p in pools])
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"--pools: {path}: {error}") from None
    return pools


def _pool(name: str, settings: object) -> Pool:
    checks.name("a pool's name", name)
    if not isinstance(settings, dict):
        raise checks.invalid(name, f"an object with {', '.join(_KEYS)}", settings)
    checks.known_keys("setting", settings, _KEYS)
    deployment = settings.get("deployment")
    if not isinstance(deployment, str) or not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", deployment):
        raise checks.invalid(f"{name}.deployment", "a Deployment's name", deployment)
    least = checks.integer(f"{name}.minReplicas", settings.get("minReplicas", 0), 0, MOST_PODS)
    return Pool(
        name,
        deployment,
        checks.integer(f"{name}.workers", settings.get("workers"), 1, 1024),
        least,
        checks.integer(f"{name}.maxReplicas", settings.get("maxReplicas"), least, MOST_PODS),
    )
