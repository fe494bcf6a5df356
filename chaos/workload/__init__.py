"""Everyone who uses the cluster during a run: uploaders, a syncer, the keepers of guarded chains, and two readers."""

import asyncio
import random
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from chaos.client import Client
from chaos.recorder import Recorder
from chaos.workload import chains
from chaos.workload.chains.keeper import Keeper
from chaos.workload.readers import Read, Readers, read_inbox
from chaos.workload.syncing import Syncer
from chaos.workload.uploading import Uploader

READERS = 2
READER_PAUSE_SECONDS = 0.15

_JOB_LISTS = {
    "source": "/sources/{}/jobs",
    "view": "/views/{}/jobs",
    "kpi": "/kpis/{}/jobs",
    "project": "/projects/{}/runs",
    "pipeline": "/pipelines/{}/runs",
    "connector": "/connectors/{}/jobs",
}


class Workload:
    def __init__(self, recorder: Recorder, admin: Client, seed: int, uploaders: int) -> None:
        self._recorder = recorder
        self._admin = admin
        self._seed = seed
        self._numbers = range(1, uploaders + 1)
        self._reads: list[Read] = []
        self._keepers: list[Keeper] = []

    async def set_up(self, webhook_url: str, folder: Path) -> None:
        """All that 0.1.0 can serve too."""
        recorder, admin = self._recorder, self._admin
        async for _ in admin.patiently("the cluster wasn't ready", 0.3):
            if (await admin.get("/status"))["ready"]:
                break
        events = ["pipeline.failure", "pipeline.recovered"]
        await admin.write("POST", "/webhooks", {"url": webhook_url, "events": events})
        owner, analyst = [await admin.colleague(name, secrets.token_hex()) for name in ("owner", "analyst")]
        self._uploaders = [Uploader(owner, number, self._seed) for number in self._numbers]
        self._syncer = Syncer(recorder, owner, folder, self._seed)
        await _together(self._syncer.set_up(), *(each.set_up(recorder, analyst) for each in self._uploaders))
        readers = Readers(recorder, owner, analyst)
        self._reads = [read for each in self._uploaders for read in readers.of(each.estate)]
        self._reads.append(readers.of_bank(self._syncer.connector))
        self._told = [owner, analyst]

    async def add_chains(self, folder: Path, warehouse_url: str) -> None:
        """After any upgrade, and while no fault is dealt, since it expects no job to fail."""
        controller, guest = [
            await self._admin.colleague(name, secrets.token_hex()) for name in ("controller", "guest")
        ]
        keepers = chains.keepers(
            self._recorder, controller, self._admin, guest, self._seed, folder, warehouse_url
        )
        await _together(*(each.set_up() for each in keepers))
        self._reads += [read for each in keepers for read in each.reads()]
        self._told.append(controller)
        self._keepers = keepers

    async def run_during(self, faults: Coroutine[Any, Any, None]) -> None:
        """Everyone ends the round that they are in when the faults are over."""

        async def repeat(round: Callable[[], Awaitable[None]]) -> None:
            await round()
            while not dealing.done():
                await round()

        async with asyncio.TaskGroup() as people:
            dealing = people.create_task(faults)
            rounds = [each.round for each in self._uploaders] + [each.round for each in self._keepers]
            for round in (*rounds, self._syncer.round, *map(self._reader, range(READERS))):
                people.create_task(repeat(round))

    async def wind_down(self) -> None:
        """One source is left broken, so that its cards must stay and its reminders must come."""
        broken, *mended = self._uploaders
        await _together(
            self._syncer.switch_off(),
            *(each.load_and_run("clean", may_stop=False) for each in mended),
            broken.load_and_run("poisoned", may_stop=False),
            *(each.wind_down() for each in self._keepers),
        )

    async def survey(self) -> None:
        """Record how everything stands. The checker takes the last survey as the end state."""
        sent = self._recorder.now()
        await self._syncer.note_ticks()
        assets = [each for each in self._recorder.records if each["type"] == "asset"]
        for asset in (each for each in assets if each["kind"] in _JOB_LISTS):
            jobs = await self._admin.items(_JOB_LISTS[asset["kind"]].format(asset["id"]))
            self._recorder.add("jobs", asset=asset["id"], jobs=jobs[::-1])
        for read in self._reads:
            await read()
        for person in self._told:
            await read_inbox(self._recorder, person, whole=True)
        self._recorder.add("survey", sent=sent, deliveries=await self._admin.items("/deliveries"))

    def _reader(self, number: int) -> Read:
        chance = random.Random(f"{self._seed} reader {number}")

        async def round() -> None:
            reads = [*self._reads, *(partial(read_inbox, self._recorder, each) for each in self._told)]
            for read in chance.sample(reads, len(reads)):
                await read()
                await asyncio.sleep(READER_PAUSE_SECONDS)

        return round


async def _together(*works: Coroutine[Any, Any, None]) -> None:
    async with asyncio.TaskGroup() as group:
        for work in works:
            group.create_task(work)
