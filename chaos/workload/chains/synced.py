"""A synced table that is delivered to PostgreSQL, where it is read as a warehouse's user would."""

import asyncio
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import asyncpg

from chaos.workload.chains.links import LARGE, ROWS, Change, Desk, Link
from chaos.workload.readers import Read

_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
)
_WAREHOUSE_SECONDS = 5


class Synced(Link):
    kind = "synced"
    outlives_discard = True

    def __init__(self, desk: Desk, folder: Path, warehouse_url: str) -> None:
        super().__init__(desk)
        self._path = folder / f"{desk.chain}.sqlite"
        self._warehouse_url = warehouse_url
        self._amounts = {id: desk.chance.randrange(1, 1000) for id in range(ROWS)}
        self._generation = 0

    async def create(self, above: str) -> int:
        with closing(sqlite3.connect(self._path)) as db:
            db.execute("pragma journal_mode = wal")
            db.execute(f"create table {self.name} (id integer primary key, amount integer, changed integer)")
        first, name = self.change(is_large=False), f"{self._desk.chain}_connector"
        table = {"name": self.name, "loadType": "incremental", "cursor": "changed", "lookBack": 1}
        new = {
            "name": name,
            "kind": "sqlite",
            "url": f"sqlite:///{self._path}",
            "tables": [table | {"keepDeleted": False}],
        }
        self._connector = (await self._owner.write("POST", "/connectors", new))["id"]
        destination = {"kind": "postgres", "url": self._warehouse_url}
        await self._owner.write("PATCH", f"/connectors/{self._connector}", {"destination": destination})
        self._desk.note("connector", name, self._connector)
        await self._desk.made(await first.send())
        await self._find("/sources")
        return first.value

    def change(self, is_large: bool) -> Change:
        """A few rows are deleted, added and updated."""
        chance, amounts = self._desk.chance, self._amounts
        self._generation += 1
        new = range(max(amounts) + 1, max(amounts) + 4)
        gone = chance.sample(sorted(amounts), len(new))
        for id in gone:
            del amounts[id]
        amounts |= {id: chance.randrange(1, 1000) for id in [*new, *chance.sample(sorted(amounts), 30)]}
        rows = [(id, amount * LARGE**is_large, self._generation) for id, amount in amounts.items()]
        with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
            db.executemany(f"delete from {self.name} where id = ?", [(id,) for id in gone])
            db.executemany(
                f"insert into {self.name} values (?, ?, ?) on conflict (id) do update "
                "set amount = excluded.amount, changed = excluded.changed where amount != excluded.amount",
                rows,
            )
        return Change(sum(amount for _, amount, _ in rows), self._sync)

    def reads(self) -> list[Read]:
        """The destination comes first, since held rows would soon be taken back there."""
        return [self._delivered, *super().reads()]

    async def _sync(self) -> Any:
        return await self._owner.start("POST", f"/connectors/{self._connector}/sync")

    async def _delivered(self) -> None:
        async for _ in self._owner.patiently("the warehouse had no answer", 0.3):
            sent = self._desk.recorder.now()
            with suppress(*_OUTAGES):
                async with asyncio.timeout(_WAREHOUSE_SECONDS):
                    value = await self._sum_there()
                return self._desk.recorder.add("delivered", table=self.id, sent=sent, value=value)
        return None

    async def _sum_there(self) -> int | None:
        connection = await asyncpg.connect(self._warehouse_url)
        try:
            value: int | None = await connection.fetchval(f"select sum(amount)::bigint from {self.name}")
        except asyncpg.UndefinedTableError:
            value = None
        finally:
            connection.terminate()
        return value
