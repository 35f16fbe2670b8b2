"""The three calls that are made to Kubernetes."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalfleet.spec.errors import ConfigurationError, UnavailableError, how_to_install

try:
    import urllib3
    from kubernetes import client, config
except ImportError as error:
    raise ConfigurationError(
        f"the autoscaler needs the kubernetes extra ({error}). {how_to_install('kubernetes')}"
    ) from None

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

_CALL: dict[str, Any] = {"_request_timeout": 10}
_PATCH: dict[str, Any] = _CALL | {"field_manager": "evalfleet-autoscaler"}


class Deployments:
    """Those of one namespace. Each call raises UnavailableError if it fails or is refused.

    Without `kubeconfig` it acts as its pod's service account. It never takes the user's current
    context, which could be any cluster.
    """

    def __init__(self, namespace: str, kubeconfig: Path | None) -> None:
        settings = client.Configuration()
        try:
            if kubeconfig:
                config.load_kube_config(
                    str(kubeconfig), client_configuration=settings, persist_config=False
                )
            else:
                config.load_incluster_config(settings)
        except Exception as error:  # A malformed file raises whatever the library trips on.
            expected = "a kubeconfig file" if kubeconfig else "one, since this is not a pod"
            raise ConfigurationError(f"--kubeconfig: expected {expected}: {error}") from None
        settings.retries = 0  # The next look is the retry.
        api = client.ApiClient(settings)
        self._apps, self._core = client.AppsV1Api(api), client.CoreV1Api(api)
        self._namespace = namespace

    def replicas(self, deployment: str) -> int:
        with _translated(f"read the scale of {deployment}"):
            scale = self._apps.read_namespaced_deployment_scale(
                deployment, self._namespace, **_CALL
            )
        return int(getattr(scale.spec, "replicas", 0) or 0)  # Kubernetes leaves a zero out.

    def scale(self, deployment: str, replicas: int) -> None:
        with _translated(f"scale {deployment}"):
            self._apps.patch_namespaced_deployment_scale(
                deployment, self._namespace, {"spec": {"replicas": replicas}}, **_PATCH
            )

    def set_deletion_cost(self, pod: str, cost: int) -> None:
        """When a Deployment shrinks, its pods of the lowest cost go first."""
        change = {"metadata": {"annotations": {DELETION_COST: str(cost)}}}
        with _translated(f"annotate the pod {pod}"):
            self._core.patch_namespaced_pod(pod, self._namespace, change, **_PATCH)


@contextlib.contextmanager
def _translated(action: str) -> Iterator[None]:
    try:
        yield
    except client.ApiException as error:
        reason = error.reason
        with contextlib.suppress(ValueError, TypeError, KeyError):
            reason = json.loads(error.body or "")["message"]
        raise UnavailableError(f"could not {action}: {error.status} {reason}") from None
    except urllib3.exceptions.HTTPError as error:
        raise UnavailableError(f"could not {action}: {error}") from None
