"""The column that a connector's page offers as a cursor."""

import pytest

from lastgood.api.connectors import Field, FoundTable
from lastgood.web.display.cursors import likely_cursor


def offered(*names, **types):
    columns = [Field(name=name, type=types.get(name, "timestamp")) for name in names]
    return likely_cursor(FoundTable(name="shop.orders", columns=columns))


@pytest.mark.parametrize(
    "name",
    ["updated_at", "updatedAt", "LastModifiedDate", "date_modified", "SystemModstamp", "order_update_time"],
)
def test_the_time_of_the_last_change_is_offered_wherever_it_stands(name):
    assert offered(name, "created_at") == offered("created_at", name, "shipped_at") == name


def test_a_column_that_misses_updates_is_never_offered_and_the_finest_type_is():
    assert offered("created_at", "password_changed_at", "updated_by", "edited", edited="boolean") is None
    assert offered("updated_on", "updated_at", updated_on="date") == "updated_at"
