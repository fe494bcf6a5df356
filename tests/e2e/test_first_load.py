"""The main job, from upload to query."""

ORDERS = (
    "id,day,amount\n" + "".join(f"{n},2026-03-{n:02},{n}.50\n" for n in range(1, 10)) + "10,2026-02-30,1.00\n"
)


async def test_readable_rows_become_a_table_and_the_rest_are_counted(platform, org):
    job = await org.upload("orders", ORDERS)
    await platform.settle()

    assert job["status"] == "completed_with_errors"
    assert job["result"]["byReason"] == {"invalid_date": 1}
    assert await org.rows("select count(*), sum(amount) from orders") == [[9, "49.50"]]
    [event] = platform.events(job["assetId"], "rows.kept_aside")
    assert (event["data"]["rowsInFile"], event["data"]["rowsKeptAside"]) == (10, 1)


async def test_a_table_is_still_there_after_its_process_is_killed(server, server_org):
    await server_org.source("orders", ORDERS)

    server.kill("ingest")
    await server.start()

    assert await server_org.rows("select count(*) from orders") == [[9]]
