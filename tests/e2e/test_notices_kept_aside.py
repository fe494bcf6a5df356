"""Kept-aside rows tell nobody, unless the source's owner asks."""

from tests.support.endpoint import Endpoint
from tests.support.notices import CELL, text_of, titles

WHOLE = "id,amount\n1,10\n2,32\n"
SHORT = f"{WHOLE}3,4,{CELL}\n"
TITLE = "orders is short of its file"


async def test_by_default_kept_aside_rows_give_no_card_email_or_webhook(platform, org, mailbox):
    async with Endpoint().subscribed(org) as hook:
        source = await org.source("orders", SHORT)
        await platform.settle()
    assert len(platform.events(source, "rows.kept_aside")) == 1
    assert await titles(org) == mailbox.to(org) == hook.posts == []


async def test_an_owner_who_asks_is_told_once_until_a_whole_load_clears_the_card(platform, org, mailbox):
    source = await org.source("orders", WHOLE)
    await org.patch(f"/sources/{source}", {"notifyKeptAside": True})
    async with Endpoint().subscribed(org) as hook:
        await org.replace(source, SHORT)
        await org.replace(source, f"{SHORT}4,5\n5,6,{CELL}\n")
        await platform.settle()
        await platform.advance(days=2)
        [card] = await org.items("/inbox")
        assert (card["kind"], card["title"]) == ("rows_kept_aside", TITLE)
        assert "2 of the 5 rows" in card["body"] and "Wrong column count: 2 rows" in card["body"]

        await org.replace(source, WHOLE)
        await platform.settle()
        assert await titles(org) == []

        await org.replace(source, SHORT)
        await platform.settle()

    assert await titles(org) == [TITLE]
    assert mailbox.subjects(org) == [TITLE, TITLE]
    assert hook.heard == [
        ("pipeline.failure", TITLE),
        ("pipeline.recovered", "orders holds all the rows of its file again"),
        ("pipeline.failure", TITLE),
    ]
    assert CELL not in str([card, hook.text, *map(text_of, mailbox.to(org))])
