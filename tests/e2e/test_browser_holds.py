"""Holds in a real browser: of a file in cents, as in the demo, and of an edit of a view."""

import re
from datetime import date

import pytest
from playwright.async_api import expect

from lastgood.cli.demo import data
from tests.support.browser import choose_file, follow, sign_in, submit
from tests.support.holds import EUROS
from tests.support.waiting import eventually

TODAY = date(2026, 10, 22)


async def test_a_file_in_cents_is_discarded_and_mending_makes_the_dashboard_current(page, server_org):
    orders = await server_org.source("orders", data.orders(TODAY, 4))
    for months_ago in (3, 2, 1):
        await server_org.replace(orders, data.orders(TODAY, months_ago))
    view = await server_org.view("monthly_revenue", data.VIEWS["monthly_revenue"])
    revenue, units = [await server_org.kpi(*kpi) for kpi in data.SALES_KPIS.items()]
    board = await server_org.dashboard("Sales", revenue, units, view)
    before = (await server_org.get(f"/kpis/{revenue}"))["value"]
    heading = page.get_by_role("heading", level=1)

    async def dashboard_says(state):
        await page.goto(f"/dashboards/{board}")
        return (await heading.inner_text()).split() == ["Sales", state]

    await sign_in(page, server_org, f"/sources/{orders}/file")
    await choose_file(page, "orders-export.csv", data.orders_in_cents(TODAY))
    await submit(page, "Replace file")

    await expect(heading).to_have_text(re.compile(r"amount is about 100 times the usual\s+Held"))
    await expect(
        page.get_by_role("img", name=re.compile("Median amount.*In question: This load"))
    ).to_be_visible()
    await page.get_by_text("The figures").click()
    await expect(page.get_by_role("table", name="Median amount").get_by_role("row")).to_have_count(5)
    await expect(page.get_by_role("article", name="Revenue")).to_contain_text(
        re.compile(r"No limit\s+Everyone sees\s*1,\d{3},\d{3}\.\d\d\s+→\s+If released\s*1\d\d,\d{3},\d{3}")
    )
    await expect(page.get_by_role("region", name="Rows in question").locator("td.marked")).to_have_count(20)
    await expect(page.get_by_role("region", name="Changed rows").locator("td.changed")).to_have_count(10)
    await expect(page.get_by_role("region", name="Decision")).to_contain_text(
        "the same pattern isn't held again"
    )
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.set_viewport_size({"width": 1280, "height": 800})
    await follow(page, "exempt amount")
    await expect(page.get_by_label("Exempt a column")).to_be_in_viewport()
    await page.go_back()
    await expect(page.get_by_role("region", name="Rows in question")).to_be_visible()
    await follow(page, "Needs attention")
    await follow(page, "Review")
    await page.get_by_label("Note for the record").fill("The export was in cents.")
    await submit(page, "Discard")

    decision = page.get_by_role("region", name="Decision")
    await expect(decision).to_contain_text("Discarded by")
    await expect(decision).to_contain_text("The export was in cents.")
    assert (await server_org.get(f"/kpis/{revenue}"))["value"] == before
    await eventually(lambda: dashboard_says("Short"))

    await page.goto(f"/sources/{orders}")
    await follow(page, "Mend rows")
    rows = page.locator(".mending")
    await rows.first.get_by_role("textbox").fill("still,wrong")
    await expect(rows.first).to_contain_text("Still unreadable")
    await page.reload()
    await submit(page, "Discard draft")
    for index, (wrong, right) in enumerate([("-02-30", "-02-28"), ("O$", "0"), (r",(\d\d)$", r".\1")]):
        field = rows.nth(index).get_by_role("textbox")
        await field.fill(re.sub(wrong, right, await field.input_value()))
        await expect(rows.nth(index)).to_contain_text("Will load")
    await submit(page, "Replay edited rows")

    await expect(heading).to_have_text("orders Complete")
    await eventually(lambda: dashboard_says("Current"))
    assert await server_org.rows("select count(*) from orders") == [[1500]]
    assert await server_org.rows("select count(*) from monthly_revenue") == [[12]]


async def test_an_edit_of_a_view_under_a_guarded_kpi_is_reviewed_and_discarded(page, server_org):
    earlier, edited = "select id, amount\nfrom orders", "select id, amount * 100 as amount\nfrom orders"
    await server_org.source("orders", EUROS)
    view = await server_org.view("sales", earlier)
    revenue = await server_org.kpi("Revenue", "select sum(amount) from sales", maxChangePercent=20)
    heading, changes = (
        page.get_by_role("heading", level=1),
        page.get_by_role("table", name="Changes to the SQL"),
    )

    await sign_in(page, server_org, f"/views/{view}/sql")
    await page.get_by_label("SQL").fill(edited)
    await submit(page, "Save and build")

    await expect(heading).to_have_text(re.compile(r"Revenue would go from 1,200 to 120,000\s+Held"))
    await expect(changes.locator("del")).to_have_text(["select id, amount"])
    await expect(changes.locator("ins")).to_have_text(["select id, amount * 100 as amount"])
    await expect(page.get_by_role("region", name="Changed rows").locator("td.changed")).to_have_count(2)
    await expect(page.get_by_role("region", name="Decision")).to_contain_text("brings the earlier SQL back")
    other_tab = await page.context.new_page()
    await other_tab.goto(f"/views/{view}")
    await follow(other_tab, "Review")

    await submit(page, "Discard")
    await submit(other_tab, "Release")

    await expect(other_tab.get_by_role("status")).to_contain_text("has already discarded this")
    for tab in (page, other_tab):
        await expect(tab.get_by_role("region", name="Decision")).to_contain_text("Discarded by")
    assert (await server_org.get(f"/kpis/{revenue}"))["value"] == 1200
    await follow(page, "See the table now")
    await follow(page, "SQL")
    await expect(page.get_by_label("SQL")).to_have_value(earlier)
    await follow(page, "Guard")
    await page.get_by_text("The edited SQL").click()
    await expect(page.get_by_role("table", name="Holds").locator("pre")).to_have_text(edited)


@pytest.mark.exhaustive
async def test_one_click_brings_back_a_row_that_was_taken_for_a_total(page, server_org):
    source = await server_org.source(
        "firms", "firm,sales\nShell,5\nBP,3\nTotal,7\nAll figures are rounded.,\n"
    )
    await sign_in(page, server_org, f"/sources/{source}/mend")
    await page.locator("#line-5").get_by_label("Data: bring it back").check()
    await expect(page.locator("#line-5")).to_contain_text("Will load")

    await page.goto(f"/sources/{source}/quality")
    await page.get_by_role("row", name="Total,7").get_by_role("button", name="Bring it back").click()

    await expect(page.get_by_text("Total,7")).to_have_count(0)
    await eventually(lambda: server_org.rows("select * from firms where firm = 'Total'"))
    assert await server_org.rows("select count(*), sum(sales) from firms") == [[3, 15]]
