"""Every kind of producer, through seeded holds, releases, discards, rollbacks and kills, beside a model that is a few lists.

One locked KPI adds up a view of an upload, a synced table, a pipeline's target, a step's table, a table that its owner
can't edit, and a constant in its own SQL.
"""

import asyncio
import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import httpx
import pytest

from tests.support.killing import kill_and_restart
from tests.support.pipelines import Pipeline, usual
from tests.support.projects import Project, sql
from tests.support.shop import Shop
from tests.support.waiting import eventually

TABLES = ("paid", "orders", "clean", "stepped", "theirs")


@dataclass(frozen=True)
class Rows:
    amounts: tuple[int, ...]
    aside: tuple[int, ...] = ()
    """Line numbers."""

    @property
    def total(self):
        return sum(self.amounts)

    @property
    def text(self):
        lines = [f"{row},{each}\n" for row, each in enumerate(self.amounts)]
        return "id,amount\n" + "".join(lines) + "0,1,2\n" * len(self.aside)


@dataclass
class Table:
    name: str
    path: str
    versions: list[Rows]
    held: Rows | None = None

    @property
    def now(self):
        return self.versions[-1]


@dataclass
class Edited:
    """A number in the SQL of the view or the KPI."""

    path: str
    good: int
    saved: int


@dataclass
class Reader:
    """Polls the KPI throughout."""

    decided: set = field(default_factory=set)
    seen: list = field(default_factory=list)
    undecided: list = field(default_factory=list)

    async def poll(self, person, path):
        while True:
            with suppress(httpx.TransportError):
                answer = await person.send("GET", path)
                if answer.is_success and [value := answer.json()["value"]] != self.seen[-1:]:
                    self.seen.append(value)
                    self.undecided += [] if value in self.decided else [value]
            await asyncio.sleep(0.2)


def kpi_sql(constant):
    return "select " + " + ".join([*(f"(select sum(amount) from {each})" for each in TABLES), str(constant)])


def view_sql(factor):
    return f"select amount * {factor} as amount from sales"


def step(factor):
    return sql("scaled", f"select amount * {factor} as amount from raw") | {"table": "stepped"}


def pipeline_nodes(amount):
    source, *rest = usual(amount)
    return [source | {"table": "feed"}, *rest]


class Model:
    def __init__(self, org, server, seed):
        self.org, self.server, self.random = org, server, random.Random(seed)
        self.reader, self.done, self.kills = Reader(), Counter(), []

    def rows(self, like=None):
        """One time in four the same amounts in another order, which moves nothing."""
        if like and self.random.random() < 0.25:
            amounts = like.amounts[::-1]
        else:
            amounts = tuple(self.random.randint(1, 10**6) for _ in range(3))
        return Rows(amounts)

    def file(self, like=None):
        rows = self.rows(like)
        first = len(rows.amounts) + 2
        return replace(rows, aside=tuple(range(first, first + self.random.randint(1, 3))))

    async def start(self, sqlite_db):
        org, sales, theirs, self.raw = self.org, self.file(), self.rows(), self.rows()
        self.sales = Table("sales", f"/sources/{await org.source('sales', sales.text)}", [sales])
        self.theirs = Table("theirs", f"/sources/{await org.source('theirs', theirs.text)}", [theirs])
        self.view, self.paid = Edited(f"/views/{await org.view('paid', view_sql(1))}", 1, 1), sales.total
        self.shop = await Shop.of(org, sqlite_db)
        await self.shop.sync()
        self.orders = Table("orders", f"/sources/{self.shop.sources['orders']}", [Rows((10, 20))])
        self.feed, self.raw_id = (
            await org.source("feed", "id,amount\n1,5\n"),
            await org.source("raw", self.raw.text),
        )
        self.pipeline, self.project = (
            await Pipeline.of(org, *pipeline_nodes("amount")),
            await Project.of(org, step(1)),
        )
        await asyncio.gather(self.pipeline.run(), self.project.run())
        targets = {each["name"]: f"/targets/{each['id']}" for each in await org.items("/targets")}
        self.clean = Table("clean", targets["clean"], [Rows((5,))])
        self.stepped = Table("stepped", targets["stepped"], [self.raw])
        self.tables = [self.sales, self.orders, self.clean, self.stepped, self.theirs]
        owner = await org.person("Owner")
        for each in (self.view, *self.tables):
            await org.grant(each.path.rpartition("/")[2], owner, "view" if each is self.theirs else "edit")
        self.kpi = Edited(f"/kpis/{await owner.kpi('Total', kpi_sql(0), maxChangePercent=0)}", 0, 0)
        self.reader.decided.add(self.total)

    @property
    def total(self):
        return self.paid + sum(each.now.total for each in self.tables[1:])

    async def ended(self, job):
        if self.kills:
            await kill_and_restart(self.server, self.kills.pop() or job["id"].split("_")[1])
            self.done["kill"] += 1
        return await self.org.get(f"/jobs/{job['id']}", wait=120)

    async def offer(self, job, table, rows):
        job, is_held = await self.ended(job), rows.total != table.now.total and table is not self.theirs
        assert job["status"] in (["held"] if is_held else ["completed", "completed_with_errors"]), job
        self.done[job["kind"], "held" if is_held else "passed"] += 1
        table.held = rows if is_held else None
        if not is_held:
            self.publish(table, rows)
        return job

    def publish(self, table, rows):
        table.versions.append(rows)
        table.held = None
        self.rebuild()

    def rebuild(self):
        if self.view.saved == self.view.good:
            self.paid = self.sales.now.total * self.view.good

    async def load(self, table=None):
        table = table or self.sales
        rows = self.file(table.now) if table is self.sales else self.rows()
        await self.offer(
            await self.org.replace(table.path.rpartition("/")[2], rows.text, wait=0), table, rows
        )
        return table if table is self.sales else self.kpi

    async def load_theirs(self):
        return await self.load(self.theirs)

    async def mend(self):
        now = self.sales.now
        if now.aside:
            line, amount = self.random.choice(now.aside), self.random.choice([0, self.random.randint(1, 999)])
            fixes = {"fixes": [{"line": line, "raw": f"{line},{amount}"}]}
            rows = Rows((*now.amounts, amount), tuple(each for each in now.aside if each != line))
            path = f"{self.sales.path}/kept-aside/replay"
            if held := self.sales.held:
                if held.amounts[:-1] != now.amounts:
                    assert (await self.org.refused("POST", path, fixes)).code == "load_held"
                await self.decide(self.sales, "discard")
            await self.offer(await self.org.post(path, fixes), self.sales, rows)
        return self.sales

    async def sync(self):
        rows = self.rows(self.orders.now)
        values = ", ".join(f"({row}, {each}, {row})" for row, each in enumerate(rows.amounts, 1))
        self.shop.db.run("delete from orders", f"insert into orders values {values}")
        await self.offer(
            await self.org.post(f"/connectors/{self.shop.id}/sync", {"full": True}), self.orders, rows
        )
        return self.orders

    async def run_and_replay(self):
        rows, refund = self.rows(self.clean.now), self.random.randint(1, 999)
        await self.org.replace(self.feed, Rows((*rows.amounts, -refund)).text)
        await self.pipeline.put(*pipeline_nodes("amount"))
        run = await self.offer(await self.org.post(f"{self.pipeline.path}/run"), self.clean, rows)
        if self.random.random() < 0.6:
            await self.decide(self.clean, "release")
            await self.pipeline.put(*pipeline_nodes("abs(amount)"))
            await self.offer(
                await self.pipeline.replay(run, wait=0), self.clean, Rows((*rows.amounts, refund))
            )
        return self.clean

    async def run_project(self):
        factor = self.random.randint(1, 3)
        await self.org.patch(self.project.path, {"steps": [step(factor)]})
        rows = Rows(tuple(each * factor for each in self.raw.amounts))
        await self.offer(await self.org.post(f"{self.project.path}/runs"), self.stepped, rows)
        return self.stepped

    async def edit(self, what, written):
        what.saved += self.random.randint(1, 9)
        job = await self.ended(await self.org.patch(what.path, {"sql": written(what.saved)}))
        assert job["status"] == "held", job
        self.done["edit", "held"] += 1
        return what

    async def edit_view(self):
        return await self.edit(self.view, view_sql)

    async def edit_kpi(self):
        return await self.edit(self.kpi, kpi_sql)

    async def decide(self, what, action):
        await self.caught_up()

        async def decided():
            """A rebuild on its way can refuse a release, or take the held one's place."""
            if job_id := (await self.org.get(what.path))["heldJobId"]:
                shown = {each["after"] for each in (await self.org.get(f"/holds/{job_id}"))["kpis"]}
                self.reader.decided |= shown if action == "release" else set()
                if not (await self.org.send("POST", f"/jobs/{job_id}/{action}")).is_success:
                    return None
                assert (await self.org.refused("POST", f"/jobs/{job_id}/release")).code == "already_decided"
                self.done[action] += 1
            return True

        await eventually(decided)
        if isinstance(what, Edited):
            what.good = what.saved = what.saved if action == "release" else what.good
            self.rebuild()
        elif what.held and action == "release":
            self.publish(what, what.held)
        else:
            what.held = None

    async def roll_back(self):
        if tables := [each for each in self.tables[:-1] if len(each.versions) > 1]:
            table = self.random.choice(tables)
            version = self.random.randrange(1, len(table.versions))
            await self.caught_up()
            before, old = self.total, table.versions[version - 1]
            moved = (old.total - table.now.total) * (self.view.good if table is self.sales else 1)
            if table is self.sales:
                before += self.sales.now.total * self.view.good - self.paid
            self.reader.decided.add(before + moved + self.kpi.good)
            job = await self.ended(await self.org.post(f"{table.path}/rollback", {"version": version}))
            assert job["status"] == "completed", job
            self.publish(table, old)
            self.done["rollback", table.path.split("/")[1]] += 1

    async def caught_up(self):
        """The KPI shows what the tables add up to, or else that value has been held and the KPI says that it is behind."""

        async def has_caught_up():
            kpi, wanted = await self.org.get(self.kpi.path), self.total + self.kpi.saved
            if kpi["lastJob"]["status"] in ("queued", "running"):
                return False
            if kpi["value"] == wanted:
                return await self.org.rows("select sum(amount) from paid") == [[self.paid]]
            held = [
                each["kpis"][0]["after"] for each in await self.org.items(f"{self.kpi.path}/holds", limit=1)
            ]
            return held == [wanted] and kpi["trust"]["state"] != "current"

        await eventually(has_caught_up)

    async def check(self):
        await self.caught_up()
        for table in self.tables:
            shown = await self.org.get(table.path)
            assert (shown["version"], bool(shown["heldJobId"])) == (len(table.versions), bool(table.held)), (
                table
            )
        counts = " union all ".join(f"select count(*), sum(amount) from {each.name}" for each in self.tables)
        assert await self.org.rows(counts) == [
            [len(each.now.amounts), each.now.total] for each in self.tables
        ]
        now, report = self.sales.now, (await self.org.get(self.sales.path))["report"]
        assert (report["rowsLoaded"], report["rowsKeptAside"]) == (len(now.amounts), len(now.aside))
        assert report["rowsInFile"] == report["rowsLoaded"] + report["rowsKeptAside"]
        assert (
            tuple(each["line"] for each in await self.org.items(f"{self.sales.path}/kept-aside")) == now.aside
        )
        assert not self.reader.undecided, self.reader


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [3, pytest.param(4, marks=pytest.mark.exhaustive)])
async def test_a_locked_kpi_moves_only_to_what_a_person_released_or_rolled_back_to(
    server, server_org, sqlite_db, seed, is_exhaustive
):
    model, rounds = Model(server_org, server, seed), 4 if is_exhaustive else 1
    await model.start(sqlite_db)
    poller = asyncio.create_task(model.reader.poll(server_org, model.kpi.path))
    producers = [
        *(model.load, model.load_theirs, model.mend, model.sync),
        *(model.run_and_replay, model.run_project, model.edit_view, model.edit_kpi),
    ]
    try:
        for round in range(rounds):
            for turn, produce in enumerate(model.random.sample(producers, len(producers))):
                # The producer's own service dies, or else view, which judges its KPI.
                model.kills = [model.random.choice([None, None, "view"])] if turn == round else []
                what = await produce()
                await model.check()
                # One hold in four is left waiting, beside whatever comes next.
                if action := model.random.choice(["release", "release", "discard", None]):
                    await model.decide(what, action)
                if turn % 4 == 3:
                    await model.roll_back()
                await model.check()
        for each in (*model.tables, model.view):
            await model.decide(each, "release")
        await model.caught_up()
        await server_org.post(f"{model.kpi.path}/rebuild", wait=120)
        await model.decide(model.kpi, "release")
        await model.check()
    finally:
        poller.cancel()

    kpi = await server_org.get(model.kpi.path)
    assert kpi["value"] == (await server_org.rows(kpi["sql"]))[0][0] == model.total + model.kpi.good
    kinds = ("load", "mend", "sync", "pipeline_run", "pipeline_replay", "project_run", "edit")
    wanted = {
        "kill",
        "release",
        "discard",
        ("rollback", "sources"),
        ("rollback", "targets"),
        ("load", "passed"),
    }
    every_turn = wanted | {(each, "held") for each in kinds}
    assert model.done.keys() >= (every_turn if is_exhaustive else {"kill", "release", ("edit", "held")})
    assert len(model.reader.seen) > rounds
