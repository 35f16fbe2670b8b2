"""All state, in Redis. Each change is one idempotent script in `scripts/`, on Redis's clock."""

from evalfleet.store.code import CodeStore
from evalfleet.store.connection import Connection
from evalfleet.store.evaluators import Evaluators
from evalfleet.store.events import Events
from evalfleet.store.jobs import Jobs
from evalfleet.store.models import Models
from evalfleet.store.progress import Progress
from evalfleet.store.queue import Queue, Task
from evalfleet.store.weights import Weights

__all__ = ["Connection", "Progress", "Store", "Task"]


class Store:
    """Raises UnavailableError from any call while Redis cannot be reached."""

    def __init__(self, url: str) -> None:
        self.connection = Connection(url)
        self.code = CodeStore(self.connection)
        self.events = Events(self.connection)
        self.jobs = Jobs(self.connection)
        self.models = Models(self.connection)
        self.queue = Queue(self.connection)
        self.evaluators = Evaluators(self.connection)
        self.weights = Weights(self.connection)
