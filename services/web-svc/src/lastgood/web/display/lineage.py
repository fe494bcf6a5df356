"""An asset's lineage as a graph, with each asset's trust."""

from collections.abc import Mapping

from lastgood.api.assets import Lineage, LineageNode
from lastgood.api.destinations import Destination
from lastgood.api.receipts import Cause, State, Trust
from lastgood.assets.schemas import AssetKind
from lastgood.web.display.graphs import Node, Picture, lay_out
from lastgood.web.display.rendering import kind_name, trust_tone, words

_ITS_OWN = {
    "rows_kept_aside": "Rows kept aside",
    "not_checked": "Not checked",
    "records_rejected": "Records rejected",
    "column_lost": "Column lost",
    "files_unclear": "Files overlap",
    "files_unread": "Files not read",
    "commit_assumed": "Commit assumed",
    "reading_unsettled": "Reading unsettled",
    "sync_failed": "Sync failed",
    "rows_hidden": "Rows hidden",
    "schedule_off": "Schedule off",
    "no_longer_synced": "Not synced",
    "load_held": "Held",
    "overdue": "Overdue",
    "load_failed": "Load failed",
    "sheet_missing": "Sheet missing",
    "rebuild_failed": "Rebuild failed",
    "sql_changed": "New SQL not built",
    "run_failed": "Run failed",
    "code_changed": "New code not run",
    "rows_quarantined": "Rows quarantined",
    "file_missed": "File missed",
    "pipeline_failed": "Run failed",
    "no_longer_written": "No longer written",
    "not_built": "No data yet",
    "withheld": "Withheld",
    "not_delivered": "Not delivered",
}


def failing(destination: Destination) -> Trust:
    cause = Cause(
        code="not_delivered",
        state=State.STALE,
        asset_id=destination.id,
        asset_name=destination.name,
        asset_path=AssetKind.DESTINATION.path(destination.id),
        rows=None,
        message=f"{destination.name} isn't getting all that it should.",
    )
    return Trust(state=cause.state, causes=[cause])


def picture_of(graph: Lineage, trust: Mapping[str, Trust], here: str = "") -> Picture:
    return lay_out(
        [asset_node(each, trust.get(each.id), here) for each in graph.nodes],
        [(edge.input_id, edge.reader_id) for edge in graph.edges],
    )


def asset_node(asset: LineageNode, trust: Trust | None, here: str = "") -> Node:
    """It is marked for what is wrong with the asset itself, as against what it inherits."""
    if not asset.kind:
        return Node(asset.id, None)
    causes = [cause for cause in (trust.causes if trust else ()) if cause.asset_id == asset.id]
    own = next((_ITS_OWN[cause.code] for cause in causes if cause.code in _ITS_OWN), None)
    return Node(
        asset.id,
        asset.name,
        icon=asset.kind,
        href=asset.kind.path(asset.id),
        caption=kind_name(asset.kind),
        status=own or (words(trust.state) if trust else None),
        tone=trust_tone(trust.state) if trust else "",
        marked=own is not None,
        here=asset.id == here,
    )
