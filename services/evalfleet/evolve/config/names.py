"""The ids of environments and the names of wrappers, however their letters are cased."""

import contextlib
from typing import Any

from evalfleet.evolve.config.text import spelt_as_in
from evalfleet.spec.errors import InvalidJobError


def env_id(given: Any) -> Any:
    """One that only the workers know stays as it is."""
    if not isinstance(given, str):
        return given
    import gymnasium

    from evalfleet.envs import atari

    if given.lower().startswith("ale/") or "noframeskip" in given.lower():
        with contextlib.suppress(InvalidJobError):
            atari.register_games(given)
    return spelt_as_in(gymnasium.registry, given)


def wrappers(given: Any) -> Any:
    from evalfleet.envs.wrappers import names

    def spelt(wrapper: Any) -> Any:
        if isinstance(wrapper, list | tuple) and wrapper:
            return [spelt(wrapper[0]), *wrapper[1:]]
        return spelt_as_in(names(), wrapper)

    return [spelt(one) for one in given] if isinstance(given, list | tuple) else given
