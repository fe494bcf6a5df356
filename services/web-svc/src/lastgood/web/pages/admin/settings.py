"""Settings: people, roles, workspaces, tokens, AI usage and one's own account."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.api.accounts import NewToken, RoleRights, Token, User
from lastgood.api.ai import AiUse
from lastgood.web.pages.forms import Check, Text
from lastgood.web.visits import Visit

router = APIRouter(prefix="/settings")


@router.get("")
async def people(visit: Visit) -> Response:
    users, roles = await asyncio.gather(visit.people(), visit.items(RoleRights, "/roles"))
    return visit.show("settings/people.html", people=users, roles=roles)


@router.post("/people")
async def add_person(
    visit: Visit, name: Text = "", email: Text = "", password: Text = "", role: Text = ""
) -> Response:
    user = await visit.submit(
        User, "POST", "/users", {"name": name, "email": email, "password": password, "role": role}
    )
    return visit.go("/settings", f"{user.name} can now sign in")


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


@router.get("/workspaces")
async def workspaces(visit: Visit) -> Response:
    found, users = await asyncio.gather(visit.workspaces(), visit.people())
    return visit.show("settings/workspaces.html", workspaces=found, people=users)


@router.post("/workspaces")
async def add_workspace(visit: Visit, name: Text = "") -> Response:
    await visit.send("POST", "/workspaces", {"name": name})
    return visit.go("/settings/workspaces", "Workspace created")


@router.post("/workspaces/{workspace_id}/delete")
async def delete_workspace(workspace_id: str, visit: Visit) -> Response:
    await visit.send("DELETE", f"/workspaces/{workspace_id}")
    return visit.go("/settings/workspaces", "Deleted")


@router.post("/workspaces/{workspace_id}/members")
async def set_member(
    workspace_id: str, visit: Visit, user: Text, member: Check, show_filtered_rows: Check = False
) -> Response:
    path, query = (
        f"/workspaces/{workspace_id}/members/{user}",
        {"showFilteredRows": show_filtered_rows or None},
    )
    await visit.gateway.call(visit.person, "PUT" if member else "DELETE", path, query=query)
    return visit.go("/settings/workspaces", "Saved")


@router.get("/tokens")
async def tokens(visit: Visit) -> Response:
    return visit.show("settings/tokens.html", tokens=await visit.items(Token, "/tokens"), created=None)


@router.post("/tokens")
async def create_token(visit: Visit, name: Text = "") -> Response:
    created = await visit.submit(NewToken, "POST", "/me/tokens", {"name": name})
    return visit.show("settings/tokens.html", tokens=await visit.items(Token, "/tokens"), created=created)


@router.post("/tokens/{token_id}/delete")
async def revoke_token(token_id: str, visit: Visit) -> Response:
    await visit.send("DELETE", f"/tokens/{token_id}")
    return visit.go("/settings/tokens", "Token revoked")


@router.get("/ai")
async def ai_usage(visit: Visit) -> Response:
    visit.person.require_admin()
    return visit.show("settings/ai.html", usage=await visit.panel(AiUse, "/ai/usage"))


@router.get("/account")
async def account(visit: Visit) -> Response:
    return visit.show("settings/account.html")


@router.post("/account")
async def rename_self(visit: Visit, name: Text = "") -> Response:
    await visit.send("PATCH", f"/users/{visit.person.id}", {"name": name})
    return visit.go("/settings/account", "Saved")


@router.post("/account/password")
async def change_password(visit: Visit, current: Text = "", password: Text = "") -> Response:
    await visit.send("PATCH", f"/users/{visit.person.id}", {"password": password, "currentPassword": current})
    return visit.go("/login", "Your password is changed. Sign in with the new one.")
