"""A change as it is stored, and the event that announces it."""

import json
from datetime import datetime
from typing import Any

from lastgood.api.column_changes import Change
from lastgood.chassis.schemas import Shape
from lastgood.events.contracts import SchemaAdditive, SchemaBreaking, SchemaChanged
from lastgood.schema.comparison import KnownColumn
from lastgood.schema.impact import Use

# Together these keep the largest event under the outbox's limit, whatever the names are made of.
LISTED_COLUMNS = 100
NAME_BYTES = 300
LISTED_USES = 5000


class ChangeRecord(Shape):
    id: str
    source_id: str
    version: int
    changed_at: datetime
    requested_by: str | None
    change: Change
    uses: list[Use]
    lost: list[KnownColumn] = []
    """The columns that it broke, as they were."""
    code_digests: dict[str, str] = {}
    """Of each asset whose code used one of those, as that code was."""
    is_undo: bool = False


def announcement(
    record: ChangeRecord, organization_id: str, connector_owner_id: str | None = None
) -> SchemaChanged:
    change = record.change
    counted = (change.removed, change.added, change.retyped, change.recased)
    fields = {
        "organizationId": organization_id,
        "assetId": record.source_id,
        "changeId": record.id,
        "version": record.version,
        "changedAt": record.changed_at,
        "requestedBy": record.requested_by,
        "connectorOwnerId": connector_owner_id,
        "unlistedColumns": sum(max(0, len(each) - LISTED_COLUMNS) for each in counted),
        **_capped(change.model_dump(mode="json")),
    }
    if not change.broken_columns:
        return SchemaAdditive.model_validate(fields)
    uses = [
        {"assetId": use.asset_id, "usesChangedColumn": bool(use.columns), "evidence": use.evidence}
        for use in sorted(record.uses, key=lambda use: not use.columns)[:LISTED_USES]
    ]
    return SchemaBreaking.model_validate(
        fields | {"fingerprint": change.fingerprint, "uses": uses, "isUndo": record.is_undo}
    )


def _capped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _capped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_capped(each) for each in value[:LISTED_COLUMNS]]
    return _shortened(value)


def _shortened(name: str) -> str:
    """Measured as JSON, where one character can take six bytes."""
    cut = name[:NAME_BYTES]
    while len(json.dumps(cut, ensure_ascii=False).encode()) > NAME_BYTES:
        cut = cut[: len(cut) * 9 // 10]
    return name if cut == name else f"{cut}…"
