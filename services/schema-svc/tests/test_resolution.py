"""Which earlier changes a load takes back."""

from datetime import UTC, datetime

import pytest

from lastgood.reader.columns import Column
from lastgood.schema.comparison import compare
from lastgood.schema.models import ChangeRecord
from lastgood.schema.resolution import is_undo, undone
from lastgood.tables.column_history import LoadedColumns

NOW = datetime(2026, 1, 5, tzinfo=UTC)


def last_load(*loads):
    """The versions whose changes the last load ends, and whether it files a notice. A column is `name` or `name:type`."""
    baseline, earlier = None, []
    for version, load in enumerate(loads, 1):
        named = [each.partition(":") for each in load.split()]
        columns = [Column(name=name, type=type_ or "integer") for name, _, type_ in named]
        own = {"version": version, "requested_by": None}
        found = compare(
            baseline,
            LoadedColumns(**own, loaded_at=NOW, row_count=1, columns=columns, unfilled=[], sheets=None),
        )
        if found.change:
            lost = [each for each in baseline.columns if each.name in found.change.broken_columns]
            record = ChangeRecord(
                **own, id="", source_id="", changed_at=NOW, change=found.change, uses=[], lost=lost
            )
            ended = undone(record, found.baseline, earlier)
            earlier.insert(0, record.model_copy(update={"is_undo": is_undo(record, ended)}))
        baseline = found.baseline
    return [each.version for each in ended], bool(record.change.broken_columns) and not earlier[0].is_undo


@pytest.mark.parametrize(
    ("loads", "ended", "is_told"),
    [
        (["amount", "total", "AMOUNT"], [2], False),
        (["amount", "total", "net", "amount"], [2, 3], False),
        (["amount", "amount:text", "amount"], [2], False),
        (["amount", "amount:date", "amount"], [2], False),
        (["amount", "total", "amount:decimal"], [2], False),
        (["amount", "total", "amount:text"], [], True),
        (["amount day", "total day", "amount"], [2], True),
        (["amount day", "total day", "total", "amount"], [2], False),
        (["id a b", "id", "id a"], [], False),
        (["id a b", "id", "id a", "id a b"], [2], False),
        (["amount", "total", "amount", "total"], [], True),
        (["amount", "total", "amount", "total", "amount"], [4], False),
        (["id", "id new", "id"], [], True),
    ],
)
def test_a_load_ends_only_the_changes_that_it_takes_back_whole(loads, ended, is_told):
    assert last_load(*loads) == (ended, is_told)
