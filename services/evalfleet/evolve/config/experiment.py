"""A config that has been read and checked."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from evalfleet import Fleet
from evalfleet.evolve.config import dialects, native, sections
from evalfleet.evolve.config.text import read_json
from evalfleet.evolve.config.translation import Keys, Translation
from evalfleet.evolve.evolution import Evolution
from evalfleet.importers.files import File, as_path
from evalfleet.spec.errors import ConfigurationError, InvalidJobError

_DIALECTS = {
    native.KEYS: None,
    dialects.NESTED_KEYS: dialects.nested,
    dialects.FLAT_KEYS: dialects.flat,
}


class Experiment:
    """A config in any dialect, from a JSON file or a dict.

    Args:
        env: Overrides the config's.
        generations: Overrides the config's.

    Attributes:
        config: The same in our own dialect, with every default filled in.
        ignored: The keys that have no effect here.
        notes: Where the run differs from the one that the config's own program would make.

    Raises:
        ConfigurationError: A key is unknown, missing or senseless, or asks for what we lack.
    """

    def __init__(
        self,
        config: File | Mapping[str, Any],
        *,
        env: str | None = None,
        generations: int | None = None,
    ) -> None:
        path = None if isinstance(config, Mapping) else as_path("config", config)
        self._origin = f"{path}: " if path else ""
        self._ours = ours = Translation()
        with self._errors_in_the_users_words():
            top = Keys("", read_json(path) if path else config)
            # By most of its keys, so that a misspelt one is reported as such.
            likeliest = max(_DIALECTS, key=lambda known: len(top.values.keys() & known))
            if translate := _DIALECTS[likeliest]:
                translate(top, ours)
            else:
                ours.config = {key: top.take(key) for key in top.values}
            for key, value in {"env": env, "generations": generations}.items():
                if value is not None:
                    ours.put(key, value)
            self.config = native.resolved(ours.config)
        self.ignored, self.notes = top.untaken(), ours.notes
        self.env: str = self.config["env"]
        self.generations: int = self.config["generations"]

    def start(self, fleet: Fleet) -> Evolution:
        """The run before its first generation. Raises ConfigurationError."""
        with self._errors_in_the_users_words():
            try:
                return native.build(self.config, fleet)
            except InvalidJobError as error:
                if not str(error).startswith("env:"):
                    raise
                hint = "Change it in the config, or override it with --env."
                raise InvalidJobError(f"{str(error).rstrip('.')}. {hint}") from None

    @contextlib.contextmanager
    def _errors_in_the_users_words(self) -> Iterator[None]:
        try:
            with sections.renaming(lambda path: self._ours.names.get(path, path)):
                yield
        except InvalidJobError as error:
            raise ConfigurationError(f"{self._origin}{error}") from None
