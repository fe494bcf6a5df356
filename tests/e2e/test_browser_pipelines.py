"""The pipeline editor, in a real browser."""

import json

import pytest
from playwright.async_api import expect

from tests.support.browser import button, follow, sign_in, submit
from tests.support.editor import MENDING, REFUNDS, editor_of, has_run, ir, proposing
from tests.support.waiting import eventually


@pytest.mark.exhaustive
async def test_rows_that_broke_a_rule_are_fixed_with_ai_and_replayed_into_the_target_once(
    page, server_org, model
):
    source = await server_org.source("orders", "id,region,amount\n1,North,10\n")
    pipeline, _ = await has_run(server_org)
    await server_org.replace(source, REFUNDS.replace(",0\n", ",-40\n"))
    model.script(proposing(ir(MENDING)))
    await sign_in(page, server_org, editor_of(pipeline))

    await submit(page, "Run")
    await expect(page.get_by_role("region", name="Pipeline graph")).to_contain_text("2 rows · 2 failed")
    await expect(button(page, "Stop")).to_have_count(0)
    await follow(page, "Errors")
    failed = page.get_by_role("region", name="Failed rows").locator("tbody tr")
    await expect(failed).to_contain_text(["-20", "-40"])
    await expect(failed).to_contain_text(["positive", "positive"])

    await follow(page, "Fix with AI")
    prompt = await page.get_by_label("Prompt").input_value()
    assert ("-20" in prompt, model.requests) == (True, [])
    await page.get_by_label("Prompt").fill(f"{prompt}\nThese are refunds.")
    await submit(page, "Send")
    assert "These are refunds." in model.text
    await expect(page.get_by_role("insertion")).to_contain_text(MENDING)
    await expect(page.get_by_role("region", name="Dry run")).to_contain_text("2would pass")
    await expect(page.get_by_text("only loosens")).to_have_count(0)
    await submit(page, "Apply")
    await submit(page, "Replay")
    await expect(page.get_by_role("region", name="Replay at v")).to_contain_text("2passed")

    await expect(button(page, "Stop")).to_have_count(0)
    await follow(page, "clean_orders")
    await expect(page.get_by_role("region", name="Rows").locator("tbody tr")).to_have_count(4)
    written = await server_org.rows("select id, amount from clean_orders order by id")
    assert written == [[1, 10], [2, 20], [3, 30], [4, 40]]


async def test_a_pipeline_is_made_on_the_pages_and_a_fault_leads_to_its_line(page, server_org):
    await server_org.source("orders", REFUNDS)
    await sign_in(page, server_org, "/library")
    await follow(page, "New pipeline")
    await page.get_by_label("Name", exact=True).fill("Clean orders")
    await page.get_by_label("Reads").select_option(label="orders")
    await submit(page, "Create")
    text = page.get_by_label("IR", exact=True)

    await text.fill(json.dumps(ir(check="amount >"), indent=2))
    await submit(page, "Save")
    await page.get_by_role("alert").get_by_role("link").click()
    selected = await text.evaluate("text => text.value.slice(text.selectionStart, text.selectionEnd)")
    assert selected == '"check": "amount >"'

    await page.keyboard.type('"check": "amount > 0"')
    await submit(page, "Save")
    await expect(page.get_by_role("article", name="Version 2")).to_contain_text("amount > 0")


@pytest.mark.exhaustive
async def test_a_failure_is_mended_by_restoring_a_version_and_retrying_from_the_card(page, server_org):
    await server_org.source(
        "orders", "id,region,amount\n" + "".join(f"{id},North,{5 - id}\n" for id in range(65))
    )
    pipeline, _ = await has_run(server_org)
    await sign_in(page, server_org, f"{editor_of(pipeline)}/errors")
    await follow(page, "See all")
    await follow(page, "Next page")
    await expect(page.get_by_text("Rows 51 to 60")).to_be_visible()
    await expect(page.get_by_role("link", name="Next page")).to_have_count(0)

    await follow(page, "Schedule")
    async with page.expect_event("load"):
        await page.get_by_label("Run when a table changes").check()
    assert (await server_org.get(f"/pipelines/{pipeline}"))["runOnChange"]

    await server_org.put(f"/pipelines/{pipeline}/ir", {"ir": ir("select region::integer as amount from src")})
    await server_org.post(f"/pipelines/{pipeline}/run", wait=120)
    await eventually(lambda: server_org.items("/inbox"))
    await follow(page, "JSON IR")
    await submit(page, "Restore")
    await expect(page.get_by_role("article", name="Version 3")).to_contain_text("Current")
    assert (await server_org.get(f"/pipelines/{pipeline}"))["ir"] == ir()

    await page.goto("/inbox")
    await submit(page, "Retry")
    await eventually(lambda: _has_no_cards(server_org))


async def _has_no_cards(person):
    return not await person.items("/inbox")
