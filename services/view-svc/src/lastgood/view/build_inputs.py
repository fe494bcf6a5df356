"""Fixes what a build reads: one version of each input, with its owner's rights as they are now."""

from lastgood.chassis.assets import Access, Asset
from lastgood.chassis.context import Context
from lastgood.chassis.errors import Problem
from lastgood.tables.reader import OpenTable, TableReader
from lastgood.view import graph
from lastgood.view.definitions import Definition
from lastgood.view.lifecycle import Lifecycle


class Rebound(Exception):
    """The asset has new inputs, so the build must start again."""


class BuildInputs:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle
        self._reader = TableReader(context)

    async def open(self, asset: Asset, inputs: dict[str, str], *, may_rebind: bool) -> list[OpenTable]:
        """A table that took a deleted input's name stands in for it only when a person asks for the build."""
        catalog = self._context.catalog
        held = await catalog.accesses(asset.owner_id, inputs.values())
        if lost := [name for name, input_id in inputs.items() if input_id not in held]:
            if await catalog.describe([inputs[name] for name in lost]):
                raise Problem(
                    "input_closed", f"{asset.owner_name} can no longer open a table that this reads."
                )
            heirs = await catalog.tables_named(asset.owner_id, asset.workspace_id, lost) if may_rebind else {}
            if gone := [name for name in lost if name not in heirs]:
                raise Problem("input_gone", f"The table {gone[0]} has been deleted.")
            await self._rebind(asset, inputs, heirs)
            raise Rebound
        return await self._reader.open({name: held[input_id] for name, input_id in inputs.items()})

    async def _rebind(self, asset: Asset, old: dict[str, str], heirs: dict[str, Access]) -> None:
        inputs = old | {name: access.asset.id for name, access in heirs.items()}
        async with self._context.db.read() as db:
            await graph.require_no_cycle(db, asset.id, inputs)
        await self._context.catalog.link(asset.owner_id, asset.id, inputs.values())
        async with self._context.db.transaction() as tx:
            row = await self._lifecycle.lock(tx, asset)
            if (await graph.inputs_of(tx, [asset.id]))[asset.id] == old:
                await self._lifecycle.change(tx, asset, Definition.model_validate(row.definition), inputs)
