"""A source's column history."""

from lastgood.chassis.routing import Caller, Ctx, Paging, api_router
from lastgood.chassis.shapes import Page
from lastgood.schema.history import SchemaChange, changes_of

router = api_router("Sources")


@router.get("/sources/{source_id}/schema-changes")
async def list_schema_changes(
    source_id: str, person: Caller, context: Ctx, window: Paging
) -> Page[SchemaChange]:
    """Newest first. A change appears moments after the load that made it."""
    return await changes_of(context, person, source_id, window)
