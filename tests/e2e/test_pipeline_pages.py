"""The pages of pipelines, as a browser without scripts uses them."""

import html
import json

from tests.support.editor import MENDING, REFUNDS, editor_of, has_run, ir, proposing
from tests.support.model import BAD_KEY
from tests.support.visitor import signed_in

HTML = "</textarea><marquee onstart=x>"
TABS = "Visual JSON IR SQL Preview Lineage Schedule Runs Errors"


async def test_every_link_of_the_editor_works_and_shows_each_person_only_their_rows(platform, org):
    source = await org.source("orders", REFUNDS + f"5,{HTML},-1\n6,North\n")
    pipeline, run = await has_run(org, name=HTML)
    ada, editor = await org.person("Ada"), editor_of(pipeline)
    await org.grant(source, ada, row_filter="region = 'North'")
    await org.grant(pipeline, ada)
    await platform.settle()

    whole, filtered = [await (await signed_in(platform, person)).crawl() for person in (org, ada)]

    for pages in (whole, filtered):
        assert {path: page.status for path, page in pages.items() if page.status != 200} == {}
        assert not any(page.all("marquee") for page in pages.values())
        assert pages[f"/pipelines/{pipeline}"].path == editor and TABS in pages[editor].text
        assert "3 failed rows" in pages[f"{editor}/errors"].text
    assert "v validate Completed with errors positive: 3 5 2 3" in whole[f"{editor}/runs"].text
    assert "amount > 0" in whole[f"{editor}/sql"].text
    assert "positive amount > 0 2 South -20" in whole[f"{editor}/errors"].text
    assert "South" in whole[f"/pipeline-runs/{run}/dlq.csv?node=v"].html
    assert "6,North" in whole[f"{editor}/errors?node=src"].text
    assert not [path for path, page in filtered.items() if "South" in page.html]


async def test_a_refused_ir_comes_back_as_typed_with_the_place_of_its_fault(platform, org):
    await org.source("orders", REFUNDS)
    pipeline = (await org.post("/pipelines", {"name": "Clean orders", "ir": ir()}))["id"]
    visitor, tab = await signed_in(platform, org), f"{editor_of(pipeline)}/ir"
    mended = json.dumps(ir(MENDING))

    for text, place in [
        (f'{{\n "kind": {HTML}', "Line 2, column 10"),
        (json.dumps(ir(check="amount >"), indent=2), "v Line 23"),
    ]:
        page = await visitor.submit(tab, text=text, base=1)
        assert (page.status, place in page.text, text in html.unescape(page.html)) == (422, True, True)
        assert not page.all("marquee")
    assert "No faults" in (await visitor.submit(tab, text=mended, base=1, only_check="true")).text
    assert (await org.get(f"/pipelines/{pipeline}"))["irVersion"] == 1

    await org.put(f"/pipelines/{pipeline}/ir", {"ir": ir(check="amount > 5")})
    late = await visitor.submit(tab, text=mended, base=1)
    assert (late.status, mended in html.unescape(late.html)) == (409, True)
    assert "saved version 2. Save again to replace it." in late.text
    assert "Saved as version 3" in (await visitor.submit(tab, text=mended, base=2)).text

    await org.delete(f"/pipelines/{pipeline}")
    assert mended in html.unescape((await visitor.submit(tab, text=mended, base=3)).html)


async def test_a_proposal_that_only_loosens_says_so_and_a_failed_one_keeps_the_prompt(platform, org, model):
    await org.source("orders", REFUNDS)
    pipeline, _ = await has_run(org)
    visitor, tab = await signed_in(platform, org), f"{editor_of(pipeline)}/errors"
    model.script(BAD_KEY, proposing(ir(check="amount > -100")))

    refused = await visitor.submit(tab, node="v", prompt="Typed with care")
    loose = await visitor.submit(tab, node="v", prompt="Typed with care")

    assert (refused.status, "Typed with care" in refused.text, "Apply" in refused.text) == (409, True, False)
    assert "This only loosens or removes a rule" in loose.text
    assert (await org.get(f"/pipelines/{pipeline}"))["irVersion"] == 1


async def test_a_failing_pipeline_needs_attention_and_says_why_it_has_no_rows(platform, org):
    await org.source("orders", REFUNDS)
    pipeline, run = await has_run(org, ir(quarantine=None))
    await platform.settle()
    visitor = await signed_in(platform, org)
    errors = await org.get(f"/pipelines/{pipeline}/errors")

    pages = await visitor.crawl()

    assert {path: page.status for path, page in pages.items() if page.status != 200} == {}
    assert "Failing pipelines Clean orders" in pages["/"].text
    tab = pages[f"/pipelines/{pipeline}/errors"]
    assert all(each in tab.text for each in (run, errors["message"], errors["residual"], "No replay"))
    assert "had no errors" not in tab.text

    await org.put(f"/pipelines/{pipeline}/ir", {"ir": ir(check="true")})
    await org.post(f"/pipelines/{pipeline}/run", wait=60)
    tab = await visitor.open(f"/pipelines/{pipeline}/errors")
    assert "had no errors" in tab.text and "inspector bad" not in tab.html
