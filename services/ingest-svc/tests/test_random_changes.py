"""Seeded runs of inserts, updates, ties, late commits and deletes, over many small files."""

import random
from datetime import datetime, timedelta
from itertools import groupby, pairwise

import pytest

from lastgood.ingest.syncing import parts, staging
from lastgood.ingest.systems import database


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("load_type", ["incremental", "scd2"])
def test_a_table_always_ends_equal_to_its_source(sqlite_db, syncer, monkeypatch, load_type, seed):
    monkeypatch.setattr(database, "BATCH_CELLS", 20)
    monkeypatch.setattr(parts, "_SMALL_PART_ROWS", 3)
    monkeypatch.setattr(parts, "_CHUNK_BYTES", 200)
    monkeypatch.setattr(staging, "_KEYS_PER_PASS", 10)
    chance, clock, stamps = random.Random(seed), datetime(2026, 1, 1), {}
    sqlite_db.run("create table t (a integer, b text, v integer, changed timestamp, primary key (a, b))")
    table = syncer(sqlite_db, "t", loadType=load_type, cursor="changed", lookBack=600)

    for _ in range(12):
        for _ in range(chance.randrange(8)):
            key = (chance.randrange(12), chance.choice(["1", "11", ""]))
            clock += timedelta(minutes=chance.choice([0, 0, 1, 30]))
            late = clock - timedelta(minutes=chance.choice([0, 0, 5]))
            stamps[key] = max(late, stamps.get(key, late))
            stamp = chance.choice([f"'{stamps[key]}'"] * 9 + ["null"])
            value = chance.choice([1, 2, "null"])
            sqlite_db.run(f"replace into t values ({key[0]}, '{key[1]}', {value}, {stamp})")
        if full := chance.random() < 0.25:
            sqlite_db.run(f"delete from t where a = {chance.randrange(12)}")
        table.now = table.now + timedelta(hours=1)

        table.counts(full=full)

        rows = table.frame() if load_type == "incremental" else table.frame().filter("is_current")
        assert sorted(rows.select("a", "b", "v").rows(), key=str) == sorted(
            sqlite_db.run("select a, b, v from t"), key=str
        )
    if load_type == "scd2":
        for _, states in groupby(
            table.rows("a", "b", "valid_from", "valid_to", "is_current"), lambda row: row[:2]
        ):
            intervals = [row[2:] for row in states]
            assert all(
                (end is None) == current and start <= (end or start) for start, end, current in intervals
            )
            assert all(earlier[1] <= later[0] for earlier, later in pairwise(intervals))
