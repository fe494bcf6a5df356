"""What a target's version says of where its rows came from, and of how many are missing."""

from collections.abc import Callable, Mapping, Sequence

from lastgood.assets.schemas import Reliance
from lastgood.run.pipelines.appending.appender import Appended
from lastgood.run.pipelines.appending.ledger import Ledger, summed
from lastgood.run.pipelines.appending.rules import Step
from lastgood.run.pipelines.definition.ir import Ir, Target
from lastgood.run.pipelines.definition.topology import above
from lastgood.run.pipelines.flows import Flow
from lastgood.run.pipelines.models import RunRecord
from lastgood.run.targets.models import TargetDetails
from lastgood.tables.files.store import StoredFile
from lastgood.tables.provenance import Flaw, Provenance, merged
from lastgood.tables.versions import Manifest, Version


class Writing(TargetDetails):
    """The details of a version that a pipeline wrote. Its `definition` is its node's entry in `recipes.digests`."""

    provenance: Provenance
    """Without the rows that this run has in quarantine, since a replay changes their number."""


def read_for(record: RunRecord, node: Target) -> Provenance:
    return merged(
        [
            record.sources[each.id].provenance
            for each in above(record.ir, node.id)
            if each.id in record.sources
        ]
    )


def writing_of(
    run_id: str,
    record: RunRecord,
    node: Target,
    before: Version | None,
    earlier: Sequence[Flaw],
    stand_ins: Mapping[Reliance, Reliance],
) -> Writing:
    """`earlier` has the flaws of the rows that other runs wrote, which this one can't make up for."""
    own = read_for(record, node)
    if node.mode == "replace":
        return Writing(run_id=run_id, provenance=own)
    # Earlier rows stay, and so does the access that they were read with.
    flaws = summed([*own.flaws, *earlier]) if earlier else own.flaws
    kept = (stand_ins.get(each, each) for each in (before.provenance.reliances if before else ()))
    reliances = list(dict.fromkeys([*own.reliances, *kept]))
    return Writing(run_id=run_id, provenance=own.model_copy(update={"flaws": flaws, "reliances": reliances}))


def manifest_of(
    table_id: str,
    writing: Writing,
    flow: Flow,
    quarantined: int,
    files: Mapping[str, StoredFile],
    attachments: dict[str, StoredFile],
) -> Manifest:
    missing = _missing(table_id, quarantined)
    return Manifest(
        columns=flow.columns,
        row_count=flow.rows,
        files=[files[key] for key in flow.keys],
        attachments=attachments,
        details=writing.model_dump(mode="json"),
        provenance=writing.provenance.model_copy(
            update={"flaws": summed([*writing.provenance.flaws, *missing])}
        ),
    )


def quarantined_above(ir: Ir, record: RunRecord, node_id: str) -> int:
    return sum(record.quarantined_at(each.id) for each in above(ir, node_id))


def ledger_of(record: RunRecord, node: Target, appended: Appended) -> Ledger:
    """The ledger after a run, with what that run's own portion is short of."""
    if appended.step is Step.WITHIN:
        return appended.ledger
    missing = _missing(record.targets[node.id], quarantined_above(record.ir, record, node.id))
    *earlier, own = appended.ledger.portions
    flaws = summed([*read_for(record, node).flaws, *missing])
    return Ledger(portions=[*earlier, own.model_copy(update={"flaws": flaws})], missed=appended.ledger.missed)


def after_run(
    run_id: str,
    record: RunRecord,
    node: Target,
    flow: Flow,
    before: Version | None,
    appended: Appended | None,
    files: Mapping[str, StoredFile],
    attachments: dict[str, StoredFile],
    stand_ins: Mapping[Reliance, Reliance],
) -> Manifest | None:
    """None for an append that changes neither the target's rows nor what it says of them."""
    earlier = Ledger(portions=appended.ledger.portions[:-1]).flaws if appended else []
    note = Flaw(asset_id=record.targets[node.id], code="file_missed")
    missed = [note] if appended and appended.ledger.missed else []
    writing = writing_of(run_id, record, node, before, [*earlier, *missed], stand_ins)
    quarantined = quarantined_above(record.ir, record, node.id)
    read = quarantined + (record.nodes[node.id].rows_in or 0)
    writing = writing.model_copy(
        update={
            "definition": record.digests[node.id],
            "rows_quarantined": quarantined,
            "rows_read": read,
            "may_repeat_rows": bool(appended and appended.may_repeat),
        }
    )
    manifest = manifest_of(record.targets[node.id], writing, flow, quarantined, files, attachments)
    if not (before and appended):
        return manifest
    if appended.step is Step.WITHIN:
        manifest = _read_again(
            before, writing, attachments, lambda flaws: [*(each for each in flaws if each != note), *missed]
        )
    return None if is_same(manifest, before) and appended.step in (Step.SAME, Step.WITHIN) else manifest


def is_same(manifest: Manifest, before: Manifest) -> bool:
    has_same_code = manifest.details.get("definition") == before.details.get("definition")
    return (
        has_same_code
        and manifest.files == before.files
        and manifest.provenance.has_same_making_as(before.provenance)
    )


def _read_again(
    before: Version,
    now: Writing,
    attachments: dict[str, StoredFile],
    noted: Callable[[list[Flaw]], list[Flaw]],
) -> Manifest:
    """The same rows and writer, known to be up to date with the IR and with what has now been read.

    `noted` brings its flaws up to date with the files that it has missed.
    """
    last, read = Writing.model_validate(before.details), now.provenance
    # No run can be replayed into a table that was rolled back, once its version no longer says that it was.
    writing = Writing(
        run_id="" if before.restored_from else last.run_id,
        definition=now.definition,
        rows_quarantined=last.rows_quarantined,
        provenance=read.model_copy(update={"flaws": noted(last.provenance.flaws)}),
    )
    provenance = read.model_copy(update={"flaws": noted(before.provenance.flaws)})
    return Manifest.model_validate(
        dict(before)
        | {"details": writing.model_dump(mode="json"), "provenance": provenance, "attachments": attachments}
    )


def _missing(table_id: str, quarantined: int) -> list[Flaw]:
    return [Flaw(asset_id=table_id, code="rows_quarantined", rows=quarantined)] if quarantined else []
