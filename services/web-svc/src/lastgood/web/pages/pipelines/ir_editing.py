"""The JSON IR tab. Whatever is refused comes back as it was typed, with each fault at its line."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Response

from lastgood.api import pipelines
from lastgood.api.pipelines import IrVersion, Pipeline
from lastgood.chassis.errors import Problem
from lastgood.chassis.schemas import Page
from lastgood.web.display import ir_text
from lastgood.web.display.ir_text import Fault
from lastgood.web.display.pipelines import editor_path
from lastgood.web.pages.forms import Check, Text, lines
from lastgood.web.pages.pipelines.editor import EDITOR
from lastgood.web.pages.query import table_list
from lastgood.web.visits import SignedIn, Visit

router = APIRouter()

VERSIONS_PER_PAGE = 10

Version = Annotated[int, Form()]


@router.get(f"{EDITOR}/ir")
async def editor(pipeline_id: str, visit: Visit, cursor: str = "") -> Response:
    return await _show(visit, pipeline_id, cursor=cursor)


@router.post(f"{EDITOR}/ir")
async def save(
    pipeline_id: str, visit: Visit, base: Version, text: Text = "", only_check: Check = False
) -> Response:
    text = lines(text)
    try:
        ir = ir_text.read(text)
        faults = [ir] if isinstance(ir, Fault) else await _faults(visit, pipeline_id, ir, text)
        if faults or only_check:
            return await _show(visit, pipeline_id, 422 if faults else 200, text, base, faults)
        saved = await visit.submit(
            Pipeline, "PUT", f"/pipelines/{pipeline_id}/ir", {"ir": ir, "baseVersion": base}
        )
    except Problem as problem:
        # Once told of the newer version, they may save over it.
        kept_base = None if problem.code == "ir_changed" else base
        return await _show(visit, pipeline_id, problem.status, text, kept_base, [Fault(problem.message)])
    return visit.go(f"{editor_path(pipeline_id)}/ir", f"Saved as version {saved.ir_version}")


@router.post("/pipelines/{pipeline_id}/apply")
async def apply(
    pipeline_id: str, visit: Visit, base: Version, text: Text = "", proposed: Check = False
) -> Response:
    """Saves an IR that was shown and not typed: a proposal, or an earlier version."""
    ir = ir_text.read(text)
    if isinstance(ir, Fault):
        raise Problem("invalid_ir", ir.message)
    saved = await visit.submit(
        Pipeline, "PUT", f"/pipelines/{pipeline_id}/ir", {"ir": ir, "baseVersion": base}
    )
    tab, done = ("errors", "Applied") if proposed else ("ir", "Restored")
    return visit.go(f"{editor_path(pipeline_id)}/{tab}", f"{done} as version {saved.ir_version}")


@router.get("/pipelines/ir-schema")
async def schema(visit: Visit) -> Response:
    return Response(await visit.send("GET", "/pipelines/ir-schema"), media_type="application/json")


async def _faults(visit: SignedIn, pipeline_id: str, ir: dict[str, object], text: str) -> list[Fault]:
    check = await visit.submit(
        pipelines.Check, "POST", "/pipelines/check", {"ir": ir, "pipelineId": pipeline_id}
    )
    return [ir_text.located(fault, text) for fault in check.faults]


async def _show(
    visit: SignedIn,
    pipeline_id: str,
    status: int = 200,
    typed: str | None = None,
    base: int | None = None,
    faults: Sequence[Fault] = (),
    cursor: str = "",
) -> Response:
    path = f"/pipelines/{pipeline_id}"
    try:
        pipeline, versions, tables = await asyncio.gather(
            visit.get(Pipeline, path),
            visit.panel(Page[IrVersion], f"{path}/versions", cursor=cursor, limit=VERSIONS_PER_PAGE),
            table_list(visit),
        )
    except Problem as problem:
        if typed is None:
            raise
        return visit.show("pipelines/unsaved.html", problem.status, problem=problem, text=typed)
    return visit.show(
        "pipelines/ir.html",
        status,
        asset=pipeline,
        typed=typed,
        overtaken=typed is not None and base is None,
        base=base or pipeline.ir_version,
        faults=faults,
        versions=versions,
        tables=tables,
    )
