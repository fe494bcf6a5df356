"""Each step's last good result. One version of the project holds them all, so a run is published at once."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from lastgood.api.projects import StepKind
from lastgood.chassis.schemas import Shape
from lastgood.reader.columns import Column
from lastgood.run.code import Language
from lastgood.run.repair.models import LastGood, StepInput
from lastgood.tables.files.store import Store, StoredFile
from lastgood.tables.provenance import Provenance, merged
from lastgood.tables.sql.inputs import TableInput
from lastgood.tables.versions import Manifest, Version


class KeptInput(Shape):
    """What a step was given. The files are our own, so they outlive the table's version, for the back-test."""

    name: str
    files: list[StoredFile]
    row_filters: tuple[str, ...] | None = None
    columns: list[Column]

    def opened(self, store: Store) -> StepInput:
        return StepInput(TableInput.of(store, self.name, self.files, self.row_filters), self.columns)


class StepResult(Shape):
    kind: StepKind
    code: str
    code_version: int
    digest: str | None = None
    """Of all the code that made it."""
    unverified: bool = False
    """Its own code, or that of a result that it read, was an unverified repair."""
    repaired: bool = False
    run_id: str
    completed_at: datetime
    columns: list[Column]
    row_count: int
    files: list[StoredFile] = []
    text: str | None = None
    is_partial: bool = False
    """Commentary that was written without some of the steps that it covers."""
    inputs: list[KeptInput] = []
    provenance: Provenance

    def as_input(self, name: str) -> KeptInput:
        return KeptInput(name=name, files=self.files, columns=self.columns)

    def as_last_good(self, store: Store) -> LastGood | None:
        if self.kind is StepKind.COMMENTARY:
            return None
        return LastGood(
            Language(self.kind), self.code, self.columns, [each.opened(store) for each in self.inputs]
        )


async def own_copies(
    store: Store, files: Sequence[StoredFile], folder: Path, earlier: Iterable[StepResult]
) -> list[StoredFile]:
    """A file that an earlier result kept isn't copied again: in a bucket, each copy takes its own space."""
    kept = {Path(file.key).name: file for result in earlier for each in result.inputs for file in each.files}
    new = [
        file
        for file in files
        if file.name_of_copies not in kept or not await store.fetched_unless_lost(kept[file.name_of_copies])
    ]
    borrowed = await store.borrow(new, folder)
    await store.keep(copy.key for copy in borrowed)
    kept |= {Path(copy.key).name: copy for copy in borrowed}
    return [kept[file.name_of_copies] for file in files]


def results_in(version: Version | None) -> dict[str, StepResult]:
    stored = version.details["steps"] if version else {}
    return {name: StepResult.model_validate(result) for name, result in stored.items()}


def manifest_of(results: Mapping[str, StepResult]) -> Manifest:
    tables = [table for name, each in results.items() for table in (each.as_input(name), *each.inputs)]
    return Manifest(
        columns=[],
        row_count=0,
        files=[],
        attachments={file.key: file for table in tables for file in table.files},
        details={"steps": {name: result.model_dump(mode="json") for name, result in results.items()}},
        provenance=merged([result.provenance for result in results.values()]),
    )
