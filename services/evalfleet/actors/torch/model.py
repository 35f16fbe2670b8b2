"""What the torch engine needs of a network."""

from abc import ABC, abstractmethod

from torch import Tensor


class Model(ABC):
    """Each row of `cells` is one episode's weights. A single row is shared by the whole batch.

    Attributes:
        cells: The length of a row of weights. A row that is handed over may have more.
        inputs: The length of a row of inputs.
        memory: How many values an episode carries from step to step.
        scratch: About how many values a row needs during a forward pass.
        block: If set, every forward pass has exactly this many rows.
    """

    cells: int
    inputs: int
    memory: int
    scratch: int
    block: int | None = None
    warning = ""

    @abstractmethod
    def remember(self, cells: Tensor) -> Tensor:
        """The `(len(cells), memory)` that episodes start with."""

    @abstractmethod
    def forward(self, cells: Tensor, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and the next memory, a row for each row of `inputs`."""

    @abstractmethod
    def sample(self) -> Tensor:
        """A row of weights that the model should be able to run."""
