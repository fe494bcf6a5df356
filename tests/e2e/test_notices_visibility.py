"""Nothing names an item that its reader can't open, and nothing quotes a cell."""

import logging

from tests.support.endpoint import Endpoint
from tests.support.notices import CELL, Revenue, text_of, titles, why

HIDDEN = "HIDDENMARKER"


async def test_markers_in_hidden_names_and_cells_reach_no_card_email_webhook_or_log(
    platform, org, mailbox, caplog
):
    caplog.set_level(logging.INFO)
    owner = await org.person("Owner")
    revenue = await Revenue.of(platform, owner)
    await revenue.kpi_of(owner)
    await org.dashboard(f"{HIDDEN} board", await org.kpi(f"{HIDDEN} kpi", "select count(*) from revenue"))
    async with Endpoint().subscribed(org) as hook:
        await revenue.fail()
        await platform.advance(days=1)
        await owner.replace(revenue.source, f"id,renamed\n1,{CELL}\n")
        await platform.settle()

    cards, emails = await owner.items("/inbox"), [text_of(each) for each in mailbox.to(owner)]
    assert [([each["name"] for each in card["affected"]], card["hiddenCount"]) for card in cards] == [
        (["revenue", "total"], 2),
        (["total"], 2),
    ]
    assert len(emails) == 3 and all("2 items that you can't open" in each for each in emails)
    assert [message["data"]["body"].rpartition(": ")[2] for message in hook.messages] == [
        "3 items.",
        "4 items.",
    ]
    assert HIDDEN not in str([cards, emails, hook.text, caplog.text])
    assert "total" not in hook.text

    for_admin = str([await org.items("/inbox"), [text_of(each) for each in mailbox.to(org)]])
    assert HIDDEN in for_admin
    assert CELL not in str([cards, emails, hook.text, caplog.text, for_admin, await org.items("/deliveries")])


async def test_a_card_follows_its_readers_rights_each_time_it_is_shown(platform, org):
    owner = await org.person("Owner")
    revenue = await Revenue.of(platform, owner)
    kpi = await org.kpi("total", "select count(*) from revenue")
    await revenue.fail()

    async def seen():
        [card] = await owner.items("/inbox")
        return [each["name"] for each in card["affected"]], card["hiddenCount"]

    assert await seen() == ([], 1)
    await org.grant(kpi, owner)
    await org.patch(f"/kpis/{kpi}", {"name": "orders counted"})
    assert await seen() == (["orders counted"], 0)
    await org.revoke(kpi, owner)
    assert await seen() == ([], 1)
    await org.delete(f"/kpis/{kpi}")
    await platform.settle()
    assert await seen() == ([], 0)


async def test_a_kpis_owner_who_cannot_open_the_failed_view_is_told_without_its_name(platform, org, mailbox):
    analyst = await org.person("Analyst")
    revenue = await Revenue.of(platform, org, HIDDEN)
    await org.grant(await org.view("shared", f"select * from {HIDDEN}"), analyst)
    kpi = await analyst.kpi("total", "select sum(amount) from shared")
    await revenue.fail()

    [card], [email] = await analyst.items("/inbox"), mailbox.to(analyst)
    assert card["title"] == email["subject"] == "A view that you can't open could not be rebuilt"
    assert (card["path"], card["canRetry"]) == (f"/kpis/{kpi}", False)
    assert HIDDEN not in f"{card} {text_of(email)}" and "because" not in card["body"]
    assert (await analyst.refused("POST", f"/inbox/{card['id']}/retry")).status == 403

    await analyst.delete(f"/kpis/{kpi}")
    await platform.advance(days=1)
    assert await titles(analyst) == []
    assert len(mailbox.to(analyst)) == 1
    assert (await why(org, analyst))["since"][1].startswith("The reminder wasn't sent.")


async def test_a_viewer_cannot_retry(platform, org):
    owner = await org.person("Owner")
    await (await Revenue.of(platform, owner)).fail()
    await org.patch(f"/users/{owner.id}", {"role": "viewer"})
    [card] = await owner.items("/inbox")
    assert (await owner.refused("POST", f"/inbox/{card['id']}/retry")).code == "read_only"


async def test_a_monitors_card_loses_its_value_when_the_access_behind_it_is_narrowed(platform, org):
    orders, mia = await org.source("orders", "id,amount\n1,7000\n2,654\n"), await org.person("Mia")
    await org.grant(orders, mia)
    kpi = await mia.kpi("Revenue", "select sum(amount) from orders")
    await mia.post("/monitors", {"name": "High", "kpiId": kpi, "above": 10})
    await platform.settle()
    assert "7654" in (await mia.items("/inbox"))[0]["body"]

    await org.grant(orders, mia, row_filter="id = 2")

    assert "7654" not in (await mia.items("/inbox"))[0]["body"]
