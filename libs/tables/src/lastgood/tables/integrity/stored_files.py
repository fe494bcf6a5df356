"""Compares stored files with what a manifest says of them. Versions share files, so each is read once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from lastgood.chassis.errors import Unavailable
from lastgood.tables.files.checksums import checksum
from lastgood.tables.files.store import Store, StoredFile

ManifestFault = tuple[str, str]
"""A code and a sentence."""


@dataclass(frozen=True)
class _Found:
    size_bytes: int
    crc32: int
    rows: int | None
    """None if it isn't Parquet."""


class StoredFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._found = cache(self._read)

    def faults(self, files: Sequence[StoredFile]) -> list[ManifestFault]:
        return list(dict.fromkeys(filter(None, map(self._fault, files))))

    def miscount(self, files: Sequence[StoredFile], recorded: int) -> list[ManifestFault]:
        rows = 0
        for file in files:
            found = self._found(file.key)
            if not isinstance(found, _Found) or found.rows is None:
                return [
                    ("file_unreadable", f"Its rows can't be counted: {file.key} can't be read as Parquet.")
                ]
            rows += found.rows
        return [] if rows == recorded else [("row_count", f"Its files hold {rows:,} rows, not {recorded:,}.")]

    def _fault(self, file: StoredFile) -> ManifestFault | None:
        found = self._found(file.key)
        if not isinstance(found, _Found):
            return found
        if found.size_bytes != file.size_bytes:
            return "file_size", f"{file.key} has {found.size_bytes:,} bytes, not {file.size_bytes:,}."
        if found.crc32 != file.crc32:
            return "file_checksum", f"{file.key} doesn't match its checksum."
        return None

    def _read(self, key: str) -> _Found | ManifestFault:
        # A service that only starts mustn't pay for these.
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._store.home.open(key) as file:
                crc32, size_bytes = checksum(file), file.tell()
                try:
                    return _Found(size_bytes, crc32, pq.read_metadata(file).num_rows)
                except (OSError, pa.ArrowException):
                    return _Found(size_bytes, crc32, None)
        except FileNotFoundError:
            return "file_missing", f"{key} is missing."
        except OSError as error:
            return "file_unreadable", f"{key} can't be read: {error.strerror}."
        except Unavailable:
            return "file_unreadable", f"{key} can't be read: the file store isn't answering."
