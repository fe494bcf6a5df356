"""One running service: its database, its HTTP application and its background loops."""

import asyncio
import importlib
from contextlib import AsyncExitStack, suppress
from functools import partial

import sqlalchemy as sa

from lastgood.chassis.app import make_app
from lastgood.chassis.catalog import Catalog
from lastgood.chassis.clock import Clock
from lastgood.chassis.context import BareContext, Context, Service
from lastgood.chassis.database import Database
from lastgood.chassis.idempotency import forget_old_keys
from lastgood.chassis.identity import Identities
from lastgood.chassis.jobs.queue import JOBS_SIGNAL, JobQueue
from lastgood.chassis.jobs.worker import Worker
from lastgood.chassis.keys import Keys
from lastgood.chassis.loops import Loop
from lastgood.chassis.peers import Peers
from lastgood.chassis.settings import HOUR, Settings
from lastgood.cli.modes import Mode
from lastgood.events.outbox import OUTBOX_SIGNAL, Outbox
from lastgood.events.received import RECEIVED_SIGNAL, Subscriber


def migrations_of(name: str) -> tuple[str, ...]:
    """The packages whose tables the service has. One with none has no database."""
    return tuple(importlib.import_module(f"lastgood.{name}.service").MIGRATIONS)


class Node:
    def __init__(self, name: str, settings: Settings, mode: Mode, clock: Clock) -> None:
        keys = Keys(mode.secret_key)
        identities = Identities(keys, name)
        peers = Peers(identities, mode.service_urls, mode.http)
        self.name = name
        self.context = BareContext(name, settings, clock, keys, identities, peers, Catalog(peers))
        if migrations_of(name):
            db = Database(mode.database_url(name))
            self.context = Context(**vars(self.context), db=db, jobs=JobQueue(db, name, clock))
        self.service: Service = importlib.import_module(f"lastgood.{name}.service").build(self.context)
        self.app = make_app(self.context, self.service, self._checks)
        self._bus = mode.bus
        self._worker: Worker | None = None
        self._loops = [
            *self.service.loops,
            *(self._own_loops(self.context) if isinstance(self.context, Context) else ()),
        ]
        self._tasks: list[asyncio.Task[None]] = []
        self._probe: asyncio.Task[bool] | None = None

    async def start(self, cleanup: AsyncExitStack) -> None:
        for children in self.service.children:
            cleanup.push_async_callback(children.close)
            await children.warm()
        if self.service.on_start:
            await self.service.on_start()
        if self.service.on_stop:
            cleanup.push_async_callback(self.service.on_stop)
        if isinstance(self.context, Context):
            self._tasks = [asyncio.create_task(loop.run(self.context.db.signals)) for loop in self._loops]
            cleanup.push_async_callback(self._stop)

    def _own_loops(self, context: Context) -> list[Loop]:
        loops = [
            Loop(OUTBOX_SIGNAL, partial(Outbox(context).relay, self._bus)),
            Loop("idempotency keys", partial(forget_old_keys, context), HOUR),
        ]
        if not context.db.is_sqlite:
            loops.append(Loop("replicas", context.db.hear_replicas))
        if self.service.jobs:
            settings = context.settings
            self._worker = Worker(context.jobs, self.service.jobs, settings.job_slots, settings.lease_seconds)
            loops.append(Loop(JOBS_SIGNAL, self._worker.step))
        if self.service.handlers:
            subscriber = Subscriber(context, self.service.handlers)
            loops += [Loop(RECEIVED_SIGNAL, subscriber.process), *self._bus.subscribe(subscriber)]
        return loops

    async def _stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._worker:
            await self._worker.close()

    async def _checks(self) -> dict[str, bool]:
        if not isinstance(self.context, Context):
            return {}
        # A slow probe is left to finish: cancelling it while it connects would leak the connection.
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(_answers(self.context.db))
        done, _ = await asyncio.wait([self._probe], timeout=2)
        database = any(probe.result() for probe in done)
        alive = bool(self._tasks) and not any(task.done() for task in self._tasks)
        return {"database": database, "bus": await self._bus.is_ready(), "loops": alive}


async def _answers(database: Database) -> bool:
    with suppress(Exception):
        async with asyncio.timeout(30), database.read() as db:
            return bool(await db.value(sa.select(1)))
    return False
