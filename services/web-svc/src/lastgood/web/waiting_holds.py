"""Merges the holds that wait in each service into one list, newest first."""

import asyncio
from collections.abc import Sequence

from lastgood.api.gate import Review, WaitingHolds
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.identity import Person
from lastgood.chassis.schemas import Page
from lastgood.web.gateway import Gateway, parsed

HOLDING_SERVICES = ("ingest", "view", "run")
LONGEST_PAGE = 100


async def waiting_holds(
    gateway: Gateway, person: Person, limit: int, cursor: str | None, *, all_kpis: bool
) -> WaitingHolds:
    """A program may take a list with no load in it to mean that none is held, so without ingest there is no answer."""
    limit = min(limit, LONGEST_PAGE)

    async def answer(service: str) -> Page[Review] | None:
        try:
            return await holds_in(service, gateway, person, limit, cursor, all_kpis=all_kpis)
        except Unavailable:
            if service == "ingest":
                raise
            return None

    pages = dict(zip(HOLDING_SERVICES, await asyncio.gather(*map(answer, HOLDING_SERVICES)), strict=True))
    found = merged([each for each in pages.values() if each], limit)
    return WaitingHolds(**dict(found), unavailable=[name for name, each in pages.items() if each is None])


async def holds_in(
    service: str,
    gateway: Gateway,
    person: Person,
    limit: int,
    cursor: str | None = None,
    *,
    all_kpis: bool = False,
) -> Page[Review]:
    """Each service takes any service's job id as its cursor."""
    query = {"limit": limit, "cursor": cursor, "allKpis": all_kpis}
    return parsed(Page[Review], await gateway.call(person, "GET", "/holds", query=query, service=service))


def merged(pages: Sequence[Page[Review]], limit: int) -> Page[Review]:
    """What follows the last underscore of a job's id sorts by time, whichever service made it."""
    found = [review for page in pages for review in page.items]
    items = sorted(found, key=lambda review: review.job_id.rpartition("_")[2], reverse=True)[:limit]
    has_more = len(found) > limit or any(page.next for page in pages)
    return Page[Review](items=items, next=items[-1].job_id if has_more and items else None)
