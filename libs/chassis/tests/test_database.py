"""Transactions mean the same on SQLite and on PostgreSQL."""

import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from lastgood.chassis.db.database import OUTAGES, Database, Instant
from tests.support.waiting import eventually
from tools.processes import free_port

counters = sa.Table("counters", sa.MetaData(), sa.Column("count", sa.Integer), sa.Column("at", Instant))


@pytest.fixture
async def db(database):
    async with database.transaction() as tx:
        await tx.connection.run_sync(counters.create)
        await tx.insert(counters, count=0)
    return database


@pytest.fixture
async def replica(database_url):
    other = Database(database_url)
    yield other
    await other.close()


async def stored(db):
    async with db.read() as reader:
        return await reader.one(counters.select())


@pytest.mark.only_in("embedded")
async def test_sqlite_keeps_a_commit_through_a_power_cut(db):
    async with db.transaction() as tx:
        found = [
            await tx.value(sa.text(f"PRAGMA {name}"))
            for name in ("journal_mode", "synchronous", "foreign_keys")
        ]

    assert found == ["wal", 2, 1]


async def test_a_transaction_that_fails_leaves_nothing_and_wakes_nobody(db):
    woken = db.signals.next("counted")

    with pytest.raises(ZeroDivisionError):
        async with db.transaction() as tx:
            await tx.run(counters.update().values(count=1))
            tx.signal("counted")
            assert (await stored(db)).count == 0
            raise ZeroDivisionError

    assert ((await stored(db)).count, woken.is_set()) == (0, False)


async def test_transactions_that_lock_one_name_take_turns_across_replicas(db, replica):
    async def count(through):
        async with through.transaction() as tx:
            await tx.lock("counter")
            await tx.run(counters.update().values(count=await tx.value(counters.select()) + 1))

    await asyncio.gather(*map(count, [db, replica] * 5))

    assert (await stored(db)).count == 10


async def test_a_transaction_that_is_cancelled_at_any_point_holds_up_no_other(db):
    async def count():
        async with db.transaction() as tx:
            await tx.lock("counter")
            await tx.run(counters.update().values(count=counters.c.count + 1))
            await tx.run(counters.update().values(count=counters.c.count + 1))

    for turns in range(0, 200, 4):
        task = asyncio.create_task(count())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await count()

    assert (await stored(db)).count in range(100, 201, 2)


async def test_a_time_comes_back_as_the_same_instant_in_utc(db):
    noon = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=5, minutes=30)))

    async with db.transaction() as tx:
        await tx.run(counters.update().values(at=noon))

    assert (await stored(db)).at.isoformat() == noon.astimezone(UTC).isoformat()


@pytest.mark.only_in("cluster")
async def test_a_signal_reaches_another_replica_and_does_not_wake_its_own_twice(db, replica):
    hearing, woken = asyncio.create_task(replica.hear_replicas()), replica.signals.next("counted")

    async def heard():
        async with db.transaction() as tx:
            tx.signal("counted")
        return woken.is_set()

    assert await eventually(heard)

    async with replica.transaction() as tx:
        tx.signal("own")
    # Signals arrive in the order of their commits, so an echo would come before the next one.
    echo, woken = replica.signals.next("own"), replica.signals.next("counted")
    assert await eventually(heard) and not echo.is_set()
    hearing.cancel()
    await asyncio.gather(hearing, return_exceptions=True)


@pytest.mark.only_in("cluster")
@pytest.mark.parametrize("when", ["during a statement", "between statements", "before the commit"])
async def test_a_connection_that_the_server_ends_is_an_outage(db, replica, when):
    with pytest.raises(OUTAGES):
        async with db.transaction() as tx:
            await tx.run(counters.update().values(count=1))
            end = sa.select(
                sa.func.pg_terminate_backend(await tx.value(sa.select(sa.func.pg_backend_pid())), 60_000)
            )
            async with replica.read() as other:
                await (tx if when == "during a statement" else other).value(end)
            if when == "between statements":
                await tx.value(counters.select())

    assert (await stored(db)).count == 0


@pytest.mark.only_in("cluster")
async def test_a_server_that_is_down_or_takes_no_connections_is_an_outage(db, database_url, postgres):
    url, server = sa.make_url(database_url), Database(postgres.url("postgres"))
    async with server.connect() as reader:
        await reader.connection.exec_driver_sql(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
    await server.close()

    for unreachable in (url, url.set(port=free_port()), url.set(host="localhost", port=free_port())):
        with pytest.raises(OUTAGES):
            await stored(Database(unreachable.render_as_string(hide_password=False)))


async def test_a_long_read_lets_other_work_go_on(db):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)"
    turns = []

    async with db.read() as reader:
        asyncio.get_running_loop().call_soon(turns.append, "another's")
        assert await reader.value(sa.text(f"{numbers} SELECT count(*) FROM n")) == 1_000_000
        assert turns == ["another's"]
        assert await reader.value(sa.select(counters.c.count)) == 0


@pytest.mark.only_in("embedded")
async def test_a_transaction_waits_for_another_process_and_lets_the_event_loop_go_on(database, database_url):
    async with database.transaction() as tx:
        await tx.run(sa.text("CREATE TABLE marks (n INTEGER)"))

    async def mark():
        async with database.transaction() as tx:
            await tx.run(sa.text("INSERT INTO marks VALUES (1)"))

    with closing(sqlite3.connect(sa.make_url(database_url).database)) as other:
        other.execute("BEGIN IMMEDIATE")
        marking = asyncio.create_task(mark())
        assert not (await asyncio.wait([marking], timeout=0.1))[0]
        other.commit()
        await marking
        assert other.execute("SELECT n FROM marks").fetchall() == [(1,)]
