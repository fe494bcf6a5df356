"""Compares stored files with what a manifest says of them. Versions share files, so each is read once."""

from collections.abc import Sequence
from functools import cache

import pyarrow as pa
import pyarrow.parquet as pq

from lastgood.tables.store import Store, StoredFile, checksum

Fault = tuple[str, str]
"""A code and a sentence."""


class StoredFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._checksum = cache(checksum)
        self._rows = cache(lambda path: pq.read_metadata(path).num_rows)

    def faults(self, files: Sequence[StoredFile]) -> list[Fault]:
        return list(dict.fromkeys(filter(None, map(self._fault, files))))

    def miscount(self, files: Sequence[StoredFile], recorded: int) -> list[Fault]:
        try:
            rows = sum(self._rows(self._store.path(file)) for file in files)
        except (OSError, pa.ArrowException) as error:
            return [("file_unreadable", f"Its rows can't be counted: {error}")]
        return [] if rows == recorded else [("row_count", f"Its files hold {rows:,} rows, not {recorded:,}.")]

    def _fault(self, file: StoredFile) -> Fault | None:
        path = self._store.path(file)
        try:
            if (size := path.stat().st_size) != file.size_bytes:
                return "file_size", f"{file.key} has {size:,} bytes, not {file.size_bytes:,}."
            if self._checksum(path) != file.crc32:
                return "file_checksum", f"{file.key} doesn't match its checksum."
        except FileNotFoundError:
            return "file_missing", f"{file.key} is missing."
        except OSError as error:
            return "file_unreadable", f"{file.key} can't be read: {error.strerror}."
        return None
