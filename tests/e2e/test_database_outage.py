"""A cluster's database server goes away, and comes back."""

import asyncio

import pytest

from tests.support.api import form
from tests.support.files import ORDERS, SHORT_ORDERS

pytestmark = pytest.mark.only_in("cluster")


async def is_ready(person):
    return (await person.get("/status"))["ready"]


async def test_without_postgresql_nothing_is_accepted_and_afterwards_nothing_needs_a_restart(
    platform, org, postgres
):
    source = await org.source("orders", SHORT_ORDERS)

    await asyncio.to_thread(postgres.stop)
    try:
        refusal = await org.refused("PUT", f"/sources/{source}/file", **form(ORDERS))
        assert (refusal.status, await is_ready(org)) == (503, False)
    finally:
        await asyncio.to_thread(postgres.start)

    assert (await org.replace(source, ORDERS))["status"] == "completed"
    await platform.settle()
    assert [each["data"]["version"] for each in platform.events(source, "table.published")] == [1, 2]
