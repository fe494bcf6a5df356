"""The Inbox, and the actions on a card."""

import asyncio

from fastapi import APIRouter, Response

from lastgood.web.pages.forms import Text
from lastgood.web.visits import Visit

router = APIRouter(prefix="/inbox")

PAGE_SIZE = 50


@router.get("")
async def inbox(visit: Visit, workspace: str = "", cursor: str = "") -> Response:
    cards, channels, workspaces = await asyncio.gather(
        visit.panel("/inbox", workspaceId=workspace, cursor=cursor, limit=PAGE_SIZE),
        visit.panel("/deliveries/channels"),
        visit.items("/workspaces"),
    )
    return visit.show(
        "notices/inbox.html", cards=cards, channels=channels, workspaces=workspaces, workspace=workspace
    )


@router.post("/{card_id}/dismiss")
async def dismiss(card_id: str, visit: Visit, back: Text = "") -> Response:
    await visit.send("POST", f"/inbox/{card_id}/dismiss")
    return visit.go(back if back == "/" or back.startswith("/inbox?") else "/inbox", "Dismissed")


@router.post("/{card_id}/retry")
async def retry(card_id: str, visit: Visit) -> Response:
    return visit.follow(await visit.send("POST", f"/inbox/{card_id}/retry"))
