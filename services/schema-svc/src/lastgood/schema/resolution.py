"""The rules for when a breaking change is over: a later load undoes it, or what it broke is mended."""

import hashlib
from collections.abc import Mapping, Sequence

from lastgood.api.column_changes import Retyping
from lastgood.assets.owners import Standing
from lastgood.reader.columns import folded
from lastgood.schema.comparison import Baseline, KnownColumn, retyping
from lastgood.schema.impact import Downstream
from lastgood.schema.models import ChangeRecord


def code_digests(downstream: Downstream) -> dict[str, str]:
    """Each changes with its asset's code, or with the row filters that the code reads through."""
    digests = {}
    for asset_id, code in downstream.codes.items():
        filters = downstream.row_filters.get(asset_id, {})
        parts = [each.text for each in code.parts or ()]
        read = sorted((each, [*filters.get(each, ())]) for each in code.inputs.values())
        digests[asset_id] = hashlib.sha256(ascii((code.text, parts, read)).encode()).hexdigest()[:16]
    return digests


def undone(record: ChangeRecord, now: Baseline, earlier: Sequence[ChangeRecord]) -> list[ChangeRecord]:
    """Those of the `earlier` changes, given newest first, that this one takes back.

    After `amount`, `total`, `net`, `amount`, that is both renames, though `total` never came back.
    """
    present = {folded(each.name): each for each in now.columns}
    returning, reach = _brought(record), 0
    for count, each in enumerate(earlier, 1):
        if returning & _broken(each) and not each.is_undo and _broken(each) <= _back(each, present):
            reach = count
        returning -= _broken(each)
    found, passing = [], set[str]()
    for each in reversed(earlier[:reach]):
        if _broken(each) and _broken(each) <= passing | _back(each, present):
            found.append(each)
        passing |= {folded(name) for name in each.change.added} if found else set()
    return found


def is_undo(record: ChangeRecord, taken_back: Sequence[ChangeRecord]) -> bool:
    """It breaks only what those changes brought, and is used only by code that they broke and nobody has touched."""
    brought = {name for each in taken_back for name in _brought(each)}
    untouched = {pair for each in taken_back for pair in each.code_digests.items()}
    return bool(taken_back) and _broken(record) <= brought and record.code_digests.items() <= untouched


def was_acted_on(record: ChangeRecord, digests: Mapping[str, str]) -> bool:
    """Code that merely still runs may be giving other numbers, so that alone resolves nothing."""
    return not record.code_digests.items() <= digests.items()


def is_mended(record: ChangeRecord, digests: Mapping[str, str], standings: Mapping[str, Standing]) -> bool:
    """Each user of a changed column has worked since, or no longer reads the source. One that has never run is edited."""
    return was_acted_on(record, digests) and all(
        standing.trouble is None and standing.published_at > record.changed_at
        if (standing := standings.get(asset_id))
        else digests[asset_id] != digest
        for asset_id, digest in record.code_digests.items()
        if asset_id in digests
    )


def _broken(record: ChangeRecord) -> set[str]:
    return {folded(name) for name in record.change.broken_columns}


def _brought(record: ChangeRecord) -> set[str]:
    return {folded(name) for name in (*record.change.added, *(each.name for each in record.change.retyped))}


def _back(record: ChangeRecord, present: Mapping[str, KnownColumn]) -> set[str]:
    """A column that returns with a type that its readers can't use isn't back."""
    return {
        folded(was.name)
        for was in record.lost
        if (now := present.get(folded(was.name)))
        and (now.type is was.type or retyping(was, now.type) is not Retyping.INCOMPATIBLE)
    }
