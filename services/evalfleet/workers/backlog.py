"""The order in which a pool's waiting batches go to its workers."""

from collections import deque
from typing import Generic, TypeVar

from evalfleet.spec.options import PRIORITIES, Priority

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """Tenants take turns, since a priority only orders the work of one."""

    def __init__(self) -> None:
        self._by_tenant: dict[str, dict[Priority, deque[Item]]] = {}

    def add(self, item: Item, tenant: str, priority: Priority) -> None:
        if tenant not in self._by_tenant:
            self._by_tenant[tenant] = {one: deque() for one in PRIORITIES}
        self._by_tenant[tenant][priority].append(item)

    def take(self) -> Item:
        queues = self._by_tenant.pop(tenant := next(iter(self._by_tenant)))
        item = next(filter(None, queues.values())).popleft()
        if any(queues.values()):
            self._by_tenant[tenant] = queues
        return item
