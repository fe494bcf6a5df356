"""The clock jumps a year forward, and comes back."""

import time
from datetime import datetime, timedelta

import pytest

from lastgood.chassis import timekeeper
from lastgood.chassis.errors import Problem
from lastgood.cli.databases import STORED
from lastgood.cli.pruning import prune
from tests.support.api import PASSWORD
from tests.support.notices import FAILED, Revenue, titles
from tests.support.stored import sweep
from tests.support.waiting import eventually

YEAR = timedelta(days=365)


@pytest.fixture
async def site(alone):
    """It has run for a while."""
    platform, _ = alone
    await platform.advance(hours=6)
    return alone


@pytest.fixture
async def steady(site, monkeypatch):
    """No hour begins by itself during the test, and no late mend meets an hour that passes in an instant."""
    monkeypatch.setattr(timekeeper, "_MENDED_AGAIN_AFTER", ())
    platform, _ = site
    await platform.advance(minutes=65 - platform.clock().minute)
    return site


async def jump(platform, wrong_by, awaited=STORED):
    platform.clock.wrong_by = wrong_by
    keepers = [platform.nodes[name].context.timekeeper for name in awaited]
    for name in awaited:
        platform.nodes[name].context.db.signals.send("clock")
    await eventually(
        lambda: all(not each._has_jumped(each._own) and not _is_mending(each) for each in keepers)
    )
    await platform.advance(microseconds=1)


def _is_mending(keeper):
    return keeper._mend_at[0] <= time.monotonic()


async def load(platform, org, source, amount):
    """Returns a time at which it was current."""
    assert (await org.replace(source, f"id,amount\n1,{amount}\n"))["status"] == "completed"
    await platform.advance(minutes=1)
    true_time = platform.clock() - platform.clock.wrong_by
    await platform.advance(minutes=1)
    return true_time.isoformat()


async def amount(org, at):
    return (await org.post("/query", {"sql": "select amount from orders", "asOf": at}))["rows"][0][0]


@pytest.mark.both_modes
async def test_nothing_is_deleted_and_each_version_gets_its_true_time(site):
    platform, org = site
    orders = await org.source("orders", "id,amount\n1,1\n")
    kpi = await org.kpi("Total", "select sum(amount) from orders")
    times = [await load(platform, org, orders, each) for each in (10, 11)]
    first_job = (await org.items(f"/sources/{orders}/jobs"))[-1]["id"]

    await jump(platform, YEAR)
    times.append(await load(platform, org, orders, 12))
    await sweep(platform, "ingest", "view")
    await prune(platform.nodes["ingest"].context, platform.nodes["ingest"].service)
    await jump(platform, timedelta())

    assert (
        times[1] < datetime.fromisoformat((await org.get(f"/kpis/{kpi}"))["dataAsOf"]).isoformat() < times[2]
    )
    times.append(await load(platform, org, orders, 13))
    assert [await amount(org, each) for each in times] == [10, 11, 12, 13]
    assert (await org.get(f"/jobs/{first_job}"))["status"] == "completed"
    assert (await org.post(f"/sources/{orders}/rollback", {"version": 1}, wait=60))["status"] == "completed"


@pytest.mark.exhaustive
async def test_a_time_among_versions_that_a_slow_clock_dated_is_refused(site):
    platform, org = site
    orders = await org.source("orders", "id,amount\n1,1\n")
    before = await load(platform, org, orders, 10)
    await jump(platform, -YEAR)
    await load(platform, org, orders, 11)
    await jump(platform, timedelta())
    after = await load(platform, org, orders, 12)

    assert (
        await org.refused("POST", "/query", {"sql": "from orders", "asOf": before})
    ).code == "time_unclear"
    assert await amount(org, after) == 12


@pytest.mark.exhaustive
@pytest.mark.parametrize("wrong_by", [timedelta(minutes=10), timedelta(minutes=-10)], ids=["ahead", "behind"])
async def test_no_time_is_answered_wrongly_after_a_clock_was_wrong_for_longer_than_its_error(site, wrong_by):
    platform, org = site
    orders = await org.source("orders", "id,amount\n1,1\n")
    await platform.advance(minutes=30)
    await jump(platform, wrong_by)
    await platform.advance(minutes=30)
    just_before = (platform.clock() - wrong_by - timedelta(minutes=1)).isoformat()
    just_after = await load(platform, org, orders, 2)
    await platform.advance(minutes=30)
    later = (platform.clock() - wrong_by).isoformat()
    await jump(platform, timedelta())

    doubted, sure, shown = (
        (just_after, just_before, 1) if wrong_by > timedelta() else (just_before, just_after, 2)
    )
    for _ in range(2):
        assert (
            await org.refused("POST", "/query", {"sql": "from orders", "asOf": doubted})
        ).code == "time_unclear"
        assert [await amount(org, sure), await amount(org, later)] == [shown, 2]
        await platform.advance(hours=2)


@pytest.mark.first_cases(1)
@pytest.mark.parametrize("timing", [{"cron": "0 * * * *"}, {"everySeconds": 3600}])
async def test_a_schedule_ticks_within_an_interval(steady, timing):
    platform, org = steady
    await org.source("orders", "id\n1\n")
    view = await org.view("every", "from orders")
    schedule = await org.post("/schedules", {"assetId": view, **timing})

    await jump(platform, YEAR)
    await jump(platform, timedelta())
    counts = [len(platform.events(view, "schedule.due"))]
    for _ in range(2):
        await platform.advance(hours=1)
        counts.append(len(platform.events(view, "schedule.due")))

    assert counts == [1, 2, 3]
    assert [each["status"] for each in await org.items(f"/schedules/{schedule['id']}/ticks")] == [
        "completed"
    ] * 3


async def test_a_clock_that_goes_back_loses_no_tick_and_starts_no_second_run(steady):
    platform, org = steady
    await org.source("orders", "id\n1\n")
    view = await org.view("every", "from orders")
    ticks = f"/schedules/{(await org.post('/schedules', {'assetId': view, 'cron': '0 * * * *'}))['id']}/ticks"
    await platform.advance(hours=1)
    async with platform.down("view"):
        await platform.advance(hours=1)
        before = [each["dueAt"] for each in await org.items(ticks)]
        await jump(platform, timedelta(hours=-2), ["scheduler"])
        await platform.advance(hours=1)
    await platform.settle()
    await platform.advance(hours=1)

    after = await org.items(ticks)
    assert [each["status"] for each in after] == ["completed", "skipped", "completed", "completed"]
    assert [each["dueAt"] for each in after[2:]] == before


@pytest.mark.exhaustive
async def test_a_feed_is_not_overdue_for_a_jump_and_is_when_it_really_stops(site):
    platform, org = site
    quiet, loaded = [await org.source(name, "id,amount\n1,1\n") for name in ("quiet", "loaded")]
    for each in (quiet, loaded):
        await org.put(f"/sources/{each}/guard", {"expectEverySeconds": 3600})

    await jump(platform, YEAR)
    await load(platform, org, loaded, 10)
    assert await titles(org) == []
    await platform.advance(minutes=10)
    assert await titles(org) == ["quiet is overdue"]
    await jump(platform, timedelta())
    assert await titles(org) == []

    await platform.advance(hours=2)
    assert sorted(await titles(org)) == ["loaded is overdue", "quiet is overdue"]


@pytest.mark.exhaustive
async def test_an_email_its_reminder_and_a_locked_sign_in_do_not_wait_for_the_year(site, mailbox):
    platform, org = site
    revenue = await Revenue.of(platform, org)

    async def sign_in(password):
        asked = {"email": org.email, "password": password, "address": "192.0.2.1"}
        try:
            await platform.nodes["web"].context.peers.call("catalog", "POST", "/internal/sign-in", asked)
        except Problem as problem:
            return problem.code

    await jump(platform, YEAR)
    assert [await sign_in("wrong") for _ in range(6)][-1] == "too_many_attempts"
    async with mailbox.down():
        await revenue.fail()
        await jump(platform, timedelta())
    await platform.advance(hours=1, seconds=1)
    assert (mailbox.subjects(org), await sign_in(PASSWORD)) == ([FAILED], None)

    await platform.advance(days=1)
    assert mailbox.subjects(org) == [FAILED, f"Still failing: {FAILED}"]


@pytest.mark.parametrize(("heard", "then"), [(0 * YEAR, YEAR), (YEAR, 0 * YEAR)], ids=["forward", "back"])
async def test_a_full_disks_notice_ends_after_a_minute_that_has_really_passed(site, heard, then):
    platform, _ = site
    platform.clock.wrong_by = heard
    await platform.nodes["ingest"].context.peers.call("notify", "POST", "/internal/disk-full")
    await eventually(lambda: titles(platform.first_admin))

    await jump(platform, then)
    assert await titles(platform.first_admin) == ["Lastgood's disk is full"]
    await platform.advance(seconds=61)
    assert await titles(platform.first_admin) == []
