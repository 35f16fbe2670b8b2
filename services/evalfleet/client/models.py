"""A fleet's published models."""

from collections.abc import Callable, Sequence

from evalfleet.analysis.scores import Score, curve
from evalfleet.client.backend import ModelRegistry
from evalfleet.spec import checks, models
from evalfleet.spec.errors import ModelNotFoundError
from evalfleet.spec.models import Model, ModelVersion, Reference, checked_any_name


class Models:
    """`fleet.models`. A name or a version that is not there raises ModelNotFoundError.

    A model that another tenant shares has the name `"@tenant/name"`.
    """

    def __init__(self, registry: Callable[[], ModelRegistry]) -> None:
        self._registry = registry

    def names(self) -> list[str]:
        return self._registry().names()

    def versions(self, name: str) -> list[ModelVersion]:
        """The oldest first."""
        return self._registry().versions(checked_any_name(name))

    def fetch(self, model: str) -> Model:
        """`"name@3"` or `"name@latest"`, with its policy and weights."""
        return self._registry().fetch(Reference.parse(model))

    def delete(self, model: str) -> None:
        """Delete `"name@3"` and its scores. Jobs that use it go on; its number is not reused."""
        reference = Reference.parse(model)
        if reference.version is None:
            raise checks.invalid("model", "NAME@NUMBER, since the latest may change", model)
        self._registry().delete(reference)

    def prune(self, name: str, *, keep_last: int) -> list[int]:
        """Drop all but the newest versions, and give their numbers. Their scores stay in `curve`.

        `keep_last=0` deletes the whole model, with its scores.
        """
        keep_last = checks.integer("keep_last", keep_last, 0, models.MOST_VERSIONS)
        return self._registry().prune(checked_any_name(name), keep_last)

    def share(self, name: str, tenants: Sequence[str]) -> None:
        """Let these tenants, and no others, read and score a model. `["*"]` means all of them."""
        if not isinstance(tenants, list | tuple):
            raise checks.invalid("tenants", "a list of names", tenants)
        names = [checks.text("tenants", tenant) for tenant in tenants]
        self._registry().share(checked_any_name(name), names)

    def shared_with(self, name: str) -> list[str]:
        """The tenants that a model of one's own is shared with."""
        return self._registry().shared_with(models.checked_name(name))

    def scores(self, name: str) -> list[Score]:
        """Every score that was kept, by version and then by time."""
        scores = self._registry().scores(checked_any_name(name))
        return sorted(scores, key=lambda score: (score.version, score.create_time))

    def curve(self, name: str, conditions: str | None = None) -> list[Score]:
        """The learning curve: for each scored version, its score on the most episodes.

        `conditions`, such as `"Pendulum-v1"`, is needed once scores have more than one.
        """
        return curve(self.scores(name), conditions)

    def best(self, name: str, conditions: str | None = None) -> Score:
        """The point of `curve` with the highest mean, of the versions that can still be fetched.

        Of equal ones it is the first.
        """
        stored = {version.version for version in self.versions(name)}
        if not (points := [one for one in self.curve(name, conditions) if one.version in stored]):
            raise ModelNotFoundError(f"no version of {name!r} has a score yet")
        return max(points, key=lambda score: score.summary.mean)
