"""A suspicious load is held before it changes a number."""

import asyncio
from datetime import datetime, timedelta

import pytest

from lastgood.chassis.jobs.worker import NotYet
from lastgood.events.contracts import AssetChanged
from lastgood.events.outbox import Outbox
from lastgood.tables.publishing.holds import Holds
from lastgood.view.building.build_order import BuildOrder
from tests.support.endpoint import Endpoint
from tests.support.files import workbook
from tests.support.holds import CENTS, EUROS, REVENUE, codes, decide, moves, reading, refusal
from tests.support.notices import text_of, titles
from tests.support.pipelines import Pipeline, source, target
from tests.support.shop import Shop, outcomes
from tests.support.stored import stored_keys, sweep
from tests.support.waiting import eventually

HELD = "A load of orders is held"


def rows(count):
    return "id\n" + "".join(f"{row}\n" for row in range(count))


@pytest.fixture
async def orders(org):
    return await org.source("orders", EUROS)


@pytest.mark.both_modes
async def test_a_reader_who_polls_never_sees_the_new_value_before_the_release(platform, org, orders):
    await org.view("paid", "from orders where amount > 0")
    await org.view("by_region", "select region, sum(amount) as amount from paid group by all")
    kpi = await org.kpi("Revenue", "select sum(amount) from by_region", maxChangePercent=10)
    await org.kpi("Orders", "select count(*) from orders", maxChangePercent=0)
    seen = set()

    async def poll():
        while True:
            seen.update([(await org.get(f"/kpis/{kpi}"))["value"], (await org.rows(REVENUE))[0][0]])
            await asyncio.sleep(0.01)

    poller = asyncio.create_task(poll())
    job = await org.replace(orders, CENTS)
    await platform.settle()
    await org.post(f"/kpis/{kpi}/rebuild", wait=60)
    assert poller.cancel() and seen == {1200}

    assert (codes(job), moves(job)) == (["kpi_moved"], [("Revenue", 1200, 120000), ("Orders", 2, 2)])
    assert job["result"]["hold"]["reasons"][0]["message"] == (
        "Revenue would go from 1,200 to 120,000 (+9,900%), and may move by at most 10%."
    )
    table = await org.get(f"/sources/{orders}")
    assert (table["version"], table["heldJobId"], await reading(org, kpi)) == (1, job["id"], (1200, "stale"))
    assert len(platform.events(orders, "table.published")) == 1

    released = await decide(org, job, "release", note="We bill in cents now.")
    await platform.settle()

    decision = released["result"]["hold"]["decision"]
    assert (released["status"], decision["decidedBy"], decision["note"]) == (
        "completed",
        org.id,
        "We bill in cents now.",
    )
    assert (await reading(org, kpi), await titles(org)) == ((120000, "current"), [])
    assert [await refusal(org, job, each) for each in ("release", "discard")] == [
        (409, "already_decided")
    ] * 2
    assert [each["wasHeld"] for each in await org.items(f"/sources/{orders}/versions")] == [True, False]


async def test_by_default_emptying_or_halving_a_table_is_held_until_its_owner_says_otherwise(org):
    table, editor = await org.source("big", rows(1000)), await org.person("Editor")
    await org.grant(table, editor, "edit")
    guard = f"/sources/{table}/guard"

    assert codes(await org.replace(table, rows(0))) == ["would_empty"]
    assert codes(await org.replace(table, rows(499))) == ["row_drop"]
    assert (await editor.refused("PUT", guard, {"maxRowDropPercent": None})).code == "owner_only"
    assert (await org.refused("PUT", guard, {"maxRowDropPercent": 101})).status == 422
    await org.put(guard, {"maxRowDropPercent": 5})
    assert codes(await org.replace(table, rows(949))) == ["row_drop"]
    await org.put(guard, {"maxRowDropPercent": None})
    assert [(await org.replace(table, rows(each)))["status"] for each in (100, 0)] == ["completed"] * 2


async def test_columns_that_would_shift_a_union_are_held_once(platform, org):
    await org.source("january", "debit,credit\n100,1\n")
    february = await org.source("february", "debit,credit\n200,2\n")
    await org.view("passed_on", "from february")
    kpi = await org.kpi("Debits", "select sum(debit) from (from january union all from passed_on)")

    async with platform.down("schema"):
        job = await org.replace(february, "credit,debit\n2,200\n", wait=0.3)
        assert job["status"] in ("queued", "running")
    job = await org.get(f"/jobs/{job['id']}", wait=60)
    await platform.settle()

    assert (codes(job), await reading(org, kpi)) == (["columns_shifted"], (300, "stale"))
    await decide(org, job, "release")
    await platform.settle()
    assert await reading(org, kpi) == (102, "current")


@pytest.mark.parametrize("service", ["schema", "view"])
async def test_a_new_last_column_waits_for_those_who_must_judge_it(platform, org, service):
    await org.source("regions", "id,name\n1,North\n")
    sales = await org.source("sales", "id,amount\n1,100\n")
    await org.kpi("Revenue", "select sum(amount) from sales natural join regions")

    async with platform.down(service):
        assert (await org.replace(sales, "id,amount\n1,101\n"))["status"] == "completed"
        job = await org.replace(sales, "id,amount,name\n1,102,Ada\n", wait=0.3)
        assert job["status"] in ("queued", "running")

    assert codes(await org.get(f"/jobs/{job['id']}", wait=60)) == ["columns_shifted"]


async def test_an_owner_can_hold_on_kept_aside_rows_and_on_a_breaking_change(platform, org, orders):
    await org.put(f"/sources/{orders}/guard", {"maxKeptAsidePercent": 25, "holdBreakingChanges": True})

    assert codes(await org.replace(orders, EUROS + "3\n")) == ["kept_aside"]
    assert (await org.replace(orders, "id,region,amount,note\n1,North,0.5,a\n"))["status"] == "completed"
    job = await org.replace(orders, "id,region,amount\n1,North,lots\n")
    await platform.settle()

    assert codes(job) == ["breaking_change"]
    assert "remove note, and change the type of amount" in job["result"]["hold"]["reasons"][0]["message"]
    assert await titles(org) == [HELD]
    await decide(org, job, "release")
    await platform.settle()
    assert await titles(org) == ["The columns of orders changed"]


async def test_a_kpi_that_fails_or_leaves_zero_has_moved_and_a_lock_holds_any_change(org, orders):
    await org.kpi("Refunds", "select count(*) from orders where amount < 0", maxChangePercent=10**6)
    kpi = await org.kpi("Revenue", REVENUE, maxChangePercent=0)

    assert moves(await org.replace(orders, EUROS + "3,North,-1\n4,North,1\n"))[0] == ("Refunds", 0, 1)
    assert moves(await org.replace(orders, EUROS + "3,North,0.01\n"))[0] == ("Revenue", 1200, "1200.01")
    failing = await org.replace(orders, EUROS.replace("amount", "net"))
    assert [each["error"] for each in failing["result"]["hold"]["kpis"]] == [
        "it uses the column amount, which its inputs don't have"
    ] * 2
    assert (await org.replace(orders, EUROS + "3,East,0\n"))["status"] == "completed"

    await org.patch(f"/kpis/{kpi}", {"sql": REVENUE + " where true"}, wait=60)
    assert codes(await org.replace(orders, CENTS)) == ["kpi_moved"]
    await org.patch(f"/kpis/{kpi}", {"maxChangePercent": None}, wait=60)
    assert (await org.replace(orders, CENTS))["status"] == "completed"
    assert (
        await org.refused("POST", "/views", {"name": "v", "sql": "select 1", "maxChangePercent": 1})
    ).status == 422


@pytest.mark.both_modes
async def test_a_rebuild_that_is_on_its_way_is_not_the_next_loads_doing(org, orders, monkeypatch):
    await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    job = await org.replace(orders, CENTS)

    async def never(*_):
        raise NotYet

    with monkeypatch.context() as patch:
        patch.setattr(BuildOrder, "wait_for_upstream", never)
        await decide(org, job, "release")

        assert (await org.replace(orders, CENTS))["status"] == "completed"
        assert moves(await org.replace(orders, EUROS)) == [("Revenue", 120000, 1200)]


async def test_a_kpi_guards_only_what_its_owner_can_edit_through_views_and_says_so(org, orders):
    mia = await org.person("Mia")
    await org.grant(orders, mia)
    await (await Pipeline.of(mia, source(), target("src"))).run()
    kpi = await mia.kpi("Revenue", f"select ({REVENUE}) + (select count(*) from clean)", maxChangePercent=0)
    await org.kpi("Behind a pipeline", "select sum(amount) from clean", maxChangePercent=0)

    async def guarded():
        return {each["name"]: each["guarded"] for each in (await mia.get(f"/kpis/{kpi}"))["guardedInputs"]}

    assert await guarded() == {"orders": False, "clean": True}
    assert (await org.replace(orders, CENTS))["status"] == "completed"
    await org.grant(orders, mia, "edit")
    assert await guarded() == {"orders": True, "clean": True}
    assert [each["name"] for each in (await org.get(f"/sources/{orders}/guard"))["kpis"]] == ["Revenue"]
    assert codes(await org.replace(orders, EUROS + "3,East,1\n")) == ["kpi_moved"]


@pytest.mark.both_modes
async def test_without_view_a_guarded_load_waits_and_an_unguarded_one_does_not(platform, org, orders):
    other = await org.source("other", EUROS)
    await org.kpi("Unguarded", "select sum(amount) from other")
    await org.kpi("Revenue", REVENUE, maxChangePercent=10)

    async with platform.down("view"):
        job = await org.replace(orders, CENTS, wait=0)
        assert (await org.replace(other, CENTS))["status"] == "completed"
        jobs = platform.nodes["ingest"].context.jobs

        async def tried_twice():
            return (await jobs.get(job["id"])).attempt > 1

        await eventually(tried_twice)
        assert (await org.get(f"/sources/{orders}"))["version"] == 1

    assert codes(await org.get(f"/jobs/{job['id']}", wait=60)) == ["kpi_moved"]


async def test_each_person_is_told_once_and_sees_only_the_kpis_that_they_can_open(platform, org, mailbox):
    owner, loader, analyst, calm = [await org.person(name) for name in ("Owner", "Loader", "Analyst", "Calm")]
    orders = await owner.source("orders", EUROS)
    for each in (loader, analyst, calm):
        await owner.grant(orders, each, "edit")
    await analyst.kpi("Secret revenue", REVENUE, maxChangePercent=10)
    await calm.kpi("Count", "select count(*) from orders", maxChangePercent=10)

    async with Endpoint().subscribed(org) as endpoint:
        for _ in range(3):
            job = await loader.replace(orders, CENTS)
            await platform.settle()
            await platform.advance(days=1)

        for person in (owner, loader, analyst):
            assert (await titles(person), mailbox.subjects(person)) == (
                [HELD],
                [HELD, f"Still failing: {HELD}"],
            )
        assert await titles(calm) == await titles(org) == []
        assert "Secret revenue would go from 1,200 to 120,000" in text_of(mailbox.to(analyst)[0])
        assert moves(await analyst.get(f"/jobs/{job['id']}")) == [("Secret revenue", 1200, 120000)]
        paths = (
            f"/jobs/{job['id']}",
            f"/holds/{job['id']}",
            f"/sources/{orders}",
            f"/sources/{orders}/jobs",
            "/inbox",
        )
        hidden = f"{job} {[await owner.get(path) for path in paths]} {text_of(mailbox.to(owner)[0])} {endpoint.text}"
        assert not any(each in hidden for each in ("Secret", "120000", "120,000"))
        assert (codes(job), job["result"]["hold"]["hiddenKpis"]) == (["kpi_moved"], 1)

        assert (await decide(calm, job, "discard"))["status"] == "discarded"
        await platform.settle()
        assert [kind for kind, _ in endpoint.heard] == ["pipeline.failure", "pipeline.recovered"]
    assert (await titles(owner), await owner.rows(REVENUE)) == ([], [[1200]])


async def test_deciding_needs_edit_rights_and_the_sample_obeys_a_row_filter(platform, org, orders):
    await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    job, mia = await org.replace(orders, CENTS), await org.person("Mia")
    path, stranger = f"/holds/{job['id']}", await platform.first_admin.organization()

    for outsider in (mia, stranger):
        assert ((await outsider.refused("GET", path)).status, await outsider.items("/holds")) == (404, [])
        assert await refusal(outsider, job, "release") == (404, "not_found")
    for grant, code in ((("view",), "read_only"), (("edit", "region = 'North'"), "row_filtered")):
        await org.grant(orders, mia, *grant)
        assert [await refusal(mia, job, each) for each in ("release", "discard")] == [(403, code)] * 2

    [review], theirs, whole = (
        await mia.items("/holds"),
        await mia.get(f"{path}/differences"),
        await org.get(f"{path}/differences"),
    )
    assert (review["canDecide"], review["tables"][0]["after"]["rowCount"]) == (False, 2)
    assert (theirs["changed"], whole["changed"]) == (1, 2) and "70000" not in str(theirs)
    first = (await org.items(f"/sources/{orders}/jobs"))[-1]
    assert await refusal(org, first, "release") == (409, "not_held")


async def test_a_newer_load_supersedes_a_held_one_and_a_failed_one_does_not(platform, org, orders):
    kpi = await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    first, second = await org.replace(orders, CENTS), await org.replace(orders, CENTS)
    assert await refusal(org, first, "release") == (409, "superseded")
    assert (await org.replace(orders, b"\x89PNG\r\n\x1a\n\0\0"))["status"] == "failed"
    assert (await org.get(f"/sources/{orders}"))["heldJobId"] == second["id"]
    async with platform.down("view"):
        third = await org.replace(orders, EUROS + "3,East,1\n", wait=0)
        assert await refusal(org, second, "release") == (409, "newer_load_running")
    await platform.settle()

    ended = await org.get(f"/jobs/{second['id']}")
    assert (ended["status"], ended["result"]["hold"]["decision"]["supersededBy"]) == (
        "discarded",
        third["id"],
    )
    assert await refusal(org, second, "release") == (409, "superseded")
    assert (await reading(org, kpi), await titles(org)) == ((1201, "current"), [])

    await org.replace(orders, CENTS)
    await org.delete(f"/sources/{orders}")
    await platform.settle()
    assert HELD not in await titles(org)


async def test_a_hold_is_announced_though_a_later_job_was_held_first(platform, org, orders, monkeypatch):
    await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    begin = Holds.begin

    async def as_a_later_job(self, tx, job, *more):
        await begin(self, tx, job.model_copy(update={"number": job.number + 1000}), *more)

    with monkeypatch.context() as patch:
        patch.setattr(Holds, "begin", as_a_later_job)
        await decide(org, await org.replace(orders, CENTS), "discard")
    await org.replace(orders, CENTS)
    await platform.settle()

    assert await titles(org) == [HELD]


async def test_a_workbooks_sheets_are_held_together(org):
    def book(amount, **more):
        return workbook(Orders=[["id", "amount"], [1, amount]], Notes=[["id", "about"], [1, amount]], **more)

    orders = await org.source("orders", book(5))
    await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    extra = {"Extra": [["id", "n"], [1, 2]]}

    async def tables():
        return [each["version"] for each in await org.items("/sources")]

    await decide(org, await org.replace(orders, book(500, **extra)), "discard")
    assert await tables() == [1, 1]
    await org.replace(orders, book(500, **extra))
    await decide(org, await org.replace(orders, book(600, **extra)), "release")
    assert await tables() == [2, 1, 2]


async def test_a_held_sync_leaves_its_cursor_and_is_no_strike(platform, org, sqlite_db, mailbox):
    shop = await Shop.of(org, sqlite_db)
    await shop.sync()
    kpi = await org.kpi("Revenue", REVENUE, maxChangePercent=50)
    shop.db.run("insert into orders values (3, 3000, 3)", "insert into regions values ('South')")
    schedule = await org.post("/schedules", {"assetId": shop.id, "everySeconds": 3600})
    for _ in range(4):
        await platform.advance(hours=1)

    standing = await org.patch(f"/schedules/{schedule['id']}", {"everySeconds": 3600})
    await org.delete(f"/schedules/{schedule['id']}")
    assert (standing["enabled"], standing["consecutiveFailures"], mailbox.subjects(org)) == (True, 0, [HELD])
    job = await shop.sync()
    assert (outcomes(job), job["result"]["tables"][0]["inserted"]) == (
        {"orders": "held", "regions": "held"},
        1,
    )
    assert (await shop.total(), await org.rows("select count(*) from regions")) == (30, [[1]])

    await decide(org, job, "discard")
    released = await decide(org, await shop.sync(), "release")
    await platform.settle()
    assert (outcomes(released), await reading(org, kpi)) == (
        {"orders": "completed", "regions": "completed"},
        (3030, "current"),
    )

    shop.db.run("insert into orders values (4, 90000, 4)")
    job = await shop.sync()
    shop.db.run("delete from orders where id = 4")
    assert (await shop.sync())["status"] == "completed"
    assert await refusal(org, job, "release") == (409, "superseded")


async def test_the_collector_leaves_a_hold_its_files_however_long_it_waits(new_platform):
    async with new_platform() as platform:
        org = platform.first_admin
        orders = await org.source("orders", EUROS)
        await org.kpi("Revenue", REVENUE, maxChangePercent=10)
        dropped, job = await org.replace(orders, CENTS), await org.replace(orders, CENTS + "3\n")
        await platform.advance(days=30)
        assert stored_keys(platform, folder := f"ingest/tables/{orders}/{dropped['id']}")

        await sweep(platform, "ingest")

        assert not stored_keys(platform, folder)
        assert (await org.refused("GET", f"/holds/{dropped['id']}/differences")).code == "expired"
        assert (await decide(org, job, "release"))["status"] == "completed_with_errors"
        assert (await org.rows(REVENUE), len(await org.items(f"/sources/{orders}/kept-aside"))) == (
            [[120000]],
            1,
        )


async def test_a_notice_withholds_a_kpis_values_once_its_owners_access_is_narrowed(
    platform, org, orders, mailbox
):
    mia = await org.person("Mia")
    await org.grant(orders, mia, "edit")
    await mia.kpi("Revenue", REVENUE, maxChangePercent=10)
    job = await org.replace(orders, CENTS)
    await platform.settle()
    assert "120,000" in (await mia.items("/inbox"))[0]["body"]

    await org.grant(orders, mia, "view", "region = 'North'")
    await platform.advance(days=1)

    [card] = [each for each in await mia.items("/inbox") if each["kind"] == "load_held"]
    [reminder] = [each for each in mailbox.to(mia) if each["Subject"] == f"Still failing: {HELD}"]
    for text in (card["body"], text_of(reminder)):
        assert "Revenue would move too far." in text and "120,000" not in text
    assert moves(await mia.get(f"/jobs/{job['id']}")) == []


async def test_a_released_load_is_as_old_as_its_hold(platform, org, orders):
    kpi = await org.kpi("Revenue", REVENUE, maxChangePercent=10)
    job = await org.replace(orders, CENTS)
    await platform.advance(hours=5)

    decision = (await decide(org, job, "release"))["result"]["hold"]["decision"]
    await platform.settle()

    as_of = datetime.fromisoformat((await org.get(f"/kpis/{kpi}"))["dataAsOf"])
    assert as_of == datetime.fromisoformat((await org.get(f"/holds/{job['id']}"))["heldAt"])
    assert datetime.fromisoformat(decision["decidedAt"]) - as_of >= timedelta(hours=5)


async def test_an_increment_is_not_held_for_the_records_that_a_released_load_rejected(org, sqlite_db):
    shop = await Shop.of(org, sqlite_db)
    await org.put(f"/sources/{shop.sources['orders']}/guard", {"maxKeptAsidePercent": 0})
    shop.spoil()
    job = await shop.sync()
    assert codes(job) == ["kept_aside"]
    await decide(org, job, "release")

    shop.db.run("insert into orders values (10, 5, 10)")

    assert ((await shop.sync())["status"], await shop.total()) == ("completed", 35)
    shop.db.run("insert into orders values (11, 5, 11)")
    assert codes(await shop.sync(full=True)) == ["kept_aside"]


async def test_a_late_event_about_an_earlier_edit_takes_no_guard_away(platform, org, orders, monkeypatch):
    await org.source("other", EUROS)
    kpi = await org.kpi("Revenue", "select sum(amount) from other", maxChangePercent=10)
    await platform.settle()
    [created] = platform.events(kpi, "asset.changed")
    add = Outbox.add

    async def delayed(self, tx, event):
        if not isinstance(event, AssetChanged):
            await add(self, tx, event)

    with monkeypatch.context() as patch:
        patch.setattr(Outbox, "add", delayed)
        for sql in ("select sum(amount) + 0 from other", REVENUE):
            await org.patch(f"/kpis/{kpi}", {"sql": sql}, wait=60)
    await platform.deliver(platform.envelope(AssetChanged(**created["data"] | {"revision": 2}), "view"))
    await platform.settle()

    assert codes(await org.replace(orders, CENTS)) == ["kpi_moved"]
