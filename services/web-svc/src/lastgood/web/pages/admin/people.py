"""Settings: people and their roles, deactivating them, and handing over what they own."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api.accounts import AddedUser, HandOver, Invitation, RoleRights, User
from lastgood.api.assets import Dependents
from lastgood.chassis.identity import Role
from lastgood.chassis.words import counted
from lastgood.web.pages.forms import Check, Text
from lastgood.web.visits import SignedIn, Visit

router = APIRouter(prefix="/settings")


@router.get("")
@router.get("/people")
async def people(visit: Visit) -> Response:
    users, roles = await asyncio.gather(visit.people(), visit.items(RoleRights, "/roles"))
    return visit.show("settings/people.html", people=users, roles=roles, path="/settings")


@router.post("/people")
async def add_person(
    visit: Visit, name: Text = "", email: Text = "", password: Text = "", role: Text = ""
) -> Response:
    new = {"name": name, "email": email, "password": password or None, "role": role}
    user = await visit.submit(AddedUser, "POST", "/users", new)
    if user.invitation:
        return _after_inviting(visit, user.id, user.invitation, "/settings")
    return visit.go("/settings", f"{user.name} can now sign in")


@router.get("/people/{user_id}")
async def person(user_id: str, visit: Visit) -> Response:
    return await _show_person(visit, "settings/person.html", user_id)


@router.post("/people/{user_id}")
async def change_person(user_id: str, visit: Visit, name: Text = "", email: Text = "") -> Response:
    await visit.send("PATCH", f"/users/{user_id}", {"name": name, "email": email})
    return visit.go(f"/settings/people/{user_id}", "Saved")


@router.post("/people/{user_id}/password")
async def reset_password(user_id: str, visit: Visit, password: Text = "") -> Response:
    user = await visit.submit(User, "PATCH", f"/users/{user_id}", {"password": password})
    return visit.go(f"/settings/people/{user_id}", f"{user.name} is signed out, and has the new password")


@router.post("/people/{user_id}/invitation")
async def invite(user_id: str, visit: Visit) -> Response:
    invitation = await visit.submit(Invitation, "POST", f"/users/{user_id}/invitation")
    return _after_inviting(visit, user_id, invitation, f"/settings/people/{user_id}")


@router.get("/people/{user_id}/deactivate")
async def before_deactivating(user_id: str, visit: Visit) -> Response:
    return await _show_person(visit, "settings/deactivate.html", user_id)


@router.get("/people/{user_id}/hand-over")
async def before_handing_over(user_id: str, visit: Visit, heir: str, deactivate: bool = False) -> Response:
    trial = {"toUserId": heir, "dryRun": True, "showFilteredRows": True}
    giver, recipient, plan = await asyncio.gather(
        visit.get(User, f"/users/{user_id}"),
        visit.get(User, f"/users/{heir}"),
        visit.submit(HandOver, "POST", f"/users/{user_id}/hand-over", trial),
    )
    if not plan.assets:
        return visit.go(f"/settings/people/{user_id}", f"{giver.name} owns nothing to hand over")
    return visit.show(
        "settings/hand_over.html", person=giver, heir=recipient, plan=plan, deactivate=deactivate
    )


@router.post("/people/{user_id}/hand-over")
async def hand_over(
    user_id: str, visit: Visit, heir: Text, deactivate: Check = False, show_filtered_rows: Check = False
) -> Response:
    wanted = {"toUserId": heir, "showFilteredRows": show_filtered_rows}
    done = await visit.submit(HandOver, "POST", f"/users/{user_id}/hand-over", wanted)
    if deactivate:
        await visit.send("DELETE", f"/users/{user_id}")
    handed = f"Handed over {counted(len(done.assets), 'asset')}"
    return visit.go("/settings", f"{handed}, and deactivated" if deactivate else handed)


@router.post("/people/{user_id}/role")
async def change_role(user_id: str, visit: Visit, role: Text) -> Response:
    await visit.send("PATCH", f"/users/{user_id}", {"role": role})
    return visit.go("/settings", "Saved")


@router.post("/people/{user_id}/active")
async def set_active(user_id: str, visit: Visit, active: Check) -> Response:
    await visit.send("PATCH", f"/users/{user_id}", {"active": active})
    return visit.go("/settings", "Reactivated" if active else "Deactivated")


@router.post("/roles/{role}")
async def change_permissions(role: str, visit: Visit, download: Check = False) -> Response:
    await visit.send("PATCH", f"/roles/{role}", {"downloadTables": download})
    return visit.go("/settings", "Saved")


def _after_inviting(visit: SignedIn, user_id: str, invitation: Invitation, location: str) -> Response:
    if invitation.url:
        return visit.go_with_secret(f"/settings/people/{user_id}", invitation.url)
    return visit.go(location, "The invitation is on its way")


async def _show_person(visit: SignedIn, template: str, user_id: str) -> Response:
    visit.person.require_admin()
    user, dependents, everyone = await asyncio.gather(
        visit.get(User, f"/users/{user_id}"),
        visit.get(Dependents, f"/users/{user_id}/dependents"),
        visit.people(),
    )
    return visit.show_with_secret(
        template,
        person=user,
        owned=[each for each in dependents.items if each.owner_id == user_id],
        readers=[each for each in dependents.items if each.owner_id != user_id],
        heirs=[
            each for each in everyone if each.active and each.role is not Role.VIEWER and each.id != user_id
        ],
    )
