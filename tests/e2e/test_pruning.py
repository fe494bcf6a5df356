"""After the retention, what is left of a busy installation is what it has now, and the latest of each history."""

import pytest
import sqlalchemy as sa

from lastgood.events.storage import sent_events
from lastgood.schema import retention as old_changes
from lastgood.tables import retention as old_versions
from tests.support.holds import CENTS, EUROS, REVENUE, decide, reading
from tests.support.pipelines import ORDERS, Pipeline, usual
from tests.support.projects import Project, sql
from tests.support.stored import PRUNED, is_empty, years_later
from tests.support.waiting import eventually


async def rows_left(platform):
    """By service and table, leaving out the empty ones and those with a fixed number of rows."""
    left = {}
    for name in PRUNED:
        async with platform.nodes[name].context.db.connect() as db:
            for table in await db.connection.run_sync(lambda each: sa.inspect(each).get_table_names()):
                rows = await db.value(sa.select(sa.func.count()).select_from(sa.table(table)))
                if rows and table not in ("store_identity", "clock_spans") and "alembic" not in table:
                    left[f"{name}.{table}"] = rows
    return left


@pytest.fixture
def two_of_each_history(monkeypatch):
    for module in (old_versions, old_changes):
        monkeypatch.setattr(module, "KEPT_OF_EACH_HISTORY", 2)


async def test_old_history_goes_and_deleted_assets_leave_nothing(new_platform, two_of_each_history):
    async with new_platform() as platform:
        org = platform.first_admin
        orders, sales = await org.source("orders", ORDERS), await org.source("sales", EUROS)
        kpi = await org.kpi("Revenue", REVENUE.replace("orders", "sales"), maxChangePercent=10)
        project, pipeline = await Project.of(org, sql("all", "from orders")), await Pipeline.of(org, *usual())
        await project.run()
        runs = [await pipeline.run() for _ in range(3)]
        discarded = await decide(org, await org.replace(sales, CENTS), "discard")
        for column in "abc":
            await org.replace(sales, f"amount,{column}\n1200,x\n")
            await platform.settle()
        released = await decide(org, await org.replace(sales, CENTS), "release")
        waiting = await org.replace(sales, EUROS)

        await years_later(platform)

        versions = await org.items(f"/sources/{sales}/versions")
        assert [(each["version"], each["wasHeld"]) for each in versions] == [(5, True), (4, False)]
        assert len(await org.items(f"/sources/{sales}/schema-changes")) == 2
        holds = await org.items(f"/sources/{sales}/holds")
        assert [each["jobId"] for each in holds] == [waiting["id"], released["id"]]
        for job in (discarded, *runs[:2]):
            assert (await org.refused("GET", f"/jobs/{job['id']}")).status == 404
        assert (await pipeline.dlq(runs[2]))["count"] == 2
        assert (await decide(org, waiting, "release"))["status"] == "completed"
        await platform.settle()
        assert await reading(org, kpi) == (1200, "current")

        deleted = {
            "kpis": [kpi],
            "projects": [project.id],
            "pipelines": [pipeline.id],
            "targets": [await pipeline.target_id()],
            "sources": [orders, sales],
        }
        for path in (f"/{kind}/{each}" for kind, ids in deleted.items() for each in ids):
            await org.delete(path)
        await platform.settle()
        await eventually(lambda: is_empty(platform, sent_events), 60)
        await years_later(platform)

        assert await rows_left(platform) == {}


async def test_a_discarded_load_that_is_its_sources_latest_keeps_its_hold(new_platform):
    async with new_platform() as platform:
        org = platform.first_admin
        orders = await org.source("orders", EUROS)
        await org.kpi("Revenue", REVENUE, maxChangePercent=10)
        await platform.settle()
        discarded = await decide(org, await org.replace(orders, CENTS), "discard")

        await years_later(platform)

        assert await org.get(f"/jobs/{discarded['id']}") == discarded
