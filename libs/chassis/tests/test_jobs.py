"""Every accepted job ends in one recorded outcome, written by the attempt that holds it."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from lastgood.chassis.errors import Problem, Unavailable
from lastgood.chassis.jobs.models import JobError
from lastgood.chassis.jobs.queue import JOBS_SIGNAL, LeaseLost
from lastgood.chassis.jobs.worker import MAX_CRASHES, Worker
from lastgood.chassis.loops import Loop
from tests.support.context import add_job
from tests.support.waiting import eventually

LEASE = 3600


@asynccontextmanager
async def working(context, run, slots=1):
    worker = Worker(context.jobs, {"load": run}, slots, LEASE)
    loop = asyncio.create_task(Loop(JOBS_SIGNAL, worker.step, 0.05).run(context.db.signals))
    try:
        yield
    finally:
        loop.cancel()
        await asyncio.gather(loop, return_exceptions=True)
        await worker.close()


async def finish(context, job, **result):
    async with context.db.transaction() as tx:
        await context.jobs.finish(tx, job, result)


async def outcome(context, job):
    return await context.jobs.get(job.id, wait_seconds=120)


async def reap(context):
    """Ends every lease, and lets a worker with no free slot find that out."""
    await context.jobs.expire_all()
    await Worker(context.jobs, {}, 0, LEASE).step()


@pytest.fixture
def aborted(context):
    """The jobs that their service was told had failed or been stopped."""
    jobs = []

    async def note(tx, job):
        jobs.append(job.id)

    context.jobs.on_abort("load", note)
    return jobs


async def test_a_job_of_a_later_versions_kind_is_left_for_a_replica_that_knows_it(context):
    async with context.db.transaction() as tx:
        later = await context.jobs.add(tx, "later", organization_id="org_1", asset_id="src_2")
    known = await add_job(context)

    assert (await context.jobs.claim(LEASE, ["load"])).id == known.id
    assert await context.jobs.claim(LEASE, ["load"]) is None
    assert (await context.jobs.claim(LEASE, ["load", "later"])).id == later.id


async def test_an_attempt_that_lost_its_lease_can_write_nothing(context, aborted):
    job = await add_job(context)
    paused = await context.jobs.claim(LEASE, ["load"])
    await reap(context)
    successor = await context.jobs.claim(LEASE, ["load"])

    with pytest.raises(LeaseLost):
        await finish(context, paused, by="paused")
    with pytest.raises(LeaseLost):
        await context.jobs.renew(paused, LEASE, 0.5)
    await finish(context, successor, by="successor")
    with pytest.raises(LeaseLost):
        async with context.db.transaction() as tx:
            await context.jobs.fail(tx, paused, JobError(code="late", message="Late"))

    ended = await outcome(context, job)
    assert (ended.status, ended.result, ended.attempt, aborted) == ("completed", {"by": "successor"}, 2, [])


async def test_a_late_heartbeat_saves_a_job_from_the_reaper(context):
    await add_job(context)
    held = await context.jobs.claim(-1, ["load"])
    [expired] = await context.jobs.expired()

    await context.jobs.renew(held, LEASE, 0.5)

    with pytest.raises(LeaseLost):
        async with context.db.transaction() as tx:
            await context.jobs.confirm_expired(tx, expired)


async def test_an_assets_jobs_run_one_at_a_time_in_the_order_of_acceptance(context):
    first, second, other = [await add_job(context, asset) for asset in ("src_1", "src_1", "src_2")]

    claims = [
        job for job in await asyncio.gather(*(context.jobs.claim(LEASE, ["load"]) for _ in range(6))) if job
    ]
    assert sorted(job.id for job in claims) == sorted([first.id, other.id])

    held = next(job for job in claims if job.id == first.id)
    async with context.db.transaction() as tx:
        await context.jobs.requeue(tx, held, after_seconds=LEASE)
    assert await context.jobs.claim(LEASE, ["load"]) is None

    async with context.db.transaction() as tx:
        await context.jobs.stop(tx, first)
    assert (await context.jobs.claim(LEASE, ["load"])).id == second.id


async def test_several_workers_run_each_job_once(context):
    ran = []

    async def run(attempt):
        ran.append(attempt.job)
        await finish(context, attempt.job)

    async with working(context, run, 2), working(context, run, 2):
        jobs = await asyncio.gather(*(add_job(context, f"src_{n % 3}") for n in range(12)))
        assert {(await outcome(context, job)).status for job in jobs} == {"completed"}

    by_asset = sorted(ran, key=lambda job: job.asset_id)
    assert [job.id for job in by_asset] == [
        job.id for job in sorted(jobs, key=lambda job: (job.asset_id, job.number))
    ]


@pytest.mark.parametrize("error", [ConnectionResetError(), RuntimeError(), Problem("late", "Late")], ids=repr)
async def test_a_commit_whose_reply_is_lost_still_counts_once(context, aborted, error):
    async def run(attempt):
        await finish(context, attempt.job)
        if attempt.job.payload:
            raise error

    job, following = await add_job(context, loses_reply=True), await add_job(context)
    async with working(context, run):
        await outcome(context, following)

    ended = await outcome(context, job)
    assert (ended.status, ended.attempt, aborted) == ("completed", 1, [])


async def test_a_job_that_always_crashes_fails_once_and_the_next_one_runs(context, aborted):
    async def run(attempt):
        if attempt.job.payload:
            raise RuntimeError("a cell's value")
        await finish(context, attempt.job)

    job, following = await add_job(context, crashes=True), await add_job(context)
    async with working(context, run):
        assert (await outcome(context, following)).status == "completed"

    ended = await outcome(context, job)
    assert (ended.error.code, ended.attempt, aborted) == ("worker_crashed", MAX_CRASHES, [job.id])
    assert "cell" not in ended.error.message


async def test_a_job_that_kills_every_worker_is_failed_by_the_reaper(context, aborted):
    job = await add_job(context)

    while await context.jobs.claim(LEASE, ["load"]):
        await reap(context)

    ended = await outcome(context, job)
    assert (ended.error.code, ended.attempt, aborted) == ("worker_crashed", MAX_CRASHES, [job.id])


async def test_neither_a_shutdown_nor_an_outage_counts_against_a_job(context):
    job, started = await add_job(context), asyncio.Event()

    async def run(attempt):
        if attempt.job.attempt == 1:
            started.set()
            await asyncio.Event().wait()
        if attempt.job.attempt == 2:
            raise Unavailable("catalog service")
        await finish(context, attempt.job)

    async with working(context, run):
        await started.wait()
    assert (await context.jobs.get(job.id)).status == "queued"

    async with working(context, run):
        ended = await outcome(context, job)
    assert (ended.status, ended.attempt, ended.crashes) == ("completed", 3, 0)


async def test_stopping_a_job_ends_its_work(context, aborted):
    job, started, cancelled = await add_job(context), asyncio.Event(), asyncio.Event()

    async def run(attempt):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    async with working(context, run):
        await started.wait()
        for _ in range(2):
            async with context.db.transaction() as tx:
                await context.jobs.stop(tx, job)
        await cancelled.wait()

    assert ((await outcome(context, job)).status, aborted) == ("stopped", [job.id])


async def test_one_organizations_slow_jobs_keep_no_other_waiting(context):
    async def add(organization_id, asset_id):
        async with context.db.transaction() as tx:
            return await context.jobs.add(tx, "load", organization_id=organization_id, asset_id=asset_id)

    async def run(attempt):
        if attempt.job.organization_id == "org_slow":
            await asyncio.Event().wait()
        await finish(context, attempt.job)

    slow = [await add("org_slow", f"src_{number}") for number in range(4)]
    async with working(context, run, slots=2):
        await eventually(lambda: is_running(context, slow[1]))
        quick = [await add("org_quick", f"src_quick_{number}") for number in range(2)]

        assert [(await outcome(context, each)).status for each in quick] == ["completed"] * 2
        assert [await is_running(context, each) for each in slow] == [True, True, False, False]


async def is_running(context, job):
    return (await context.jobs.get(job.id)).status == "running"
