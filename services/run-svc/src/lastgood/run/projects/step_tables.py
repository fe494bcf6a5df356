"""The rules for a step's table: what each of its versions records, and when it is out of date."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence

from lastgood.run.projects.definition import Definition, StepDefinition, in_order
from lastgood.run.projects.results import StepResult
from lastgood.run.targets.models import StepRead, TargetDetails
from lastgood.tables.provenance import Flaw
from lastgood.tables.versions import Manifest


class StepWriting(TargetDetails):
    """The details of a version of a step's table. Its `definition` is the step's entry in `digests`."""

    step: str


def digests(steps: Sequence[StepDefinition], inputs: Mapping[str, str]) -> dict[str, str]:
    """A digest for each step, of its code and input tables and those of every step above it. New data leaves it alone."""
    found: dict[str, str] = {}
    for step in in_order(steps):
        reads = {name: inputs.get(name) for name in step.tables}
        reads |= {called: found[name] for called, name in step.after.items()}
        text = json.dumps([step.kind, step.code, reads], sort_keys=True)
        found[step.name] = hashlib.sha256(text.encode()).hexdigest()
    return found


def table_manifest(
    table_id: str, steps: list[StepRead], result: StepResult, digest: str, *, unverified: bool
) -> Manifest:
    """An unverified repair is a flaw in the provenance, so that all that is built on the table inherits it."""
    flaws = [Flaw(asset_id=table_id, code="unverified_repair")] if unverified else []
    return Manifest(
        columns=result.columns,
        row_count=result.row_count,
        files=result.files,
        details=StepWriting(
            run_id=result.run_id, step=steps[-1].name, steps=steps, definition=digest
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

    def trouble(name: str, version: Manifest | None) -> str | None:
        if name in stopped:
            return "run_failed"
        if version and StepWriting.model_validate(version.details).definition != now[name]:
            return "code_changed"
        return None

    return {table_id: trouble(name, current.get(table_id)) for name, table_id in definition.targets.items()}
