"""Makes a version of a source the one that readers see, with its marks and events. Uploads and syncs both end here."""

from typing import Any

from lastgood.chassis.context import Context
from lastgood.chassis.database import Transaction
from lastgood.chassis.jobs.records import JobRecord
from lastgood.events.contracts import RowsKeptAside, TablePublished
from lastgood.events.outbox import Outbox
from lastgood.ingest.reports import LoadDetails
from lastgood.ingest.storage import LIVE_SOURCES, sources
from lastgood.tables import versions
from lastgood.tables.versions import Manifest


class Publisher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._outbox = Outbox(context)

    async def publish(
        self, tx: Transaction, job: JobRecord, source_id: str, manifest: Manifest, **marks: Any
    ) -> None:
        """The caller passes the job's fence in this transaction. `marks` are set on the source's row."""
        await tx.lock(source_id)
        source = await tx.first(LIVE_SOURCES.where(sources.c.id == source_id))
        if source is None:
            return
        report = LoadDetails.model_validate(manifest.details).report
        version = await versions.publish(tx, job, source_id, manifest, self._context.clock())
        short_since = (source.short_since or version.version) if report.rows_kept_aside else None
        await tx.run(
            sources.update()
            .where(sources.c.id == source_id)
            .values(
                sheet_missing=False,
                has_notes=bool(manifest.provenance.flaws),
                last_load_failed=False,
                short_since=short_since,
                **marks,
            )
        )
        about = {
            "organizationId": job.organization_id,
            "assetId": source_id,
            "version": version.version,
            "jobId": job.id,
        }
        published = {
            "requestedBy": job.requested_by,
            "publishedAt": version.created_at,
            "rowCount": version.row_count,
            "rowsKeptAside": report.rows_kept_aside,
        }
        await self._outbox.add(tx, TablePublished.model_validate(about | published))
        if report.rows_kept_aside:
            telling = {"episode": short_since, "notify": source.notify_kept_aside}
            await self._outbox.add(tx, RowsKeptAside.model_validate(report.model_dump() | about | telling))
