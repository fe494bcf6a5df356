"""Destinations of any table, and `lastgood_trust`, against PostgreSQL. How rows get there is in test_deliveries.py."""

import asyncio
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pytest

from lastgood.events.contracts import TablePublished
from lastgood.ingest.delivering import watching
from lastgood.ingest.destinations.delivery import Deliverer
from tests.support.endpoint import Endpoint
from tests.support.holds import decide
from tests.support.pipelines import ORDERS, Pipeline, usual
from tests.support.projects import TOTAL, Project, sql
from tests.support.shop import Shop

SALES = "id,region,amount\n1,North,10\n2,South,20\n"
MORE = f"{SALES}3,South,5\n"
SWALLOWS = "create function swallow() returns trigger language plpgsql as 'begin return null; end'"


@pytest.fixture
def there(postgres_warehouse):
    return postgres_warehouse


async def destination(platform, owner, there, *tables, name="Warehouse"):
    made = await owner.post(
        "/destinations", {"name": name, "kind": "postgres", "url": there.url, "tables": list(tables)}
    )
    await platform.settle()
    return f"/destinations/{made['id']}"


def trust(there):
    found = there.run("select table_name, version, trust, causes from lastgood_trust")
    assert len({name for name, *_ in found}) == len(found)
    return {name: tuple(rest) for name, *rest in found}


def total(there, table="sales"):
    return there.run(f"select sum(amount) from {table}")[0][0]


async def replaced(platform, person, source, content):
    job = await person.replace(source, content)
    await platform.settle()
    return job


async def failure(person, path):
    return ((await person.get(path))["lastJob"]["error"] or {}).get("code")


@pytest.mark.both_modes
async def test_a_held_load_reaches_no_destination_link_or_webhook_and_a_released_one_reaches_each_once(
    platform, org, there
):
    sales = await org.source("sales", SALES)
    view = await org.view("by_region", "select region, sum(amount) as amount from sales group by all")
    kpi = await org.kpi("Revenue", "select sum(amount) from by_region", maxChangePercent=50)
    path = await destination(platform, org, there, sales, view, kpi)
    link = urlsplit((await org.post(f"/tables/{view}/links"))["url"]).path
    there.run(
        "create table writes (n int)",
        "create function note() returns trigger language plpgsql as 'begin insert into writes values (1); return null; end'",
        "create trigger t after insert on by_region execute function note()",
    )

    async def outside():
        linked = (await platform.http.get(link)).text.split()[1:]
        return {
            "destination": (total(there), total(there, "by_region"), *there.run('table "Revenue"')[0]),
            "writes": len(there.rows("writes")),
            "trust": set(trust(there).values()),
            "link": sum(int(each.split(",")[1]) for each in linked),
            "webhook": sorted((each["data"]["assetId"], each["data"]["version"]) for each in hook.messages),
        }

    async with Endpoint().subscribed(org, ["table.published"]) as hook:
        before = {"destination": (30, 30, 30), "writes": 0, "link": 30, "webhook": []}
        assert await outside() == before | {"trust": {(1, "current", None)}}

        held = await replaced(platform, org, sales, f"{SALES}3,South,3000\n")
        assert (await org.post(f"{path}/deliver", wait=120))["status"] == "completed"
        assert (held["status"], await outside()) == ("held", before | {"trust": {(1, "stale", "load_held")}})

        await decide(org, held, "release")
        await platform.settle()
        late = [each for table in (view, sales) for each in platform.events(table, "table.published")[1:]]
        await platform.deliver(*late, *(platform.envelope(TablePublished(**each["data"])) for each in late))
        await platform.settle()
        assert await outside() == {
            "destination": (3030, 3030, 3030),
            "writes": 1,
            "trust": {(2, "current", None)},
            "link": 3030,
            "webhook": [(sales, 2), (view, 2)],
        }

        await org.post(f"/sources/{sales}/rollback", {"version": 1}, wait=60)
        await platform.settle()
        assert (total(there, "by_region"), set(trust(there).values())) == (30, {(3, "current", None)})


@pytest.mark.exhaustive
async def test_types_that_only_queries_make_arrive_exactly(platform, org, there):
    cells = {
        "[1, 2]": [1, 2],
        "{'a': 'x', 'b': [1.5]}": {"a": "x", "b": ["1.5"]},
        "map {'k': 1}": {"k": 1},
        "interval 9 day": "9 days",
        "18446744073709551615::ubigint": Decimal(2**64 - 1),
        "7::utinyint": 7,
        "0.1::float": 0.1,
        "1.25": Decimal("1.25"),
        "time '03:04:05'": "03:04:05",
        "'ab'::blob": "6162",
        "timestamptz '2026-01-02 03:04:05+01'": datetime(2026, 1, 2, 2, 4, 5, tzinfo=UTC),
        "timestamp_s '2026-01-02 03:04:05'": datetime.fromisoformat("2026-01-02 03:04:05"),
        "null": None,
    }
    view = await org.view("odd", "select " + ", ".join(f'{each} as "^c{n}$"' for n, each in enumerate(cells)))
    empty = await org.view("empty", "select 1 as n, [1] as list where false")
    endless = await org.view("endless", "select unnest([date '2026-01-02', 'infinity']) as day")
    values = {
        f"{10**30}::hugeint": Decimal(10**30),
        "date '2026-01-02'": date(2026, 1, 2),
        "-0.50": Decimal("-0.50"),
        "'it''s'": "it's",
        "false": False,
        "null::int": None,
    }
    kpis = [await org.kpi(f"k{n}", f"select {each}") for n, each in enumerate(values)]

    path = await destination(platform, org, there, view, empty, endless, *kpis)

    [row] = there.run("table odd")
    assert [*map(json.loads, row[:3]), *row[3:]] == list(cells.values())
    assert there.run("select n, list from empty") == []
    assert [there.run(f"select value from k{n}")[0][0] for n in range(len(kpis))] == list(values.values())
    assert (there.run("table endless"), trust(there)["endless"]) == (
        [(date(2026, 1, 2),)],
        (1, "short", "rows_refused"),
    )
    job = (await org.get(path))["lastJob"]
    assert [each["table"] for each in await org.items(f"/jobs/{job['id']}/errors")] == ["endless"]


@pytest.mark.exhaustive
async def test_a_target_is_delivered_and_its_trust_follows_a_failure_and_an_overdue_source(
    platform, org, there
):
    await org.source("orders", ORDERS)
    pipeline = await Pipeline.of(org, *usual())
    await pipeline.run()
    codes = await org.source("codes", "code\n010\n")
    view = await org.view("numbers", "select code::int as amount from codes")
    await destination(platform, org, there, await pipeline.target_id(), view, codes)
    [target] = trust(there).keys() - {"numbers", "codes"}
    assert len(there.rows(target)) == (await org.rows(f"select count(*) from {target}"))[0][0] > 0

    await replaced(platform, org, codes, "code\nten\n")
    assert (total(there, "numbers"), trust(there)["numbers"]) == (10, (1, "stale", "rebuild_failed"))

    await org.patch(f"/sources/{codes}/guard", {"expectEverySeconds": 3600})
    await platform.advance(days=1)
    assert trust(there)["codes"] == (2, "stale", "overdue")


@pytest.mark.exhaustive
async def test_a_steps_table_is_delivered_once_its_run_is_published(platform, org, there):
    project = await Project.working(org, sql("total", TOTAL) | {"table": "totals"})
    await org.kpi("Total", "select total from totals", maxChangePercent=50)
    await destination(platform, org, there, (await project.step("total"))["tableId"])
    assert (there.run("table totals"), trust(there)["totals"]) == (
        [(Decimal("60.75"),)],
        (1, "current", None),
    )

    await project.load("id,region,amount\n1,North,10.50\n2,South,20.25\n3,North,300.00\n")
    held = await project.run()
    await platform.settle()
    assert (held["status"], there.run("table totals")) == ("held", [(Decimal("60.75"),)])
    assert trust(there)["totals"][:2] == (1, "stale")

    await decide(org, held, "release")
    await platform.settle()
    assert (there.run("table totals"), trust(there)["totals"]) == (
        [(Decimal("330.75"),)],
        (2, "current", None),
    )


@pytest.mark.exhaustive
async def test_it_sends_only_what_its_owner_may_see_now(platform, org, there):
    mia, sales = await org.person("Mia"), await org.source("sales", SALES)
    await org.grant(sales, mia)
    path = await destination(platform, mia, there, sales)

    await org.grant(sales, mia, row_filter="region = 'North'")
    await platform.advance(minutes=1)
    assert (total(there), trust(there)["sales"]) == (10, (1, "short", "row_filtered"))

    await org.revoke(sales, mia)
    await replaced(platform, org, sales, f"{SALES}3,North,5\n")
    assert (total(there), trust(there)["sales"]) == (10, (1, "stale", "rights_changed"))
    assert [each["kind"] for each in await mia.items("/inbox")] == ["delivery_failed"]

    await org.grant(sales, mia, row_filter="region = 'North'")
    await platform.advance(seconds=20)
    assert (total(there), await mia.items("/inbox")) == (15, [])

    await org.patch("/roles/member", {"downloadTables": False})
    await replaced(platform, org, sales, f"{SALES}3,North,6\n")
    assert (total(there), await failure(org, path)) == (15, "download_not_allowed")

    await org.patch(f"/users/{mia.id}", {"active": False})
    await platform.advance(minutes=1)
    assert (total(there), trust(there)["sales"]) == (15, (2, "stale", "owner_deactivated"))

    await org.post(f"/users/{mia.id}/hand-over", {"toUserId": org.id})
    await platform.settle()
    assert (total(there), await failure(org, path)) == (15, "wider_rights")

    await org.post(f"{path}/deliver", wait=120)
    assert (total(there), trust(there)["sales"]) == (36, (3, "current", None))


async def test_a_hand_over_that_widens_a_delivered_view_must_be_confirmed(platform, org, there):
    mia, sales = await org.person("Mia"), await org.source("sales", SALES)
    await org.grant(sales, mia, row_filter="region = 'North'")
    view = await mia.view("north", "from sales")
    path = await destination(platform, mia, there, view)
    hand_over, wanted = f"/users/{mia.id}/hand-over", {"toUserId": org.id}

    assert (await org.refused("POST", hand_over, wanted)).code == "row_filter_bypassed"
    assert (await org.refused("PATCH", f"/views/{view}", {"ownerId": org.id})).code == "row_filter_bypassed"
    assert total(there, "north") == 10

    await org.post(hand_over, wanted | {"showFilteredRows": True})
    await platform.settle()
    assert ((await org.get(path))["ownerId"], total(there, "north")) == (org.id, 30)


@pytest.mark.exhaustive
async def test_trust_names_no_table_that_the_owner_cannot_open(platform, org, there):
    mia, secret = await org.person("Mia"), await org.source("secret", SALES)
    view = await org.view("sales", "from secret")
    await org.grant(view, mia)
    path = await destination(platform, mia, there, view)

    await replaced(platform, org, secret, "id,region,amount\n")

    [row] = there.rows("lastgood_trust")
    assert (row["causes"], "secret" in str(row), secret in str(row)) == ("load_held", False, False)
    assert (await mia.refused("PATCH", path, {"tables": [view, secret]})).status == 404
    assert (await org.refused("PATCH", path, {"tables": [view, secret]})).code == "rights_changed"


@pytest.mark.exhaustive
async def test_a_table_that_is_renamed_reshaped_removed_or_deleted(platform, org, there):
    sales = await org.source("sales", SALES)
    view, named = await org.view("copy", "from sales"), await org.view("lastgood_trust", "select 1 as n")
    path = await destination(platform, org, there, sales, view, named)
    assert there.run("table lastgood_trust_2") == [(1,)]

    await org.patch(
        f"/views/{view}", {"name": "renamed", "sql": "select amount, 'x' as note from sales"}, wait=60
    )
    await platform.settle()
    assert list(there.rows("copy")[0]) == ["amount", "note"]

    await org.delete(f"/views/{view}")
    await org.patch(path, {"tables": [sales]})
    await replaced(platform, org, sales, MORE)
    assert (total(there), total(there, "copy")) == (35, 30)
    assert trust(there) == {
        "sales": (2, "current", None),
        "copy": (2, "stale", "no_longer_delivered"),
        "lastgood_trust_2": (1, "stale", "no_longer_delivered"),
    }

    await org.delete(path)
    await replaced(platform, org, sales, SALES)
    assert (total(there), trust(there)["sales"]) == (35, (2, "stale", "no_longer_delivered"))
    assert await org.items("/inbox") == []


@pytest.mark.exhaustive
async def test_a_table_there_has_one_writer_and_passes_on_when_that_one_is_deleted(platform, org, there):
    there.run("create table theirs as select 1 as amount")
    sales, theirs = await org.source("sales", SALES), await org.view("theirs", "select 2 as amount")
    first = await destination(platform, org, there, sales)
    second = await destination(platform, org, there, sales, theirs, name="Second")

    job = await org.post(f"{second}/deliver", {"full": True}, wait=120)
    assert [each["error"]["code"] for each in job["result"]["tables"]] == ["table_exists"] * 2
    assert (total(there, "theirs"), trust(there)) == (1, {"sales": (1, "current", None)})

    await org.patch(second, {"tables": [sales]})
    await org.delete(first)
    await replaced(platform, org, sales, MORE)
    assert (total(there), trust(there), await org.items("/inbox")) == (
        35,
        {"sales": (2, "current", None)},
        [],
    )


@pytest.mark.exhaustive
async def test_a_failure_is_told_once_is_never_current_and_mends_by_itself(platform, org, there, mailbox):
    sales = await org.source("sales", SALES)
    path = await destination(platform, org, there, sales)
    there.run(SWALLOWS, "create trigger t before insert on sales for each row execute function swallow()")

    await replaced(platform, org, sales, MORE)
    await platform.advance(minutes=5)

    [card] = await org.items("/inbox")
    assert ([each["name"] for each in card["affected"]], len(mailbox.to(org))) == (["sales"], 1)
    assert (total(there), trust(there)["sales"][1:]) == (30, ("stale", "not_delivered"))
    assert [each["status"] for each in await org.items(f"{path}/jobs")] == ["failed", "failed", "completed"]

    there.run("drop trigger t on sales")
    await platform.advance(minutes=5)
    assert (total(there), trust(there)["sales"], await org.items("/inbox")) == (35, (2, "current", None), [])


@pytest.mark.exhaustive
async def test_a_connectors_destination_has_its_trust_too(platform, org, sqlite_db, there):
    there.run("create table lastgood_trust as select 'theirs' as note")
    shop = await Shop.of(org, sqlite_db)
    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": there.url}})
    for _ in range(2):
        assert (await shop.sync())["status"] == "completed"
        await platform.settle()
    assert [each["title"] for each in await org.items("/inbox")] == ["Shop could not update lastgood_trust"]
    assert (there.run("table lastgood_trust"), len(await org.items("/notices"))) == ([("theirs",)], 1)

    there.run("drop table lastgood_trust")
    await platform.advance(minutes=5)
    assert (trust(there)["orders"], await org.items("/inbox")) == ((1, "current", None), [])

    shop.spoil()
    await shop.sync()
    await platform.settle()
    assert trust(there)["orders"] == (1, "stale", "sync_failed")
    assert {each["kind"] for each in await org.items(f"{shop.path}/jobs")} == {"sync", "deliver"}

    await org.delete(shop.path)
    await platform.settle()
    assert trust(there)["orders"] == (1, "stale", "no_longer_delivered")


@pytest.mark.exhaustive
async def test_rows_that_a_crashed_sync_switched_are_taken_back_though_its_repeat_fails(
    platform, org, sqlite_db, there, monkeypatch
):
    shop = await Shop.of(org, sqlite_db)
    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": there.url}})
    await shop.sync()
    await platform.settle()
    switch, switched = Deliverer.switch, asyncio.Event()

    async def hanging(*given):
        await switch(*given)
        switched.set()
        await asyncio.Event().wait()

    shop.db.run("insert into orders values (3, 5, 3)")
    with monkeypatch.context() as patched:
        patched.setattr(Deliverer, "switch", hanging)
        job = await org.post(f"{shop.path}/sync")
        await switched.wait()
        assert (total(there, "orders"), trust(there)["orders"]) == (35, (None, "suspected", "delivering"))
        await platform.stop("ingest")
    shop.spoil()
    await platform.start("ingest")

    assert (await org.get(f"/jobs/{job['id']}", wait=120))["status"] == "failed"
    await platform.settle()
    assert (total(there, "orders"), trust(there)["orders"]) == (30, (1, "stale", "sync_failed"))


@pytest.mark.exhaustive
async def test_rows_stay_while_trust_cannot_stop_vouching_for_them(platform, org, there):
    sales = await org.source("sales", SALES)
    await destination(platform, org, there, sales)
    there.run("alter table lastgood_trust add constraint stuck check (version is not null and version = 1)")

    await replaced(platform, org, sales, MORE)
    assert (total(there), trust(there)["sales"][0]) == (30, 1)
    assert [each["kind"] for each in await org.items("/inbox")] == ["delivery_failed"]

    there.run("alter table lastgood_trust drop constraint stuck")
    await platform.advance(minutes=5)
    assert (total(there), trust(there)["sales"], await org.items("/inbox")) == (35, (2, "current", None), [])


@pytest.mark.exhaustive
async def test_a_row_filter_shows_through_a_view_and_losing_its_column_empties_nothing(platform, org, there):
    mia, sales = await org.person("Mia"), await org.source("sales", SALES)
    await org.grant(sales, mia, row_filter="region = 'North'")
    path = await destination(platform, mia, there, sales, await mia.view("mine", "select amount from sales"))
    assert (total(there, "mine"), trust(there)["mine"]) == (10, (1, "short", "row_filtered"))

    if (job := await replaced(platform, org, sales, "id,amount\n1,10\n2,20\n"))["status"] == "held":
        await decide(org, job, "release")
        await platform.settle()

    assert (total(there), trust(there)["sales"]) == (10, (1, "stale", "not_delivered"))
    assert await failure(mia, path) == "filter_column_missing"


@pytest.mark.exhaustive
async def test_its_jobs_name_and_count_only_what_their_reader_can_read(platform, org, there):
    there.run("create table secret as select 1 as amount")
    secret, sales = await org.source("secret", SALES), await org.source("sales", SALES)
    path, mia = await destination(platform, org, there, secret, sales), await org.person("Mia")
    for asset in (path.rpartition("/")[2], sales):
        await org.grant(asset, mia)

    last = (await mia.get(path))["lastJob"]
    for job in (last, await mia.get(f"/jobs/{last['id']}"), *await mia.items(f"{path}/jobs")):
        assert ([each["name"] for each in job["result"]["tables"]], "secret" in str(job)) == (
            ["sales"],
            False,
        )
    assert "secret" in (await org.get(path))["lastJob"]["error"]["message"]


@pytest.mark.exhaustive
async def test_its_url_is_checked_first_and_never_shown(platform, org, there):
    name, place = there.url.rpartition("/")[2], there.url.rpartition("@")[2]
    there.run(f"create role {name} login password 'SECRET'")
    new = {"name": "Warehouse", "kind": "postgres", "url": f"postgresql://{name}:WRONG@{place}"}
    assert (await org.refused("POST", "/destinations", new)).code == "wrong_credentials"
    assert await org.items("/destinations") == []

    path, editor = await destination(platform, org, there), await org.person("Editor")
    changed = await org.patch(path, {"url": new["url"].replace("WRONG", "SECRET")})
    await org.grant(changed["id"], editor, "edit")
    await platform.settle()

    log = await org.items("/activity", assetId=changed["id"])
    assert "asset.edited" in str(log) and "SECRET" not in str([changed, log, platform.events(changed["id"])])
    for change in ({"url": there.url}, {"tables": []}):
        assert (await editor.refused("PATCH", path, change)).code == "owner_only"


@pytest.mark.exhaustive
async def test_a_warehouse_outside_the_allowed_networks_is_refused(new_platform, there):
    async with new_platform(connector_allow_networks="192.0.2.0/24") as platform:
        new = {"name": "Warehouse", "kind": "postgres", "url": there.url}
        assert (await platform.first_admin.refused("POST", "/destinations", new)).code == "host_not_allowed"


async def test_a_database_that_is_away_while_a_destination_is_watched_is_no_error(
    platform, org, there, monkeypatch, caplog
):
    sales = await org.source("sales", SALES)
    await destination(platform, org, there, sales)
    asked = []

    async def away(context, sender_id):
        asked.append(sender_id)
        raise ConnectionRefusedError

    monkeypatch.setattr(watching, "sender_of", away)
    await platform.advance(seconds=16)

    assert asked
    assert "could not be compared" not in caplog.text
