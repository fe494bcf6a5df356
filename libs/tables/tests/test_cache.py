"""A replica's local copies of a bucket's files."""

import asyncio
import os
import secrets
from errno import ENOSPC
from threading import get_ident

import pytest

from lastgood.chassis.errors import DiskFull, Unavailable
from lastgood.chassis.settings import MIB, Settings
from lastgood.tables.files import checksums
from lastgood.tables.files.cache import _release
from lastgood.tables.files.objects import cause_of
from lastgood.tables.files.store import FileLost, Store
from tools.cluster import store_settings


@pytest.fixture
def replica(s3, tmp_path, monkeypatch):
    # A platform that an earlier test started has made every cache forgetful.
    monkeypatch.setattr("lastgood.tables.files.cache._release", _release)
    given = store_settings(s3, secrets.token_hex(4))
    given = {name.removeprefix("LASTGOOD_").lower(): value for name, value in given.items()}

    def make(name, **more):
        return Store(Settings(data_dir=tmp_path / name, **given | more), "ingest")

    return make


async def written(store, key, content):
    """In a task of its own, as a job is."""

    async def write():
        (path := store.root / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return (await store.make_durable([path]))[0]

    return await asyncio.create_task(write())


def cached(store):
    return sorted(path.name for path in store.root.rglob("*") if path.is_file())


def last_used_in_order(store, *keys):
    for second, key in enumerate(keys):
        os.utime(store.root / key, (second, second))


@pytest.mark.parametrize("size", [0, 20 * MIB], ids=["empty", "in parts"])
async def test_what_one_replica_stored_another_reads(replica, size):
    content, reader = os.urandom(size), replica("reader")
    file = await written(replica("writer"), "ingest/rows", content)

    found = await asyncio.gather(*(reader.fetched(file) for _ in range(5)))

    assert [path.read_bytes() == content for [path] in found] == [True] * 5
    assert cached(reader) == ["rows"]


async def test_a_reader_that_gives_up_does_not_take_the_download_from_another(replica):
    reader, file = replica("reader"), await written(replica("writer"), "ingest/rows", b"rows")
    first, second = (asyncio.create_task(reader.fetched(file)) for _ in range(2))
    while not (reader.root / "downloads").exists():
        await asyncio.sleep(0)

    first.cancel()

    assert (await second)[0].read_bytes() == b"rows"


async def test_the_least_lately_used_files_go_first_and_stay_in_the_bucket(replica):
    store = replica("one", cache_mb=2)
    files = [await written(store, f"ingest/{name}", bytes(MIB)) for name in "abcd"]
    last_used_in_order(store, *(file.key for file in files))
    await asyncio.create_task(store.fetched(files[0]))

    await store.cache.trim([])

    assert cached(store) == ["a", "d"]
    assert (await store.fetched(files[1]))[0].stat().st_size == MIB


async def test_filtered_copies_take_none_of_the_caches_room(replica):
    store = replica("one", cache_mb=1)
    file = await written(store, "ingest/rows", b"rows")
    last_used_in_order(store, file.key)
    store.filtered_copies.folder.mkdir(parents=True)
    (store.filtered_copies.folder / "copy").write_bytes(bytes(2 * MIB))

    await store.cache.trim([])

    assert cached(store) == ["copy", "rows"]


async def test_a_file_in_use_stays_however_full_the_cache_is(replica):
    store = replica("one", cache_mb=0)
    keys = [
        "ingest/read",
        "ingest/job_1/written",
        "scratch/ingest/trial",
        "downloads/slow",
        "ingest/job_2/done",
    ]
    files = [await written(store, key, b"rows") for key in keys]
    await store.fetched(files[0])
    last_used_in_order(store, *keys)
    await written(store, "ingest/uploads/arriving", b"rows")

    await store.cache.trim(["job_1"])

    assert cached(store) == ["arriving", "read", "slow", "trial", "written"]


async def test_a_cache_starts_empty_unless_another_process_is_using_it(replica):
    store = replica("one")
    with store.cache.claim():
        await written(store, "ingest/rows", b"rows")
        with store.cache.claim():
            assert cached(store) == ["rows"]

    with store.cache.claim():
        assert cached(store) == []


async def test_a_missing_bucket_is_an_outage_and_a_missing_key_a_lost_file(replica, caplog):
    writer, astray = replica("writer"), replica("astray", store_url="s3://no-such-bucket")
    file = await written(writer, "ingest/rows", b"rows")
    await writer.home.remove([file.key])

    for work in (astray.fetched(file), astray.home.read(file.key), astray.home.remove([file.key])):
        with pytest.raises(Unavailable):
            await work
    with pytest.raises(Unavailable):
        await written(astray, "ingest/new", b"rows")
    with pytest.raises(FileLost):
        await writer.fetched(file)

    assert await writer.fetched_unless_lost(file) is None
    assert "NoSuchBucket" in caplog.text and "ingest/rows is missing" in caplog.text


async def test_a_damaged_copy_is_fetched_again_and_a_damaged_original_is_never_read(replica):
    store, other = replica("one"), replica("other")
    file = await written(store, "ingest/rows", b"rows")
    store.path(file).write_bytes(b"raws!")

    assert (await store.fetched(file))[0].read_bytes() == b"rows"

    await written(other, file.key, b"raws")
    assert not await store.is_whole(file)
    with pytest.raises(FileLost):
        await other.fetched(file)


async def test_a_file_is_read_for_its_checksum_once_until_it_changes(replica, tmp_path, monkeypatch):
    readings, checksum = [], checksums.checksum
    on_disk = Store(Settings(data_dir=tmp_path / "disk"), "ingest")

    def noted(file):
        # Services that other tests started check their own files meanwhile.
        if str(file.name).startswith(str(tmp_path)):
            readings.append(get_ident())
        return checksum(file)

    for writer, reader in ((replica("writer"), replica("reader")), (on_disk, on_disk)):
        file = await written(writer, "ingest/rows", b"rows")
        checksums.forget(reader.path(file))
        readings.clear()
        with monkeypatch.context() as patch:
            patch.setattr(checksums, "checksum", noted)
            await asyncio.gather(*(reader.fetched(file) for _ in range(3)))
            await asyncio.sleep(0.02)
            await reader.fetched(*await reader.borrow([file], reader.root / "run"), file)

        assert len(readings) == 1 and readings != [get_ident()]


@pytest.mark.parametrize("original", [None, b"rots"], ids=["lost", "damaged"])
async def test_a_borrowed_file_is_kept_whole_whatever_befell_its_original_in_the_bucket(replica, original):
    store, other = replica("one"), replica("other")
    file = await written(store, "ingest/rows", b"rows")
    await (written(other, file.key, original) if original else other.home.remove([file.key]))

    [copy] = await store.borrow([file], store.root / "run")
    await store.keep([copy.key])

    assert await store.home.read(copy.key) == b"rows"


async def test_a_reader_waits_for_room_on_the_disk(replica, monkeypatch):
    reader, file = replica("reader"), await written(replica("writer"), "ingest/rows", b"rows")

    def full(_):
        raise OSError(ENOSPC, os.strerror(ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(DiskFull):
        patch.setattr(os, "fsync", full)
        await reader.fetched(file)

    assert cached(reader) == []
    assert (await reader.fetched(file))[0].read_bytes() == b"rows"


async def test_unused_copies_give_way_to_one_that_does_not_fit(replica, monkeypatch):
    reader, writer, fsync = replica("reader"), replica("writer"), os.fsync
    unused, used, new = [
        await written(writer, f"ingest/{name}", b"rows") for name in ("unused", "used", "new")
    ]
    await asyncio.create_task(reader.fetched(unused))
    await reader.fetched(used)

    def full_with_unused(descriptor):
        if reader.path(unused).exists():
            raise OSError(ENOSPC, os.strerror(ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full_with_unused)
    await reader.fetched(new)

    assert [reader.path(each).exists() for each in (unused, used, new)] == [False, True, True]


def test_the_log_has_neither_the_endpoints_password_nor_the_signed_request():
    answer = "<?xml?>\n<Error><Code>SignatureDoesNotMatch</Code>x-amz-security-token:secret</Error>"

    cause = cause_of(OSError(f"GET http://me:secret@127.0.0.1/bucket: 403 Forbidden: {answer}"))

    assert cause == "GET http://127.0.0.1/bucket: 403 Forbidden: SignatureDoesNotMatch"
