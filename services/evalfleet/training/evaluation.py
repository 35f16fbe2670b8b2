"""One point of a learning curve."""

from dataclasses import dataclass, field

from evalfleet.analysis.statistics import Summary
from evalfleet.spec.result import Result


@dataclass(frozen=True)
class Evaluation:
    """A checkpoint's score.

    Attributes:
        version: The number that it was published under, or None if the scorer has no `name`.
        step: The training step that its weights came from.
        summary: Of its episodes' returns.
        result: All that its job gave.
    """

    version: int | None
    step: int
    summary: Summary
    result: Result = field(repr=False)

    @property
    def digest(self) -> str:
        """The name of the weights that were scored."""
        return self.result.weights_digest
