"""A failed rebuild: one notice, one reminder, and a card that takes itself down."""

from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.support.endpoint import Endpoint
from tests.support.notices import FAILED, Revenue, text_of, titles, why

REMINDER = f"Still failing: {FAILED}"
FAILURE, RECOVERY = ("pipeline.failure", FAILED), ("pipeline.recovered", "revenue was rebuilt")


@pytest.fixture
async def revenue(platform, org):
    return await Revenue.of(platform, org)


def day_of(instant):
    return f"{datetime.fromisoformat(instant):%-d %B %Y, %H:%M} UTC"


async def test_the_notice_gives_the_cause_the_last_good_build_and_what_shows_old_data(
    platform, org, revenue, mailbox
):
    kpi = await revenue.kpi_of(org)
    board = await org.dashboard("Board", kpi)
    await revenue.fail()

    [event], [card] = platform.events(revenue.view, "view.rebuild_failed"), await org.items("/inbox")
    failure = event["data"]
    assert (card["kind"], card["title"], card["assetId"]) == ("view_rebuild", FAILED, revenue.view)
    assert card["body"].splitlines() == [
        f"revenue could not be rebuilt because {failure['cause']}. "
        f"It keeps the data of its last good build, on {day_of(failure['lastGoodAt'])}.",
        f"Showing old data, as of {day_of(failure['dataAsOf'])}: Board (dashboard) and total (KPI).",
    ]
    assert [each["id"] for each in card["affected"]] == [board, kpi]
    assert (card["stillFailing"], card["hiddenCount"]) == (False, 0)
    [email] = mailbox.to(org)
    assert card["body"] in text_of(email).replace("\r\n", "\n")


async def test_it_goes_to_owners_of_the_view_and_of_kpis_and_views_further_down_file_nothing(
    platform, org, mailbox
):
    owner, analyst, builder, leaver = [
        await org.person(name) for name in ("Owner", "Analyst", "Builder", "Leaver")
    ]
    revenue = await Revenue.of(platform, owner)
    await revenue.kpi_of(analyst)
    await revenue.kpi_of(leaver)
    await owner.grant(revenue.view, builder)
    await builder.view("further", "select * from revenue")
    await org.patch(f"/users/{leaver.id}", {"active": False})
    await platform.settle()
    await revenue.fail()

    for person in (owner, analyst):
        assert await titles(person) == mailbox.subjects(person) == [FAILED]
    assert await titles(builder) == mailbox.to(builder) == mailbox.to(leaver) == []
    assert await titles(org) == mailbox.subjects(org) == ["Leaver is deactivated and still owns assets"]
    assert len(await org.items("/notices", kind="view_rebuild")) == 1
    assert (await why(org, leaver))[
        "explanation"
    ] == "Leaver owns a KPI downstream, but had been deactivated."


async def test_a_view_that_has_never_built_files_no_notice(platform, org, revenue):
    job = await org.post(
        "/views", {"name": "new", "sql": "select cast('x' || id as integer) n from orders"}, wait=120
    )
    await platform.settle()
    assert job["status"] == "failed"
    assert await org.items("/notices") == []


async def test_a_kpi_that_fails_by_itself_files_the_same_notice(org, revenue):
    kpi = await org.kpi("checked", "select sum(cast(amount as tinyint)) from revenue")
    await revenue.load("1000")
    [card] = await org.items("/inbox")
    assert (card["kind"], card["title"], card["path"]) == (
        "view_rebuild",
        "checked could not be rebuilt",
        f"/kpis/{kpi}",
    )


async def test_two_days_of_failures_with_a_restart_midway_give_one_notice_and_one_reminder(
    platform, org, revenue, mailbox, is_exhaustive
):
    timeline, hours = [], range(49) if is_exhaustive else (0, 1, 12, 23, 24, 25, 47, 48)
    async with Endpoint().subscribed(org) as hook:
        await revenue.fail()
        for hour, next_hour in pairwise(hours):
            assert (await org.post(f"/views/{revenue.view}/rebuild", wait=120))["status"] == "failed"
            await platform.settle()
            timeline += [(hour, subject) for subject in mailbox.subjects(org)[len(timeline) :]]
            if hour == 23:
                await platform.restart("notify", "catalog")
            platform.clock.ahead += timedelta(hours=next_hour - hour)
        await platform.advance(days=30)

    assert timeline == [(0, FAILED), (24, REMINDER)]
    assert mailbox.subjects(org) == [FAILED, REMINDER]
    assert hook.heard == [FAILURE]
    assert [(card["title"], card["stillFailing"]) for card in await org.items("/inbox")] == [(FAILED, True)]


@pytest.mark.both_modes
async def test_a_rebuild_takes_the_card_down_cancels_the_reminder_and_the_next_failure_is_new(
    platform, org, revenue, mailbox
):
    async with Endpoint().subscribed(org) as hook:
        await revenue.fail()
        await platform.advance(hours=23)
        await revenue.mend()
        assert await titles(org) == []
        assert "The reminder was cancelled" in (await why(org, org))["since"][-1]
        await revenue.fail()
        await platform.advance(hours=23)

    assert mailbox.subjects(org) == [FAILED, FAILED]
    assert hook.heard == [FAILURE, RECOVERY, FAILURE]
    first, recovery, second = (message["data"]["noticeId"] for message in hook.messages)
    assert first == recovery != second
    assert [(card["id"], card["stillFailing"]) for card in await org.items("/inbox")] == [(second, False)]


async def test_deleting_the_asset_takes_the_card_down_and_webhooks_hear_of_it(
    platform, org, revenue, mailbox
):
    async with Endpoint().subscribed(org) as hook:
        await revenue.fail()
        await org.delete(f"/views/{revenue.view}")
        await platform.advance(days=2)
    assert await titles(org) == []
    assert mailbox.subjects(org) == [FAILED]
    assert hook.heard == [FAILURE, ("pipeline.recovered", "revenue was deleted")]


async def test_dismiss_removes_one_persons_card_for_good_and_their_reminder_still_comes(
    platform, org, revenue, mailbox
):
    analyst, outsider = await org.person("Analyst"), await org.person("Outsider")
    await revenue.kpi_of(analyst)
    await revenue.fail()
    [card] = await analyst.items("/inbox")
    await analyst.post(f"/inbox/{card['id']}/dismiss")
    await revenue.fail()
    await platform.advance(days=1)

    assert (await titles(analyst), await titles(org)) == ([], [FAILED])
    assert mailbox.subjects(analyst) == mailbox.subjects(org) == [FAILED, REMINDER]
    since = (await why(org, analyst))["since"]
    assert [line.split(" on ")[0] for line in since] == [
        "The email was sent",
        "The reminder was sent",
        "They dismissed the card",
    ]
    for action in ("dismiss", "retry"):
        assert (await outsider.refused("POST", f"/inbox/{card['id']}/{action}")).status == 404


async def test_the_reminder_also_reaches_whoever_has_taken_the_view_over(platform, org, revenue, mailbox):
    heir = await org.person("Heir")
    await revenue.fail()
    await org.grant(revenue.source, heir)
    await org.patch(f"/views/{revenue.view}", {"ownerId": heir.id})
    await org.dashboard("Made since", revenue.view)
    await platform.advance(days=1)

    assert (mailbox.subjects(org), mailbox.subjects(heir)) == ([FAILED, REMINDER], [REMINDER])
    assert [(card["stillFailing"], card["hiddenCount"]) for card in await heir.items("/inbox")] == [(True, 1)]


async def test_retry_rebuilds_once_for_each_idempotency_key(platform, org):
    owner = await org.person("Owner")
    source = await org.source("orders", "id\n1\n")
    await org.grant(source, owner)
    view = await owner.view("revenue", "select id from orders")
    await org.revoke(source, owner)
    await owner.post(f"/views/{view}/rebuild", wait=120)
    await platform.settle()
    [card] = await owner.items("/inbox")
    retry = f"/inbox/{card['id']}/retry"

    answers = [
        await owner.send("POST", retry, headers={"idempotency-key": "once"}, wait=120) for _ in range(2)
    ]
    assert [each.status_code for each in answers] == [202, 202]
    assert answers[0].json() == answers[1].json()
    assert (answers[0].json()["assetId"], answers[0].json()["status"]) == (view, "failed")

    await org.grant(source, owner)
    assert (await owner.post(retry, wait=120))["status"] == "completed"
    await platform.settle()
    assert await titles(owner) == []


async def test_a_reminder_that_could_not_be_sent_before_the_recovery_is_never_sent(
    platform, org, revenue, mailbox
):
    await revenue.fail()
    async with mailbox.down():
        await platform.advance(days=1)
        await revenue.mend()
    await platform.advance(hours=1)
    assert mailbox.subjects(org) == [FAILED]


async def test_a_card_shows_in_its_assets_workspace_and_the_inbox_pages_newest_first(platform, org, revenue):
    finance = (await org.post("/workspaces", {"name": "Finance"}))["id"]
    await org.view("moved", "select cast(amount as integer) as amount from orders")
    await revenue.fail()
    await org.patch(f"/views/{revenue.view}", {"workspaceId": finance})

    cards = await org.items("/inbox")
    assert [card["workspaceId"] == finance for card in cards] == [card["title"] == FAILED for card in cards]
    assert await titles(org, workspaceId=finance) == [FAILED]
    first = await org.get("/inbox", limit=1)
    second = await org.get("/inbox", limit=1, cursor=first["next"])
    assert (first["items"] + second["items"], second["next"]) == (cards, None)


async def test_a_monitor_tells_its_owner_once_and_clears_and_no_webhook_gets_the_value(
    platform, org, revenue, mailbox
):
    watcher = await org.person("Watcher")
    kpi = await revenue.kpi_of(org)
    await org.grant(kpi, watcher)
    await watcher.post("/monitors", {"name": "Too high", "kpiId": kpi, "above": 777777})
    title = "The monitor Too high was crossed"
    async with Endpoint().subscribed(org) as hook:
        await revenue.load("888878")
        await platform.advance(days=2)
        [card] = await watcher.items("/inbox")
        assert (card["kind"], card["title"]) == ("monitor", title)
        assert card["summary"].startswith("total was 888888, above the bound of 777777")

        await org.revoke(kpi, watcher)
        assert title not in await titles(watcher)
        await platform.settle()
        [closed] = await watcher.items("/inbox")
        await org.grant(kpi, watcher)
        await platform.settle()
        await revenue.mend()

    assert closed["title"] == "The monitor Too high has nothing to watch" and "888888" not in str(closed)
    assert not any(secret in hook.text for secret in ("total", "was 888888", "of 777777"))
    assert await titles(watcher) == mailbox.to(org) == []
    assert mailbox.subjects(watcher) == [title, closed["title"], title]
    crossing = [
        ("pipeline.failure", title),
        ("pipeline.recovered", "Too high no longer reports that crossing"),
    ]
    blindness = [
        ("pipeline.failure", closed["title"]),
        ("pipeline.recovered", "Too high has a number to watch again"),
    ]
    assert sorted(hook.heard) == sorted([*crossing, *blindness, *crossing])
