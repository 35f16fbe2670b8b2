"""A config that has been read and checked."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from evalfleet import Fleet
from evalfleet.evolve import folder
from evalfleet.evolve.config import dialects, native, sections, starting
from evalfleet.evolve.config.design_space import Draw
from evalfleet.evolve.config.text import read_json, tidied
from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.evolve.contender import is_code
from evalfleet.evolve.evolution import MOST_GENERATIONS, Evolution
from evalfleet.evolve.stop import Stop
from evalfleet.importers.files import File, as_path
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import ConfigurationError, InvalidJobError
from evalfleet.spec.policy import Policy

_DIALECTS = {
    native.KEYS: None,
    dialects.NESTED_KEYS: dialects.nested,
    dialects.FLAT_KEYS: dialects.flat,
}


class Experiment:
    """A config in any dialect, from a JSON file or a dict.

    Args:
        env: Overrides the config's. It may be a class or a function, as in `Fleet.evaluate`.
        generations: Overrides the config's.
        policy: Overrides the config's. It may be any policy that takes weights.
        start: Overrides the config's: a file, a `TrainedAgent` or a row of weights.
        seed: Overrides the config's.
        draw: For a design space, each number gives other choices from its lists.

    Attributes:
        config: The same in our own dialect, with every default filled in.
        ignored: The keys that have no effect here.
        notes: What was drawn, and where the run differs from one in the config's own program.
        choices: What was drawn from a design space's lists, by key.
        has_new_seed: Whether the seed was drawn at random, as a negative `random_seed` asks.
        has_code: Whether the policy is the user's code, so that the run saves only its weights.

    Raises:
        ConfigurationError: A key is unknown, missing or senseless, or asks for what we lack.
    """

    def __init__(
        self,
        config: File | Mapping[str, Any],
        *,
        env: str | Callable[..., Any] | None = None,
        generations: int | None = None,
        policy: Policy | None = None,
        start: Any = None,
        seed: int | None = None,
        draw: int = 0,
    ) -> None:
        path = None if isinstance(config, Mapping) else as_path("config", config)
        self._origin, self._ours = f"{path}: " if path else "", Translation()
        # A path in the file begins at the file, and one in an argument at the current folder.
        self._folder = path.parent if path and start is None else Path()
        given = {"env": env, "generations": generations, "policy": policy, "start": start}
        self._overrides = {key: value for key, value in given.items() if value is not None}
        with self._errors_in_the_users_words():
            self._draw = checks.integer("draw", draw, 0, limits.SEED)
            document = sections.checked_object("", read_json(path) if path else config)
            self._document = tidied(document, dialects.SPELLINGS)
        self._interpret(seed)

    def start(self, fleet: Fleet) -> Evolution:
        """The run before its first generation. Raises ConfigurationError."""
        with self._errors_in_the_users_words():
            try:
                evolution = native.build(self._resolved, fleet)
            except InvalidJobError as error:
                if not str(error).startswith("env:"):
                    raise
                hint = "Change it in the config, or override it with --env."
                raise InvalidJobError(f"{str(error).rstrip('.')}. {hint}") from None
            for refusal in self._ours.refusals:
                raise refusal
        return evolution

    def continued_in(self, out: File) -> Self:
        """The same, with the seed that was drawn when the run in that folder began."""
        if not (stored := folder.stored_config(as_path("out", out))) or not self._is_translated:
            return self
        same, earlier = copy.copy(self), copy.copy(self)
        if self.has_new_seed:
            same._interpret(stored.get("seed"), is_drawn=True)
        if folder.difference(stored, same.config):
            with contextlib.suppress(ConfigurationError):
                earlier._interpret(self.config["seed"], as_first_release=True)
                return same if folder.difference(stored, earlier.config) else earlier
        return same

    def _interpret(
        self, seed: int | None, is_drawn: bool = False, as_first_release: bool = False
    ) -> None:
        self._ours = ours = Translation(as_first_release=as_first_release)
        self.ignored, self.choices = list[str](), dict[str, Any]()
        with self._errors_in_the_users_words():
            # By most of its keys, so that a misspelt one is reported as such.
            likeliest = max(_DIALECTS, key=lambda known: len(self._document.keys() & known))
            if translate := _DIALECTS[likeliest]:
                draw = Draw(self._document, self._draw, seed)
                is_drawn, self.choices = is_drawn or draw.new_seed is not None, draw.choices
                env = self._overrides.get("env")
                top = Keys("", draw.document | ({"environment": env} if env else {}))
                ours.notes += draw.notes()
                translate(top, ours)
                self.ignored = top.untaken()
            else:
                ours.config = self._document | ({} if seed is None else {"seed": seed})
            for key, value in self._overrides.items():
                if key == "env" and translate:
                    ours.names[key] = key
                else:
                    ours.put(key, value)
            self._resolved = native.resolved(starting.applied(ours.config, self._folder))
        self._is_translated, self.has_new_seed = bool(translate), is_drawn
        self.config = native.as_json(self._resolved)
        self.notes = [f"The seed is {self.config['seed']}, drawn at random."] * is_drawn
        self.notes += dict.fromkeys(ours.notes)
        self.env: str = self.config["env"]
        self.generations: int = self.config["generations"] or MOST_GENERATIONS
        policy = self._resolved["policy"]
        self.has_code = isinstance(policy, Policy) and is_code(policy)
        self.stop = Stop(**self.config["stop"])

    @contextlib.contextmanager
    def _errors_in_the_users_words(self) -> Iterator[None]:
        try:
            with sections.renaming(lambda path: self._ours.names.get(path, path)):
                yield
        except InvalidJobError as error:
            raise ConfigurationError(f"{self._origin}{error}") from None
