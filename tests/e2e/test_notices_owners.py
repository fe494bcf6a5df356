"""A deactivated person's assets and holds are brought to the admins."""

from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from fastapi import FastAPI

from lastgood.chassis.errors import NotFound
from lastgood.chassis.http.problems import problem_response
from lastgood.events.contracts import LoadHeld
from lastgood.events.kpi_moves import KpiMove
from lastgood.notify.reconciliation import Reconciliation
from tests.support.endpoint import Endpoint
from tests.support.notices import Revenue, text_of, titles, why
from tests.support.visitor import signed_in

LEFT = "Mia is deactivated and still owns assets"
HELD = "A rebuild of revenue is held"


async def set_active(platform, admin, person, active):
    await admin.patch(f"/users/{person.id}", {"active": active})
    await platform.settle()


async def hold(platform, admin, view, kpi=None, requested_by=None):
    """The event of a held rebuild."""
    move = {"before": 1, "after": 2, "valueType": None, "changePercent": 100, "maxChangePercent": 0}
    event = LoadHeld(
        organization_id=(await admin.get("/me"))["organizationId"],
        asset_id=view,
        episode=1,
        sequence=2,
        job_id="job_view_1",
        requested_by=requested_by,
        held_at=platform.clock(),
        reasons=[],
        kpis=[KpiMove(id=kpi, owner_id="", moved=True, **move)] if kpi else [],
        kind="view",
    )
    await platform.deliver(platform.envelope(event, "view"))
    await platform.settle()


async def test_the_admins_are_told_once_what_a_deactivated_person_owns_until_nothing_is_left(
    platform, org, mailbox
):
    mia, other_admin, member = [await org.person(*each) for each in (["Mia"], ["Ada", "admin"], ["Ben"])]
    stranger = await platform.first_admin.organization()
    source = await mia.source("accounts", "id,amount\n1,10\n")
    plain = await mia.kpi("Count", "select count(*) from accounts")
    guarded = await mia.kpi("Revenue", "select sum(amount) from accounts", maxChangePercent=2)
    await org.source("decoy", "id\n1\n")
    [workspace] = await org.items("/workspaces")
    async with (
        Endpoint().subscribed(org) as hook,
        Endpoint().subscribed(org, workspaceId=workspace["id"]) as workspace_hook,
    ):
        await set_active(platform, org, mia, False)
        await set_active(platform, org, mia, False)
        await platform.advance(days=2)

        [card] = await org.items("/inbox", workspaceId=workspace["id"])
        assert (card["kind"], card["title"], card["path"]) == ("owner_deactivated", LEFT, "/settings/people")
        assert card["body"].splitlines() == [
            "Mia is deactivated and still owns 3 assets. Hand them over in Settings, or delete them.",
            "Guarded KPIs: Revenue",
            "Still owned: Revenue (KPI), accounts (source) and Count (KPI).",
        ]
        assert (await why(org, other_admin))["explanation"] == "Ada is an admin."

        await org.patch(f"/sources/{source}", {"ownerId": org.id})
        await org.patch(f"/kpis/{guarded}", {"ownerId": org.id})
        [card] = await other_admin.items("/inbox")
        assert ([each["name"] for each in card["affected"]], card["details"]) == (["Count"], [])

        await org.delete(f"/kpis/{plain}")
        await platform.settle()

    assert await titles(org) == await titles(other_admin) == []
    assert mailbox.subjects(org) == mailbox.subjects(other_admin) == [LEFT]
    assert "Revenue" in text_of(mailbox.to(org)[0])
    assert mailbox.to(mia) == mailbox.to(member) == mailbox.to(stranger) == workspace_hook.posts == []
    assert hook.heard == [
        ("pipeline.failure", LEFT),
        ("pipeline.recovered", "Mia is active again, or no longer owns anything"),
    ]
    assert "3 assets" in hook.text and not any(name in hook.text for name in ("Revenue", "accounts", "Count"))


@pytest.mark.both_modes
async def test_reactivating_clears_the_card_and_someone_who_owns_nothing_files_none(platform, org, mailbox):
    mia, ben = await org.person("Mia"), await org.person("Ben")
    await mia.source("orders", "id\n1\n")
    await set_active(platform, org, ben, False)
    assert await org.items("/notices") == []

    for active, cards in ((False, [LEFT]), (True, []), (False, [LEFT])):
        await set_active(platform, org, mia, active)
        assert await titles(org) == cards

    assert mailbox.subjects(org) == [LEFT, LEFT]


async def test_the_admins_hear_of_a_hold_in_place_of_a_deactivated_owner_and_of_nobody_else(platform, org):
    owner, mia, runner = [await org.person(name) for name in ("Owner", "Mia", "Runner")]
    revenue = await Revenue.of(platform, owner)
    other = await owner.view("other", "select * from orders")
    kpi = await revenue.kpi_of(mia)
    await set_active(platform, org, mia, False)
    await set_active(platform, org, runner, False)

    await hold(platform, org, other, requested_by=runner.id)
    await hold(platform, org, revenue.view, kpi)

    assert await titles(owner) == [HELD, "A rebuild of other is held"]
    assert await titles(org) == [HELD, LEFT]
    assert (await why(org, org))["explanation"].endswith(
        " stands in as an admin for Mia, who owns a KPI that would move."
    )


async def test_the_inbox_leads_an_admin_to_what_was_left_and_to_the_review_of_an_edit(platform, org):
    mia = await org.person("Mia")
    revenue = await Revenue.of(platform, org)
    await org.grant(revenue.view, mia, "edit")
    kpi = await mia.kpi("total", "select sum(amount) from revenue", maxChangePercent=2)
    await set_active(platform, org, mia, False)
    await org.patch(f"/views/{revenue.view}", {"sql": "select id, 7 as amount from orders"})
    await platform.settle()
    visitor, review = await signed_in(platform, org), f"/views/{revenue.view}/review"

    inbox = await visitor.open("/inbox")

    assert await titles(org) == ["An edit of revenue is held", LEFT]
    assert {review, "/settings/people", f"/kpis/{kpi}"} <= set(inbox.links)
    [held] = await org.items("/holds")
    assert (await visitor.open(review)).path == f"/holds/{held['jobId']}"
    for notice in await org.items("/notices"):
        assert notice["title"] in (await visitor.open(f"/notices/{notice['id']}")).text


@contextmanager
def older_replica(platform, service):
    """It knows of failures, and has no route for holds."""
    older = FastAPI(exception_handlers={404: lambda *_: problem_response(NotFound("route"))})
    older.post("/internal/episodes")(lambda: {"found": {}})
    usual, platform.transport.apps[service] = platform.transport.apps[service], older
    try:
        yield
    finally:
        platform.transport.apps[service] = usual


async def test_a_hold_outlasts_a_good_build_and_waits_for_a_replica_that_can_answer(platform, org):
    revenue = await Revenue.of(platform, org)
    await hold(platform, org, revenue.view)
    await revenue.mend()
    [notice] = await org.items("/notices")
    asked = SimpleNamespace(id=notice["id"], asset_id=revenue.view, kind="load_held", episode=1)

    with older_replica(platform, "view"):
        assert await platform.part("notify", Reconciliation).confirm([asked]) == set()

    assert await titles(org) == [HELD]
