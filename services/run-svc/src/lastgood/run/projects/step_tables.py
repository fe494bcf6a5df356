"""The rules for a step's table: what each of its versions records, and when it is out of date."""

from collections.abc import Collection, Mapping

from lastgood.run.projects.definition import Definition
from lastgood.run.projects.results import StepResult
from lastgood.run.projects.step_trust import digests, staleness
from lastgood.run.targets.models import StepRead, TargetDetails
from lastgood.tables.provenance import Flaw
from lastgood.tables.versions import Manifest


class StepWriting(TargetDetails):
    """The details of a version of a step's table. Its `definition` is the digest of the step's result."""

    step: str


def table_manifest(table_id: str, steps: list[StepRead], result: StepResult) -> Manifest:
    """An unverified repair is a flaw in the provenance, so that all that is built on the table inherits it."""
    flaws = [Flaw(asset_id=table_id, code="unverified_repair")] if result.unverified else []
    return Manifest(
        columns=result.columns,
        row_count=result.row_count,
        files=result.files,
        details=StepWriting(
            run_id=result.run_id, step=steps[-1].name, steps=steps, definition=result.digest
        ).model_dump(mode="json"),
        provenance=result.provenance.model_copy(update={"flaws": [*result.provenance.flaws, *flaws]}),
    )


def unwritten(definition: Definition, current: Mapping[str, Manifest]) -> set[str]:
    """The steps whose table is empty, or still has the rows of another step."""
    return {
        name
        for name, table_id in definition.targets.items()
        if table_id not in current or StepWriting.model_validate(current[table_id].details).step != name
    }


def troubles(
    definition: Definition,
    inputs: Mapping[str, str],
    stopped: Collection[str],
    current: Mapping[str, Manifest],
) -> dict[str, str | None]:
    """A receipt's cause code, or None, for each table. `stopped` are the steps that failed or were skipped."""
    now = digests(definition.steps, inputs)

    def made_by(name: str, version: Manifest | None) -> str | None:
        return StepWriting.model_validate(version.details).definition if version else now[name]

    return {
        table_id: staleness(name, made_by(name, current.get(table_id)), now, stopped)
        for name, table_id in definition.targets.items()
    }
