"""A project that real dbt compiles and builds imports with no edit, and gives dbt's own tables."""

import asyncio
import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest

from tests.support.holds import codes
from tests.support.waiting import eventually
from tools import provision
from tools.cluster import LASTGOOD

PROJECT = Path(__file__).with_name("dbt_project")
RENAMED = {("main", "visits"): "main_visits", ("main_finance", "orders"): "finance_orders"}
LEFT_OUT = {"customer_history", "forecast", "logged_total", "order_log", "shop_columns", "stamped"}


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def contents(table):
    """Its rows as text, and its columns' names and types. The widths of numbers are no part of those."""
    kind = r"regexp_replace(column_type, 'INTEGER|(BIG|HUGE)INT|\(\d+,', '')"
    return (
        f"select columns(*)::varchar from {table} order by all",
        f"select column_name, {kind} from (describe from {table})",
    )


def built_by_dbt(project):
    with duckdb.connect(project / "bakery.duckdb", config={"file_search_path": str(project)}) as database:
        tables = database.sql("select table_schema, table_name from information_schema.tables").fetchall()
        return {
            RENAMED.get((schema, name), name): [
                [list(row) for row in database.sql(sql).fetchall()] for sql in contents(f"{schema}.{name}")
            ]
            for schema, name in tables
        }


@pytest.mark.both_modes
async def test_a_dbt_project_gives_the_same_tables_and_its_tests_hold_loads(server, server_org, tmp_path):
    project, org = shutil.copytree(PROJECT, tmp_path / "bakery"), server_org
    env = server.env | {"LASTGOOD_URL": server.url, "LASTGOOD_TOKEN": org.token, "DO_NOT_TRACK": "1"}

    def command(*words):
        return asyncio.to_thread(run, *words, cwd=project, env=env)

    visits = (project / "data/visits.csv").rename(tmp_path / "visits.csv")
    await command(provision.dbt(), "compile", "--no-version-check")
    report = await command(*LASTGOOD, "import-dbt", ".", "--out", "../out")
    await command(provision.dbt(), "build", "--no-version-check")
    await org.source("visits", visits.read_text())
    await command(*LASTGOOD, "apply", "../out")

    expected = {name: each for name, each in built_by_dbt(project).items() if name not in LEFT_OUT}
    assert len(expected) == 18
    assert {name: [await org.rows(sql) for sql in contents(name)] for name in expected} == expected
    listed = re.findall(r"(?m)^- \w+ (\S+): ", report.partition("Tables that must")[0])
    assert set(listed) == LEFT_OUT | {"retired", "unique_order_log_order_id", "bakery-on-run-end-0"}

    ids = {each["name"]: each["id"] for kind in ("/sources", "/views") for each in await org.items(kind)}
    orders = (project / "seeds/raw_orders.csv").read_text()
    repeated = await org.replace(ids["raw_orders"], orders + "4,2,010,open,1,,2024-04-12 07:00:00,1\n")
    assert (repeated["status"], codes(repeated)) == ("held", ["check_failed"])

    await org.replace(ids["raw_orders"], orders + "5,9,010,lost,1,,2024-04-12 07:00:00,1\n")
    [hold] = await eventually(lambda: org.items(f"/views/{ids['stg_orders']}/holds"))
    reasons = (await org.get(f"/holds/{hold['jobId']}"))["reasons"]
    assert [re.search(r"known_\w+", each["message"])[0] for each in reasons] == [
        "known_customer",
        "known_status",
    ]
    assert await org.rows(contents("orders")[0]) == expected["orders"][0]
