"""A synced table equals its source, whatever its cursor misses."""

from contextlib import suppress
from datetime import timedelta

import pymysql
import pytest

from lastgood.ingest.systems.database import Database
from tests.support.syncer import NOW, SHARING_SERVERS

pytestmark = SHARING_SERVERS

# A type, and two values that a weak checksum takes for the same.
LOOK_ALIKES = {
    "postgres": [
        ("numeric(9,2)", "12.5", "-12.5"),
        ("numeric", "1", "10000"),
        ("bigint", "0", "4294967297"),
        ("float8", "0", "null"),
        ("boolean", "false", "null"),
        ("date", "null", "'2000-01-01'"),
        ("date", "'infinity'", "'2000-01-01'"),
        ("timestamp", "'2026-01-01'", "'2026-01-01 00:00:00.000001'"),
        ("timestamptz", "'2026-01-01'", "'2026-01-01 00:00:00.000001'"),
        ("uuid", "null", f"'{'0' * 32}'"),
        ("text collate anycase", "'a'", "'A'"),
        ("json", "'[1]'", "'[1.0]'"),
        ("text", "''", "null"),
    ],
    "mysql": [
        ("float", "1234567", "1234568"),
        ("varchar(9)", "'a'", "'A'"),
        ("varchar(9)", "'NULL'", "null"),
        ("char(2) character set latin1", "'é'", "'e'"),
        ("text", "''", "null"),
        ("blob", "x'ff'", "x'fe'"),
        ("json", "'[1]'", "'[2]'"),
        ("bit(8)", "b'0'", "null"),
        ("datetime(6)", "'2026-01-01'", "'2026-01-01 00:00:00.000001'"),
    ],
    "sqlite": [
        ("real", "0.1 + 0.2", "0.3"),
        ("text collate nocase", "'a'", "'A'"),
        ("text", "'a' || char(0) || 'b'", "'a' || char(0) || 'c'"),
        ("text", "''", "null"),
    ],
}
ANYCASE = "create collation anycase (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"


@pytest.fixture
def orders(db, syncer):
    db.run(
        "create table orders (id integer primary key, a integer, b integer, n integer)",
        "insert into orders values " + ", ".join(f"({n}, {n}, {n + 1}, {n})" for n in range(1, 201)),
    )
    made = syncer(db, "orders", loadType="incremental", cursor="n", lookBack=0)
    made.sync()
    return made


def equals_its_source(table, db):
    return table.rows() == sorted(db.run("select * from orders"))


def test_deletes_late_commits_and_silent_changes_are_found_by_reading_little(db, orders):
    db.run(
        "delete from orders where id in (5, 6)",
        "insert into orders values (300, 1, 1, 1), (301, 1, 1, 201)",
        "update orders set a = 0 where id = 7",
    )

    result = orders.sync()

    assert equals_its_source(orders, db)
    assert (result.inserted, result.updated, result.deleted, result.missed, result.matched) == (
        2,
        1,
        2,
        2,
        True,
    )
    assert result.read < 10
    assert (orders.version.first_removal, dict(orders.matches["orders"].put_right)) == (
        2,
        {"at": NOW, "missed": 2, "deleted": 2},
    )
    assert (orders.counts(), orders.outcomes[0].version) == ({"unchanged": 1}, None)


def test_changes_that_cancel_in_a_sum_are_found(db, orders):
    for change in (
        "a = case id when 1 then 2 else 1 end where id in (1, 2)",
        "a = 4, b = 3 where id = 3",
        "a = a + 1, b = b - 1 where id in (4, 5)",
    ):
        db.run(f"update orders set {change}")
        orders.sync()
        assert equals_its_source(orders, db), change


def test_values_that_look_alike_are_told_apart(db, syncer):
    types, before, after = zip(*LOOK_ALIKES[db.kind], strict=True)
    columns = ", ".join(f"c{n} {each}" for n, each in enumerate(types))
    db.run(
        *[ANYCASE] * (db.kind == "postgres"),
        f"create table t (id integer primary key, n integer, {columns})",
        *(f"insert into t values ({n}, {n}, {', '.join(before)})" for n in range(len(types) + 1)),
    )
    table = syncer(db, "t", loadType="incremental", cursor="n", lookBack=0)
    table.sync()
    db.run(*(f"update t set c{n} = {value} where id = {n}" for n, value in enumerate(after)))

    assert table.sync().missed == len(types)


def test_columns_that_swap_their_names_are_read_again(db, orders):
    db.run(*(f"alter table orders rename column {each}" for each in ("a to c", "b to a", "c to b")))

    orders.sync()

    assert orders.rows("id", "a", "b") == sorted(db.run("select id, a, b from orders"))


@pytest.mark.parametrize(
    ("kind", "declared", "value", "changes"),
    [
        ("postgres", "char(5)", "'a'", ["alter v type text"]),
        ("postgres", "char(5)", "'a'", ["alter v type char(6)"]),
        ("postgres", "float4", "1234567.9", ["alter v type float8"]),
        ("mysql", "float", "1234567.9", ["modify v double"]),
        ("mysql", "varchar(5) charset latin1", "x'c3a9'", ["modify v varbinary(5)", "modify v varchar(5)"]),
    ],
)
def test_a_new_type_under_which_the_same_bytes_read_otherwise_is_found(
    request, syncer, kind, declared, value, changes
):
    db = request.getfixturevalue(f"{kind}_db")
    db.run(
        f"create table t (id integer primary key, v {declared}, n integer)",
        f"insert into t values (1, {value}, 1), (2, null, 9)",
    )
    table = syncer(db, "t", loadType="incremental", cursor="n", lookBack=0)
    table.sync()
    db.run(*(f"alter table t {each}" for each in changes))

    table.sync()

    assert table.rows() == db.run("select * from t order by id")


def test_an_enum_with_the_name_of_a_built_in_type_is_compared_by_its_labels(postgres_db, syncer):
    postgres_db.run(
        "create type public.date as enum ('blind', 'first')",
        "create table t (id int primary key, v public.date, n int)",
        "insert into t values (1, 'blind', 1), (2, 'first', 9)",
    )
    table = syncer(postgres_db, "t", loadType="incremental", cursor="n", lookBack=0)
    table.counts()
    postgres_db.run("alter type public.date rename value 'blind' to 'double'")

    assert (table.sync().missed, table.rows("v")) == (1, [("double",), ("first",)])


def test_a_table_that_is_swapped_during_a_sync_does_not_look_short(mysql_db, syncer):
    mysql_db.run("create table a select 1 v", "create table b select 1 v", "create table next like b")
    tables, swaps = syncer(mysql_db, "a", {"name": "b"}), ["rename table b to old, next to b"]

    def swap(share, _):
        with suppress(pymysql.OperationalError):
            if share and swaps:
                mysql_db.run("set lock_wait_timeout = 1", "insert into next values (1)", swaps.pop())

    tables.on_progress = swap
    tables.sync()

    assert tables.frame("b").rows() == [(1,)]


def test_a_table_with_no_snapshot_syncs_while_it_grows(mysql_db, syncer, monkeypatch):
    mysql_db.run("create table t (v integer) engine = MyISAM")
    count = Database.count
    monkeypatch.setattr(
        Database, "count", lambda *arguments: (count(*arguments), mysql_db.run("insert into t values (1)"))[0]
    )

    assert syncer(mysql_db, "t").counts() == {"inserted": 1}


def test_a_busy_source_gives_no_false_difference(db, orders):
    db.run("delete from orders where id = 5")
    expected = sorted(db.run("select * from orders"))
    orders.on_progress = lambda share, so_far: share and db.run("update orders set a = a + 1")

    result = orders.sync()

    assert (orders.rows(), result.deleted, result.read < 10) == (expected, 1, True)


def test_a_table_with_no_snapshot_loses_no_row_that_changes_during_the_comparison(
    mysql_db, syncer, monkeypatch
):
    mysql_db.run(
        "create table orders (id integer primary key, a integer, n integer) engine = MyISAM",
        "insert into orders values (1, 1, 1), (2, 2, 2)",
    )
    table = syncer(mysql_db, "orders", loadType="incremental", cursor="n", lookBack=0)
    table.sync()
    mysql_db.run("update orders set a = 10 where id = 1")
    checksums = Database.checksums

    def then_change(*arguments):
        found = checksums(*arguments)
        mysql_db.run("update orders set a = 11 where id = 1")
        return found

    monkeypatch.setattr(Database, "checksums", then_change)

    assert (table.sync().deleted, table.rows("a")) == (0, [(2,), (11,)])


def test_a_table_stored_without_hashes_is_read_whole_once(db, orders):
    orders.versions["orders"] = orders.version.model_copy(update={"hashes": []})
    db.run("delete from orders where id = 5", "update orders set a = 0 where id = 7")

    assert orders.counts() == {"updated": 1, "unchanged": 198, "deleted": 1, "missed": 1}
    assert equals_its_source(orders, db)
    assert orders.counts() == {"unchanged": 1}


def test_a_table_can_change_its_key_and_its_load_type(sqlite_db, syncer):
    table = buyers(sqlite_db, syncer, "text", loadType="incremental")

    for change in ({"key": ["v"]}, {"loadType": "full"}, {"loadType": "incremental"}, {"loadType": "scd2"}):
        table.choose(**change)
        assert (table.counts(), table.sync().deleted, table.rows("v")) == ({"inserted": 2}, 0, [(1,), (2,)])


def test_a_table_goes_uncompared_only_as_long_as_its_owner_chose(db, orders):
    orders.choose(compareEverySeconds=12 * 3600)
    db.run("delete from orders where id = 5", "update orders set a = 0, n = 201 where id = 7")
    orders.now += timedelta(hours=11)
    result = orders.sync()
    assert (result.matched, result.updated, result.deleted, orders.matches["orders"].matched_at) == (
        False,
        1,
        0,
        NOW,
    )

    orders.now += timedelta(hours=1)

    assert orders.counts() == {"unchanged": 1, "deleted": 1}
    assert orders.matches["orders"].matched_at == orders.now


def test_kept_rows_outlive_a_full_reload_and_go_when_they_are_no_longer_wanted(db, orders):
    orders.choose(keepDeleted=True)
    orders.sync()
    db.run("delete from orders where id = 5")

    for full in (False, True, False):
        assert (orders.sync(full=full).deleted, orders.frame().height) == (0, 200)
    assert orders.outcomes[0].version is None

    orders.choose(keepDeleted=False)
    assert (orders.sync().deleted, orders.version.first_removal) == (1, 0)
    assert equals_its_source(orders, db)


@pytest.mark.parametrize(
    "change",
    [
        "alter a type text",
        "drop constraint orders_pkey, add primary key (id, n)",
        "alter a type numeric using a + 1.0 / 3",
    ],
)
@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_full_load_that_nobody_asked_for_is_a_first_removal_too(db, orders, change):
    before = orders.version
    db.run("delete from orders where id = 5", f"alter table orders {change}")

    result = orders.sync()
    assert (result.load_type, result.deleted, orders.version.first_removal) == ("full", 1, 1)

    orders.versions["orders"] = before
    orders.choose(keepDeleted=True)
    assert (orders.sync().deleted, orders.frame().height, orders.frame()["a"].null_count()) == (0, 200, 0)


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_kept_rows_outlive_the_sources_primary_key_and_keep_the_values_that_fit_a_new_type(db, orders):
    db.run("alter table orders alter a type numeric(9,2)", "update orders set a = 6.5 where id = 6")
    orders.choose(keepDeleted=True)
    orders.sync()
    db.run("delete from orders where id in (5, 6)", "alter table orders drop constraint orders_pkey")
    orders.sync()
    db.run("alter table orders alter a type integer")

    orders.sync()

    assert orders.rows("id", "a", "former_a")[3:7] == [(4, 4, 4), (5, 5, 5), (6, None, 6.5), (7, 7, 7)]


def test_a_rejected_record_is_no_difference_and_leaves_the_count_when_it_is_deleted(sqlite_db, syncer):
    sqlite_db.run(
        "create table t (id integer, v integer, n integer)",
        "insert into t values (1, 'oops', 1), (null, 1, 1), (null, 1, 1), (2, 'oops', 1), (3, 3, 9)",
    )
    table = syncer(sqlite_db, "t", loadType="incremental", key=["id"], cursor="n", lookBack=0)
    table.sync()
    assert (table.counts(), table.outcomes[0].version) == ({"unchanged": 1}, None)
    sqlite_db.run("delete from t where rowid in (1, 2)", "update t set v = 2 where id = 2")

    assert table.counts() == {"inserted": 1, "missed": 1, "unchanged": 2, "still_rejected": 1}
    assert (table.rows("v"), table.version.report.by_reason) == ([(2,), (3,)], {"empty_key": 1})


SPELLINGS = [
    ("postgres", "citext primary key", "Buyer@x"),
    ("postgres", "text collate anycase primary key", "BÜYER@x"),
    ("postgres", "bpchar primary key", "buyer@x "),
    ("mysql", "varchar(20) primary key", "Büyer@x"),
    ("mysql", "varchar(20) collate utf8mb4_bin primary key", "buyer@x "),
    ("sqlite", "text collate nocase", "Buyer@x"),
    ("sqlite", "text collate rtrim", "buyer@x "),
    ("sqlite", "text, primary key (k collate nocase)", "Buyer@x"),
]


def buyers(db, syncer, declared, **choice):
    db.run(
        *[ANYCASE, "create extension citext"] * (db.kind == "postgres"),
        f"create table t (v integer, n integer, k {declared})",
        "insert into t values (1, 1, 'buyer@x'), (2, 5, 'other')",
    )
    table = syncer(db, "t", key=["k"], cursor="n", lookBack=0, **choice)
    table.sync()
    return table


@pytest.mark.parametrize(("kind", "declared", "spelling"), SPELLINGS)
def test_a_key_that_is_spelt_anew_is_still_one_row(request, syncer, kind, declared, spelling):
    db = request.getfixturevalue(f"{kind}_db")
    table = buyers(db, syncer, declared, loadType="incremental", compareEverySeconds=60)
    db.run(f"update t set k = '{spelling}', n = 6 where v = 1")

    assert table.counts() == {"updated": 1, "unchanged": 1}
    assert table.rows("v", "k") == [(1, spelling), (2, "other")]

    table.now += timedelta(hours=1)
    db.run("update t set k = 'buyer@x', n = 1 where v = 1")
    assert table.counts() == {"updated": 1, "missed": 1}
    assert table.rows("v", "k") == [(1, "buyer@x"), (2, "other")]


@pytest.mark.parametrize(
    ("kind", "declared", "other"),
    [
        ("postgres", "text", "Buyer@x"),
        ("mysql", "varchar(20) collate utf8mb4_0900_ai_ci", "buyer@x "),
        ("sqlite", "text", "Buyer@x "),
    ],
)
def test_keys_that_their_database_tells_apart_stay_apart(request, syncer, kind, declared, other):
    db = request.getfixturevalue(f"{kind}_db")
    table = buyers(db, syncer, declared, loadType="incremental")
    db.run(f"insert into t values (3, 6, '{other}')")

    assert table.counts() == {"inserted": 1, "unchanged": 1}


def test_a_history_follows_a_key_through_its_spellings_and_its_deletion(mysql_db, syncer):
    table = buyers(mysql_db, syncer, "varchar(20) primary key", loadType="scd2")
    for change in (
        "update t set k = 'Buyer@x', n = 3 where v = 1",
        "delete from t where v = 1",
        "insert into t values (1, 4, 'BUYER@x')",
    ):
        mysql_db.run(change)
        table.sync()
        table.sync(full=True)

    assert table.rows("v", "valid_from", "valid_to", "k")[:3] == [
        (1, 1, 3, "buyer@x"),
        (1, 3, 5, "Buyer@x"),
        (1, 5, None, "BUYER@x"),
    ]


@pytest.mark.exhaustive
def test_the_widest_table_is_compared(db, syncer):
    columns = ", ".join(f"c{n} smallint" for n in range(1000))
    db.run(
        f"create table t (id integer primary key, n integer, {columns})",
        "insert into t (id, n) values (1, 1), (2, 2)",
    )
    table = syncer(db, "t", loadType="incremental", cursor="n", lookBack=0)
    table.sync()
    db.run("update t set c999 = 1 where id = 1")

    assert table.sync().missed == 1
