"""What `lastgood_trust` should say of each table. Only rows that are the current version can be `current`."""

from collections.abc import Mapping

from lastgood.api.receipts import Receipt, State
from lastgood.assets.context import Context
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.errors import Unavailable
from lastgood.chassis.words import counted
from lastgood.ingest.delivering.senders import Offer, Sender
from lastgood.ingest.destinations.schemas import Held, TrustRow
from lastgood.tables.provenance import KeptResult, Origin, ReceiptsQuestion, built_from
from lastgood.tables.versions import Version


def given_up(table_id: str, held: Held) -> TrustRow:
    message = "It is no longer delivered here, and keeps the rows that it had."
    return TrustRow.of(table_id, held, State.STALE, "no_longer_delivered", message)


def row_of(table_id: str, held: Held, offer: Offer | None, receipt: Receipt | None) -> TrustRow:
    """`receipt` is the owner's, of the current version."""
    if offer is None:
        return given_up(table_id, held)
    if offer.refusal:
        return TrustRow.of(table_id, held, State.STALE, offer.refusal.code, offer.refusal.message)
    if offer.choice and not offer.version:
        message = "It has no published version."
        return TrustRow.of(table_id, held, State.STALE, "not_published", message)
    if offer.version and held.content != offer.content:
        message = "Its current version has not been delivered."
        return TrustRow.of(table_id, held, State.STALE, "not_delivered", message)
    if offer.version is None or receipt is None:
        message = "It can't be checked just now, so it may have newer data or a failed load."
        return TrustRow.of(table_id, held, State.SUSPECTED, "unreachable", message)
    causes = [(each.state, each.code, each.message) for each in receipt.trust.causes]
    wanted = offer.version.row_count if held.wanted is None else held.wanted
    if lacking := wanted - (held.rows or 0):
        causes.append((State.SHORT, "rows_refused", f"The destination refused {counted(lacking, 'row')}."))
    causes.sort(key=lambda each: list(State).index(each[0]), reverse=True)
    return TrustRow.of(
        table_id,
        held.model_copy(update={"version": offer.version.version, "data_as_of": receipt.data_as_of}),
        causes[0][0] if causes else State.CURRENT,
        ", ".join(dict.fromkeys(code for _, code, _ in causes)) or None,
        " ".join(message for *_, message in causes) or None,
    )


async def rows_of(context: Context, sender: Sender) -> list[TrustRow]:
    """Of every table that it has delivered to this address."""
    held = {id_: each for id_, each in sender.held.items() if not each.is_inherited}
    level = {id_: each for id_, each in sender.offers.items() if sender.is_level(id_)}
    receipts = await _receipts(context, sender.asset.owner_id, level)
    return [row_of(id_, held[id_], sender.offers.get(id_), receipts.get(id_)) for id_ in sorted(held)]


async def _receipts(context: Context, owner_id: str, offers: Mapping[str, Offer]) -> dict[str, Receipt]:
    results = [_result(each, each.version) for each in offers.values() if each.version]
    if not results:
        return {}
    asked = ReceiptsQuestion(user_id=owner_id, results=results).model_dump(mode="json")
    try:
        found = await context.peers.call("view", "POST", "/internal/receipts", asked)
    except Unavailable:
        return {}
    return {each.asset_id: Receipt.model_validate(one) for each, one in zip(results, found, strict=True)}


def _result(offer: Offer, version: Version) -> KeptResult:
    """The owner's row filter, on the table or on one behind it, is news to whoever reads the warehouse."""
    itself = Origin(id=version.asset_id, kind=AssetKind.of(version.asset_id), version=version.version)
    filters = [each.row_filters for each in version.provenance.reliances]
    is_filtered = any(each is not None for each in filters) or (offer.access and not offer.access.is_whole)
    troubles = {"withheld": offer.is_withheld, "row_filtered": is_filtered}
    return KeptResult(
        asset_id=version.asset_id,
        provenance=built_from([(itself, version.provenance, version.data_as_of)], ()),
        troubles=[code for code, applies in troubles.items() if applies],
    )
