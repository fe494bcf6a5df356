"""Seeded loads, edits, grants, filters, deletions, deactivations, hand-overs and damage, beside a model of plain lists.

One rule holds after each step: a number that says current equals a fresh computation with its owner's rights.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.support.api import Api
from tests.support.projects import Project, sql
from tests.support.stored import check_files, damage_file

FILTERS = {
    "region = 'east'": lambda region, code: region == "east",
    "region = 'west'": lambda region, code: region == "west",
    "substr(code, 2)::int = 1": lambda region, code: int(code[1:]) == 1,
}


class NoAnswer(Exception):
    """A fresh computation would fail."""


@dataclass(eq=False)
class Thing:
    kind: str
    id: str
    name: str
    owner: Api
    reads: list["Thing"] = field(default_factory=list)
    factor: int = 1
    rows: list[tuple[str, str, int]] = field(default_factory=list)
    project: Project | None = None
    grants: dict[Api, str | None] = field(default_factory=dict)
    is_deleted: bool = False
    is_damaged: bool = False

    @property
    def path(self):
        """Where it is edited, handed over and deleted."""
        return self.project.path if self.project else f"/{self.kind}s/{self.id}"


def code_of(kind, reads, factor):
    if kind == "kpi":
        return "select " + " + ".join(
            f"(select coalesce(sum(amount), 0) * {factor} from {each.name})" for each in reads
        )
    return f"select region, code, amount * {factor} as amount from {reads[0].name}"


def step_of(name, reads, factor):
    return sql("scaled", code_of("target", reads, factor)) | {"table": name}


def total(rows):
    return sum(amount for *_, amount in rows)


class Model:
    def __init__(self, platform, admin, seed):
        self.platform, self.admin, self.random = platform, admin, random.Random(seed)
        self.people, self.away, self.things = [], set(), []
        self.names, self.done = (f"t{number}" for number in count()), Counter()

    def live(self, *kinds):
        return [each for each in self.things if each.kind in kinds and not each.is_deleted]

    def tables(self):
        return self.live("source", "view", "target")

    def present(self):
        return [each for each in self.people if each not in self.away]

    def seen_by(self, person, table):
        if person in self.away or table.is_deleted or table.is_damaged:
            raise NoAnswer
        rows = self.fresh(table)
        if person in (self.admin, table.owner) or table.grants.get(person, "") is None:
            return rows
        try:
            return [row for row in rows if FILTERS[table.grants[person]](*row[:2])]
        except (KeyError, ValueError):
            raise NoAnswer from None

    def fresh(self, thing):
        read = [row for each in thing.reads for row in self.seen_by(thing.owner, each)]
        return thing.rows or [(region, code, amount * thing.factor) for region, code, amount in read]

    def file(self):
        codes = ["A1", "A2", "A1", self.random.choice(["A3", "A3", "Bx"])]
        rows = [
            (region, code, self.random.randint(100, 999))
            for region, code in zip(["east", "east", "west", "west"], codes, strict=True)
        ]
        return rows, "region,code,amount\n" + "".join(
            f"{region},{code},{amount}\n" for region, code, amount in rows
        )

    async def accepted(self, method, path, body=None, **query):
        answer = await self.admin.send(method, path, body, **query)
        assert answer.status_code in (200, 202, 204, 403, 404, 409), answer.text
        return answer.is_success

    async def start(self):
        self.people = [await self.admin.person(name) for name in ("Ada", "Ben", "Cy")]
        for kind in ("source", "source", "view", "target", "kpi", "kpi", "kpi", "dashboard"):
            await self.create(kind)

    async def create(self, kind):
        owner, name, factor = (
            self.random.choice([self.admin, *self.present()]),
            next(self.names),
            self.random.randint(1, 9),
        )
        if kind == "source":
            rows, text = self.file()
            self.things.append(Thing(kind, await owner.source(name, text), name, owner, rows=rows))
            return
        among = self.live("kpi", "view") if kind == "dashboard" else self.tables()
        reads = self.random.sample(among, min(len(among), 1 if kind in ("view", "target") else 2))
        for each in reads:
            await self.grant(each, owner)
        thing = Thing(kind, "", name, owner, reads, factor)
        if kind == "target":
            thing.project = await Project.of(
                owner, step_of(name, reads, factor), runOnChange=True, onStepFailure="stop"
            )
            await thing.project.run()
            found = await owner.items("/targets", search=name)
            thing.id = next(each["id"] for each in found if each["name"] == name)
        elif kind == "dashboard":
            thing.id = await owner.dashboard(name, *(each.id for each in reads))
        else:
            thing.id = (
                await owner.post(f"/{kind}s", {"name": name, "sql": code_of(kind, reads, factor)}, wait=120)
            )["assetId"]
        self.things.append(thing)

    async def load(self, source=None):
        source, (rows, text) = source or self.random.choice(self.live("source")), self.file()
        job = await self.admin.replace(source.id, text)
        if job["status"] == "held":
            job = await self.admin.post(f"/jobs/{job['id']}/release", {}, wait=120)
        assert job["status"] == "completed"
        source.rows, source.is_damaged = rows, False
        return True

    async def edit(self):
        thing, factor = self.random.choice(self.live("view", "kpi", "target")), self.random.randint(1, 9)
        above = [
            each
            for each in self.tables()
            if each.kind == "source" or self.things.index(each) < self.things.index(thing)
        ]
        reads = [self.random.choice(above)]
        await self.grant(reads[0], thing.owner)
        if thing.project:
            step = step_of(thing.name, reads, factor)
            is_saved = await self.accepted("PUT", f"{thing.path}/steps/{step.pop('name')}", step)
        else:
            is_saved = await self.accepted("PATCH", thing.path, {"sql": code_of(thing.kind, reads, factor)})
        if is_saved:
            thing.reads, thing.factor = reads, factor
        return is_saved

    async def run(self):
        for each in self.live("target"):
            await self.admin.post(f"{each.path}/runs", wait=120)
        return True

    async def grant(self, thing=None, person=None, row_filter=None):
        thing = thing or self.random.choice(self.live("source", "view", "target", "kpi", "dashboard"))
        person = person or self.random.choice(self.people)
        if person is self.admin:
            return False
        grant = {"level": "edit", "rowFilter": row_filter, "showFilteredRows": True}
        answer = await self.admin.send("PUT", f"/assets/{thing.id}/grants/{person.id}", grant)
        if answer.is_error:
            # It fails on the table's present rows.
            assert answer.json()["code"] == "invalid_row_filter" and "Conversion Error" in answer.text
            return False
        thing.grants[person] = row_filter
        return True

    def a_reading(self):
        """A table, and someone who has built on it."""
        builders = self.live("view", "kpi", "target")
        readings = [(table, each.owner) for each in builders for table in each.reads if not table.is_deleted]
        return self.random.choice(
            [each for each in readings if each[1] is not self.admin] or [(self.tables()[0], self.people[0])]
        )

    async def filter(self):
        return await self.grant(*self.a_reading(), self.random.choice(list(FILTERS)))

    async def lift(self):
        for builder in self.live("view", "kpi", "target"):
            for table in (each for each in builder.reads if not each.is_deleted):
                await self.grant(table, builder.owner)
        return True

    async def revoke(self):
        table, person = self.a_reading()
        await self.admin.revoke(table.id, person)
        return table.grants.pop(person, False) is not False

    async def delete(self):
        thing = self.random.choice(self.live("source", "view", "kpi"))
        await self.admin.delete(thing.path)
        thing.is_deleted = True
        await self.check()
        await self.create(thing.kind)
        return True

    async def deactivate(self):
        person = self.random.choice(self.people)
        await self.admin.delete(f"/users/{person.id}")
        self.away.add(person)
        await self.check()
        await self.random.choice([self.load, self.hand_over])()
        await self.check()
        await self.admin.patch(f"/users/{person.id}", {"active": True})
        person.token = (await self.admin.signed_in(person.id, person.email)).token
        self.away.remove(person)
        return True

    async def damage(self):
        source = self.random.choice(self.live("source"))
        put_back = await damage_file(self.platform, source.id, self.random.choice(["flip", "cut", "delete"]))
        source.is_damaged = True
        await check_files(self.platform)
        await self.check()
        await self.random.choice([self.edit, self.run])()
        await self.check()
        if self.random.random() < 0.5:
            await self.load(source)
        put_back()
        source.is_damaged = False
        await check_files(self.platform)
        return True

    async def hand_over(self):
        thing = self.random.choice(self.live("source", "view", "target", "kpi", "dashboard"))
        heir = self.random.choice([self.admin, *self.present()])
        if is_done := await self.accepted("PATCH", thing.path, {"ownerId": heir.id}):
            thing.owner = heir
        return is_done

    async def check(self):
        await self.platform.settle()
        await self.platform.advance(seconds=self.platform.settings.change_quiet_seconds)
        for person in (self.admin, self.random.choice(self.present())):
            await self.check_as(person)
        if self.random.random() < 0.7:
            for review in await self.admin.items("/holds", allKpis=False):
                await self.accepted("POST", f"/jobs/{review['jobId']}/release", {})

    async def check_as(self, person):
        things = {each.id: each for each in self.things}
        for kpi in await person.items("/kpis"):
            if self.says_current(kpi):
                assert kpi["value"] == total(self.fresh(things[kpi["id"]]))
        for table in self.tables():
            answer = await person.send("GET", f"/tables/{table.id}/preview")
            if answer.is_success and self.says_current(answer.json()):
                assert total(answer.json()["rows"]) == total(self.seen_by(person, table))
        for board in self.live("dashboard"):
            answer = await person.send("GET", board.path)
            if answer.is_success and self.says_current(answer.json()):
                shown = [
                    each["value"] if each["kind"] == "kpi" else total(each["table"]["rows"])
                    for each in answer.json()["tiles"]
                ]
                assert shown == [self.tile(board, each, person) for each in board.reads]

    def tile(self, board, thing, person):
        is_own = person in (self.admin, thing.owner) or person in thing.grants
        return total(self.seen_by(person if is_own else board.owner, thing))

    def says_current(self, receipt):
        self.done.update(["number", receipt["trust"]["state"]])
        return receipt["trust"]["state"] == "current"


@pytest.mark.timeout(900)
@pytest.mark.first_cases(1)
@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_a_number_that_says_current_equals_a_fresh_computation(platform, org, seed, is_exhaustive):
    model = Model(platform, org, seed)
    await model.start()
    steps = [
        model.load,
        model.edit,
        model.grant,
        model.filter,
        model.revoke,
        model.delete,
        model.deactivate,
        model.hand_over,
        model.damage,
    ]
    for _ in range(3 if is_exhaustive else 1):
        # Each round ends by mending, so that most numbers aren't simply stale for good.
        for step in [*model.random.sample(steps, len(steps)), model.lift, model.edit, model.load, model.run]:
            model.done[step.__name__] += await step()
            await model.check()

    assert all(model.done[each] for each in ("load", "edit", "filter", "hand_over", "stale")), model.done
    assert model.done["current"] > model.done["number"] / 3, model.done
