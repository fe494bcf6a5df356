"""`lastgood verify` passes a healthy installation and finds each kind of damage. Replay and pruning keep it healthy."""

import asyncio
import json
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from pydantic import SecretStr

from lastgood.chassis.checks import Inspection
from lastgood.chassis.storage import jobs
from lastgood.cli.main import main
from lastgood.cli.verifying import confirmed, inspect
from lastgood.events.contracts import AssetDeleted
from lastgood.events.storage import received_events
from lastgood.ingest.storage import sync_errors
from lastgood.tables import versions
from lastgood.tables.publishing.storage import holds
from lastgood.tables.storage import table_versions
from tests.support.holds import CENTS, EUROS, REVENUE
from tests.support.pipelines import Pipeline, usual
from tests.support.projects import TOTAL, Project, sql
from tests.support.stored import stored_objects
from tests.support.waiting import eventually

LONG_AGO = "'2020-01-01 00:00:00'"
SETTLED = f"update jobs set created_at = {LONG_AGO}, finished_at = {LONG_AGO}"
HELD_JOB = "where status = 'held'"
UNTRIED = ["delete from attempts", f"update deliveries set status = 'pending', due_at = {LONG_AGO}"]


def doubled(table):
    """A unique constraint refuses a second row, so a temporary table takes the name."""
    return f"create temporary table {table} as select * from {table} union all select * from {table}"


DAMAGE = [
    ("view", {"row_count"}, ["update table_versions set row_count = 9"]),
    ("ingest", {"row_count", "rows_loaded"}, ["update table_versions set row_count = 9"]),
    ("run", {"manifest_unreadable"}, ["update table_versions set files = '[1]'"]),
    ("ingest", {"pointer_missing"}, ["delete from current_versions"]),
    ("ingest", {"pointer_stale", "pointer_missing"}, ["update current_versions set version = 1"]),
    ("view", {"pointer_stale"}, [f"update table_versions set retired_at = {LONG_AGO}"]),
    ("view", {"published_without_outcome"}, ["update jobs set status = 'discarded'"]),
    ("run", {"job_without_outcome"}, ["update jobs set finished_at = null"]),
    ("notify", {"job_without_outcome"}, ["update jobs set status = 'failed'"]),
    ("notify", {"job_abandoned"}, ["update jobs set status = 'running', due_seconds = 1 where number = 1"]),
    ("notify", set(), ["update jobs set status = 'running', due_seconds = 1e11 where number = 1"]),
    ("notify", {"job_unclaimed"}, [SETTLED, "update jobs set status = 'queued', due_seconds = 0"]),
    ("notify", set(), [SETTLED, "update jobs set status = 'queued', due_seconds = 1e11"]),
    ("ingest", {"hold_without_job"}, [f"update jobs set status = 'completed' {HELD_JOB}"]),
    ("ingest", {"held_without_hold"}, [f"update holds set decided_at = {LONG_AGO}"]),
    ("notify", {"card_doubled"}, [doubled("decisions")]),
    ("notify", {"card_missing"}, ["delete from decisions"]),
    ("notify", {"reminder_unrecorded"}, ["update deliveries set purpose = 'reminder'"]),
    (
        "notify",
        {"message_doubled"},
        [
            f"update notices set reminded_at = {LONG_AGO}",
            "update deliveries set purpose = 'reminder'",
            doubled("deliveries"),
        ],
    ),
    ("notify", {"email_missing"}, ["delete from attempts", "delete from deliveries"]),
    ("notify", {"delivery_stuck"}, UNTRIED),
    ("notify", {"delivery_stuck"}, ["update deliveries set status = 'pending', due_at = null"]),
    ("notify", set(), UNTRIED[1:]),
    ("notify", set(), [*UNTRIED, "update deliveries set held_seconds = 1e11"]),
    ("schema", {"event_parked"}, ["update received_events set state = 'parked'"]),
    ("schema", set(), ["update received_events set state = 'pending'"]),
    (
        "schema",
        {"event_unhandled"},
        [f"update received_events set state = 'pending', received_at = {LONG_AGO}"],
    ),
    (
        "view",
        {"event_unsent"},
        [f"insert into outbox (subject, body, created_at) values ('a', '', {LONG_AGO})"],
    ),
]


@pytest.fixture(scope="module")
async def site(new_platform):
    """An installation of its own, since other tests leave damage on the shared one."""
    async with new_platform() as platform:
        org = await platform.first_admin.organization()
        orders = await org.source("orders", EUROS)
        await org.replace(orders, EUROS + "3,East,-5\n4,West,1,too many\n")
        await org.view("paid", "from orders where amount > 0")
        await org.kpi("Revenue", REVENUE, maxChangePercent=10)
        project, pipeline = await Project.of(org, sql("total", TOTAL)), await Pipeline.of(org, *usual())
        jobs = [await project.run(), await pipeline.run(), await org.replace(orders, CENTS)]
        assert [job["status"] for job in jobs] == ["completed", "completed_with_errors", "held"]
        await platform.settle()
        yield SimpleNamespace(platform=platform, orders=orders, settings=platform.settings)


@pytest.fixture
def lastgood(site, monkeypatch, capsys):
    """Runs a command beside the running services, and gives its status and what it printed."""
    for name in (
        "data_dir",
        "database_url",
        "store_url",
        "s3_endpoint",
        "s3_access_key_id",
        "s3_secret_access_key",
    ):
        if value := getattr(site.settings, name):
            plain = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            monkeypatch.setenv(f"LASTGOOD_{name.upper()}", plain)

    async def run(*arguments):
        capsys.readouterr()
        status = await asyncio.to_thread(main, arguments)
        printed = capsys.readouterr()
        return status, json.loads(printed.out) if "--json" in arguments else printed.out + printed.err

    return run


def db_of(site, service):
    return site.platform.nodes[service].context.db


@asynccontextmanager
async def undone(site, service):
    """A transaction that is rolled back, and a way to get the codes of what is found inside it."""
    db = db_of(site, service)
    async with db.transaction() as tx:
        inside = SimpleNamespace(
            read=lambda: nullcontext(tx), connect=lambda: nullcontext(tx), seconds=db.seconds
        )

        async def codes():
            at = Inspection(service, inside, datetime.now(UTC), timedelta(minutes=30))
            return {each.code for each in await inspect(site.settings, at)}

        savepoint = await tx.connection.begin_nested()
        yield tx, codes
        await savepoint.rollback()


async def test_a_healthy_installation_passes_and_is_left_as_it_was(site, lastgood):
    before = set(site.settings.data_dir.rglob("*"))

    status, printed = await lastgood("verify")

    assert printed == "No broken promise in catalog, ingest, schema, view, run, scheduler, notify.\n"
    assert (status, set(site.settings.data_dir.rglob("*"))) == (0, before)


@pytest.mark.parametrize(("service", "expected", "statements"), DAMAGE)
async def test_damage_is_found_and_work_that_only_waits_is_not(site, service, expected, statements):
    async with undone(site, service) as (tx, codes):
        for statement in statements:
            await tx.run(sa.text(statement))

        assert await codes() == expected


@pytest.mark.parametrize(("checked", "expected"), [(True, {"rows_unaccounted"}), (False, set())])
async def test_rows_must_add_up_unless_the_table_says_it_was_not_checked(site, checked, expected):
    async with undone(site, "ingest") as (tx, codes):
        details = (await versions.get(tx, site.orders, 2)).details
        details["report"] |= {"rowsInFile": 5, "checked": checked}
        await tx.run(table_versions.update().filter_by(version=2).values(details=details))

        assert await codes() == expected


@pytest.mark.parametrize(
    ("which", "change", "code"),
    [
        ("current", lambda data: data[:-1], "file_size"),
        ("superseded", lambda data: data[::-1], "file_checksum"),
        ("kept aside", None, "file_missing"),
        ("held", None, "file_missing"),
    ],
)
async def test_a_damaged_file_is_named(site, lastgood, which, change, code):
    async with db_of(site, "ingest").read() as db:
        old, new = await versions.after(db, site.orders, 0, 2)
        hold = await db.one(holds.select())
    key, subject = {
        "current": (new.files[0].key, "version 2"),
        "superseded": (old.files[0].key, "version 1"),
        "kept aside": (new.attachments["keptAside"].key, "version 2"),
        "held": (hold.load["candidates"][0]["manifest"]["files"][0]["key"], f"held by {hold.job_id}"),
    }[which]
    objects = stored_objects(site.settings)
    whole = bytes(objects.get(key).bytes())
    objects.put(key, change(whole)) if change else objects.delete(key)

    status, report = await lastgood("verify", "--json", "--service", "ingest")
    objects.put(key, whole)

    [found] = report["findings"]
    assert (status, report["ok"], found["promise"]) == (1, False, "A reader sees one whole version")
    assert (found["code"], found["subject"]) == (code, f"{site.orders} {subject}")
    assert key in found["message"]


async def test_a_parked_event_is_listed_and_takes_effect_when_replayed(site, lastgood):
    event = site.platform.envelope(AssetDeleted(organization_id="org_1", asset_id="src_gone"))
    parked = {"state": "parked", "failures": 5, "error": "KeyError()", "received_at": datetime.now(UTC)}
    async with db_of(site, "notify").transaction() as tx:
        await tx.insert(received_events, id=event["id"], body=json.dumps(event).encode(), **parked)
        await tx.insert(received_events, id="unreadable_1", body=b"\xff\x00", **parked)

    status, printed = await lastgood("verify", "--service", "notify")
    assert status == 1 and printed.startswith("Broken: Every event is sent and handled.\n  notify: ")
    assert "asset.deleted of src_gone\n  KeyError()" in (await lastgood("events", "list"))[1]
    status, printed = await lastgood("events", "replay", event["id"], "evt_unknown")
    assert (status, printed.splitlines()) == (
        1,
        [f"notify will try {event['id']} again.", "Not found among the parked events: evt_unknown"],
    )
    await site.platform.settle()
    async with db_of(site, "notify").read() as db:
        assert await db.values(sa.text("select id from deleted_assets")) == ["src_gone"]

    replayed = await lastgood("events", "replay", "--all", "--json")
    assert replayed == (0, {"items": [{"service": "notify", "id": "unreadable_1"}]})
    await site.platform.settle()
    [left] = (await lastgood("events", "list", "--json"))[1]["items"]
    assert (left["id"], left["type"], left["failures"], left["body"]) == (
        "unreadable_1",
        None,
        1,
        "\\xff\x00",
    )
    async with db_of(site, "notify").transaction() as tx:
        await tx.run(received_events.delete().filter_by(id="unreadable_1"))


async def test_a_database_that_is_missing_is_reported_and_not_made(site, lastgood, monkeypatch, tmp_path):
    (tmp_path / "view.sqlite").write_text("This is no database.")
    monkeypatch.setenv("LASTGOOD_DATA_DIR", str(tmp_path))
    if url := site.settings.database_url:
        monkeypatch.setenv(
            "LASTGOOD_DATABASE_URL", url.get_secret_value().replace("{service}", "{service}_x")
        )

    status, report = await lastgood("verify", "--json")

    assert (status, [each["code"] for each in report["findings"]]) == (1, ["database_unreadable"] * 7)
    assert (await lastgood("events", "list"))[0] == 1
    assert [path.name for path in tmp_path.iterdir()] == ["view.sqlite"]


@pytest.mark.parametrize("service", ["ingest", "run"])
async def test_a_running_service_prunes_old_jobs_except_those_that_its_tables_need(site, lastgood, service):
    db, long_ago = db_of(site, service), datetime(2020, 1, 1, tzinfo=UTC)
    old = {"kind": "old", "organization_id": "org_1", "asset_id": "", "payload": {}, "status": "completed"}
    error = dict.fromkeys(("connector_id", "table", "error_type", "cause", "message"), "x")

    async def ids():
        async with db.read() as reader:
            return set(await reader.values(sa.select(jobs.c.id)))

    async def is_pruned():
        return "job_unneeded" not in await ids()

    needed = await ids()
    async with db.transaction() as tx:
        for id in ("job_unneeded", "job_logged", "job_latest"):
            await tx.insert(jobs, id=id, created_at=long_ago, **old)
        # With one asset for all, only the last is kept for being the latest.
        one_asset = await tx.value(sa.select(jobs.c.asset_id).order_by(jobs.c.number))
        await tx.run(jobs.update().values(finished_at=long_ago, asset_id=one_asset))
        if service == "ingest":
            number = await tx.value(sa.select(jobs.c.number).filter_by(id="job_logged"))
            await tx.insert(sync_errors, job_number=number, position=0, **error)
            needed.add("job_logged")
        tx.signal("pruning")

    await eventually(is_pruned)
    assert await ids() == needed | {"job_latest"}
    assert (await lastgood("verify", "--service", service))[0] == 0


async def test_what_is_gone_at_a_second_look_is_not_reported():
    looks = [["retired meanwhile", "lost"], ["lost", "new"]]

    async def check(_):
        return looks.pop(0)

    assert await confirmed(check, None) == ["lost"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["verify"], "There is no Lastgood in"), (["events", "replay"], "either the ids")],
)
def test_a_mistaken_command_is_explained(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        main([*arguments, "--data-dir", str(tmp_path)])
