"""A destination, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support.browser import button, follow, sign_in, submit


@pytest.mark.exhaustive
async def test_tables_are_delivered_from_their_own_pages(page, server_org, postgres_warehouse):
    there = postgres_warehouse
    there.run("create table taken as select 1 as theirs")
    sales = await server_org.source("sales", "region,amount\nNorth,10\nSouth,20\n")
    kpi = await server_org.kpi("<b>Revenue</b>", "select sum(amount) from sales")
    await server_org.view("taken", "from sales")

    await sign_in(page, server_org, f"/sources/{sales}")
    await follow(page, "Deliver")
    await page.get_by_label("Name").fill("Warehouse")
    await page.get_by_label("URL").fill(f"{there.url}?schema=none")
    await button(page, "Test and connect").click()
    await expect(page.get_by_role("alert")).to_contain_text("no such schema")
    await page.get_by_label("URL").fill(there.url)
    await submit(page, "Test and connect")
    await expect(page.get_by_role("row", name="sales")).to_contain_text("Current")

    await page.goto(f"/kpis/{kpi}")
    await follow(page, "Deliver")
    await submit(page, "Deliver here")
    await expect(page.get_by_role("row", name="<b>Revenue</b>")).to_contain_text("Level")
    assert there.run('select value from "<b>Revenue</b>"') == [(30,)]

    await follow(page, "Add tables")
    await submit(page, "Add", page.get_by_role("row", name="taken"))
    await expect(page.get_by_text("The latest delivery failed")).to_be_visible()
    await follow(page, "Lineage")
    await expect(page.get_by_text("Warehouse isn't getting all that it should.")).to_be_visible()
    await follow(page, "Deliveries")
    await follow(page, "Error log")
    await expect(page.get_by_role("row", name="taken")).to_contain_text("without our mark")
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Download error log").click()
    assert "without our mark" in (await (await download.value).path()).read_text()

    await follow(page, "Tables")
    await submit(page, "Remove", page.get_by_role("row", name="taken"))
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Completed")
    await follow(page, "Connection")
    await page.get_by_label("Error tables").check()
    await submit(page, "Test and save")
    await expect(page.get_by_label("Error tables")).to_be_checked()

    await follow(page, "Sharing and settings")
    await follow(page, "Delete this destination")
    await submit(page, "Delete this destination")
    assert await server_org.items("/destinations") == []
