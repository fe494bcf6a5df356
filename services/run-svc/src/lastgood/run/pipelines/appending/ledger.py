"""What an append target has been given, and where those rows lie in it.

It is an attachment of the target's version, so it is held, discarded and rolled back with the rows that it describes.
An upsert target's has only the last input, and those whose notes stand.
"""

from collections.abc import Iterable, Sequence

from lastgood.chassis.schemas import Shape
from lastgood.run.pipelines.flows import Span
from lastgood.tables.provenance import Flaw

ATTACHMENTS = {"append": "appended", "upsert": "upserted"}
"""By mode."""
ROWS = "rows:"
"""Starts the load of a table that has no file."""


class Portion(Shape):
    """The rows that came from one input."""

    loads: dict[str, str]
    """By table: its file's size, CRC and SHA-256, or a digest of its rows if it has no file."""
    sheets: dict[str, str] = {}
    """By table from a workbook: a digest of its rows. The file also changes when it is only saved, or for another sheet."""
    main: list[str] = []
    """The tables among them that may bring the rows, as against those that a join only looks rows up in."""
    is_in_order: bool = False
    """An outer join's second table is known to be a lookup table: its rows repeated, or a person released a run."""
    records: int = 0
    """How many rows the main tables had, with those that they kept aside."""
    period: str = ""
    """For a snapshot: a digest of its day, or the like."""
    picks: str = ""
    """A digest of the filters that its rows passed."""
    views: str = ""
    """A digest of the rest of the SQL before the pipeline."""
    values: str = ""
    """A digest of the rest of the pipeline's own SQL. Empty if it isn't known."""
    readings: str = ""
    """A digest of the rows that its files were read as."""
    unread: str = ""
    """A digest of the rows that came from Python, of which nothing says whether it gives the same twice."""
    spans: list[Span] = []
    flaws: list[Flaw] = []
    is_mixed: bool = False
    """It is all that the table had before it kept a ledger, so it may hold other inputs' rows too."""
    older_loads: list[tuple[str, str]] = []
    """Those inputs' tables and loads."""

    def has(self, table_id: str, load: str) -> bool:
        """A file from before digests were kept has no SHA-256, and is known by its size and CRC alone."""
        own = [each for table, each in (*self.loads.items(), *self.older_loads) if table == table_id]
        return any(each.startswith(load) or load.startswith(each) for each in own)

    def has_file(self, file: "Portion") -> bool:
        """The other is one file's own."""
        is_same_sheet = bool(file.sheets.items() & self.sheets.items())
        return is_same_sheet or all(self.has(*each) for each in file.loads.items())

    def has_older(self, other: "Portion") -> bool:
        """Whether the other's loads are only among its older ones, whose SQL isn't known."""
        last = Portion(loads=self.loads)
        return bool(self.older_loads) and not all(last.has(*each) for each in other.loads.items())

    def differences(self, other: "Portion") -> set[str]:
        names = ("period", "picks", "views", "values", "readings", "unread")
        return {name for name in names if getattr(self, name) != getattr(other, name)}

    def unsure(self) -> "Portion":
        """For one that a replay has added to, perhaps under other SQL."""
        return self.model_copy(update={"values": ""})

    @property
    def rows(self) -> int:
        return sum(rows for _, rows in self.spans)


class Ledger(Shape):
    portions: list[Portion] = []
    """The last is that of the run which wrote the version."""
    missed: list[Portion] = []
    """Files that were replaced before a run had written their rows."""

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.portions)

    @property
    def flaws(self) -> list[Flaw]:
        return summed(flaw for each in self.portions for flaw in each.flaws)

    def after_replays(self, rows: int, flaws: list[Flaw]) -> "Ledger":
        """Given the version's rows and flaws. A replay adds rows at the table's end, and leaves the ledger as it is."""
        *earlier, last = self.portions
        others = [
            flaw.model_copy(update={"rows": -flaw.rows})
            for flaw in Ledger(portions=earlier).flaws
            if flaw.rows
        ]
        own = [flaw for flaw in summed([*flaws, *others]) if flaw.rows or flaw in last.flaws]
        if rows > self.rows:
            last = last.unsure().model_copy(update={"spans": [*last.spans, (self.rows, rows - self.rows)]})
        return Ledger(portions=[*earlier, last.model_copy(update={"flaws": own})], missed=self.missed)

    def adding(self, new: Portion, rows: int, joining: Sequence[Portion] = ()) -> "Ledger":
        """The new portion has this many rows at the table's end, and takes over those of the portions that join it."""
        spans: list[Span] = []
        for start, size in sorted([*(span for each in joining for span in each.spans), (self.rows, rows)]):
            if spans and sum(spans[-1]) == start:
                spans[-1] = (spans[-1][0], spans[-1][1] + size)
            elif size:
                spans.append((start, size))
        kept = [each for each in self.portions if not any(each is one for one in joining)]
        return Ledger(portions=[*kept, new.model_copy(update={"spans": spans})])

    def upserting(self, new: Portion, rows: int, total: int) -> "Ledger":
        """The new portion's rows lie at the table's end. Where the others' are is no longer known."""
        rest = Portion(loads={}, spans=[(0, total - rows)])
        others = (each.model_copy(update={"spans": []}) for each in self.portions)
        return Ledger(portions=[rest, *others]).adding(new, rows)

    def for_appending(self, whole: Portion) -> "Ledger":
        """Of an upsert's. All the rows become one portion, and the earlier inputs keep their own notes."""
        *earlier, last = self.portions
        short = (each.model_copy(update={"spans": []}) for each in earlier if each.flaws)
        return Ledger(portions=[*short, whole.model_copy(update={"flaws": last.flaws})], missed=self.missed)

    def without(self, gone: Portion) -> "Ledger":
        """Once its rows have left the table."""
        kept = [
            each.model_copy(update={"spans": [_moved_up(span, gone.spans) for span in each.spans]})
            for each in self.portions
            if each is not gone
        ]
        return Ledger(portions=kept)


def summed(flaws: Iterable[Flaw]) -> list[Flaw]:
    rows: dict[Flaw, int] = {}
    for flaw in flaws:
        kind = flaw.model_copy(update={"rows": None})
        rows[kind] = rows.get(kind, 0) + (flaw.rows or 0)
    return [flaw.model_copy(update={"rows": count or None}) for flaw, count in rows.items()]


def _moved_up(span: Span, gone: list[Span]) -> Span:
    return span[0] - sum(rows for start, rows in gone if start < span[0]), span[1]
