"""Delivery to PostgreSQL: holds, rollbacks, kills, and what is particular to it. The contract suite is in ingest-svc."""

import asyncio
import sys
from contextlib import asynccontextmanager
from datetime import datetime

import asyncpg
import pytest

from lastgood.api.connectors import DestinationKind
from lastgood.chassis.errors import Problem
from lastgood.chassis.jobs.queue import LeaseLost
from lastgood.ingest.destinations import connecting
from lastgood.ingest.destinations.delivery import Deliverer
from lastgood.ingest.destinations.schemas import Target
from tests.support.closings import LEDGER, RESTATED, close
from tests.support.files import SHORT_ORDERS
from tests.support.holds import REVENUE, decide
from tests.support.killing import kill_and_restart
from tests.support.shop import Shop, outcomes
from tests.support.stored import damage_file
from tests.support.visitor import signed_in
from tests.support.waiting import eventually


@pytest.fixture
def there(postgres_warehouse):
    return postgres_warehouse


async def delivering(org, db, there):
    shop = await Shop.of(org, db)
    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": there.url}})
    return shop


@pytest.fixture
async def shop(org, sqlite_db, there):
    made = await delivering(org, sqlite_db, there)
    assert (await made.sync())["status"] == "completed"
    return made


def total(there):
    return there.run(REVENUE)[0][0]


@asynccontextmanager
async def transaction(there, **options):
    connection = await asyncpg.connect(there.url)
    try:
        async with connection.transaction(**options):
            yield connection
    finally:
        await connection.close()


@pytest.mark.exhaustive
async def test_a_full_load_of_the_same_rows_is_delivered_only_if_asked_for_or_edited_there(
    platform, org, shop, there
):
    async def synced(**options):
        await shop.sync(**options)
        await platform.settle()
        return there.run("select name, xmin::text from regions")

    first = there.run("select name, xmin::text from regions")
    assert await synced() == first
    assert {each["kind"] for each in await org.items(f"{shop.path}/jobs")} == {"sync"}
    assert await synced(full=True) != first

    there.run("update regions set name = 'Edited'")
    assert (await synced())[0][0] == "North"


@pytest.mark.both_modes
async def test_a_held_load_is_delivered_only_when_released_and_a_rollback_is_too(platform, org, shop, there):
    await org.kpi("Revenue", REVENUE, maxChangePercent=50)
    shop.db.run("insert into orders values (3, 3000, 3)")

    held = await shop.sync()
    await platform.settle()
    assert (held["status"], total(there)) == ("held", 30)

    await decide(org, held, "release")
    await platform.settle()
    assert total(there) == 3030

    await org.post(f"/sources/{shop.sources['orders']}/rollback", {"version": 1}, wait=60)
    await platform.settle()
    assert total(there) == 30
    assert [each["kind"] for each in await org.items(f"{shop.path}/jobs")] == [
        "deliver",
        "deliver",
        "sync",
        "sync",
    ]


async def test_records_are_refused_one_by_one_and_none_is_cut_or_rounded(org, sqlite_db, there):
    sqlite_db.run(
        "create table t (id integer primary key, code text, price decimal(9, 3), n integer)",
        "with recursive r(i) as (select 1 union all select i + 1 from r where i < 9000)"
        " insert into t select i, 'c' || i, 1.25, i from r",
        "update t set code = 'a' || char(0) where id = 2",
        "update t set code = 'c1234  ' where id = 3",
        "update t set price = 1.255 where id = 4",
        "update t set n = 70000 where id = 5",
        "update t set code = 'c1' where id = 8999",
    )
    there.run(
        "create table t (code varchar(5) unique, price numeric(9, 2), n smallint, id int check (id % 1000 <> 7))"
    )
    destination = {"kind": "postgres", "url": there.url}
    made = await org.post(
        "/connectors",
        {
            "name": "T",
            "kind": "sqlite",
            "url": sqlite_db.url,
            "tables": [{"name": "t"}],
            "destination": destination,
        },
    )

    job = await org.post(f"/connectors/{made['id']}/sync", wait=120)

    causes = {int(each["key"]): each["cause"] for each in await org.items(f"/jobs/{job['id']}/errors")}
    twin = ({1, 8999} & causes.keys()).pop()
    invalid = dict.fromkeys([2, twin, *range(7, 9000, 1000)], "invalid_data")
    assert causes == invalid | dict.fromkeys([3, 4, 5], "over_limit")
    assert there.run("select id from t order by id") == [
        (each,) for each in range(1, 9001) if each not in causes
    ]


async def test_grants_views_and_an_open_snapshot_survive_a_full_load(shop, there):
    async with transaction(there, isolation="repeatable_read") as reader:
        await reader.execute("select 1")
        await shop.sync(full=True)
        assert await reader.fetchval(REVENUE) == 30

    there.run("create view revenue as " + REVENUE, "grant select on regions to public")
    shop.db.run("update orders set amount = 1")
    assert (await shop.sync(full=True))["status"] == "completed"
    assert there.run("select sum, has_table_privilege('public', 'regions', 'select') from revenue") == [
        (2, True)
    ]


async def test_a_table_that_was_changed_there_is_delivered_again_and_a_strangers_is_left_alone(
    org, sqlite_db, there
):
    there.run("create table regions as select 'theirs' as name")
    shop = await delivering(org, sqlite_db, there)

    job = await shop.sync()
    assert (outcomes(job), job["error"]["code"]) == (
        {"orders": "completed", "regions": "failed"},
        "table_exists",
    )
    assert there.run("select name from regions") == [("theirs",)]

    there.run("delete from orders where id = 1", "drop table regions")
    assert ((await shop.sync())["status"], total(there)) == ("completed", 30)

    there.run("update orders set amount = 0")
    orders = (await shop.sync())["result"]["tables"][0]
    assert ("changed at the destination" in orders["note"], total(there)) == (True, 30)
    assert "changed at the destination" not in str(await shop.sync())


async def test_syncs_go_on_under_another_name_of_the_host_and_in_a_table_with_no_mark(org, shop, there):
    there.run("comment on table orders is 'Ann''s'")
    await shop.sync()
    alias = there.url.replace("127.0.0.1", "localhost")
    renamed = [{"name": "orders", "as": "sales"}, {"name": "regions"}]
    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": alias}, "tables": renamed})
    shop.db.run("insert into orders values (3, 5, 3)")

    assert ((await shop.sync())["status"], total(there)) == ("completed", 35)
    [(comment,)] = there.run("select obj_description('orders'::regclass, 'pg_class')")
    line = f"Ann''s\nDelivered by Lastgood from {shop.sources['orders']}, delivery "
    assert comment.startswith(line.replace("''", "'"))

    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": there.url}})
    assert (await shop.sync())["status"] == "completed"
    there.run(f"comment on table orders is '{line}of-a-copy'")
    assert (await shop.sync())["error"]["code"] == "other_installation"
    assert [(await shop.sync(full=full))["status"] for full in (True, False)] == ["completed"] * 2

    there.run("create schema other", "create table other.orders as select 1 as theirs")
    await org.patch(shop.path, {"destination": {"kind": "postgres", "url": f"{alias}?schema=other"}})
    assert (await shop.sync())["error"]["code"] == "table_exists"
    assert there.run("select * from other.orders") == [(1,)]


async def test_a_failed_sync_stays_on_the_page_after_a_delivery(platform, org, shop):
    shop.spoil()
    failed = await shop.sync()

    await org.post(f"{shop.path}/deliver", wait=120)

    connector, page = await org.get(shop.path), await (await signed_in(platform, org)).open(shop.path)
    assert (connector["lastJob"]["id"], connector["lastDelivery"]["status"]) == (failed["id"], "completed")
    assert "Latest sync failed" in page.text and "orders could not be synced" in page.text


async def first_sync(org, kind, url, there, *names):
    body = {"name": "T", "kind": kind, "url": url, "tables": [{"name": each} for each in names]}
    made = await org.post("/connectors", body | {"destination": {"kind": "postgres", "url": there}})
    return await org.post(f"/connectors/{made['id']}/sync", wait=120)


async def test_a_source_is_never_its_own_destination_even_if_empty_or_a_view(org, postgres_db):
    postgres_db.run(
        "create table empty (id int)",
        "create table base as select 1 as id, 'kept' as note",
        "create view narrow as select id from base",
    )
    alias = postgres_db.url.replace("127.0.0.1", "localhost")

    job = await first_sync(org, "postgres", postgres_db.url, alias, "empty", "base", "narrow")

    assert [each["error"]["code"] for each in job["result"]["tables"]] == ["table_exists"] * 3
    assert postgres_db.run("select *, pg_typeof(id)::text from base") == [(1, "kept", "integer")]


@pytest.mark.exhaustive
async def test_odd_files_arrive_exactly_or_are_refused(org, folder, there):
    (folder / "bare.csv").write_text("id,amount\n")
    (folder / "odd.csv").write_text("id,*,^i.*$,a\0b\n1,x,y,\\.\n2,z,w,v\n")
    (folder / "times.csv").write_text(
        "id,at\n1,2026-01-02 03:04:05.123456000\n2,2026-01-02 03:04:05.123456789\n"
    )
    (folder / "wide.csv").write_text(
        ",".join(f"c{n}" for n in range(1601)) + "\n" + ",".join("1" * 1601) + "\n"
    )

    job = await first_sync(org, "files", str(folder), there.url, "bare", "odd", "times", "wide")

    assert outcomes(job) == {
        "bare": "completed",
        "odd": "completed",
        "times": "completed_with_errors",
        "wide": "failed",
    }
    assert job["error"]["code"] == "over_limit"
    assert there.rows("bare") == []
    assert there.rows("odd")[0] == {"id": 1, "*": "x", "^i.*$": "y", "ab": "\\."}
    assert there.run("select * from times") == [(1, datetime.fromisoformat("2026-01-02 03:04:05.123456"))]


async def test_a_damaged_file_is_never_delivered(platform, org, shop, there):
    await damage_file(platform, shop.sources["orders"])

    job = await org.post(f"{shop.path}/deliver", {"full": True}, wait=120)

    assert ("file_lost" in str(job["result"]), total(there)) == (True, 30)


async def test_a_mend_is_delivered(platform, org, folder, there):
    (folder / "orders.csv").write_text(SHORT_ORDERS)
    source = (await first_sync(org, "files", str(folder), there.url, "orders"))["result"]["tables"][0][
        "sourceId"
    ]
    fix = {"line": 12, "raw": "11,South,2026-03-11,2.125"}

    await org.post(f"/sources/{source}/kept-aside/replay", {"fixes": [fix]}, wait=120)
    await platform.settle()

    assert there.run("select count(*), sum(amount)::text from orders") == [(10, "51.625")]


async def test_the_page_does_not_call_a_table_level_that_lacks_refused_rows(platform, org, shop):
    shop.db.run("insert into regions values ('a' || char(0))")
    await shop.sync()

    page = await (await signed_in(platform, org)).open(f"{shop.path}/destination")

    assert "orders orders Level 2" in page.text and "regions regions Lacks 1 refused row 1" in page.text


async def test_a_later_sync_says_that_refused_rows_are_still_lacking(shop, there):
    there.run("alter table orders add check (amount < 100)")
    shop.db.run("insert into orders values (3, 100, 3)")
    await shop.sync(full=True)

    for change in ("select 1", "insert into orders values (4, 1, 4)"):
        shop.db.run(change)
        assert "still lacks 1 row that it refused" in (await shop.sync())["result"]["tables"][0]["note"]


async def test_an_upsert_is_not_rounded_into_a_column_that_was_narrowed_there(shop, there):
    there.run("alter table orders alter amount type real")
    shop.db.run("insert into orders values (3, 123456789, 3)")

    assert ((await shop.sync())["status"], total(there)) == ("completed", 123456819)


SWALLOWS = "create function swallow() returns trigger language plpgsql as 'begin return null; end'"


@pytest.mark.parametrize("event", ["insert", "update or delete"])
@pytest.mark.first_cases(1)
async def test_a_switch_that_would_double_or_lose_rows_changes_nothing(shop, there, event):
    there.run(SWALLOWS, f"create trigger t before {event} on orders for each row execute function swallow()")
    shop.db.run("update orders set amount = 25, n = 3 where id = 2")

    for _ in ("merged", "replaced"):
        assert (await shop.sync())["status"] == "failed"
        assert (total(there), await shop.total()) == (30, 30)


async def test_a_table_that_is_held_once_another_fails_its_switch_is_taken_back(platform, org, shop, there):
    await org.kpi("Mean", f"select ({REVENUE}) / count(*) from regions", maxChangePercent=50)
    there.run(SWALLOWS, "create trigger t before insert on regions for each row execute function swallow()")
    shop.db.run("insert into orders values (3, 30, 3)", "insert into regions values ('South')")

    job = await shop.sync()
    await platform.settle()

    assert (job["status"], await shop.total(), total(there)) == ("held", 30, 30)


@asynccontextmanager
async def paused_after(monkeypatch, step, owner, path):
    """Starts a sync, which goes on from this step of its delivery when the block ends."""
    run, reached, goes_on = getattr(Deliverer, step), asyncio.Event(), asyncio.Event()

    async def pausing(*given, **named):
        found = await run(*given, **named)
        reached.set()
        await goes_on.wait()
        return found

    with monkeypatch.context() as patched:
        patched.setattr(Deliverer, step, pausing)
        job = await owner.post(f"{path}/sync")
        await reached.wait()
    yield f"/jobs/{job['id']}"
    goes_on.set()


def trust(there):
    return there.run("select version, trust, causes from lastgood_trust where table_name = 'orders'")[0]


@pytest.mark.exhaustive
async def test_a_stopped_syncs_rows_are_taken_back_once_the_destination_lets_them(
    platform, org, shop, there, monkeypatch
):
    await platform.settle()
    shop.db.run("insert into orders values (3, 5, 3)")

    async with paused_after(monkeypatch, "switch", org, shop.path) as job:
        there.run(
            SWALLOWS, "create trigger t before insert on orders for each row execute function swallow()"
        )
        await org.post(f"{job}/stop")
    await platform.settle()
    assert (total(there), trust(there)) == (35, (None, "stale", "not_delivered"))
    assert [each["kind"] for each in await org.items("/inbox")] == ["delivery_failed"]

    there.run("drop trigger t on orders")
    await platform.advance(minutes=1)
    assert (total(there), trust(there), await org.items("/inbox")) == (30, (1, "current", None), [])


@pytest.mark.exhaustive
async def test_a_first_sync_that_fails_empties_no_table_that_had_rows(platform, org, sqlite_db, there):
    shop = await delivering(org, sqlite_db, there)
    there.run(
        "create table regions as select 'theirs' as name",
        f"comment on table regions is 'Delivered by Lastgood from {shop.sources['regions']}'",
        SWALLOWS,
        "create trigger t before insert on regions for each row execute function swallow()",
    )

    job = await shop.sync()
    await platform.settle()

    assert (outcomes(job)["regions"], there.run("table regions")) == ("failed", [("theirs",)])


@pytest.mark.exhaustive
async def test_rows_that_a_closing_holds_while_they_are_staged_are_never_switched_in(
    platform, org, folder, there, monkeypatch
):
    (folder / "orders.csv").write_text(LEDGER)
    first = await first_sync(org, "files", str(folder), there.url, "orders")
    (folder / "orders.csv").write_text(RESTATED)
    before = there.run("select *, xmin::text from orders")

    async with paused_after(monkeypatch, "stage", org, f"/connectors/{first['assetId']}") as job:
        await close(org, first["result"]["tables"][0]["sourceId"])

    assert (await org.get(job, wait=120))["status"] == "held"
    await platform.settle()
    assert there.run("select *, xmin::text from orders") == before


@pytest.mark.exhaustive
async def test_an_attempt_that_has_lost_its_job_cannot_vouch_for_later_rows(platform, org, shop, monkeypatch):
    note, noted = Deliverer._note, []

    async def remembered(*given):
        noted.append(given)
        await note(*given)

    monkeypatch.setattr(Deliverer, "_note", remembered)
    await org.post(f"{shop.path}/deliver", {"full": True}, wait=120)

    with pytest.raises(LeaseLost):
        await note(*noted[-1])


@pytest.mark.exhaustive
async def test_a_busy_destination_is_waited_for(shop, there):
    shop.db.run("insert into orders values (3, 70, 3)")
    waits = "select query_start from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    tries = set()

    async def tried_twice():
        tries.update(await asyncio.to_thread(there.run, waits))
        return len(tries) > 1

    async with transaction(there) as other:
        await other.execute("lock table orders")
        job = await shop.owner.post(f"{shop.path}/sync")
        await eventually(tried_twice)

    assert ((await shop.owner.get(f"/jobs/{job['id']}", wait=60))["status"], total(there)) == (
        "completed",
        100,
    )


async def test_wrong_credentials_and_a_missing_permission_are_named_and_change_nothing(org, shop, there):
    name, place = there.url.rpartition("/")[2], there.url.rpartition("@")[2]
    there.run(f"create role {name} login password 'SECRET'")

    def as_role(password, more=""):
        return {"destination": {"kind": "postgres", "url": f"postgresql://{name}:{password}@{place}{more}"}}

    for body, code in (
        (as_role("WRONG"), "wrong_credentials"),
        (as_role("SECRET", "?schema=none"), "destination_missing"),
    ):
        assert (await org.refused("PATCH", shop.path, body)).code == code
    assert "SECRET" not in str(await org.patch(shop.path, as_role("SECRET")))
    shop.db.run("insert into orders values (3, 70, 3)")

    job = await shop.sync()

    assert (job["error"]["code"], await shop.total(), total(there)) == ("not_permitted", 30, 30)
    editor = await org.person("Editor")
    await org.grant(shop.id, editor, "edit")
    assert (await editor.refused("PATCH", shop.path, {"destination": None})).code == "owner_only"


async def test_a_failed_delivery_gives_one_notice_and_one_reminder_until_it_is_made(
    platform, org, shop, there, mailbox
):
    shop.db.run("insert into orders values (3, 5, 3)")
    await shop.sync()
    there.run(SWALLOWS)
    swallowing = "create trigger t before insert on orders for each row execute function swallow()"
    there.run(swallowing)
    title = "Shop could not deliver to its destination"

    await org.post(f"/sources/{shop.sources['orders']}/rollback", {"version": 1}, wait=60)
    await platform.settle()
    assert (await org.post(f"{shop.path}/deliver", wait=120))["status"] == "failed"
    for _ in range(2):
        await platform.advance(days=1)

    [card] = await org.items("/inbox")
    assert (card["kind"], [each["name"] for each in card["affected"]], total(there)) == (
        "delivery_failed",
        ["orders"],
        35,
    )
    assert mailbox.subjects(org) == [title, f"Still failing: {title}"]

    there.run("drop trigger t on orders")
    assert (await org.post(f"/inbox/{card['id']}/retry", wait=120))["kind"] == "deliver"
    await platform.settle()
    assert (await org.items("/inbox"), total(there)) == ([], 30)

    for cure in (shop.sync, lambda: org.patch(shop.path, {"destination": None})):
        there.run(swallowing)
        await org.post(f"{shop.path}/deliver", {"full": True}, wait=120)
        await platform.settle()
        assert [each["title"] for each in await org.items("/inbox")] == [title]
        there.run("drop trigger t on orders")
        await cure()
        await platform.settle()
        assert await org.items("/inbox") == []


async def test_refused_rows_are_told_of_once_until_deliver_now_sends_them(
    platform, org, shop, there, mailbox
):
    there.run(
        "alter table regions alter name type varchar(5), add reviewed_by text",
        "update regions set reviewed_by = 'Ann'",
    )
    shop.db.run("insert into regions values ('North-west')")
    assert (await shop.sync())["status"] == "completed_with_errors"
    await shop.sync()
    await org.post(f"{shop.path}/deliver", wait=120)
    await platform.settle()
    [card] = await org.items("/inbox")
    assert [each["name"] for each in card["affected"]] == ["regions"]
    assert mailbox.subjects(org) == ["Shop delivered without some rows"]
    assert "Destination lacks rows" in (await (await signed_in(platform, org)).open(shop.path)).text

    there.run(SWALLOWS, "create trigger t before insert on orders for each row execute function swallow()")
    await org.post(f"{shop.path}/deliver", {"full": True}, wait=120)
    await platform.settle()
    assert [each["title"] for each in await org.items("/inbox")] == [
        "Shop could not deliver to its destination"
    ]
    there.run("drop trigger t on orders", "alter table regions alter name type varchar(50)")

    assert (await org.post(f"{shop.path}/deliver", wait=120))["status"] == "completed"
    await platform.settle()
    assert await org.items("/inbox") == []

    assert there.run("select * from regions order by name") == [("North", "Ann"), ("North-west", None)]


async def test_the_page_turns_error_tables_on_and_stops_delivering(platform, org, shop, there):
    visitor, path = await signed_in(platform, org), f"{shop.path}/destination"

    page = await visitor.submit(path, kind="postgres", error_tables="on")
    await visitor.submit(f"{shop.path}/deliver")
    await platform.settle()

    assert "orders orders Level 2" in page.text and there.url not in page.html
    assert there.rows("autosync_error_table_orders") == []
    assert "The destination's orders has 2 rows" in (await visitor.open(shop.path)).text
    assert "Deliver to a warehouse too" in (await visitor.submit(path, remove="true")).text
    assert total(there) == 30


@pytest.mark.parametrize(("kind", "client"), [("snowflake", "snowflake"), ("bigquery", "google")])
def test_a_missing_client_names_its_extra(monkeypatch, kind, client):
    for name in [
        name for name in sys.modules if name.startswith((client, f"{connecting.__package__}.{kind}"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, client, None)

    with pytest.raises(Problem, match=rf"pip install 'lastgood\[{kind}\]'"):
        connecting.connect(Target(DestinationKind(kind), "", None))


@pytest.mark.exhaustive
async def test_a_kill_while_staging_leaves_the_table_whole_and_no_staging_table(
    server, server_org, sqlite_db, there
):
    shop = await delivering(server_org, sqlite_db, there)
    await shop.sync()
    shop.db.run(
        "with recursive r(i) as (select 3 union all select i + 1 from r where i < 400002)"
        " insert into orders select i, 1, 3 from r"
    )
    tables = (
        "select tablename from pg_tables where schemaname = 'public' and tablename !~ 'trust$' order by 1"
    )

    async with transaction(there) as other:
        await other.execute("lock table orders in share mode")
        job = await server_org.post(f"{shop.path}/sync")
        await eventually(lambda: len(there.run(tables)) > 2)
        await kill_and_restart(server, "ingest")
        assert total(there) == 30

    assert (await server_org.get(f"/jobs/{job['id']}", wait=120))["status"] == "completed"
    assert (total(there), await shop.total(), there.run(tables)) == (
        400030,
        400030,
        [("orders",), ("regions",)],
    )
