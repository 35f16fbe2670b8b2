"""Sends the ids that this process has registered with Gymnasium, and the workers have not."""

import dataclasses
import pkgutil
import sys
from collections.abc import Callable
from typing import Any


def foreign() -> dict[str, Any]:
    """The specs that are not Gymnasium's own. It imports nothing."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    return {name: spec for name, spec in registry.items() if _is_foreign(spec)}


def is_own(env_id: str) -> bool:
    """Whether it is registered here, and is not one that every worker knows."""
    spec = getattr(sys.modules.get("gymnasium"), "registry", {}).get(env_id)
    return (
        spec is not None and _is_foreign(spec) and not str(spec.entry_point).startswith("ale_py.")
    )


def _is_foreign(spec: Any) -> bool:
    entry_point = spec.entry_point
    place = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return entry_point is not None and not str(place).startswith("gymnasium.")


def sendable(spec: Any) -> Any:
    """With its class in place of the class's name, so that one of the user's is copied."""
    if isinstance(spec.entry_point, str) and spec.entry_point.partition(":")[0] in sys.modules:
        return dataclasses.replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    return spec


def make(env_id: str, /, **kwargs: Any) -> Any:
    return sys.modules["gymnasium"].make(env_id, **kwargs)


def with_specs(specs: list[Any], factory: Callable[..., Any], /, **kwargs: Any) -> Any:
    """Build an environment while these are registered. No other job meets them."""
    registry = sys.modules["gymnasium"].registry
    before = {spec.id: registry[spec.id] for spec in specs if spec.id in registry}
    registry.update({spec.id: spec for spec in specs})
    try:
        return factory(**kwargs)
    finally:
        for spec in specs:
            registry.pop(spec.id, None)
        registry.update(before)
