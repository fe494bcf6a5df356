"""A kill at any point of a load leaves one whole version, and the job finishes after the restart."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from tests.support.files import ORDERS, SHORT_ORDERS
from tests.support.killing import kill_and_restart
from tests.support.stored import working_folder
from tests.support.waiting import eventually


async def whole_version(person, source_id):
    """The version, its rows and its kept-aside rows, once every place that shows them agrees."""
    while True:
        source = await person.get(f"/sources/{source_id}")
        answer = await person.post("/query", {"sql": "select count(*) from orders"})
        kept = await person.items(f"/sources/{source_id}/kept-aside")
        if (await person.get(f"/sources/{source_id}"))["version"] == source["version"]:
            assert (answer["inputs"][0]["version"], answer["rows"]) == (
                source["version"],
                [[source["rowCount"]]],
            )
            assert len(kept) == source["report"]["rowsKeptAside"]
            return source["version"], source["rowCount"], len(kept)


@pytest.mark.exhaustive
async def test_a_load_that_is_killed_again_and_again_publishes_once(
    server, server_org, big_orders, is_exhaustive
):
    source = await server_org.source("orders", SHORT_ORDERS)
    old, new = (1, 9, 2), (2, big_orders.good_rows, big_orders.rows - big_orders.good_rows)
    with big_orders.path.open("rb") as file:
        job = await server_org.replace(source, file, wait=0)
    folder = working_folder(server, "ingest") / "tables" / source / job["id"]

    async def kill_when(reached):
        async def is_time():
            now = await server_org.get(f"/jobs/{job['id']}")
            return now["finishedAt"] or reached(now)

        await eventually(is_time, 200)
        await kill_and_restart(server, "ingest")
        return await whole_version(server_org, source)

    def written():
        return set(folder.glob("*/data/*.parquet"))

    if is_exhaustive:
        assert await kill_when(lambda _: True) in (old, new)
    before = written()
    assert await kill_when(lambda _: written() - before) in (old, new)
    if is_exhaustive:
        before = written()
        assert await kill_when(lambda now: written() - before and now["progress"] > 0.7) in (old, new)
    assert await kill_when(lambda _: False) == new

    loads = await server_org.items(f"/sources/{source}/jobs")
    assert [each["status"] for each in loads] == ["completed_with_errors"] * 2
    assert await server_org.rows("select sum(amount * 100)::bigint from orders") == [
        [big_orders.amount_cents]
    ]


@pytest.mark.exhaustive
async def test_a_kill_during_the_upload_accepts_nothing(server, server_org):
    source = await server_org.source("orders", SHORT_ORDERS)
    uploads, killed = working_folder(server, "ingest") / "uploads", asyncio.Event()
    before = set(uploads.iterdir())

    async def body():
        yield b'--cut\r\nContent-Disposition: form-data; name="file"; filename="orders.csv"\r\n\r\n'
        yield ORDERS.encode()
        await killed.wait()
        yield b"\r\n--cut--\r\n"

    async def status():
        headers = {
            "authorization": f"Bearer {server_org.token}",
            "content-type": "multipart/form-data; boundary=cut",
        }
        with suppress(httpx.TransportError):
            return (
                await server.http.put(f"/api/v1/sources/{source}/file", content=body(), headers=headers)
            ).status_code

    sending = asyncio.create_task(status())
    await eventually(lambda: set(uploads.iterdir()) - before)
    await kill_and_restart(server, "ingest")
    killed.set()

    assert await sending in (None, 503)
    assert await whole_version(server_org, source) == (1, 9, 2)
    assert len(await server_org.items(f"/sources/{source}/jobs")) == 1
