"""A jump of the clock makes nothing old, and strands nothing."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import pytest

from lastgood.chassis.clock_spans import Span, errors_at, mistaken
from lastgood.chassis.jobs import queue
from lastgood.chassis.jobs.worker import Worker
from lastgood.chassis.set_backs import Mistake, SetBack
from lastgood.chassis.storage import jobs
from lastgood.chassis.timekeeper import Timekeeper
from tests.support.context import add_job

DAY, WEEK, YEAR = timedelta(days=1), timedelta(days=7), timedelta(days=365)


async def restarted(context):
    keeper = Timekeeper(context.db, context.clock, 10**9, context.clock.stopwatch)
    await keeper.start()
    await keeper.watch([])
    return keeper


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(("before", "after"), [(0 * YEAR, YEAR), (-YEAR, 0 * YEAR)])
async def test_a_thing_is_old_only_when_that_long_has_really_passed(context, before, after, restarts):
    clock = context.clock
    clock.wrong_by = before
    keeper, made_at = await restarted(context), clock()

    clock.wrong_by = after
    keeper = await restarted(context) if restarts else keeper
    is_old = [made_at < keeper.ago(WEEK)]
    for _ in range(2):
        await keeper.watch([])
        clock.ahead += 4 * DAY
        is_old.append(made_at < keeper.ago(WEEK))

    assert (is_old, keeper.doubt(WEEK)) == ([False, False, True], timedelta())


async def test_replicas_do_not_make_time_pass_faster(context):
    keepers, made_at = [await restarted(context) for _ in range(3)], context.clock()
    context.clock.wrong_by = YEAR
    for _ in range(6):
        for keeper in keepers:
            await keeper.watch([])
        context.clock.ahead += DAY

    assert [made_at < each.ago(WEEK) for each in keepers] == [False] * 3


@pytest.mark.parametrize("order", [1, -1], ids=["the older looks first", "the newer looks first"])
@pytest.mark.parametrize("unnoted", [20, 300], ids=["between two notes", "in an outage"])
async def test_a_replica_that_starts_later_than_another_measures_a_jump_rightly(
    context, caplog, unnoted, order
):
    clock, backs = context.clock, []

    async def remember(db, back):
        backs.append(back)

    first = await restarted(context)
    clock.ahead += timedelta(seconds=unnoted)
    second = await restarted(context)
    await first.watch([])
    for seconds, wrong_by in ((15, 30), (2, 0)):
        clock.ahead += timedelta(seconds=seconds)
        clock.wrong_by = timedelta(seconds=wrong_by)
        for keeper in (first, second)[::order]:
            await keeper.watch([remember])

    assert [[round(each.ahead.total_seconds()) for each in back.mistakes] for back in backs] == [[30], [30]]
    assert [round(each.args[1]) for each in caplog.records] == [30] * 4


async def test_a_replica_that_starts_and_dies_between_two_notes_puts_no_time_in_doubt(context):
    first = await restarted(context)
    context.clock.ahead += timedelta(seconds=40)
    await restarted(context)
    stamp = context.clock()
    context.clock.ahead += timedelta(seconds=600)
    await first.watch([])

    assert first.true_times(stamp) == (stamp, stamp)


async def test_the_parts_of_one_mend_share_its_time(context):
    backs = []

    async def remember(db, back):
        backs.append(back)

    await context.timekeeper.watch([remember, remember])

    assert backs[0] is backs[1]


@pytest.mark.parametrize(
    ("history", "offset", "wrong"),
    [
        pytest.param({0: 1000, 3600: 60}, 0, [3600], id="forward and back"),
        pytest.param({0: 1000, 3620: 60, 40: 0}, 40, [3620], id="with restarts"),
        pytest.param({0: 1000, -3600: 60}, -3600, [], id="back to where it never was"),
        pytest.param({0: 9000, 200_000: 1000, 196_400: 0}, 196_400, [], id="back after a weekend's stop"),
        pytest.param({0: 30, 10**9: 9000, 1: 30}, 1, [], id="each boot begins in 1970"),
    ],
)
def test_a_time_is_taken_for_wrong_only_when_the_clock_is_back_where_it_has_mostly_been(
    history, offset, wrong
):
    spans = [Span("", each, 0, 0, lasted) for each, lasted in history.items()]

    assert [each.offset_seconds for each in mistaken(spans, offset)] == wrong


RIGHT = Span("right", 0, 0, 90_000, 80_000)


@pytest.mark.parametrize(
    ("other", "offset", "errors"),
    [
        pytest.param(Span("", 600, 10_000, 20_000, 10_000), 0, {15_000: 600}, id="ahead for long"),
        pytest.param(Span("", 600, 10_000, 20_000, 10_000, 600), 7200, {15_000: 600}, id="and then a stop"),
        pytest.param(Span("", 4990, 10_000, 10_020, 20), 0, {}, id="briefly ahead, so dated anew"),
        pytest.param(Span("", -600, 10_000, 20_000, 10_000), 0, {15_000: -600}, id="behind"),
        pytest.param(Span("", 600, 90_000, 95_000, 5000), 600, {}, id="only a stop"),
    ],
)
def test_only_a_time_that_a_wrong_clock_gave_is_in_doubt(other, offset, errors):
    stamps = (5000, 15_000, 25_000, 92_000)

    assert {each: error for each in stamps for error in errors_at(each, [RIGHT, other], offset)} == errors


def test_a_slow_mend_leaves_alone_what_was_written_meanwhile():
    began = datetime(2026, 1, 1, tzinfo=UTC)
    back = SetBack(began, [Mistake(began, timedelta(seconds=30))], time.monotonic() - 15)
    meanwhile, ahead = began + timedelta(seconds=12), began + timedelta(seconds=29)

    assert [back.true_time(meanwhile), back.true_time(ahead)] == [meanwhile, began - timedelta(seconds=1)]


async def test_a_lease_and_a_pause_that_were_set_in_the_future_end_in_their_usual_time(context):
    running, waiting = await add_job(context, "src_1"), await add_job(context, "src_2")
    await context.jobs.claim(YEAR.total_seconds(), ["load"])
    async with context.db.transaction() as tx:
        await tx.run(jobs.update().filter_by(id=waiting.id).values(due_seconds=context.db.seconds() + 10**7))

    await context.timekeeper.watch(context.jobs.on_set_back(30))

    async with context.db.read() as db:
        rows = await db.all(
            jobs.select().with_only_columns(jobs.c.id, jobs.c.due_seconds - context.db.seconds())
        )
    assert dict(rows) == pytest.approx({running.id: 30, waiting.id: 10}, abs=5)


async def test_a_jump_forward_takes_no_job_from_a_worker_that_lives(context, monkeypatch):
    monkeypatch.setattr(queue, "HEARTBEAT_SECONDS", 0.2)
    await add_job(context)
    held = await context.jobs.claim(-YEAR.total_seconds(), ["load"])

    async def heartbeat():
        await asyncio.sleep(0.1)
        await context.jobs.renew(held, 30, 0.5)

    await asyncio.gather(Worker(context.jobs, {}, 0, 30).step(), heartbeat())

    job = await context.jobs.get(held.id)
    assert (job.status, job.crashes) == ("running", 0)
