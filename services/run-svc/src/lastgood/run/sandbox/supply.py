"""Hands out fresh sandboxes. From the first Python step on, one is kept waiting with Polars imported."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from lastgood.chassis.settings import Settings
from lastgood.run.sandbox import folders
from lastgood.run.sandbox.process import NotConfined, Sandbox


class Sandboxes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Beside the stored files, since a hard link can't leave its volume.
        self._parent = settings.data_dir.resolve() / "sandboxes"
        self._spares: list[Sandbox] = []
        self._is_refused = False

    async def sweep(self) -> None:
        await asyncio.to_thread(folders.sweep, self._parent)

    @asynccontextmanager
    async def fresh(self) -> AsyncIterator[Sandbox]:
        if self._is_refused:
            raise NotConfined
        sandbox = await self._take()
        try:
            await sandbox.ready()
            if not self._spares:
                self._spares.append(await Sandbox.spawn(self._settings, self._parent))
            yield sandbox
        except NotConfined:
            self._is_refused = True
            raise
        finally:
            await sandbox.close()

    async def close(self) -> None:
        while self._spares:
            await self._spares.pop().close()

    async def _take(self) -> Sandbox:
        while self._spares:
            if (spare := self._spares.pop(0)).is_alive:
                return spare
            await spare.close()
        return await Sandbox.spawn(self._settings, self._parent)
