"""Runs the project on its seeds twice: with dbt's types, and with those that our tables will have.

Ours are fewer, which seldom matters. But DuckDB adds an INTEGER to a date and no BIGINT, and JSON is stored as text.
"""

from contextlib import chdir, suppress
from pathlib import Path

import duckdb

from lastgood.cli.dbt import seed_loading
from lastgood.cli.dbt.project import LeftOut, Node, Project
from lastgood.cli.dbt.seeds import SeedFile, fingerprint, seed_file
from lastgood.reader.columns import quoted
from lastgood.tables.sql import decimals
from lastgood.tables.sql.stored_types import storable

# On one thread, floats are added in the same order both times.
_CONFIG = {"threads": "1", "autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
_MOST_ROWS = 250_000
"""Of a file that becomes a seed, and so is kept in git."""


class Trial:
    """Each result is kept as a table of the given name, for the queries that read it."""

    def __init__(self, project: Project, scratch: Path) -> None:
        self._project, self._scratch = project, scratch.resolve()
        self._dbts = duckdb.connect(config={**_CONFIG, "temp_directory": str(self._scratch / "spill")})
        self._dbts.execute("SET GLOBAL TimeZone='UTC'; SET python_enable_replacements=false")
        self._dbts.execute("ATTACH ':memory:' AS ours; CREATE SCHEMA ours.stored")
        self._ours = self._dbts.cursor().execute("USE ours")

    def load_seed(self, name: str, seed: Node) -> SeedFile:
        seed_loading.load(self._dbts, name, seed, self._project)
        return self._as_seed(name, seed)

    def confine(self) -> None:
        """Before any of the project's SQL runs."""
        folders = [str(self._project.folder.resolve()), str(self._scratch)]
        self._dbts.execute("SET allowed_directories=?", [folders])
        self._dbts.execute("SET enable_external_access=false; SET lock_configuration=true")

    def load_file(self, name: str, file: Node) -> SeedFile:
        try:
            with chdir(self._project.folder):
                self._dbts.sql(f"FROM {file.relation_name}").limit(_MOST_ROWS + 1).to_table(quoted(name))
        except duckdb.PermissionException:
            raise LeftOut("It isn't in the project's folder.") from None
        except duckdb.Error as error:
            raise LeftOut(f"It can't be read. {_first_line(error)}") from None
        if len(self._dbts.sql(f"FROM {quoted(name)}")) > _MOST_ROWS:
            raise LeftOut(f"It has over {_MOST_ROWS:,} rows, which is too many for a seed.")
        return self._as_seed(name, file)

    def run_as_dbt(self, name: str, sql: str) -> None:
        try:
            self._dbts.execute(f"CREATE OR REPLACE TABLE {quoted(name)} AS FROM (\n{sql}\n)")
        except duckdb.Error as error:
            raise LeftOut(f"It fails on the seeds. {_first_line(error)}") from None

    def gives_the_same(self, name: str, sql: str) -> bool:
        try:
            self._store(name, decimals.exact(self._ours, sql))
        except duckdb.Error as error:
            raise LeftOut(f"Lastgood can't build it on the seeds. {_first_line(error)}") from None
        rows = f"FROM {quoted(name)}"
        return fingerprint(self._ours.sql(rows)) == fingerprint(self._dbts.sql(rows))

    def go_on_from_dbts(self, name: str) -> None:
        """So that a table's readers don't differ only because it does."""
        table = quoted(name)
        with suppress(duckdb.Error):
            self._ours.execute(
                f"DELETE FROM stored.{table}; INSERT INTO stored.{table} FROM memory.main.{table}"
            )

    def casts(self, name: str) -> str | None:
        """What to select from our table to have dbt's types, if those are others."""
        ours, dbts = (each.sql(f"FROM {quoted(name)}") for each in (self._ours, self._dbts))
        cells = [
            f"{quoted(column)}::{wanted} as {quoted(column)}"
            for column, type_, wanted in zip(ours.columns, ours.types, dbts.types, strict=False)
            if str(type_) != str(wanted)
        ]
        return f"* replace ({', '.join(cells)})" if cells else None

    def _as_seed(self, name: str, node: Node) -> SeedFile:
        file = seed_file(self._dbts, name, node.config.delimiter, self._scratch)
        if not self.gives_the_same(
            name, f"SELECT {file.casts} FROM ({file.loaded})" if file.is_text else file.loaded
        ):
            raise LeftOut("Lastgood would read a value of it differently.")
        return file

    def _store(self, name: str, rows: duckdb.DuckDBPyRelation) -> None:
        """As its readers get it: in the stored types, and with no rowid."""
        stored, restored = storable(rows)
        cells = (
            f"#{at}::{type_ or ('VARCHAR' if str(own) == 'JSON' else own)} AS {quoted(column)}"
            for at, (column, own, type_) in enumerate(
                zip(stored.columns, stored.types, restored, strict=True), 1
            )
        )
        table = quoted(name)
        stored.query(
            "result rows",
            f'CREATE OR REPLACE TABLE stored.{table} AS SELECT {", ".join(cells)} FROM "result rows"',
        )
        self._ours.execute(f"CREATE OR REPLACE VIEW {table} AS FROM stored.{table}")


def _first_line(error: duckdb.Error) -> str:
    return str(error).splitlines()[0]
