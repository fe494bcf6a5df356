"""The contract suite: what every destination must do, through a connector that reads PostgreSQL."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from lastgood.api.connectors import DestinationKind
from lastgood.ingest.destinations.connecting import connect
from lastgood.ingest.destinations.delivery import Deliverer
from lastgood.ingest.destinations.schemas import Target
from lastgood.ingest.systems.location import Reach

pytestmark = pytest.mark.only_in("embedded")

ORDERS = "create table orders (id int primary key, amount numeric(38, 2), note text, n int)"
# The amount and the note of a record that each can't take.
TOO_MUCH = {
    "postgres": "1, repeat('x', 2000)",
    "snowflake": "1, repeat('x', 17000000)",
    "bigquery": "1e30, 'x'",
}


@pytest.fixture(scope="module")
async def platform(new_platform):
    async with new_platform(max_record_bytes=32 * 1024**2) as running:
        yield running


@pytest.fixture(params=list(DestinationKind))
def warehouse(request):
    return request.getfixturevalue(f"{request.param}_warehouse")


@dataclass
class Shop:
    platform: object
    org: object
    db: object
    warehouse: object
    reach: Reach
    path: str = ""

    async def connect(self, *tables, **destination):
        there = {"kind": self.warehouse.kind, "url": self.warehouse.url, **destination}
        made = await self.org.post(
            "/connectors",
            {
                "name": "Shop",
                "kind": "postgres",
                "url": self.db.url,
                "tables": list(tables),
                "destination": there,
            },
        )
        self.path, self.source = f"/connectors/{made['id']}", made["tables"][0]["sourceId"]

    async def orders(self, load_type, **destination):
        self.db.run(ORDERS, "insert into orders values (1, 10.50, 'a', 1), (2, 20, null, 2)")
        await self.connect({"name": "orders", "loadType": load_type, "cursor": "n"}, **destination)

    async def sync(self, *statements, **options):
        if statements:
            self.db.run(*statements)
        return await self.org.post(f"{self.path}/sync", options or None, wait=120)

    def named(self, name):
        return name.upper() if self.warehouse.kind == "snowflake" else name

    def there(self, table="orders", *columns):
        rows = self.warehouse.rows(self.named(table))
        return sorted(tuple(row[self.named(each)] for each in columns or ("id", "amount")) for row in rows)

    async def here(self):
        return [
            (id, Decimal(amount))
            for id, amount in await self.org.rows("select id, amount from orders order by all")
        ]

    async def tables(self):
        await self.platform.settle()
        return await aside(self.tables_now)

    def tables_now(self):
        destination = connect(Target(self.warehouse.kind, self.warehouse.url, self.reach))
        try:
            return sorted(name.lower() for name in destination.tables() if name.lower() != "lastgood_trust")
        finally:
            destination.close()


@pytest.fixture
def shop(platform, org, postgres_db, warehouse, tmp_path):
    return Shop(platform, org, postgres_db, warehouse, Reach(None, [], tmp_path))


async def aside(function, *arguments):
    """A destination's client blocks, and may run an event loop of its own."""
    return await asyncio.to_thread(function, *arguments)


def table(job):
    return job["result"]["tables"][0]


async def test_a_full_load_arrives_exactly_and_follows_its_columns(shop):
    shop.db.run(
        "create table t (i bigint, d numeric(38, 12), f float8, b bool, day date, at timestamp, utc timestamptz, s text)",
        "insert into t values (-9223372036854775807, 12345678901234567890.123456789012, 0.1, true, '0001-01-01',"
        " '9999-12-31 23:59:59.999999', '2026-03-01 10:00:00.000001+02', e'é\\t\"\\\\N\\n''')",
        "insert into t (i, s) values (1, ''), (2, null)",
    )
    await shop.connect({"name": "t"})

    job = await shop.sync()

    assert table(job)["delivered"] == {"table": shop.named("t"), "rows": 3, "refused": 0}
    assert shop.there("t", "i", "d", "f", "b", "day", "at", "utc", "s") == [
        (
            -9223372036854775807,
            Decimal("12345678901234567890.123456789012"),
            0.1,
            True,
            date.min,
            datetime.max,  # noqa: DTZ901
            datetime(2026, 3, 1, 8, 0, 0, 1, UTC),
            "é\t\"\\N\n'",
        ),
        (1, *[None] * 6, ""),
        (2, *[None] * 7),
    ]
    await shop.sync(
        "delete from t where i < 2",
        "alter table t add more int default 7, drop f, alter b type text using 'x'",
    )
    assert shop.there("t", "i", "more", "b") == [(2, 7, "x")]
    assert shop.named("f") not in shop.warehouse.rows(shop.named("t"))[0]
    assert await shop.tables() == ["t"]


@pytest.mark.first_cases(1)
async def test_an_upsert_is_merged_and_an_added_column_is_added(shop):
    await shop.orders("incremental")
    await shop.sync()

    job = await shop.sync(
        "update orders set amount = 25, n = 3 where id = 2", "insert into orders values (3, 30, 'c', 3)"
    )

    assert (table(job)["updated"], table(job)["inserted"], table(job)["delivered"]["rows"]) == (1, 1, 3)
    assert shop.there() == await shop.here() == [(1, Decimal("10.50")), (2, 25), (3, 30)]
    before = (await shop.org.get(shop.path))["destination"]
    assert table(await shop.sync())["delivered"]["rows"] == 3
    assert (await shop.org.get(shop.path))["destination"] == before and before["tables"][0]["isLevel"]
    await shop.sync("alter table orders add due int default 30")
    assert shop.there("orders", "id", "due") == [(1, 30), (2, 30), (3, 30)]


@pytest.mark.first_cases(1)
async def test_a_removed_row_leaves_the_destination(shop):
    chosen = {"name": "orders", "loadType": "incremental", "cursor": "n", "keepDeleted": False}
    await shop.orders("incremental")
    await shop.org.patch(shop.path, {"tables": [chosen]})
    await shop.sync()

    await shop.sync("delete from orders where id = 1", "insert into orders values (3, 30, 'c', 3)")

    assert shop.there() == await shop.here() == [(2, 20), (3, 30)]


@pytest.mark.first_cases(1)
async def test_a_history_has_the_same_intervals_there(shop):
    await shop.orders("scd2")
    await shop.sync()

    for amount in (21, 22):
        await shop.sync(f"update orders set amount = {amount}, n = {amount} where id = 2")

    assert shop.there("orders", "id", "valid_from", "valid_to", "is_current", "amount") == [
        (1, 1, None, True, Decimal("10.50")),
        (2, 2, 21, False, 20),
        (2, 21, 22, False, 21),
        (2, 22, None, True, 22),
    ]


@pytest.mark.first_cases(1)
async def test_a_full_load_goes_on_without_a_refused_record_and_an_upsert_changes_nothing(shop):
    if shop.warehouse.kind == "postgres":
        shop.warehouse.run("create table orders (note text check (length(note) < 1000))")
    await shop.orders("incremental", errorTables=True)
    shop.db.run("alter table orders alter amount type numeric")
    too_much, errors = TOO_MUCH[shop.warehouse.kind], "autosync_error_table_orders"

    first = await shop.sync(f"insert into orders values (3, {too_much}, 3), (4, 1e39, 'from the source', 3)")

    assert (first["status"], table(first)["delivered"]) == (
        "completed_with_errors",
        {"table": shop.named("orders"), "rows": 2, "refused": 1},
    )
    assert [table(first)[each] for each in ("read", "inserted", "failed")] == [4, 2, 2]
    assert (await shop.sync("update orders set amount = 11, n = 5 where id = 1"))["status"] == "completed"
    here, there = await shop.here(), shop.there()

    failed = await shop.sync(
        f"update orders set (amount, note, n) = ({too_much}, 6) where id = 2",
        f"insert into orders values (5, {too_much}, 6), (6, 60, 'fine', 6)",
    )

    assert (failed["status"], table(failed)["failed"], table(failed)["inserted"]) == ("failed", 2, 0)
    assert (await shop.here(), shop.there()) == (here, there) and there == [(1, 11), (2, 20)]
    log = await shop.org.items(f"/jobs/{failed['id']}/errors")
    assert sorted((each["key"], each["errorType"]) for each in log) == [
        ("2", "update_error"),
        ("5", "insert_error"),
    ]
    rows = sorted(shop.warehouse.rows(shop.named(errors)), key=lambda row: row["AUTOSYNC_PRIMARYKEY"])
    assert list(rows[0]) == ["AUTOSYNC_PRIMARYKEY", "LAST_RUN", "INTEGRATION_NAME", "ERROR_TYPE", "ERROR_MSG"]
    ran = [datetime.fromisoformat(each["createdAt"]) for each in (first, failed)]
    assert [tuple(row.values())[:4] for row in rows] == [
        ("2", ran[1], "Shop", "Update Error"),
        ("3", ran[0], "Shop", "Insert Error"),
        ("4", ran[0], "Shop", "Insert Error"),
        ("5", ran[1], "Shop", "Insert Error"),
    ]
    assert rows[0]["ERROR_MSG"] in [each["message"] for each in log] and "xxx" not in rows[0]["ERROR_MSG"]
    assert await shop.tables() == [errors, "orders"]

    await shop.sync("update orders set amount = 1, note = '', n = 7 where id > 1")
    assert shop.there() == await shop.here() and len(shop.there()) == 6


@pytest.mark.first_cases(1)
async def test_names_are_mapped_stably_and_without_collisions(shop):
    odd, long = "a\"b`c'; drop table x; --", "é" * 31
    columns = ["select", odd, "a b", "a_b", "xmin", "_PARTITIONTIME", "current_date", f"{long}1", f"{long}2"]
    quoted = ['"' + each.replace('"', '""') + '"' for each in columns]
    cells = ", ".join(f"{number} as {name}" for number, name in enumerate(quoted))
    shop.db.run(f"create view {quoted[1]} as select {cells}", f'create view "order" as select {cells}')
    await shop.connect({"name": odd}, {"name": "order"}, errorTables=True)

    assert (await shop.sync())["status"] == "completed"

    delivered = (await shop.org.get(shop.path))["destination"]["tables"]
    for each in delivered:
        theirs = [each["renamedColumns"].get(name, name) for name in columns]
        assert shop.warehouse.rows(each["table"]) == [{name: number for number, name in enumerate(theirs)}]
        assert theirs[3].lower() == "a_b"
    await shop.sync(f'create or replace view "order" as select {cells}, 9 as "a-b"')
    again = (await shop.org.get(shop.path))["destination"]["tables"][1]
    assert again["renamedColumns"].items() >= delivered[1]["renamedColumns"].items()
    assert (len(shop.warehouse.rows(again["table"])[0]), len(await shop.tables())) == (10, 4)


@pytest.mark.first_cases(1)
async def test_a_table_there_has_one_writer_even_while_it_is_empty(shop):
    shop.db.run(ORDERS)
    await shop.connect({"name": "orders"})
    await shop.sync()
    await shop.org.patch(f"/sources/{shop.source}", {"name": "first"})
    other = replace(shop)
    await other.connect({"name": "orders"})

    refused = await other.sync("insert into orders values (1, 10, 'a', 1)")
    assert (refused["error"]["code"], shop.there()) == ("table_exists", [])

    assert (await shop.sync("alter table orders add more int"))["status"] == "completed"
    assert "is filled by another connector" in (await other.sync())["error"]["message"]
    assert shop.there() == [(1, 10)]


@asynccontextmanager
async def paused(monkeypatch, call):
    """Holds a delivery just before its `call`th note: the first precedes the switch, and the second follows it."""
    reached, note, calls = asyncio.Event(), Deliverer._note, []

    async def waiting(self, tables):
        calls.append(tables)
        if len(calls) == call:
            reached.set()
            await asyncio.Future()
        await note(self, tables)

    with monkeypatch.context() as patch:
        patch.setattr(Deliverer, "_note", waiting)
        yield reached


@pytest.mark.parametrize("point", [2, 1], ids=["after the switch", "before the switch"])
@pytest.mark.parametrize(
    "warehouse",
    ["postgres", *(pytest.param(kind, marks=pytest.mark.exhaustive) for kind in ("snowflake", "bigquery"))],
    indirect=True,
)
@pytest.mark.first_cases(1)
async def test_a_stop_or_a_crash_leaves_the_table_whole_and_the_next_sync_levels_it(
    platform, shop, monkeypatch, point
):
    await shop.orders("scd2")
    await shop.sync()

    for amount, interruption in ((21, "stop"), (22, "crash")):
        before = shop.there()
        shop.db.run(f"update orders set amount = {amount}, n = {amount} where id = 2")
        async with paused(monkeypatch, point) as reached:
            job = await shop.org.post(f"{shop.path}/sync")
            await reached.wait()
            assert shop.there() == (before if point == 1 else [*before, (2, amount)])
            assert len(await aside(shop.tables_now)) == (2 if point == 1 else 1)
            if interruption == "stop":
                await shop.org.post(f"/jobs/{job['id']}/stop")
            else:
                await platform.stop("ingest")

        if interruption == "stop":
            await platform.settle()
            assert shop.there() == await shop.here() == before
            job = await shop.sync()
        else:
            await platform.start("ingest")
        assert (await shop.org.get(f"/jobs/{job['id']}", wait=120))["status"] == "completed"
        assert shop.there() == await shop.here() == [*before, (2, amount)]
        assert await shop.tables() == ["orders"]


@pytest.mark.exhaustive
async def test_a_first_sync_that_is_stopped_after_its_switch_leaves_no_rows(platform, shop, monkeypatch):
    await shop.orders("incremental")

    async with paused(monkeypatch, 2) as reached:
        job = await shop.org.post(f"{shop.path}/sync")
        await reached.wait()
        await shop.org.post(f"/jobs/{job['id']}/stop")
    await platform.settle()

    assert (shop.there(), shop.there("lastgood_trust", "causes")) == ([], [("not_published",)])
    await shop.sync()
    assert shop.there() == await shop.here()


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
async def test_odd_dates_are_queried_and_delivered_through_a_pooler(shop, pgbouncer):
    shop.db.run(
        "create table t (id int primary key, day date, at timestamptz, n int)",
        "insert into t values (1, '2026-01-01', '2026-01-01', 1), (2, '0044-03-15 BC', 'infinity', 1)",
    )
    shop.warehouse.url = pgbouncer.in_front_of(shop.warehouse.url)
    session = "select name, setting from pg_settings where name <> 'application_name' order by 1"
    before = shop.warehouse.run(session)
    await shop.connect({"name": "t", "loadType": "incremental", "cursor": "n"})
    await shop.sync()

    job = await shop.sync("insert into t values (3, '20226-01-01', '0001-02-03 04:05:06.5+00 BC', 2)")

    assert job["status"] == "completed"
    assert await shop.org.rows("select id from t where day > current_date + 100000") == [[3]]
    assert len(await shop.org.rows("select * from t")) == 3
    assert shop.warehouse.run(
        "select day::text, (at at time zone 'UTC')::text from t where id > 1 order by id"
    ) == [
        ("0044-03-15 BC", "9999-12-31 23:59:59.999999"),
        ("20226-01-01", "0001-02-03 04:05:06.5 BC"),
    ]
    assert shop.warehouse.run(session) == before


@pytest.mark.parametrize("load_type", ["incremental", "scd2"])
@pytest.mark.first_cases(1)
async def test_a_key_whose_case_changes_and_a_deleted_one_leave_the_destination_equal(shop, load_type):
    shop.db.run(
        "create extension citext",
        "create table buyers (id citext primary key, n int)",
        "insert into buyers values ('ann', 1), ('bob', 1), ('cy', 1)",
    )
    await shop.connect({"name": "buyers", "loadType": load_type, "cursor": "n", "keepDeleted": False})
    await shop.sync()

    job = await shop.sync(
        "update buyers set id = 'Ann', n = 2 where id = 'ann'", "delete from buyers where id = 'bob'"
    )

    columns, current = (
        (("id", "n", "is_current"), "is_current") if load_type == "scd2" else (("id", "n"), "true")
    )
    here = await shop.org.rows(f"select {', '.join(columns)} from buyers")
    assert (job["status"], shop.there("buyers", *columns)) == ("completed", sorted(map(tuple, here)))
    assert sorted(await shop.org.rows(f"select id from buyers where {current}")) == [["Ann"], ["cy"]]


@pytest.mark.exhaustive
async def test_a_view_is_delivered_and_its_trust_follows_a_hold(platform, org, shop):
    source = await org.source("orders", "id,amount\n1,10\n2,20\n")
    view = await org.view("sales", "select id::smallint as id, amount from orders")
    there = {"kind": shop.warehouse.kind, "url": shop.warehouse.url}
    made = await org.post("/destinations", there | {"name": "Warehouse", "tables": [view]})

    async def told():
        await platform.settle()
        return shop.there("lastgood_trust", "table_name", "version", "trust")

    assert await told() == [(shop.named("sales"), 1, "current")]
    await org.replace(source, "id,amount\n1,10\n2,21\n")
    assert await told() == [(shop.named("sales"), 2, "current")]
    await org.replace(source, "id,amount\n")
    assert (await told(), shop.there("sales")) == ([(shop.named("sales"), 2, "stale")], [(1, 10), (2, 21)])
    await org.delete(f"/destinations/{made['id']}")
    await platform.settle()
