"""Reads what a table lacks: the records since its cursor, and then those that a comparison with the source finds.

The database counts its records and adds up their hashes. If that differs from our sums, it does so for each bucket, and
the buckets that differ are read again. A bucket goes by the hash, so no key has to be ordered or compared.
"""

from collections.abc import Callable
from itertools import count

from lastgood.api.connectors import FoundTable, LoadType
from lastgood.ingest.syncing.hashes import Hashes
from lastgood.ingest.syncing.plan import Plan
from lastgood.ingest.syncing.reporting import require_equal
from lastgood.ingest.syncing.schemas import TableTask
from lastgood.ingest.syncing.staging import Staging
from lastgood.ingest.systems.database import Checksum, Database, Since

_RECORDS_PER_BUCKET = 32
_FEWEST_BUCKETS, _MOST_BUCKETS = 2**12, 2**18
_MOST_READ_AGAIN = 3_000_000


class Reading:
    staged: Staging
    hashes: Hashes
    """Of all the source's records, as far as they are known now."""

    def __init__(
        self, plan: Plan, task: TableTask, found: FoundTable, limit: int, report: Callable[[int, float], None]
    ) -> None:
        self._plan, self._task, self._found, self._limit, self._report = plan, task, found, limit, report
        self._folders = (task.out / f"read-{number}" for number in count())
        self.before = Hashes(task.out / "hashes", plan.key, task.hashes)
        self.is_whole = self.has_matched = self.has_differed = False

    def run(self, database: Database, reference: str, *, compares: bool) -> None:
        self._database, self._reference, plan = database, reference, self._plan
        is_keyed = plan.state.load_type is not LoadType.FULL
        self._hashing = database.hashing(self._found, reference, plan.state.key) if is_keyed else None
        if plan.since and not plan.reads_all and self._task.hashes:
            self._read(plan.since)
            self.hashes = Hashes(self._task.out / "hashes", plan.key, self._task.hashes)
            if self._note_what_was_read() and (not compares or self._match()):
                return
        self._read(None)
        self.is_whole = self.has_matched = self.has_differed = True
        self.hashes = self.staged.hashes

    def hashes_to_store(self) -> Hashes:
        """Once nothing more is looked up in those that were read."""
        if self.is_whole and self.before.is_like(self.hashes):
            if not self._plan.is_full and self.before.checksum() == self.hashes.checksum():
                return self.before
            if self._plan.keeps_rows:
                self.hashes.remember(self.before)
        return self.hashes

    def _read(self, since: Since | None) -> None:
        """The database counts the rows by itself, in the same snapshot, so a read that ends early can't pass."""
        total = self._database.count(self._reference, since)
        self.staged = Staging(
            self._plan,
            self._hashing,
            next(self._folders),
            self._limit,
            lambda read: self._report(read, read / max(read, total)),
        )
        self._database.read(self._found, self._reference, since, self.staged.take, self._hashing)
        if self.staged.read != total:
            # A table with no snapshot moves on while it is read.
            fewest, most = sorted((total, self._database.count(self._reference, since)))
            require_equal(min(max(self.staged.read, fewest), most), self.staged.read, "the read gave")
        self._finish_read()

    def _finish_read(self) -> None:
        self.staged.require_room(self._task.rejected)
        self.staged.finish()
        self.staged.require_room_for_sums([] if self._plan.is_full else self._task.parts)

    def _note_what_was_read(self) -> bool:
        """False if the stored hashes have keys of another type, and so are of no use."""
        if is_like := self.hashes.is_like(self.staged.hashes):
            self.hashes.add(self.staged.hashes, is_log=self._plan.state.is_log)
        return is_like

    def _match(self) -> bool:
        """False if the table must be read whole."""
        assert self._hashing
        theirs = self._database.checksum(self._reference, self._hashing)
        self.has_differed = self.hashes.checksum() != theirs
        # When a log loses a record, an older one can become its key's newest.
        self.has_matched = not self.has_differed or (not self._plan.state.is_log and self._read_again(theirs))
        return self.has_matched

    def _read_again(self, theirs: Checksum) -> bool:
        assert self._hashing and self._plan.since
        buckets = min(
            max(2 ** (theirs.rows // _RECORDS_PER_BUCKET).bit_length(), _FEWEST_BUCKETS), _MOST_BUCKETS
        )
        there = self._database.checksums(self._reference, self._hashing, buckets)
        here = self.hashes.checksums(buckets)
        differing = {each for each in there.keys() | here.keys() if there.get(each) != here.get(each)}
        filled = sorted(differing & there.keys())
        if len(filled) > buckets // 2 or sum(there[each].rows for each in filled) > _MOST_READ_AGAIN:
            return False
        if filled:
            self._database.read_buckets(
                self._found,
                self._reference,
                self._plan.since,
                self.staged.take,
                self._hashing,
                buckets,
                filled,
            )
            self._finish_read()
        self.hashes.drop_unread(self.staged.hashes, buckets, differing, remember=self._plan.keeps_rows)
        # A table with no snapshot, or a view of the time, can change between two queries. Its rows would look deleted.
        return self._note_what_was_read() and self.hashes.checksum() == theirs
