"""The data that each recorded release wrote in either mode opens whole, answers as it did, and takes new loads."""

import asyncio
import json
import os
import re
import shutil
import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

from lastgood.cli.main import main
from tests.support.api import PASSWORD, Api
from tests.support.endpoint import Endpoint
from tests.support.pipelines import ORDERS
from tests.support.stored import current_version
from tests.support.systems import SqliteFile
from tests.support.waiting import eventually
from tools.compatibility import books, sample
from tools.compatibility.__main__ import record
from tools.compatibility.accepted import Accepted
from tools.compatibility.installation import Installation, require_no_local_path
from tools.compatibility.sample import id_of
from tools.compatibility.values import fields_lost, values_lost

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
DELIVERIES = re.compile(r"/destinations\S*(\.lastJob|/jobs|/tables)\.")


class Unpacked(Installation):
    def __init__(self, release, folder, components=(), *, databases=True):
        super().__init__(folder, *components)
        self.unpack(release, databases=databases)
        self.recorded, self.posts = (
            json.loads((release / f"{name}.json").read_bytes()) for name in (self.name, "webhooks")
        )
        self.written_at = datetime.fromisoformat(self.recorded["writtenAt"])
        self.accepted = Accepted.of(release)

    def opened(self):
        """On the day that it was written, so that nothing has expired."""
        return super().opened(self.written_at - datetime.now(UTC))

    async def answers_lost(self, platform):
        return self.accepted.losses_in(await sample.answers_lost(platform, self.recorded["answers"]))

    async def restore(self, at):
        key = (self.data / "secret-key").read_bytes()
        shutil.rmtree(self.data)
        self.data.mkdir()
        (self.data / "secret-key").write_bytes(key)
        with patch("lastgood.cli.backups.restoring.system_clock", lambda: at):
            assert await self.lastgood("restore", self.backup, "--keep-access") == 0

    async def lastgood(self, *arguments):
        with patch.dict(os.environ, self.variables):
            return await asyncio.to_thread(main, list(map(str, arguments)))


@pytest.fixture(autouse=True)
def no_settings_but_the_tests_own(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LASTGOOD_")]:
        monkeypatch.delenv(name)
    # A command would otherwise take over the test process's logging.
    monkeypatch.setattr("lastgood.chassis.telemetry.logs.configure", lambda _: None)


async def carry_on(platform, old):
    """Each kind of stored state is put to use."""
    admin = platform.first_admin
    sales, parcels = [await id_of(admin, "sources", name) for name in ("sales", "parcels")]

    async def run(collection, name, action, body=None):
        job = await admin.post(
            f"/{collection}/{await id_of(admin, collection, name)}/{action}", body, wait=120
        )
        assert job["status"] in ("completed", "completed_with_errors"), job
        return job["result"]

    [hold] = [each for each in await admin.items("/holds") if each["tables"][0]["sourceId"] == sales]
    await admin.post(f"/jobs/{hold['jobId']}/release", wait=120)
    await platform.settle()
    assert (await admin.replace(sales, ORDERS + "6,North,600\n7,North,5\n"))["status"] == "completed"
    await platform.settle()
    assert (await admin.get(f"/kpis/{await id_of(admin, 'kpis', 'Total')}"))["value"] == 645

    await run("sources", "parcels", "kept-aside/replay", {"fixes": [{"line": 3, "raw": "2,2026-02-01,2.00"}]})
    assert (await admin.get(f"/sources/{parcels}"))["rowCount"] == 3

    # Its address was encrypted, and its cursor is where the last sync left it.
    SqliteFile(old.folder / "shop" / "shop.db").run("insert into orders values (3, 30, 3)")
    orders = (await run("connectors", "Shop", "sync"))["tables"][0]
    assert (orders["inserted"], await admin.rows("select sum(amount)::int from orders")) == (1, [[60]])

    await run("pipelines", "Clean", "run")
    await run("projects", "Close", "runs")
    assert await admin.rows("select count(*) from clean") == [[5]]

    token = (await admin.post("/tokens", {"email": "viewer@example.com", "password": PASSWORD}))["token"]
    assert await Api(platform.http, token).rows("select distinct region from sales") == [["South"]]


async def carry_on_with_the_books(platform, old):
    admin, reader = platform.first_admin, Api(platform.http, old.recorded["token"])
    ledger, signed = await id_of(admin, "sources", "ledger"), await id_of(admin, "sign-offs", "January")
    holds = {each["tables"][0]["name"]: each["jobId"] for each in await admin.items("/holds")}

    for table, verb in (("doubled", "discard"), ("booked", "release"), ("ledger", "release")):
        await admin.post(f"/jobs/{holds[table]}/{verb}", wait=120)
        await platform.settle()
    assert (await admin.replace(ledger, books.month(3, 4)))["status"] == "completed"
    twice = await admin.replace(ledger, books.month(3, 4, 1))
    await platform.settle()

    assert twice["status"] == "held"
    assert await reader.rows("select (select sum(amount) from booked), sum(amount) from doubled") == [
        [94, 84]
    ]
    assert (await reader.refused("POST", "/views", {"name": "new", "sql": "select 1"})).code == "token_scope"
    as_signed = await admin.post("/query", {"sql": "select sum(amount) from booked", "signOffId": signed})
    assert as_signed["rows"] == [[30]]
    assert len((await platform.http.get(f"/links/{old.recorded['link']}.csv")).text.splitlines()) == 1 + 6

    (old.folder / "shop/drop/drops/february.csv").write_text(books.month(2, 3, 4), "utf-8")
    await admin.post(f"/connectors/{await id_of(admin, 'connectors', 'Drop')}/sync", wait=120)
    assert await admin.rows("select sum(amount) from drops") == [[10]]


async def webhook_posts(platform, old):
    """The old notice ends and a new one begins. Each post is checked against its webhook's old secret."""
    admin, secrets = platform.first_admin, old.recorded["webhookSecrets"]
    codes = await id_of(admin, "sources", "codes")
    async with Endpoint().listening() as endpoint:
        for id in secrets:
            await admin.patch(f"/webhooks/{id}", {"url": f"{endpoint.url}/{id}", "enabled": True})
            await admin.post(f"/webhooks/{id}/test")
        for content in ("code\n012\n", "code\ntwelve\n"):
            await admin.replace(codes, content)
            await platform.settle()
        for id in secrets:
            await admin.patch(f"/webhooks/{id}", {"enabled": False})
    return [post.verified(secrets[post.path.rpartition("/")[2]]) for post in endpoint.posts]


def posts_broken(recorded, sent):
    """Slack's messages have no type, and the layout of their blocks may change."""
    by_type = {each.get("type", "slack"): each for each in sent}
    kinds = {
        each.get("type", "slack"): each if "type" in each else {"text": each["text"]} for each in recorded
    }
    return [fault for kind, each in kinds.items() for fault in fields_lost(each, by_type.get(kind), kind)]


@each_release
@pytest.mark.both_modes
async def test_a_releases_data_opens_whole_and_work_goes_on(release, components, tmp_path):
    old = Unpacked(release, tmp_path, components)

    async with old.opened() as platform:
        assert await old.answers_lost(platform) == []
        assert await old.lastgood("verify") == 0
        await carry_on(platform, old)
        if release != RELEASES[0]:
            await carry_on_with_the_books(platform, old)
        assert old.accepted.breaks_in(posts_broken(old.posts, await webhook_posts(platform, old))) == []
        # Today, and then long enough for reminders and pruning to have their turn.
        await platform.advance(days=400, seconds=-platform.clock.ahead.total_seconds())

    assert await old.lastgood("verify") == 0


@each_release
async def test_a_releases_sources_keep_their_types_unless_a_number_was_wrong(release, tmp_path):
    async with Unpacked(release, tmp_path).opened() as platform:
        admin = platform.first_admin
        codes, parcels = [await id_of(admin, "sources", name) for name in ("codes", "parcels")]

        def types(job):
            assert job["status"] == "completed", job
            return [column["type"] for column in job["result"]["columns"]]

        assert types(await admin.replace(codes, "label\n12%\n7.5%\n")) == ["text"]
        afresh = await admin.post(f"/sources/{codes}/reload", {"afresh": True}, wait=120)
        assert (types(afresh), await admin.rows("select max(label)::double from codes")) == (
            ["decimal"],
            [[0.12]],
        )

        whole = "id,sent,price\n1,2026-01-31,101.0\n2,2026-02-01,102.0\n"
        assert types(await admin.replace(parcels, whole)) == ["integer", "date", "decimal"]


@each_release
@pytest.mark.exhaustive
async def test_files_are_added_to_a_releases_source_and_outlast_the_retention_and_a_restore(
    release, tmp_path
):
    old = Unpacked(release, tmp_path)
    async with old.opened() as platform:
        admin = platform.first_admin
        parcels = await id_of(admin, "sources", "parcels")
        path, before = f"/sources/{parcels}", await admin.rows("from parcels order by id")
        await admin.put(f"{path}/loading", {"mode": "upsert", "key": ["id"]})
        job = await admin.replace(parcels, "id,sent,price\n1,2026-03-01,9.00\n8,2026-03-02,1.00\n9\n")
        assert job["result"]["added"]["rowsReplaced"] == 1
        await platform.advance(days=400, seconds=-platform.clock.ahead.total_seconds())

    assert await old.lastgood("verify") == 0
    shutil.rmtree(old.backup, ignore_errors=True)
    assert await old.lastgood("backup", old.backup) == 0
    await old.restore(at=datetime.now(UTC))
    async with old.opened() as platform:
        admin = platform.first_admin
        await admin.call("DELETE", f"{path}/files/{job['result']['added']['fileId']}", wait=120)
        assert await admin.rows("from parcels order by id") == before


@pytest.mark.exhaustive
async def test_the_first_releases_table_of_many_small_files_is_compacted(tmp_path):
    old, files = Unpacked(RELEASES[0], tmp_path), []
    with closing(sqlite3.connect(old.data / "run.sqlite", isolation_level=None)) as run:
        [(table_id, listed)] = run.execute(
            "select asset_id, files from table_versions natural join current_versions "
            "where json_array_length(files) = 1 and row_count > 1 order by created_at limit 1"
        )
        whole = old.data / "files" / json.loads(listed)[0]["key"]
        for at in range(20):
            pq.write_table(pq.ParquetFile(whole).read().slice(at, 1), path := whole.with_name(f"row-{at}"))
            key, content = path.relative_to(old.data / "files").as_posix(), path.read_bytes()
            files.append({"key": key, "size_bytes": len(content), "crc32": zlib.crc32(content)})
        run.execute("update table_versions set files = ? where files = ?", [json.dumps(files), listed])

    async with old.opened() as platform:

        async def is_compacted():
            return len((await current_version(platform, table_id)).files) == 1

        await eventually(is_compacted)
        assert await old.answers_lost(platform) == []
    assert await old.lastgood("verify") == 0


@each_release
async def test_a_releases_backup_is_restored(release, components, tmp_path):
    old = Unpacked(release, tmp_path, components, databases=False)

    await old.restore(at=old.written_at)

    async with old.opened() as platform:
        # A restore can't know what a warehouse has by now, and delivers afresh.
        lost = [each for each in await old.answers_lost(platform) if not DELIVERIES.match(each)]
    assert lost == []


@pytest.mark.exhaustive
async def test_a_reminder_that_a_late_restore_cancels_is_explained_as_that(tmp_path):
    old = Unpacked(RELEASES[0], tmp_path)

    await old.restore(at=old.written_at + timedelta(days=3))

    async with old.opened() as platform:
        admin = platform.first_admin
        [card, *_] = [each for each in await admin.items("/inbox") if each["failure"]]
        [told, *_] = (await admin.get(f"/notices/{card['id']}"))["people"]
    assert (
        told["since"][-1]
        == "The reminder was cancelled by a restore, since it may have been sent after the backup."
    )


async def test_planted_losses_in_a_data_folder_are_found(tmp_path):
    old = Unpacked(RELEASES[0], tmp_path)
    with closing(sqlite3.connect(old.data / "catalog.sqlite", isolation_level=None)) as catalog:
        catalog.execute("update users set role = 'member' where role = 'viewer'")

    async with old.opened() as platform:
        lost = await sample.answers_lost(platform, {"/users": old.recorded["answers"]["/users"], "/gone": {}})
    next(old.data.glob("files/view/**/*.parquet")).unlink()

    assert lost == ["/users.items[1].role was 'viewer' and is 'member'", "/gone is gone"]
    assert await old.lastgood("verify") == 1


def test_a_planted_break_of_a_webhooks_body_is_found():
    posts = json.loads((RELEASES[0] / "webhooks.json").read_bytes())
    renamed = json.loads(json.dumps(posts).replace('"noticeId"', '"notice"').replace("webhook.test", "test"))

    assert sorted(posts_broken(posts, renamed)) == [
        "pipeline.failure.data.noticeId is gone",
        "pipeline.recovered.data.noticeId is gone",
        "webhook.test has another type",
    ]


@pytest.mark.parametrize(
    ("old", "new", "is_lost"),
    [
        ({"summary": "It is held."}, {"summary": "It waits."}, False),
        ({"since": ["It was sent."]}, {"since": ["Sent."]}, False),
        ({"since": ["It was sent."]}, {"since": []}, True),
        ({"summary": "It is held."}, {"summary": None}, True),
        ({"reason": "wrong_width"}, {"reason": "too_wide"}, True),
        ({"sql": "select 1"}, {"sql": "select 2"}, True),
    ],
)
def test_wording_may_change_and_codes_and_stored_values_may_not(old, new, is_lost):
    assert bool(values_lost(old, new, "/answer")) == is_lost


def test_a_releases_record_is_never_made_again(tmp_path):
    (tmp_path / "data.json").write_text("as released")

    with pytest.raises(SystemExit, match="is recorded already"):
        record(tmp_path)

    assert [path.read_text() for path in tmp_path.iterdir()] == ["as released"]


@pytest.mark.parametrize("written", [str, lambda path: bytes(path).hex()], ids=["text", "hex"])
def test_a_path_of_the_recording_machine_is_refused(tmp_path, written):
    (tmp_path / "ingest.sql").write_text(f"1\t{written(tmp_path)}")

    with pytest.raises(SystemExit, match="holds a path of this machine"):
        require_no_local_path(tmp_path)
