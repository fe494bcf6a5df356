"""Each kind of table in a chain: how it is made, changed and read."""

import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from chaos.client import Client, Stuck
from chaos.recorder import Recorder
from chaos.workload.readers import Read

MAX_CHANGE_PERCENT = 50
"""Far above what an ordinary change moves a KPI, and far below a step between small numbers and large ones."""
LARGE = 10
ROWS = 300

# Only the limit or the closing holds a change, so the sender knows which will be held.
PLAIN_GUARD = {"automatic": False, "static": True}


@dataclass(frozen=True)
class Desk:
    chain: str
    recorder: Recorder
    owner: Client
    admin: Client
    guest: Client
    """Reads each chain's source through a row filter."""
    chance: random.Random
    ids: dict[str, str] = field(default_factory=dict)
    """Of its assets, by kind."""

    def note(self, kind: str, name: str, id: str) -> None:
        self.ids[kind] = id
        people = {"readers": [self.owner.name], "told": [self.owner.name]}
        place = {"source": self.ids.get("source"), "chain": self.chain}
        self.recorder.add("asset", id=id, kind=kind, name=name, **place, **people)

    async def made(self, job: Any) -> str:
        """The asset of a first job."""
        if (job := await self.owner.outcome(job))["status"] != "completed":
            raise Stuck(f"{job['id']}, which sets up {self.chain}, is {job['status']}: {job['error']}")
        return str(job["assetId"])


@dataclass(frozen=True)
class Change:
    value: int
    """A source's new sum, or another link's new factor."""
    send: Callable[[], Awaitable[Any]]
    """Gives its job. It is called again if that fails."""
    facts: dict[str, Any] = field(default_factory=dict)


class Link(ABC):
    kind: str
    id: str
    outlives_discard = False
    """The discarded change is still in its code or its database, and must be corrected there."""

    def __init__(self, desk: Desk) -> None:
        self.name = f"{desk.chain}_{self.kind}"
        self.is_large = False
        self._desk = desk
        self._owner = desk.owner

    @abstractmethod
    async def create(self, above: str) -> int:
        """Returns its first value."""

    @abstractmethod
    def change(self, is_large: bool) -> Change: ...

    def follow(self) -> Callable[[], Awaitable[Any]] | None:
        """What to start after a change above it, if it doesn't follow by itself."""
        return None

    async def share(self) -> None:
        self._address = (await self._owner.write("POST", f"/tables/{self.id}/links", {}))["url"]

    def reads(self) -> list[Read]:
        return [
            partial(self._query, self._owner),
            partial(self._download, partial(self._owner.download, self.id)),
            partial(self._download, partial(self._owner.pull, self._address)),
        ]

    def saw(self, sent: float, value: int, receipt: Any, **more: Any) -> None:
        trust = receipt["trust"]["state"]
        self._desk.recorder.add("figure", table=self.id, sent=sent, value=value, trust=trust, **more)

    async def _query(self, person: Client) -> None:
        sent = self._desk.recorder.now()
        answer = await person.query(f"select sum(amount) from {self.name}")
        self.saw(sent, answer["rows"][0][0], answer)

    async def _download(self, fetch: Callable[[], Awaitable[tuple[list[dict[str, str]], str]]]) -> None:
        sent = self._desk.recorder.now()
        rows, trust = await fetch()
        self.saw(sent, sum(int(row["amount"]) for row in rows), {"trust": {"state": trust}})

    async def _find(self, path: str) -> None:
        """For a table that its connector, pipeline or project has just made."""
        inputs = (await self._owner.query(f"select count(*) from {self.name}"))["inputs"]
        [self.id] = [each["id"] for each in inputs if each["direct"]]
        await self._owner.write("PATCH", f"{path}/{self.id}/guard", PLAIN_GUARD)
        self._desk.note(self.kind, self.name, self.id)


class Upload(Link):
    kind = "source"

    async def create(self, above: str) -> int:
        total, content = self._file(is_large=False)
        await self._create(content)
        return total

    def change(self, is_large: bool) -> Change:
        total, content = self._file(is_large)
        return Change(total, partial(self._send, content))

    async def share(self) -> None:
        """The filter passes every row, so that the guest's copy must come to the same number."""
        await super().share()
        grant = {"level": "view", "rowFilter": "amount is not null"}
        await self._owner.write("PUT", f"/assets/{self.id}/grants/{self._desk.guest.id}", grant)

    def reads(self) -> list[Read]:
        return [*super().reads(), partial(self._query, self._desk.guest)]

    async def _create(self, content: str) -> None:
        upload = {"files": {"file": ("rows.csv", content)}, "data": {"name": self.name}}
        self.id = await self._desk.made(await self._owner.start("POST", "/sources", **upload))
        await self._owner.write("PATCH", f"/sources/{self.id}/guard", PLAIN_GUARD)
        self._desk.note(self.kind, self.name, self.id)

    async def _send(self, content: str) -> Any:
        return await self._owner.start(
            "PUT", f"/sources/{self.id}/file", files={"file": ("rows.csv", content)}
        )

    def _file(self, is_large: bool) -> tuple[int, str]:
        amounts = [self._desk.chance.randrange(1, 1000) * LARGE**is_large for _ in range(ROWS)]
        return sum(amounts), "id,amount\n" + "".join(f"{id},{each}\n" for id, each in enumerate(amounts))


class Coded(Link):
    """Its code multiplies what is above it."""

    _SQL = "select id % 5 as id, sum(amount) * {factor} as amount from {above} group by 1"

    async def create(self, above: str) -> int:
        self._above, self._edits = above, count()
        factor, sql = self._code(is_large=False)
        await self._create(sql)
        return factor

    def change(self, is_large: bool) -> Change:
        factor, sql = self._code(is_large)
        return Change(factor, partial(self._edit, sql))

    @abstractmethod
    async def _create(self, sql: str) -> None: ...

    @abstractmethod
    async def _edit(self, sql: str) -> Any: ...

    def _code(self, is_large: bool) -> tuple[int, str]:
        factor = 100 * LARGE**is_large + next(self._edits) % 20
        return factor, self._SQL.format(factor=factor, above=self._above)


class View(Coded):
    kind = "view"

    @property
    def path(self) -> str:
        return f"/{self.kind}s/{self.id}"

    def reads(self) -> list[Read]:
        return [*super().reads(), self._tile]

    async def _create(self, sql: str) -> None:
        job = await self._owner.start("POST", f"/{self.kind}s", {"name": self.name, "sql": sql})
        self.id = await self._desk.made(job)
        self._desk.note(self.kind, self.name, self.id)
        new = {"name": f"Board of {self._desk.chain} {self.kind}", "items": [self.id]}
        self._dashboard = (await self._owner.write("POST", "/dashboards", new))["id"]

    async def _edit(self, sql: str) -> Any:
        return await self._owner.start("PATCH", self.path, {"sql": sql})

    async def _tile(self) -> None:
        sent = self._desk.recorder.now()
        dashboard = await self._owner.get(f"/dashboards/{self._dashboard}")
        [tile] = dashboard["tiles"]
        for receipt in () if tile["error"] else (tile, dashboard):
            self.saw(sent, _sum(tile["table"]["rows"]) if tile["table"] else tile["value"], receipt)


class Kpi(View):
    kind = "kpi"
    _SQL = "select sum(amount) * {factor} from {above}"

    async def share(self) -> None:
        """A KPI has no link."""

    def reads(self) -> list[Read]:
        return [self.read, self._tile]

    async def read(self) -> Any:
        sent = self._desk.recorder.now()
        kpi = await self._owner.get(self.path)
        self.saw(sent, kpi["value"], kpi)
        return kpi

    async def limit(self) -> None:
        limit = {"maxChangePercent": MAX_CHANGE_PERCENT}
        await self._desk.made(await self._owner.start("PATCH", self.path, limit))


class Target(Coded):
    kind = "target"
    outlives_discard = True

    def follow(self) -> Callable[[], Awaitable[Any]]:
        return partial(self._owner.start, "POST", f"/pipelines/{self._pipeline}/run")

    async def _create(self, sql: str) -> None:
        new = {"name": f"{self._desk.chain}_pipeline", "ir": self._ir(sql)}
        self._pipeline = (await self._owner.write("POST", "/pipelines", new))["id"]
        self._desk.note("pipeline", f"{self._desk.chain}_pipeline", self._pipeline)
        await self._desk.made(await self.follow()())
        await self._find("/targets")

    async def _edit(self, sql: str) -> Any:
        await self._owner.write("PUT", f"/pipelines/{self._pipeline}/ir", {"ir": self._ir(sql)})
        return await self.follow()()

    def _ir(self, sql: str) -> dict[str, Any]:
        nodes = [
            {"id": self._above, "kind": "source", "table": self._above},
            {"id": "sums", "kind": "transform", "input": self._above, "sql": sql},
            {"id": "out", "kind": "target", "input": "sums", "table": self.name},
        ]
        return {"kind": "pipeline", "version": "1.0", "nodes": nodes}


class StepTable(Coded):
    kind = "step"
    outlives_discard = True

    def follow(self) -> Callable[[], Awaitable[Any]]:
        return partial(self._owner.start, "POST", f"/projects/{self._project}/runs")

    def reads(self) -> list[Read]:
        return [*super().reads(), self._result]

    async def _create(self, sql: str) -> None:
        name, step = f"{self._desk.chain}_project", {"name": "sums", "kind": "sql", "code": sql}
        new = {"name": name, "steps": [step | {"table": self.name}], "onStepFailure": "stop"}
        self._project = (await self._owner.write("POST", "/projects", new | {"runOnChange": False}))["id"]
        self._desk.note("project", name, self._project)
        await self._desk.made(await self.follow()())
        await self._find("/targets")

    async def _edit(self, sql: str) -> Any:
        await self._owner.write("PUT", f"/projects/{self._project}/steps/sums", {"kind": "sql", "code": sql})
        return await self.follow()()

    async def _result(self) -> None:
        sent = self._desk.recorder.now()
        step = await self._owner.get(f"/projects/{self._project}/steps/sums")
        if step["rows"]:
            self.saw(sent, _sum(step["rows"]), step["receipt"] or {"trust": {"state": None}})


def _sum(rows: list[list[int]]) -> int:
    return sum(amount for _, amount in rows)
