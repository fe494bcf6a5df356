"""PostgreSQL as a destination. A staging table is made like the real one, so the limits that its owner has added to that
refuse single records there, and can't fail the switch."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

import polars as pl

from lastgood.api.connectors import SystemKind
from lastgood.chassis.errors import Problem
from lastgood.ingest.destinations.contract import Busy, Check, Fault, NameRule, Table
from lastgood.ingest.destinations.postgres import columns
from lastgood.ingest.destinations.postgres.copying import Copier
from lastgood.ingest.systems import postgres as client
from lastgood.ingest.systems.location import Location, Reach, parse
from lastgood.reader.columns import quoted

T = TypeVar("T")

LOCK_SECONDS = 5

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_BUSY = ("55P03", "40001", "40P01", "53300", "57P03")
_TROUBLES = {
    "42501": (
        "not_permitted",
        "The destination doesn't let this user do that. It must own its tables, and may create more.",
    ),
    "25006": ("not_permitted", "The destination is read-only."),
    "3F": ("destination_missing", "The destination has no such schema, or this user may not use it."),
    "3D": ("destination_missing", "The destination has no such database, or this user may not open it."),
    "2BP01": ("column_in_use", "A column has changed, and a view at the destination depends on it."),
    "0A000": ("column_in_use", "A column has changed, and a view at the destination depends on it."),
    "23": (
        "invalid_data",
        "The rows break a key or a constraint that involves other rows at the destination.",
    ),
    "53": ("over_limit", "The destination is out of disk or memory."),
    "54": ("over_limit", "The table is over a limit of the destination's."),
}

# Renaming is quick, but the new table must lose nothing that hangs on the old one. And a snapshot from before the
# staging was finished would find it half full.
_CAN_BE_SWAPPED = """
SELECT old.relkind = 'r' AND NOT old.relrowsecurity AND old.relowner = new.relowner
  AND old.relacl::text IS NOT DISTINCT FROM new.relacl::text
  AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = old.oid AND attacl IS NOT NULL)
  AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = old.oid)
  AND NOT EXISTS (
    SELECT FROM pg_depend d LEFT JOIN pg_constraint c ON d.classid = 'pg_constraint'::regclass AND c.oid = d.objid
    WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = old.oid AND (d.deptype <> 'i' OR d.refobjsubid > 0)
      AND d.classid <> 'pg_attrdef'::regclass AND coalesce(c.contype NOT IN ('c', 'n'), true))
  AND NOT EXISTS (
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()
      AND usename IS NOT NULL AND age(backend_xmin) >= age(new.xmin))
FROM pg_class old, pg_class new WHERE old.oid = $1::text::regclass AND new.oid = $2::text::regclass
"""
_COMMENT = "SELECT obj_description(to_regclass($1), 'pg_class')"
_CASCADES = """
SELECT EXISTS (SELECT FROM pg_constraint WHERE confrelid = $1::text::regclass AND confdeltype IN ('c', 'n', 'd'))
"""


def connect(url: str, reach: Reach) -> "Postgres":
    return Postgres(parse(SystemKind.POSTGRES, url, "schema"), reach)


class Postgres:
    table_names = NameRule(63, str, ignores_case=False)
    column_names = NameRule(
        63, lambda name: f"{name}_" if name in _SYSTEM_COLUMNS else name, ignores_case=False
    )
    max_columns = 1600

    def __init__(self, location: Location, reach: Reach) -> None:
        assert location.host
        addresses, self._loop = reach.addresses(location.host), asyncio.Runner()
        self._schema = location.parameters.get("schema", "public")
        self.address = f"{location.shown}?schema={self._schema}"
        self._db = self._run(client.connect(location, addresses))
        self._run(
            self._db.execute(
                f"SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET lock_timeout = '{LOCK_SECONDS}s'"
            )
        )

    def tables(self) -> set[str]:
        query = "SELECT relname FROM pg_class WHERE relnamespace = $1::text::regnamespace AND relkind IN ('r', 'p')"
        return {row[0] for row in self._run(self._db.fetch(query, quoted(self._schema)))}

    def count(self, name: str) -> int:
        return int(self._run(self._db.fetchval(f"SELECT count(*) FROM {self._named(name)}")))

    def comment(self, name: str) -> str:
        return self._run(self._db.fetchval(_COMMENT, self._named(name))) or ""

    def set_comment(self, name: str, text: str) -> None:
        self._run(self._set_comment(self._named(name), text))

    def checks(self, table: Table) -> list[Check]:
        return columns.checks(table, self._slots(table.name) or {})

    def stage(self, table: Table, staging: str, frames: Iterable[pl.DataFrame]) -> dict[int, Fault]:
        slots, named = self._slots(table.name), self._named(staging)
        like = "" if slots is None else f"LIKE {self._named(table.name)} INCLUDING ALL"
        # Only the switch need be durable, and its commit flushes all that came before.
        self._execute(
            "SET synchronous_commit = off",
            f"CREATE TABLE {named} ({like}) WITH (autovacuum_enabled = false)",
            *columns.alterations(named, table, slots or {}),
        )
        faults = self._run(Copier(self._db, self._schema, staging, list(table.columns)).copy_all(frames))
        self._execute("RESET synchronous_commit", f"ALTER TABLE {named} RESET (autovacuum_enabled)")
        return faults

    def fits(self, table: Table, staging: str) -> bool:
        slots = self._slots(table.name) or {}
        return all(name in slots and slots[name].suits(kind) for name, kind in table.columns.items())

    def replace(self, table: Table, staging: str) -> None:
        self._run(
            self._replace(table, self._named(table.name), self._named(staging), self._slots(table.name))
        )

    def merge(self, table: Table, staging: str, key: Sequence[str]) -> None:
        named, staged = self._named(table.name), self._named(staging)
        same = " AND ".join(f"t.{quoted(each)} = s.{quoted(each)}" for each in key)
        self._execute(f"ANALYZE {staged}")
        self._run(self._rewrite(table, named, staged, f"EXISTS (SELECT FROM {staged} s WHERE {same})"))

    def drop(self, name: str) -> None:
        self._execute(f"DROP TABLE IF EXISTS {self._named(name)}")

    def close(self) -> None:
        self._db.terminate()
        self._loop.close()

    async def _replace(
        self, table: Table, named: str, staged: str, slots: dict[str, columns.Slot] | None
    ) -> None:
        rename = f"ALTER TABLE {staged} RENAME TO {quoted(table.name)}"
        async with self._db.transaction():
            if slots is None:
                await self._db.execute(rename)
            elif await self._db.fetchval(_CAN_BE_SWAPPED, named, staged):
                await self._set_comment(staged, await self._db.fetchval(_COMMENT, named))
                await self._db.execute(f"DROP TABLE {named}; {rename}")
            else:
                await self._rewrite(table, named, staged, "TRUE", *columns.alterations(named, table, slots))

    async def _rewrite(self, table: Table, named: str, staged: str, leaving: str, *changes: str) -> None:
        """The staged rows take the place of those that are `leaving`, and nothing else may come or go with them."""
        async with self._db.transaction():
            deleted = await self._db.execute(f"DELETE FROM {named} t WHERE {leaving}")
            if deleted != "DELETE 0" and await self._db.fetchval(_CASCADES, named):
                message = "Replacing its rows would change others, through a foreign key's ON DELETE action."
                raise Problem("destination_failed", message)
            await self._db.execute("; ".join([*changes, _insert(table, named, staged)]))
            if not await self._db.fetchval(
                f"SELECT count(*) = (SELECT count(*) FROM {staged}) FROM {named} t WHERE {leaving}"
            ):
                message = "A trigger, a rule or a policy at the destination kept rows from being replaced."
                raise Problem("destination_failed", message)

    async def _set_comment(self, named: str, text: str | None) -> None:
        """COMMENT takes no parameters, so the server quotes the text."""
        statement = "SELECT format('COMMENT ON TABLE %s IS %L', $1::text, $2::text)"
        await self._db.execute(await self._db.fetchval(statement, named, text))

    def _slots(self, name: str) -> dict[str, columns.Slot] | None:
        """None if there is no such table. Writing to a view would change the table behind it."""
        query = "SELECT relkind NOT IN ('r', 'p') FROM pg_class WHERE oid = to_regclass($1)"
        if self._run(self._db.fetchval(query, self._named(name))):
            message = f"The destination has something named {name} that isn't a table, such as a view."
            raise Problem("table_exists", message)
        rows = self._run(self._db.fetch(columns.SLOTS, self._named(name)))
        return {row["name"]: columns.Slot(**row) for row in rows} if rows else None

    def _named(self, name: str) -> str:
        return f"{quoted(self._schema)}.{quoted(name)}"

    def _execute(self, *statements: str) -> None:
        """Sent together, they are one transaction."""
        self._run(self._db.execute("; ".join(statements)))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._loop.run(work)
        except (*client.ERRORS, OSError) as error:
            raise _explain(error) from None


def _insert(table: Table, named: str, staged: str) -> str:
    cells = ", ".join(map(quoted, table.columns))
    return f"INSERT INTO {named} ({cells}) OVERRIDING SYSTEM VALUE SELECT {cells} FROM {staged}"


def _explain(error: Exception) -> Problem:
    state = getattr(error, "sqlstate", None) or ""
    if state in _BUSY:
        return Busy()
    if found := _TROUBLES.get(state) or _TROUBLES.get(state[:2]):
        return Problem(*found)
    known = client.explain(error)
    if known.code in ("wrong_credentials", "unreachable", "tls_failed"):
        return Problem(known.code, known.message.replace("database", "destination"))
    return Problem("destination_failed", f"The destination refused the delivery, with its error {state}.")
