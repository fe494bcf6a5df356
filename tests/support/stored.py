"""Looks at an installation's files: a folder in embedded mode, a bucket and its caches in cluster mode."""

from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from obstore.store import LocalStore

from lastgood.assets.schemas import AssetKind
from lastgood.chassis.checks import Inspection
from lastgood.cli.databases import STORED
from lastgood.cli.pruning import prune
from lastgood.tables import versions
from lastgood.tables.files import cache, collector
from lastgood.tables.files.bucket import Bucket
from lastgood.tables.files.objects import s3_store
from lastgood.tables.publishing.compactor import Compactor
from lastgood.tables.publishing.damage import Damage
from lastgood.tables.storage import file_checks

PRUNED = ("ingest", "schema", "view", "run")


def working_folder(server, service):
    """Where the service writes the files of its uploads and attempts."""
    data_dir = Path(server.settings["LASTGOOD_DATA_DIR"])
    root = data_dir / "cache" / service if "LASTGOOD_STORE_URL" in server.settings else data_dir / "files"
    return root / service


def stored_objects(settings):
    """A client of the store, by the keys that manifests use."""
    if settings.store_url:
        return s3_store(settings.store_url, settings)
    return LocalStore(settings.data_dir.resolve() / "files", mkdir=True)


def stored_keys(platform, prefix):
    return {each["path"] for each in stored_objects(platform.settings).list(prefix).collect()}


async def sweep(platform, *services):
    """With every file old enough to go: the collector dates them by the system's clock."""
    with patch.object(collector, "ORPHAN_AGE", timedelta(minutes=-1)):
        for name in services:
            await platform.part(name, collector.Collector).sweep()


async def current_version(platform, table_id):
    async with platform.nodes[AssetKind.of(table_id).service].context.db.read() as db:
        return (await versions.current(db, [table_id]))[table_id]


async def compact(platform, *table_ids):
    """Returns how many files each then has."""
    for table_id in table_ids:
        await platform.part(AssetKind.of(table_id).service, Compactor).step()
    return [len((await current_version(platform, each)).files) for each in table_ids]


async def damage_file(platform, table_id, how="flip", version=None):
    """Flips a bit of, cuts or deletes the table's first file, in the store. Returns what puts it back."""
    async with platform.nodes[AssetKind.of(table_id).service].context.db.read() as db:
        found = (
            await versions.get(db, table_id, version)
            if version
            else (await versions.current(db, [table_id]))[table_id]
        )
    return damage_key(platform, found.files[0].key, how)


def damage_key(platform, key, how="flip"):
    objects = stored_objects(platform.settings)
    whole = bytes(objects.get(key).bytes())
    if how == "delete":
        objects.delete(key)
    else:
        objects.put(key, whole[:-100] if how == "cut" else whole[:40] + bytes([whole[40] ^ 1]) + whole[41:])
    for copy in platform.settings.data_dir.glob(f"cache/*/{key}"):
        copy.unlink()
    return lambda: objects.put(key, whole)


async def check_files(platform):
    """Both background passes, with every table's turn come."""
    for name in ("ingest", "view", "run"):
        async with platform.nodes[name].context.db.transaction() as tx:
            await tx.run(file_checks.update().values(checked_at=None))
        await platform.part(name, Damage).look_over()
        await platform.part(name, Damage).read_through()
    await platform.settle()


def forgetful_caches(monkeypatch):
    """Each request and job then meets a replica that has none of the files, as it may in a cluster."""
    in_bucket, release, upload = set(), cache._release, Bucket._upload

    async def upload_and_note(self, key):
        await upload(self, key)
        in_bucket.add(key)

    def release_and_forget(paths):
        release(paths)
        for path in set(paths) - cache._held.keys():
            if path.as_posix().rpartition("/cache/")[2].partition("/")[2] in in_bucket:
                path.unlink(missing_ok=True)

    monkeypatch.setattr(Bucket, "_upload", upload_and_note)
    monkeypatch.setattr(cache, "_release", release_and_forget)


async def faults(platform):
    nodes = [platform.nodes[each] for each in ("ingest", "view", "run")]
    inspections = [
        (node, Inspection(node.context.name, node.context.db, platform.clock(), timedelta(hours=1)))
        for node in nodes
    ]
    return [found for node, at in inspections for check in node.service.checks for found in await check(at)]


async def is_empty(platform, table):
    for node in platform.nodes.values():
        if node.name in STORED:
            async with node.context.db.read() as db:
                if await db.first(table.select().limit(1)):
                    return False
    return True


async def years_later(platform):
    """Files go first, and their records a retention after that."""
    for _ in range(2):
        await platform.settle()
        platform.clock.ahead += timedelta(days=365)
        await sweep(platform, "ingest", "view", "run")
        for node in map(platform.nodes.get, PRUNED):
            while await prune(node.context, node.service):
                pass
