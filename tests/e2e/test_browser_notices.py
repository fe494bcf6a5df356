"""The Inbox, the admin's notices and webhook settings, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support.browser import button, follow, sign_in, submit
from tests.support.endpoint import Endpoint
from tests.support.waiting import eventually

NAME = "<b>orders</b>"


async def test_a_card_is_retried_until_it_takes_itself_down(page, server_org):
    owner = await server_org.person("Owner")
    source = await server_org.source("orders", "id\n1\n")
    await server_org.grant(source, owner)
    view = await owner.view("revenue", "select id from orders")
    await server_org.revoke(source, owner)
    await owner.post(f"/views/{view}/rebuild", wait=120)
    await eventually(lambda: owner.items("/inbox"))

    await sign_in(page, owner, "/inbox")
    await expect(page.get_by_role("article")).to_contain_text("revenue could not be rebuilt")
    await button(page, "Retry").click()
    await expect(page.get_by_role("article").get_by_role("alert")).to_be_visible()
    await server_org.grant(source, owner)
    await submit(page, "Retry")
    await page.wait_for_url(f"/views/{view}")

    async def cleared():
        return not await owner.items("/inbox")

    await eventually(cleared)
    await follow(page, "Inbox")
    await expect(page.get_by_text("Nothing in your Inbox")).to_be_visible()


@pytest.mark.exhaustive
async def test_an_admin_opens_and_dismisses_a_card_and_asks_why_someone_was_not_told(
    page, server_org, mailbox
):
    await server_org.person("Ada")
    source = await server_org.source(NAME, "id,<i>amount</i>\n1,2\n")
    await server_org.replace(source, "id\n1\n")
    await eventually(lambda: server_org.items("/deliveries", status="delivered"))

    await sign_in(page, server_org, "/inbox")
    card = page.get_by_role("article")
    await expect(card).to_contain_text(f"The columns of {NAME} changed")
    await expect(card).to_contain_text("<i>amount</i>")
    await expect(card.get_by_role("link", name="Open")).to_have_attribute("href", f"/sources/{source}")
    await submit(page, "Dismiss")
    await expect(page.get_by_text("Nothing in your Inbox")).to_be_visible()

    await follow(page, "All notices")
    await follow(page, f"The columns of {NAME} changed")
    await expect(page.get_by_role("row", name="owns the source")).to_contain_text("They dismissed the card")
    await page.get_by_label("Person").select_option(label="Ada")
    await submit(page, "Explain")
    await expect(page.get_by_role("row", name="didn't include Ada")).to_contain_text("Not told")
    await submit(page, "Resend")
    await expect(page.get_by_role("status")).to_contain_text("Delivered.")
    assert len(mailbox.to(server_org)) == 2

    await page.goto("/deliveries")
    await expect(page.get_by_role("row", name="Notice for")).to_contain_text("2 attempts")
    async with page.expect_event("load"):
        await page.get_by_label("Status").select_option("failed")
    await expect(page.get_by_text("No emails or webhooks have this status.")).to_be_visible()


@pytest.mark.exhaustive
async def test_an_admin_adds_tests_rotates_edits_and_deletes_a_webhook(page, server_org):
    await sign_in(page, server_org, "/settings")
    await follow(page, "Webhooks")
    async with Endpoint().listening() as endpoint:
        await page.get_by_label("Address").fill(endpoint.url.replace("//", "//me:pw@"))
        await button(page, "Add webhook").click()
        await expect(page.get_by_role("alert")).to_contain_text("user name or password")
        await page.get_by_label("Address").fill(endpoint.url)
        await submit(page, "Add webhook")
        first = await page.locator(".secret").inner_text()

        endpoint.status = 500
        await submit(page, "Send a test")
        await expect(page.get_by_role("status")).to_contain_text("Not delivered. It answered 500")
        await expect(page.locator(".secret")).to_have_count(0)
        await submit(page, "Rotate secret")
        second = await page.locator(".secret").inner_text()
        endpoint.status = 200
        await submit(page, "Resend")
        await expect(page.get_by_role("row", name="Test")).to_contain_text("Delivered")
    assert first != second
    assert endpoint.posts[0].verified(first) == endpoint.posts[1].verified(second)

    await page.get_by_label("Each recovery").uncheck()
    await page.get_by_label("Format").select_option("slack")
    await submit(page, "Save")
    await submit(page, "Switch off")
    [webhook] = await server_org.items("/webhooks")
    assert (webhook["events"], webhook["format"], webhook["enabled"]) == (
        ["pipeline.failure"],
        "slack",
        False,
    )
    await submit(page, "Delete")
    await expect(page.get_by_text("No webhooks.")).to_be_visible()
