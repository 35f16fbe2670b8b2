"""All state, in Redis and any blobs. Each change is one idempotent script in `scripts/`."""

import threading

from evalfleet.spec.tenants import DEFAULT_TENANT
from evalfleet.store.accounts import Accounts
from evalfleet.store.blobs import Blobs
from evalfleet.store.code import CodeStore
from evalfleet.store.connection import Connection, wait_for
from evalfleet.store.evaluators import Evaluators
from evalfleet.store.events import Events
from evalfleet.store.jobs import Jobs
from evalfleet.store.listings import Listings
from evalfleet.store.models import Models
from evalfleet.store.progress import Progress
from evalfleet.store.queue import Queue, Task
from evalfleet.store.quotas import Quotas
from evalfleet.store.replicas import Replicas
from evalfleet.store.result_parts import ResultParts
from evalfleet.store.room import Room
from evalfleet.store.sharing import Sharing
from evalfleet.store.weights import Weights

__all__ = ["Connection", "Progress", "Store", "Task"]


class Store:
    """Raises UnavailableError from any call while Redis or the blobs cannot be reached."""

    def __init__(self, url: str, blobs: str | None = None) -> None:
        self.connection = Connection(url)
        self.listings = Listings(self.connection)
        self.room = Room(self.connection, self.listings)
        self.quotas = Quotas(self.connection, self.room)
        self.accounts = Accounts(self.connection)
        self.sharing = Sharing(self.connection)
        self.replicas = Replicas(self.connection)
        self.blobs = Blobs(self.connection, blobs)
        self.result_parts = ResultParts(self.blobs)
        self.code = CodeStore(self.connection, self.quotas)
        self.events = Events(self.connection)
        self.jobs = Jobs(self.connection, self.result_parts, self.quotas)
        self.queue = Queue(self.connection)
        self.evaluators = Evaluators(self.connection)
        self.weights = Weights(self.connection, self.blobs, self.quotas)

    def models(self, tenant: str = DEFAULT_TENANT) -> Models:
        return Models(self.connection, self.replicas, self.quotas, tenant)

    def wait_until_ready(self, stopping: threading.Event, writes_blobs: bool = False) -> bool:
        """Gives False if told to stop first. Raises ConfigurationError if the store won't do."""
        return wait_for(self.connection.check, stopping) and wait_for(
            lambda: self.blobs.join(writes_blobs), stopping
        )
