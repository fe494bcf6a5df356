"""Takes a backup: the rows of one instant, then the files that they name, and last the manifest.

Nothing that an earlier backup needs is changed, so one that is cut off harms none.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from lastgood.chassis.backups import NeededFiles
from lastgood.chassis.clock import system_clock
from lastgood.chassis.db import migrate
from lastgood.chassis.db.database import Connected
from lastgood.chassis.settings import Settings
from lastgood.cli import databases
from lastgood.cli.backups import copying, dumps, locations, manifest, snapshot
from lastgood.cli.backups.in_flight import InFlight
from lastgood.cli.backups.locations import Folder, Place, Refusal, has_marker
from lastgood.cli.backups.manifest import Backup, SavedDatabase, saved_key
from lastgood.cli.node import unstarted
from lastgood.tables.files.checksums import checksum
from lastgood.tables.files.store import StoredFile

_TRIES = 3


@dataclass(frozen=True)
class Taken:
    backup: Backup
    copied: set[StoredFile]
    """The files that no earlier backup had."""
    faults: list[str]
    """Of the files that it lacks."""


class Taking:
    def __init__(self, settings: Settings, home: Place) -> None:
        self._settings = settings
        self._home = home
        self._store = locations.of_store(settings)
        self._hooks = {name: unstarted(name, settings).backup for name in databases.STORED}
        self._id = manifest.new_backup_id(system_clock())
        self._copied: set[StoredFile] = set()

    async def run(self) -> Taken:
        """The collector can take a file after the instant that named it. The next instant then doesn't name it."""
        lost: dict[StoredFile, str] = {}
        for _ in range(_TRIES):
            before, (backup, needed) = lost, await self._save_rows()
            faults = await self._save_files(needed.files | needed.spare)
            lost = {file: fault for file, fault in faults.items() if file in needed.files}
            if lost.keys() <= before.keys():
                break
        files = sorted((needed.files | needed.spare) - faults.keys(), key=saved_key)
        backup = backup.model_copy(update={"files": files, "lacking": sorted(file.key for file in lost)})
        manifest.write(self._home, backup)
        return Taken(backup, self._copied & set(files), list(lost.values()))

    async def _save_rows(self) -> tuple[Backup, NeededFiles[StoredFile]]:
        """By way of a local folder, so that a slow destination doesn't keep the snapshots open."""
        with TemporaryDirectory(prefix="lastgood-") as folder:
            spool = Folder(Path(folder))
            backup, needed = await self._dump(spool)
            self._require_own(backup.markers)
            for dump in backup.dumps:
                self._home.write(dump.key, spool.read(dump.key))
        return backup, needed

    async def _dump(self, spool: Folder) -> tuple[Backup, NeededFiles[StoredFile]]:
        saved, needed, settings = {}, NeededFiles[StoredFile](), self._settings
        (spool.root / manifest.DUMPS / self._id).mkdir(parents=True)
        async with databases.all_opened(settings) as opened, InFlight.watched(settings) as in_flight:
            now = system_clock()
            async with snapshot.snapshots(opened, in_flight.mark) as snapshots:
                for service, db in snapshots.items():
                    with databases.failures_of(service):
                        revisions = await _revisions(service, db)
                        dump = await self._spooled(spool, service, dumps.lines_of(db.connection))
                        saved[service] = SavedDatabase(revisions=revisions, dump=dump)
                        if needed_files := self._hooks[service].needed_files:
                            needed.add(await needed_files(db))
            events = await self._spooled(spool, "events", in_flight.lines())
        parts = {"databases": saved, "events": events, "markers": needed.markers, "files": []}
        return Backup.model_validate({"id": self._id, "taken_at": now, **parts}), needed

    async def _spooled(self, spool: Folder, name: str, lines: dumps.Batches) -> StoredFile:
        key = f"{manifest.DUMPS}/{self._id}/{name}.jsonl.gz"
        await dumps.write(spool.root / key, lines)
        with (spool.root / key).open("rb") as file:
            return StoredFile(key=key, crc32=checksum(file), size_bytes=file.tell())

    async def _save_files(self, files: Collection[StoredFile]) -> dict[StoredFile, str]:
        def copy(file: StoredFile) -> None:
            self._home.write(saved_key(file), copying.checked(self._store, file.key, file))
            self._copied.add(file)

        there = self._home.sizes(manifest.FILES)
        return await copying.for_each(
            (each for each in files if there.get(saved_key(each)) != each.size_bytes), copy
        )

    def _require_own(self, markers: Mapping[str, str]) -> None:
        if markers and not any(has_marker(self._store, *each) for each in markers.items()):
            raise Refusal(
                f"{self._store.name} isn't the store of these databases. "
                "Give the services' own LASTGOOD_STORE_URL or LASTGOOD_DATA_DIR."
            )
        if (theirs := manifest.latest_markers(self._home)) and not theirs.items() & markers.items():
            raise Refusal(
                f"{self._home.name} holds another installation's backups. Choose a place of its own."
            )


async def _revisions(service: str, db: Connected) -> dict[str, str]:
    if revisions := await db.connection.run_sync(migrate.revisions):
        return revisions
    raise Refusal(
        f"The database of {service} is empty: it was never migrated, or a restore has not finished."
    )
