"""One step as a person sees it: its rows, their receipt, its trouble and its history."""

import asyncio
from dataclasses import dataclass
from typing import Any, BinaryIO

from lastgood.api.projects import Offer, Step, StepSummary
from lastgood.api.receipts import Receipt
from lastgood.assets.context import Context
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.diffs import diff
from lastgood.chassis.errors import Conflict, Forbidden
from lastgood.chassis.identity import Person
from lastgood.run.projects.definition import Definition, StepDefinition
from lastgood.run.projects.failure_episodes import StepTrouble, troubles_in
from lastgood.run.projects.history import History
from lastgood.run.projects.lookup import summary
from lastgood.run.projects.results import StepResult, results_in
from lastgood.run.projects.step_trust import doubts
from lastgood.run.receipts import receipt_of
from lastgood.tables import versions
from lastgood.tables.derived.inputs import Inputs
from lastgood.tables.derived.lifecycle import Lifecycle, Opened
from lastgood.tables.files.store import Store
from lastgood.tables.publishing import holds
from lastgood.tables.sql.engine import Engine
from lastgood.tables.withholding import is_withheld


@dataclass(frozen=True)
class _Found:
    project: Opened
    step: StepDefinition
    result: StepResult | None
    trouble: StepTrouble | None
    summary: StepSummary


class StepViews:
    def __init__(self, context: Context, lifecycle: Lifecycle, engine: Engine) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._inputs = Inputs(context, lifecycle)
        self._engine = engine
        self._store = Store.of(context)
        self._history = History(context)

    async def get(self, person: Person, project_id: str, name: str, limit: int) -> Step:
        found = await self._find(person, project_id, name)
        readable, sees_code = None if found.summary.withheld else found.result, found.summary.code is not None
        rows, receipt = await asyncio.gather(self._rows(readable, limit), self._receipt(person, found))
        failure = found.trouble.failure if found.trouble else None
        # The error, and code written with it in view, can quote rows that only the owner could read.
        sees_error = failure is not None and (person.is_admin or person.id == failure.detail_for)
        return Step(
            **dict(found.summary),
            **rows,
            text=readable.text if readable else None,
            receipt=receipt,
            error_detail=failure.detail if failure and sees_error else None,
            tries=found.trouble.tries if found.trouble and sees_error else [],
            offer=_offer(found) if sees_code else None,
            versions=await self._history.latest(project_id, found.step.name) if sees_code else [],
        )

    async def download(self, person: Person, project_id: str, name: str) -> tuple[str, BinaryIO]:
        found = await self._find(person, project_id, name)
        person.require_download()
        if found.summary.withheld:
            message = (
                "It was made with access that has since been narrowed, and can't be read until it runs again."
            )
            raise Forbidden("rights_changed", message)
        if found.result is None or not found.result.files:
            raise Conflict("no_data", f"{found.step.name} has no table to download.")
        table = found.result.as_input("t").opened(self._store).table
        return found.step.name, await self._engine.export("FROM t", [table])

    async def _find(self, person: Person, project_id: str, name: str) -> _Found:
        opened = await self._lifecycle.open(person, project_id, AssetKind.PROJECT)
        definition = Definition.model_validate(opened.row.definition)
        step = definition.step(name)
        async with self._context.db.read() as db:
            results = results_in((await versions.current(db, [project_id])).get(project_id))
        result, troubles = results.get(step.name), troubles_in(opened.row.trouble)
        in_doubt = doubts(definition, opened.inputs, results, troubles).get(step.name, [])
        closed = result is not None and await is_withheld(self._context.catalog, result.provenance)
        sees_code = await self._inputs.sees_code(person, opened)
        trouble = troubles.get(step.name)
        table_id = definition.targets.get(step.name)
        if table_id and not await self._context.catalog.accesses(person.id, [table_id]):
            table_id = None
        return _Found(
            opened,
            step,
            result,
            trouble,
            summary(step, result, trouble, in_doubt, sees_code, closed, table_id),
        )

    async def _rows(self, result: StepResult | None, limit: int) -> dict[str, Any]:
        if result is None:
            return {"columns": [], "rows": [], "truncated": False}
        if result.text is not None:
            return {"columns": result.columns, "rows": [[result.text]], "truncated": False}
        return await self._engine.rows("FROM t", [result.as_input("t").opened(self._store).table], limit)

    async def _receipt(self, person: Person, found: _Found) -> Receipt | None:
        if found.result is None:
            return None
        async with self._context.db.read() as db:
            held = await holds.waiting(
                db, Definition.model_validate(found.project.row.definition).targets.values()
            )
        codes = {"withheld": found.summary.withheld, "load_held": bool(held)}
        troubles = [*(code for code, applies in codes.items() if applies), *found.summary.doubts]
        return await receipt_of(self._context, person, found.project.id, found.result.provenance, troubles)


def _offer(found: _Found) -> Offer | None:
    offer = found.trouble.offer_for(found.step.version) if found.trouble else None
    return Offer(**dict(offer), diff=diff(found.step.code, offer.code)) if offer else None
