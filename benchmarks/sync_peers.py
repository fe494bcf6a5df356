"""The sync benchmark's peers, in an environment of their own. Each prints its seconds, without its imports."""

import os
import sys
import time
from tempfile import TemporaryDirectory


def dlt_full_load(url: str, backend: str) -> float:
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR"}
    import connectorx  # noqa: F401
    import dlt
    import pyarrow  # noqa: F401
    from dlt.sources.sql_database import sql_table

    with TemporaryDirectory() as folder:
        os.environ["DLT_DATA_DIR"] = folder
        started = time.perf_counter()
        pipeline = dlt.pipeline("bench", destination=dlt.destinations.filesystem(f"{folder}/out"))
        table = sql_table(
            url.replace("postgresql:", "postgresql+psycopg2:"),
            "orders",
            backend=backend,
            backend_kwargs={"conn": url} if backend == "connectorx" else None,
            chunk_size=100_000,
        )
        pipeline.run(table, loader_file_format="parquet", write_disposition="replace")
        return time.perf_counter() - started


def delta_load(url: str, folder: str) -> float:
    import connectorx
    from deltalake import write_deltalake

    write_deltalake(folder, connectorx.read_sql(url, "select * from orders", return_type="arrow"))
    return 0


def delta_merge(url: str, folder: str, stamp: str) -> float:
    """It is handed the changed rows, already in memory."""
    import connectorx
    from deltalake import DeltaTable

    rows = connectorx.read_sql(url, f"select * from orders where changed_at = '{stamp}'", return_type="arrow")
    started = time.perf_counter()
    merge = DeltaTable(folder).merge(
        rows, "t.id = s.id", source_alias="s", target_alias="t", streamed_exec=False
    )
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    return time.perf_counter() - started


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
