"""A sign-off keeps what was reported for good, and shows each reader only what they may see today."""

import csv

import pytest

from lastgood.chassis.errors import Problem, Unavailable
from lastgood.tables import retention as old_versions
from lastgood.tables.sql.engine import Engine
from lastgood.view.sign_offs import signing
from tests.support.backups import back_up, on, restore_into, settings_of, started
from tests.support.notices import text_of
from tests.support.pipelines import ORDERS, Pipeline, source, target, usual
from tests.support.stored import faults, years_later

OCTOBER = "day,region,amount\n2026-10-01,North,500\n2026-10-31,South,700\n"
NOVEMBER = OCTOBER + "2026-11-02,North,50\n"
RESTATED = NOVEMBER.replace("500", "510")
TOTAL = "select sum(amount) from orders"


async def sign(person, asset, name="October", **more):
    return (await person.post("/sign-offs", {"assetId": asset, "name": name, **more}))["id"]


async def total(person, sql=TOTAL, **when):
    return (await person.post("/query", {"sql": sql, **when}))["rows"][0][0]


async def refusal(person, sql=TOTAL, **when):
    return (await person.refused("POST", "/query", {"sql": sql, **when})).code


async def load(platform, person, table, content):
    job = await person.replace(table, content)
    if job["status"] == "held":
        await person.post(f"/jobs/{job['id']}/release", wait=60)
    await platform.settle()


async def board(org):
    orders = await org.source("orders", OCTOBER)
    view = await org.view("regions", "select region, sum(amount) as amount from orders group by 1 order by 1")
    kpi = await org.kpi("Revenue", "select sum(amount) from regions")
    return orders, view, kpi, await org.dashboard("Board", kpi, view)


@pytest.mark.both_modes
async def test_the_old_figure_stays_beside_the_new_and_the_signer_is_told_of_each_change(
    platform, org, mailbox
):
    orders, view, kpi, dashboard = await board(org)
    signed = await sign(org, dashboard, "=October", note="As in the pack")

    async def told():
        return [card["path"] for card in await org.items("/inbox") if card["kind"] == "sign_off_changed"]

    await load(platform, org, orders, NOVEMBER)
    assert await told() == []
    await load(platform, org, orders, RESTATED)
    await load(platform, org, orders, RESTATED.replace("700", "701"))
    await load(platform, org, orders, RESTATED.replace("700", "701") + "2026-11-03,North,0\n")
    assert await told() == [f"/sign-offs/{signed}"] * 2
    email, _ = [text_of(each) for each in mailbox.to(org) if "signed off" in each["subject"]]
    assert f"/sign-offs/{signed}" in email
    assert "North" not in email

    await org.patch(f"/sources/{orders}", {"name": "sales"})
    await org.patch(f"/dashboards/{dashboard}", {"items": []})
    revenue, regions = (await org.get(f"/sign-offs/{signed}"))["items"]
    assert (revenue["value"], revenue["valueNow"], revenue["differs"]) == (1200, 1261, True)
    assert (revenue["sql"], revenue["trust"]["state"]) == ("select sum(amount) from regions", "current")
    assert [(each["name"], each["version"]) for each in revenue["inputs"]] == [("regions", 1), ("orders", 1)]
    assert regions["table"]["rows"] == [["North", 500], ["South", 700]]
    assert regions["tableNow"]["rows"] == [["North", 560], ["South", 701]]
    answer = await org.post("/query", {"sql": regions["sql"], "signOffId": signed})
    assert (answer["rows"], answer["signOffId"]) == (regions["table"]["rows"], signed)
    assert [each["code"] for each in answer["trust"]["causes"]] == ["old_version"]
    line = next(csv.DictReader((await org.send("GET", f"/sign-offs/{signed}/download")).text.splitlines()))
    assert (line["sign_off"], line["value"], line["value_now"]) == ("'=October", "1200", "1261")

    paths = [f"/sources/{orders}", f"/views/{view}", f"/kpis/{kpi}", f"/dashboards/{dashboard}"]
    assert [(await org.refused("DELETE", each)).code for each in paths] == ["signed_off"] * 4
    assert [each["id"] for each in await org.items("/sign-offs", keeps=orders)] == [signed]
    assert (await org.refused("POST", f"/sign-offs/{signed}/withdraw", {"note": " "})).status == 422
    withdrawn = await org.post(f"/sign-offs/{signed}/withdraw", {"note": "To erase it"})
    assert (withdrawn["items"], withdrawn["withdrawn"]["note"]) == ([], "To erase it")
    assert await refusal(org, signOffId=signed) == "sign_off_withdrawn"
    for each in paths:
        await org.delete(each)


@pytest.mark.parametrize("chosen_by", ["loading", pytest.param("closing", marks=pytest.mark.exhaustive)])
async def test_a_late_row_is_judged_by_the_date_column_that_was_chosen(platform, org, chosen_by):
    header = "ordered,booked,amount\n"
    orders = await org.source("orders", header + "2026-10-20,2026-10-31,5\n")
    by_periods = {"mode": "periods", "dateColumn": "booked", "period": "day"}
    await org.put(f"/sources/{orders}/loading", by_periods if chosen_by == "loading" else {"mode": "append"})
    if chosen_by == "closing":
        await org.post(f"/sources/{orders}/closings", {"dateColumn": "booked", "through": "2026-09-30"})
    signed = await sign(org, await org.kpi("Revenue", TOTAL))

    for row, is_changed in (("2026-10-19,2026-11-01,6\n", False), ("2026-11-02,2026-10-30,7\n", True)):
        await load(platform, org, orders, header + row)
        assert bool((await org.get(f"/sign-offs/{signed}"))["periodChangedAt"]) is is_changed
    assert (await total(org), await total(org, signOffId=signed)) == (18, 5)


async def test_a_reader_sees_what_both_they_and_the_signer_may(platform, org):
    _, view, _, dashboard = await board(org)
    sam, rita, gus = [await org.person(name) for name in ("Sam", "Rita", "Gus")]
    for person in (sam, rita, gus):
        await org.grant(dashboard, person)
    await org.grant(view, sam, row_filter="region = 'North'", showFilteredRows=True)
    await org.grant(view, rita, row_filter="amount > 600", showFilteredRows=True)
    whole, north = await sign(org, dashboard), await sign(sam, dashboard)

    async def rows(person, signed):
        return (await person.get(f"/sign-offs/{signed}"))["items"][1]["table"]["rows"]

    assert await rows(org, north) == await rows(sam, whole) == [["North", 500]]
    assert (await rows(rita, whole), await rows(rita, north)) == ([["South", 700]], [])
    assert await total(rita, "select sum(amount) from regions", signOffId=whole) == 700
    seen = (await gus.get(f"/sign-offs/{whole}"))["items"][0]
    assert (seen["value"], seen["sql"], seen["inputs"], seen["hiddenInputs"]) == (1200, None, [], 2)
    assert await refusal(gus, signOffId=whole) == "table_not_found"
    assert (await gus.refused("GET", f"/sign-offs/{whole}/download", viewId=view)).status == 404
    assert (await gus.refused("POST", f"/sign-offs/{whole}/withdraw", {"note": "No"})).status == 403

    await org.patch(f"/dashboards/{dashboard}", {"items": [view]})
    await org.delete(f"/users/{sam.id}")
    seen = await gus.get(f"/sign-offs/{north}")
    assert ([each["id"] for each in seen["items"]], seen["hiddenItems"], seen["signedByName"]) == (
        [view],
        1,
        "Sam",
    )
    await org.revoke(dashboard, gus)
    assert (await gus.refused("GET", f"/sign-offs/{whole}")).status == 404
    assert await gus.items("/sign-offs") == []


async def test_a_query_of_the_past_reads_what_was_current_then_or_says_why_not(platform, org):
    before = platform.clock().isoformat()
    orders = await org.source("orders", "amount\n1\n")
    first = platform.clock().isoformat()
    signed = await sign(org, await org.kpi("Revenue", TOTAL))
    await load(platform, org, orders, OCTOBER)
    second = platform.clock().isoformat()
    await org.post(f"/sources/{orders}/rollback", {"version": 1}, wait=60)
    await org.source("other", OCTOBER)

    assert [await total(org, asOf=each) for each in (first, second, platform.clock().isoformat())] == [
        1,
        1200,
        1,
    ]
    for when, code in [
        ({"asOf": before}, "no_data"),
        ({"asOf": "0001-01-01T00:00:00+14:00"}, "no_data"),
        ({"asOf": "9999-12-31T23:59:59-12:00"}, "time_in_future"),
        ({"asOf": first[:19]}, "invalid_request"),
        ({"asOf": first, "signOffId": signed}, "invalid_request"),
        ({"signOffId": ""}, "not_found"),
        ({"signOffId": signed, "sql": "from other"}, "not_in_sign_off"),
    ]:
        assert await refusal(org, **when) == code, when
    await load(platform, org, orders, OCTOBER)
    rita = await org.person("Rita")
    await org.grant(orders, rita, row_filter="region = 'North'")
    assert (await total(rita, asOf=second), await refusal(rita, asOf=first)) == (500, "filter_column_missing")


async def test_signing_is_of_the_versions_that_were_read_even_if_they_differ(platform, org):
    orders = await org.source("orders", OCTOBER)
    kpi, failing = (
        await org.kpi("Revenue", TOTAL),
        await org.kpi("Regions", "select count(region) from orders"),
    )
    dashboard = await org.dashboard("Board", kpi, failing)
    await load(platform, org, orders, "day,amount\n2026-10-01,1\n")

    late = {"assetId": kpi, "name": "October", "versions": {kpi: 1}}
    assert (await org.refused("POST", "/sign-offs", late)).code == "changed_since_read"
    signed = await sign(org, dashboard)
    assert await refusal(org, signOffId=signed) == "sign_off_mixed"
    items = (await org.get(f"/sign-offs/{signed}"))["items"]
    assert [(each["value"], each["trust"]["state"]) for each in items] == [(1, "current"), (2, "stale")]


@pytest.mark.exhaustive
async def test_it_outlives_the_collector_pruning_and_a_restore(
    new_platform, installation, tmp_path, monkeypatch
):
    monkeypatch.setattr(old_versions, "KEPT_OF_EACH_HISTORY", 1)
    async with new_platform() as platform:
        org = platform.first_admin
        orders = await org.source("orders", ORDERS)
        pipeline = await Pipeline.of(org, *usual())
        await pipeline.run()
        written = await org.get(f"/targets/{await pipeline.target_id()}")
        await org.view("copy", f"from {written['name']}")
        kpi = await org.kpi("Rows", "select count(*) from copy")
        signed, times = await sign(org, kpi), [platform.clock().isoformat()]
        queries = [f"from {each} order by all" for each in ("orders", written["name"], "copy")]
        reported = [await org.rows(each) for each in queries]
        for more in (1, 2, 3):
            await load(platform, org, orders, ORDERS + f"9{more},North,{more}\n")
            await pipeline.run()
            times.append(platform.clock().isoformat())
        await org.delete(f"/pipelines/{pipeline.id}")
        await years_later(platform)
        assert (await org.refused("DELETE", f"/targets/{written['id']}")).code == "signed_off"
        assert await back_up(platform.settings, tmp_path / "backup") == 0
        settings = settings_of(installation(secret_key=platform.settings.secret_key.get_secret_value()))
        ahead = platform.clock.ahead

    assert await restore_into(settings, tmp_path / "backup") == 0
    async with started(settings, ahead=ahead) as restored:
        org = on(restored, org)
        await years_later(restored)
        for when in ({"signOffId": signed}, {"asOf": times[0]}):
            assert [(await org.post("/query", {"sql": each, **when}))["rows"] for each in queries] == reported
        assert [await refusal(org, asOf=each) for each in times[1:3]] == ["version_expired"] * 2
        assert (await org.get(f"/sign-offs/{signed}"))["items"][0]["value"] == len(reported[2])
        oldest = (await org.items(f"/sources/{orders}/versions"))[-1]
        assert (oldest["version"], oldest["hasExpired"], oldest["expiresAt"]) == (1, False, None)
        now = (await org.get(f"/kpis/{kpi}"))["version"]
        explained = await org.get(f"/kpis/{kpi}/explanation", **{"from": 1, "to": now})
        assert explained["before"] == len(reported[2])
        await restored.settle()
        assert await faults(restored) == []

        await org.post(f"/sign-offs/{signed}/withdraw", {"note": "To erase it"})
        await years_later(restored)
        assert await refusal(org, asOf=times[0]) == "version_expired"


@pytest.mark.exhaustive
async def test_signing_that_is_cut_short_or_refused_leaves_no_sign_off_and_no_pin(new_platform, monkeypatch):
    async def pin_and_fail(*given, **more):
        await set_pins(*given, **more)
        raise Unavailable("ingest service")

    async with new_platform() as platform:
        org, set_pins = platform.first_admin, signing.set_pins
        orders, kpi = (
            await org.source("orders", OCTOBER),
            await org.kpi("Regions", "select count(region) from orders"),
        )
        asked = {"assetId": kpi, "name": "October"}
        with monkeypatch.context() as patched:
            patched.setattr(signing, "set_pins", pin_and_fail)
            assert (await org.refused("POST", "/sign-offs", asked)).status == 503
        platform.clock.ahead += 2 * signing.PINNING_TIME
        await platform.part("view", signing.Signing).tidy()

        await load(platform, org, orders, "day,amount\n2026-10-01,1\n")
        await years_later(platform)
        assert (await org.refused("POST", "/sign-offs", asked)).code == "input_not_kept"
        assert await org.items("/sign-offs") == []
        await org.delete(f"/kpis/{kpi}")
        await org.delete(f"/sources/{orders}")


async def titles(person):
    return [card["title"] for card in await person.items("/inbox") if card["kind"] == "sign_off_changed"][
        ::-1
    ]


@pytest.mark.exhaustive
async def test_a_restatement_is_told_once_however_far_it_flows_and_a_failed_comparison_too(
    platform, org, monkeypatch
):
    async def too_slow(*_):
        raise Problem("query_timeout", "It took too long.")

    orders = await org.source("orders", OCTOBER)
    pipeline = await Pipeline.of(org, source(), target("src"))
    await pipeline.run()
    signed = await sign(org, await org.kpi("Revenue", "select sum(amount) from clean"))

    with monkeypatch.context() as patched:
        patched.setattr(Engine, "tally", too_slow)
        await load(platform, org, orders, NOVEMBER)
    assert await titles(org) == ["A load may have changed the period signed off as October"]
    assert (await org.get(f"/sign-offs/{signed}"))["periodChangedAt"] is None

    for content, notices in ((RESTATED, 2), (OCTOBER, 2), (RESTATED, 3)):
        await load(platform, org, orders, content)
        await pipeline.run()
        await platform.settle()
        assert len(await titles(org)) == notices


@pytest.mark.exhaustive
async def test_a_cent_below_zero_is_a_change(platform, org):
    rows = "id,day,amount\n1,2026-10-01,{}\n2,2026-10-02,12345678901234567890.12\n"
    orders = await org.source("orders", rows.format("0.00"))
    view = await org.view("days", "select day, sum(amount) as amount from orders group by 1")
    signed = await sign(org, await org.dashboard("Board", view))

    await load(platform, org, orders, rows.format("-0.01"))

    assert (await org.get(f"/sign-offs/{signed}"))["items"][0]["differs"] is True
    assert (
        len(await titles(org)) == (await org.get(f"/sources/{orders}/changes", key="id"))["rowsChanged"] == 1
    )


@pytest.mark.exhaustive
async def test_it_opens_for_those_who_can_read_its_inputs_when_its_builder_no_longer_can(platform, org):
    orders, other = await org.source("orders", OCTOBER), await org.source("other", NOVEMBER)
    ann, rita = await org.person("Ann"), await org.person("Rita")
    for table in (orders, other):
        await org.grant(table, ann, "edit")
    kpi = await ann.kpi("Revenue", TOTAL)
    await ann.grant(kpi, rita)
    signed = await sign(ann, kpi)

    async def seen(person):
        return [
            (each["value"], each["valueNow"]) for each in (await person.get(f"/sign-offs/{signed}"))["items"]
        ]

    await org.revoke(orders, ann)
    assert [await seen(each) for each in (org, ann, rita)] == [[(1200, None)], [], []]
    await ann.patch(f"/kpis/{kpi}", {"sql": "select sum(amount) from other"}, wait=60)
    assert [await seen(each) for each in (org, ann, rita)] == [[(1200, 1250)], [], []]
    assert await total(org, signOffId=signed) == 1200
    await org.grant(orders, rita, row_filter="region = 'North'", showFilteredRows=True)
    assert await seen(rita) == []
