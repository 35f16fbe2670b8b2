"""Gives each episode an instance that behaves as a new one would, and decides how many play."""

from evalfleet.envs import generators
from evalfleet.envs.environment import Env, Environment, discard
from evalfleet.policies.own import Pickled
from evalfleet.spec.errors import PlayAgain
from evalfleet.spec.options import Setup

# An environment is reused once this many episodes came out alike on a used and a new instance.
PROBES = 3
# A probe is no proof, so where a new instance costs less than this, each episode has one.
CHEAP_SECONDS = 0.001


def uses_generators(environment: Environment, setup: Setup) -> bool:
    """Whether the job runs code that may draw from the global generators."""
    return not environment.self_contained or _has_python_policy(setup)


def _has_python_policy(setup: Setup) -> bool:
    return bool(setup.code) and any(isinstance(one, Pickled) for one in setup.policy.leaves())


class EnvPool:
    """What a worker has learnt of one environment, from the episodes of one kind of job.

    Attributes:
        batched: Whether several episodes may play at once.
    """

    def __init__(self, environment: Environment, setup: Setup) -> None:
        self.environment = environment
        self.batched = environment.self_contained or (setup.max_batch or 1) > 1
        self._reuse, self._probes_left = setup.reuse_envs, PROBES
        self._watched_seed: int | None = None
        self._vouched_for = self.batched
        self._seeds_generators = uses_generators(environment, setup)
        if _has_python_policy(setup):
            self.batched = False

    @property
    def reuses(self) -> bool:
        worthwhile = self._vouched_for or self.environment.build_seconds > CHEAP_SECONDS
        return self._reuse and self.environment.reusable and worthwhile

    @property
    def is_probing(self) -> bool:
        """Whether the next episode must play alone: on a used instance, and then on a new one."""
        return self.reuses and self._probes_left > 0

    def note_probe(self, alike: bool) -> None:
        self._reuse, self._probes_left = alike, self._probes_left - 1

    def take(self, seed: int, room: int, new: bool = False) -> Env:
        """An instance to reset with this seed. At most `room` stay alive, with this one."""
        environment = self.environment
        if self._seeds_generators:
            generators.seed_all(seed)
            self._watched_seed = seed if self.batched else None
        if self.reuses and environment.used and not new:
            return environment.used.pop()
        if not environment.unused:
            environment.keep_at_most(room - 1)
        return environment.new(self.reuses)

    def give_back(self, env: Env | None, clean: bool) -> None:
        if env is not None and clean and self.reuses:
            self.environment.used.append(env)
        else:
            discard(env)

    def forget_generators(self) -> None:
        self._watched_seed = None

    def check_generators(self) -> None:
        """Raises PlayAgain, and ends the batching, if one was drawn from since `take`."""
        if self._watched_seed is not None and not generators.are_as_seeded(self._watched_seed):
            self.batched = False
            raise PlayAgain
