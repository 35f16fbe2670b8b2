"""What ends a run before its last generation."""

from dataclasses import dataclass

from evalfleet.evolve.evolution import Evolution
from evalfleet.spec import checks, limits


@dataclass(frozen=True, kw_only=True)
class Stop:
    """The run ends with the first generation that reaches one of these.

    Args:
        fitness: A target for the best candidate's fitness.
        steps: A budget for the steps of all generations.
        seconds: A budget for the time of all generations, over every start of the run.
    """

    fitness: float | None = None
    steps: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if self.fitness is not None:
            checks.number("fitness", self.fitness, -1e300, 1e300)
        if self.steps is not None:
            checks.integer("steps", self.steps, 1, 2**63)
        if self.seconds is not None:
            checks.positive("seconds", self.seconds, limits.SECONDS)

    def reached(self, evolution: Evolution) -> str | None:
        """The name of the first that is reached."""
        members = evolution.hall_of_fame.members
        so_far = {"fitness": members[0].fitness} if members else {}
        so_far |= {"steps": evolution.total_steps, "seconds": evolution.seconds}
        for name, value in so_far.items():
            if (bound := getattr(self, name)) is not None and value >= bound:
                return name
        return None
