"""Asks the other services what reads a source. If one doesn't answer this raises, and the job waits."""

from collections import defaultdict

from lastgood.chassis.assets import AssetIds
from lastgood.chassis.context import Context
from lastgood.chassis.owners import Code, Codes, by_service
from lastgood.schema.impact import Downstream
from lastgood.tables.versions import Versions


async def downstream_of(context: Context, source_id: str) -> Downstream:
    graph = await context.catalog.downstream(source_id)
    inputs = defaultdict(list)
    for edge in graph.edges:
        inputs[edge.reader_id].append(edge.input_id)
    codes: dict[str, Code] = {}
    for service, ids in by_service(asset for asset in graph.assets if asset.id != source_id).items():
        codes |= (await context.peers.ask(service, "/code", AssetIds(ids=ids), Codes)).found
    tables = {table_id for code in codes.values() for table_id in code.inputs.values()} - {source_id}
    return Downstream(source_id, dict(inputs), codes, await _column_names(context, tables))


async def _column_names(context: Context, table_ids: set[str]) -> dict[str, list[str]]:
    if not table_ids:
        return {}
    names: dict[str, list[str]] = {}
    for service, ids in by_service((await context.catalog.describe(table_ids)).values()).items():
        found = (await context.peers.ask(service, "/tables", AssetIds(ids=ids), Versions)).found
        names |= {table_id: [each.name for each in version.columns] for table_id, version in found.items()}
    return names
