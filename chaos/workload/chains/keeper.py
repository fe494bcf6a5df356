"""A person who keeps changing one chain, and decides what is held. They go on once its KPI is current again."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from typing import Any

from chaos.client import Client, Refused
from chaos.workload.chains.links import Change, Desk, Kpi, Link
from chaos.workload.readers import Read

Turn = Callable[[], Awaitable[object]]


class Fate(Enum):
    """What the keeper means to become of a change. All but the first are for one that must be held."""

    PASS = auto()
    RELEASE = auto()
    DISCARD = auto()
    RACE = auto()
    """Two people decide at once."""
    WAIT = auto()


FATES = (Fate.PASS, Fate.RELEASE, Fate.DISCARD, Fate.RACE)

_VERBS = {Fate.RELEASE: ["release"], Fate.DISCARD: ["discard"], Fate.RACE: ["release", "discard"]}
_ON_THE_WAY = {"catching_up", "behind", "sql_changed", "rebuild_failed", "unreachable"}


class Keeper:
    _HAS_LIMIT = True

    def __init__(self, desk: Desk, fates: Mapping[Link, Sequence[Fate]], last: Fate | None = None) -> None:
        """`fates` has the links from the top down, and `last` is that of the top one's last change."""
        self._desk = desk
        self._links = list(fates)
        assert isinstance(self._links[-1], Kpi)
        self._kpi = self._links[-1]
        self._last = last
        self._deck: list[Turn] = [partial(self._move, link, fate) for link in fates for fate in fates[link]]
        self._left: list[Turn] = []
        self._turns = 0

    async def set_up(self) -> None:
        values, above = [], ""
        for link in self._links:
            values.append(await link.create(above))
            await link.share()
            above = link.name
        chain = {"name": self._desk.chain, "tables": [each.id for each in self._links], "values": values}
        self._desk.recorder.add("chain", **chain, has_limit=self._HAS_LIMIT)
        if self._HAS_LIMIT:
            await self._kpi.limit()

    def reads(self) -> list[Read]:
        return [read for link in self._links for read in link.reads()]

    async def round(self) -> None:
        """Turns are dealt like cards, so none is left out for long."""
        self._left = self._left or self._desk.chance.sample(self._deck, len(self._deck))
        self._turns += 1
        await self._left.pop()()

    async def wind_down(self) -> None:
        while self._turns < len(self._deck):
            await self.round()
        if self._last:
            await self._move(self._links[0], self._last)

    async def _move(self, link: Link, fate: Fate) -> None:
        is_large = link.is_large != (fate is not Fate.PASS)
        if await self._make(link, link.change(is_large), fate):
            link.is_large = is_large
        elif link.outlives_discard:
            await self._move(link, Fate.PASS)

    async def _make(self, link: Link, change: Change, fate: Fate) -> Any:
        """Returns its job if it was published."""
        recorder, chain, is_suspect = self._desk.recorder, self._desk.chain, fate is not Fate.PASS
        recorder.add(
            "change", chain=chain, table=link.id, value=change.value, suspect=is_suspect, **change.facts
        )
        job = await self._carry_out(change.send)
        recorder.add("outcome", chain=chain, job_id=job["id"], held=job["status"] == "held")
        if job["status"] == "held":
            await self._read_all()
            job = await self._decide(job, fate if is_suspect else Fate.RELEASE)
        await self._kpi.read()
        if job["status"] != "completed":
            return None
        for below in self._links[self._links.index(link) + 1 :]:
            if (start := below.follow()) and (await self._carry_out(start))["status"] == "held":
                recorder.add("mishap", what=f"{below.name} was held for a change that had passed above it")
        await self._settle()
        return job

    async def _carry_out(self, start: Callable[[], Awaitable[Any]]) -> Any:
        """Whether a fault explains each failure is for the checker to say."""
        owner = self._desk.owner
        async for _ in owner.patiently(f"a job of {self._desk.chain} kept failing", 1):
            if (job := await owner.outcome(await start()))["status"] != "failed":
                break
        return job

    async def _decide(self, job: Any, fate: Fate) -> Any:
        people = self._desk.chance.sample([self._desk.owner, self._desk.admin], 2)
        async with asyncio.TaskGroup() as group:
            for person, verb in zip(people, _VERBS.get(fate, ()), strict=False):
                group.create_task(self._ask(person, job, verb))
        return await self._desk.owner.outcome(await self._desk.owner.get(f"/jobs/{job['id']}"))

    async def _ask(self, person: Client, job: Any, verb: str) -> None:
        recorder = self._desk.recorder
        asked = {"job_id": job["id"], "verb": verb, "person": person.name, "sent": recorder.now()}
        async for _ in person.patiently(f"{job['id']} couldn't be decided", 0.3):
            try:
                await person.decide(job, verb)
                return recorder.add("decision", **asked, made=True)
            except Refused as refusal:
                if refusal.code in ("already_decided", "superseded"):
                    return recorder.add("decision", **asked, made=False)
                if refusal.code != "newer_load_running":
                    raise
        return None

    async def _settle(self) -> None:
        """It goes by the receipt alone. Whether that tells the truth is for the checker to say."""
        owner = self._desk.owner
        async for _ in owner.patiently(f"{self._kpi.name} didn't catch up", 0.3):
            causes = (await self._kpi.read())["trust"]["causes"]
            if not any(each["code"] in _ON_THE_WAY for each in causes):
                break
            for cause in causes:
                if cause["code"] == "rebuild_failed":
                    await owner.outcome(await owner.start("POST", f"{cause['assetPath']}/rebuild"))

    async def _read_all(self) -> None:
        for read in self.reads():
            await read()
