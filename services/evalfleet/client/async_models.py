"""A fleet's published models, for asyncio."""

import asyncio
from collections.abc import Sequence

from evalfleet.analysis.scores import Score
from evalfleet.client.models import Models
from evalfleet.spec.models import Model, ModelVersion


class AsyncModels:
    """`AsyncFleet.models`: the methods of `Models`, as coroutines."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def names(self) -> list[str]:
        return await asyncio.to_thread(self._models.names)

    async def versions(self, name: str) -> list[ModelVersion]:
        return await asyncio.to_thread(self._models.versions, name)

    async def fetch(self, model: str) -> Model:
        return await asyncio.to_thread(self._models.fetch, model)

    async def delete(self, model: str) -> None:
        await asyncio.to_thread(self._models.delete, model)

    async def prune(self, name: str, *, keep_last: int) -> list[int]:
        return await asyncio.to_thread(self._models.prune, name, keep_last=keep_last)

    async def share(self, name: str, tenants: Sequence[str]) -> None:
        await asyncio.to_thread(self._models.share, name, tenants)

    async def shared_with(self, name: str) -> list[str]:
        return await asyncio.to_thread(self._models.shared_with, name)

    async def scores(self, name: str) -> list[Score]:
        return await asyncio.to_thread(self._models.scores, name)

    async def curve(self, name: str, conditions: str | None = None) -> list[Score]:
        return await asyncio.to_thread(self._models.curve, name, conditions)

    async def best(self, name: str, conditions: str | None = None) -> Score:
        return await asyncio.to_thread(self._models.best, name, conditions)
