"""A table's column history."""

from typing import Annotated, Any

from fastapi import Path

from lastgood.api.column_changes import SchemaChange
from lastgood.assets.routing import Ctx
from lastgood.assets.schemas import AssetKind
from lastgood.chassis.http.routing import Caller, Paging, api_router, internal_router, part
from lastgood.chassis.schemas import Page
from lastgood.schema.following import Follower
from lastgood.schema.history import changes_of
from lastgood.tables.judging import BrokenColumns, ColumnQuestion, Shift, ShiftQuestion

router, internal = api_router("Holds and versions"), internal_router()


def _add_route(kind: AssetKind, id_name: str) -> None:
    table: Any = Annotated[str, Path(alias=id_name)]

    @router.get(kind.path(f"{{{id_name}}}/schema-changes"), name=f"list_{kind}_schema_changes")
    async def list_changes(
        table_id: table, person: Caller, context: Ctx, window: Paging
    ) -> Page[SchemaChange]:
        """Newest first. A change appears moments after the version that made it."""
        return await changes_of(context, person, table_id, kind, window)


_add_route(AssetKind.SOURCE, "source_id")
_add_route(AssetKind.VIEW, "asset_id")
_add_route(AssetKind.TARGET, "target_id")


@internal.post("/judge")
async def judge(asked: ColumnQuestion, follower: Annotated[Follower, part(Follower)]) -> BrokenColumns:
    return await follower.judge(asked)


@internal.post("/judge-shift")
async def judge_shift(asked: ShiftQuestion, follower: Annotated[Follower, part(Follower)]) -> Shift:
    return await follower.judge_shift(asked)
