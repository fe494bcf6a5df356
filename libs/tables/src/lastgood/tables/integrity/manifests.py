"""Checks that each version that may still be read, and each that may still be released, has its files and its rows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pydantic import ValidationError

from lastgood.chassis.checks import Finding, Inspection, Promise
from lastgood.tables.integrity.holds import WAITING, held_manifests
from lastgood.tables.integrity.stored_files import ManifestFault, StoredFiles
from lastgood.tables.storage import table_versions
from lastgood.tables.versions import Manifest

CountFaults = Callable[[Manifest], Iterable[ManifestFault]]
"""Where the counts that a service keeps in a manifest's details don't add up."""


async def of_manifests(files: StoredFiles, count_faults: CountFaults, at: Inspection) -> list[Finding]:
    async with at.db.connect() as db:
        rows = await db.all(table_versions.select().filter_by(retired_at=None))
        stored = {f"{row.asset_id} version {row.version}": row for row in rows}
        stored |= await held_manifests(db, WAITING)
    return [
        Finding(promise, at.service, code, subject, message)
        for subject, manifest in stored.items()
        for promise, (code, message) in _faults(files, count_faults, manifest)
    ]


def _faults(
    files: StoredFiles, count_faults: CountFaults, stored: Any
) -> Iterator[tuple[Promise, ManifestFault]]:
    try:
        manifest = Manifest.model_validate(stored)
        miscounts = list(count_faults(manifest))
    except ValidationError:
        yield Promise.WHOLE_VERSION, ("manifest_unreadable", "Its record is damaged.")
        return
    yield from ((Promise.WHOLE_VERSION, each) for each in _file_faults(files, manifest))
    yield from ((Promise.ROWS_ADD_UP, each) for each in miscounts)


def _file_faults(files: StoredFiles, manifest: Manifest) -> list[ManifestFault]:
    if faults := files.faults(manifest.every_file):
        return faults
    # A KPI's one value is in its manifest.
    return [] if "value" in manifest.details else files.miscount(manifest.files, manifest.row_count)
