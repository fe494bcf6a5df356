"""Asks catalog who a notice concerns and what it affects, as things stand now."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lastgood.chassis.assets import Asset, Contact
from lastgood.chassis.catalog import Catalog
from lastgood.notify.audience import Verdict, may_know, verdict
from lastgood.notify.kinds.kind import Affected
from lastgood.notify.notices import Notice


@dataclass(frozen=True)
class Candidate:
    user_id: str
    contact: Contact | None
    ties: list[str]
    allowed: bool

    def verdict(self, *, is_repeat: bool = False) -> Verdict:
        return verdict(self.contact, allowed=self.allowed, is_repeat=is_repeat)


@dataclass(frozen=True)
class Plan:
    asset: Asset
    affected: list[Affected]
    candidates: list[Candidate]

    @property
    def stored_affected(self) -> list[dict[str, Any]]:
        return [each.model_dump(mode="json", exclude_none=True) for each in self.affected]


async def plans_for(catalog: Catalog, asset_id: str, found: Sequence[Notice]) -> dict[str, Plan]:
    """By notice, for one asset's notices. Empty if the asset is deleted."""
    graph = {each.id: each for each in (await catalog.downstream(asset_id)).assets}
    asset = graph.pop(asset_id, None)
    if asset is None:
        return {}
    downstream = sorted(graph.values(), key=lambda each: each.name.casefold())
    return {notice.id: await _plan(catalog, notice, asset, downstream) for notice in found}


async def _plan(catalog: Catalog, notice: Notice, asset: Asset, downstream: list[Asset]) -> Plan:
    matter = notice.matter
    affected = matter.affected(downstream)
    affected_ids = [each.id for each in affected]
    ties = defaultdict(list)
    for tie in dict.fromkeys(matter.audience(asset, downstream)):
        ties[tie.user_id].append(tie.reason)

    async def allowed(user_id: str) -> bool:
        asked = [asset.id] if matter.needs_asset and not matter.needs_affected else [asset.id, *affected_ids]
        return may_know(notice.rules, asset.id, affected_ids, await catalog.accesses(user_id, asked))

    contacts, answers = await asyncio.gather(catalog.contacts(ties), asyncio.gather(*map(allowed, ties)))
    candidates = [
        Candidate(user_id, contacts.get(user_id), ties[user_id], answer)
        for user_id, answer in zip(ties, answers, strict=True)
    ]
    return Plan(asset, affected, candidates)
