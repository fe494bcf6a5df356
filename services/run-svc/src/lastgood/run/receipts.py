"""Receipts for the results that run keeps. View writes them, so that every number's reads alike."""

from contextlib import suppress
from typing import Any

from lastgood.chassis.context import Context
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.identity import Person
from lastgood.tables.provenance import Provenance, ReceiptQuestion


async def receipt_of(
    context: Context, person: Person, asset_id: str, provenance: Provenance | None, troubles: list[str]
) -> dict[str, Any] | None:
    """None while view isn't answering."""
    question = ReceiptQuestion(
        user_id=person.id, asset_id=asset_id, provenance=provenance or Provenance(), troubles=troubles
    )
    with suppress(Unavailable):
        return dict(await context.peers.tell("view", "/receipt", question))
    return None
