"""An Atari agent whose file has come without its run's settings."""

import warnings
from collections.abc import Mapping
from typing import Any

from evalfleet.importers.zoo.env_ids import is_atari
from evalfleet.policies.origin import Origin
from evalfleet.spec.policy import Policy

_SCREEN = 84, 84


def usual_wrappers(env: object, policy: Policy, options: Mapping[str, Any]) -> dict[str, Any]:
    """The option that it lacks, if it could not play the game's own frames. Otherwise nothing."""
    is_prepared = any(options.get(name) is not None for name in ("wrappers", "atari"))
    text = getattr(policy.leaves()[0], "origin_json", "")
    if is_prepared or not (text and isinstance(env, str) and is_atari(env)):
        return {}
    seen, *others = Origin.from_json(text).observations
    if others or not seen.has_pixels or seen.shape[1:] != _SCREEN:
        return {}
    wrappers = ["AtariWrapper", ["VecFrameStack", {"n_stack": seen.shape[0]}]]
    warnings.warn(
        f"The agent's file does not say how the frames of {env} were prepared, so it gets the "
        f"usual wrappers={wrappers}. Give the job wrappers to choose them yourself.",
        RuntimeWarning,
        stacklevel=5,
    )
    return {"wrappers": wrappers}
