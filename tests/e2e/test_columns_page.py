"""A source's Columns tab."""

import html
import re

import httpx

from tests.support.api import PASSWORD


async def page(platform, person, path):
    """Returns the page's HTML, and the text of its main part."""
    async with httpx.AsyncClient(transport=platform.http._transport, base_url="http://web-svc") as browser:
        csrf = re.search(r'name="csrf" value="(\w+)"', (await browser.get("/login")).text)[1]
        await browser.post("/login", data={"csrf": csrf, "email": person.email, "password": PASSWORD})
        answer = await browser.get(path)
    assert answer.status_code == 200
    main = answer.text[answer.text.index("<main") :]
    return answer.text, " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


async def test_it_shows_the_present_columns_and_each_change_with_its_impact(platform, org):
    source = await org.source("orders", "id,day,amount\n1,2026-03-01,5.50\n")
    shared = await org.view("daily", "select day, amount from orders")
    await org.view("marker_7f3a", "select id from orders")
    ada = await org.person("Ada", "viewer")
    await org.grant(source, ada)
    await org.grant(shared, ada)
    await org.replace(source, "id,day,<b>net</b>\n1,soon,5.50\n")
    await platform.settle()

    markup, text = await page(platform, ada, f"/sources/{source}/columns")

    assert "Version 2 Breaking" in text
    assert "Removed amount Possibly renamed to <b>net</b> (a guess) Retyped day date → text" in text
    assert "daily View amount day Traced through SQL 1 item that you can't open may also be affected." in text
    assert "Present columns id integer day text <b>net</b> decimal" in text
    assert "<b>" not in markup and "marker_7f3a" not in markup


async def test_a_source_that_never_changed_says_so(platform, org):
    source = await org.source("orders", "id,name\n1,Ada\n")
    await platform.settle()

    _, text = await page(platform, org, f"/sources/{source}/columns")

    assert "No column has changed" in text


async def test_with_the_schema_service_down_only_the_history_is_missing(platform, org):
    source = await org.source("orders", "id,name\n1,Ada\n")

    async with platform.down("schema"):
        _, text = await page(platform, org, f"/sources/{source}/columns")

    assert "The column history can't be shown." in text
    assert "No column has changed" not in text
    assert "Present columns id integer name text" in text
