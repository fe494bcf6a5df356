"""Runs bqemulator on loopback, in its own environment, patched where it departs from BigQuery's documentation.

Usage: python -I tools/bigquery_emulator.py PORT
"""

import re
import sys

from bqemulator import server
from bqemulator.api.routes import tables
from bqemulator.config import Settings
from bqemulator.domain import ids
from bqemulator.domain.errors import ResourceRef, resource_not_found
from bqemulator.jobs import executor
from bqemulator.storage import sql_identifiers, type_map
from bqemulator.storage.engine import DuckDBEngine
from bqemulator.versioning.snapshots import SnapshotManager

_copy = executor._copy_table_into_destination


def download_nothing(engine):
    """In place of fetching DuckDB's spatial extension."""
    engine._connection.execute("SET autoinstall_known_extensions = false")
    engine._connection.execute("SET autoload_known_extensions = false")


async def copy_with_columns(*, ctx, **job):
    """WRITE_TRUNCATE gives the destination the source's schema."""
    source = job["src_proj"], job["src_ds"], job["src_table_id"]
    target = job["dst_proj"], job["dst_ds"], job["dst_table_id"]
    exist = all(ctx.catalog.get_table(*each) for each in (source, target))
    if exist and job["write_disposition"] == "WRITE_TRUNCATE":
        ctx.engine.execute(f"DROP TABLE {sql_identifiers.quoted_table_ref(*target)}")
        ctx.catalog.delete_table(*target)
    await _copy(ctx=ctx, **job)


def load_lines(path, target, ctx):
    """A row can have 100 MB."""
    ctx.engine.execute(f"COPY {target} FROM ? (FORMAT JSON, MAXIMUM_OBJECT_SIZE 100000000)", [path])


def list_tables(project_id: str, dataset_id: str, ctx: tables._Ctx):
    """A missing dataset is an error, and not an empty one."""
    if ctx.catalog.get_dataset(project_id, dataset_id) is None:
        raise resource_not_found(ResourceRef("dataset", project_id, dataset_id))
    return tables.list_tables(project_id, dataset_id, ctx, 1000)


tables.router.routes[:] = [each for each in tables.router.routes if each.endpoint is not tables.list_tables]
tables.router.get("/projects/{project_id}/datasets/{dataset_id}/tables")(list_tables)
DuckDBEngine._load_spatial = download_nothing
executor._copy_table_into_destination = copy_with_columns
executor._LOAD_FORMAT_HANDLERS["NEWLINE_DELIMITED_JSON"] = load_lines
# It would keep a copy of a table after every change, for time travel.
SnapshotManager.record_change = lambda *_: None
# A table's name can have spaces and any script's letters.
sql_identifiers._SQL_SAFE_ID_RE = ids._TABLE_RE = re.compile(r"^[\w\- ]{1,1024}$")
# DuckDB's decimals stop at 38 digits.
type_map._BQ_TO_DUCKDB["BIGNUMERIC"] = "VARCHAR"

server.run_forever(
    Settings(
        rest_port=int(sys.argv[1]),
        grpc_port=0,
        enable_format_extensions=False,
        metrics_enabled=False,
        log_level="warning",
    )
)
