"""When a KPI's value crosses a monitor's bound."""

from decimal import Decimal

import pytest

from lastgood.api.monitors import Bounds
from lastgood.reader.columns import ColumnType
from lastgood.view.bounds import as_number


@pytest.mark.parametrize(
    ("type_", "value", "above", "below", "crossed"),
    [
        ("integer", 101, "100", "10", ("above", 100)),
        ("integer", 100, "100", "10", None),
        ("integer", 10, "100", "10", None),
        ("integer", 9, "100", "10", ("below", 10)),
        ("integer", 1, "0", None, ("above", 0)),
        ("integer", -1, None, "0", ("below", 0)),
        ("integer", 10**18, None, "0", None),
        ("integer", 2**53 + 1, str(2**53), None, ("above", 2**53)),
        ("decimal", "100.00", "100", None, None),
        ("decimal", "100.000000000000000001", "100", None, ("above", 100)),
        ("float", 0.1, "0.1", "0.1", None),
        ("float", "inf", "100", None, ("above", 100)),
        ("float", "-inf", "100", "10", ("below", 10)),
    ],
)
def test_a_value_crosses_a_bound_only_by_passing_it(type_, value, above, below, crossed):
    bounds = Bounds(above=above and Decimal(above), below=below and Decimal(below))

    assert bounds.crossed_by(as_number(value, ColumnType(type_))) == crossed


@pytest.mark.parametrize(
    ("type_", "value"), [("integer", None), ("float", "nan"), ("text", "12"), ("boolean", True)]
)
def test_a_value_that_is_no_number_says_nothing_about_a_bound(type_, value):
    assert as_number(value, ColumnType(type_)) is None


@pytest.mark.parametrize(
    ("given", "kept"),
    [("0e-999999999", "0"), ("0.00", "0.00"), ("1e-38", f"0.{'0' * 37}1"), ("9e37", "9" + "0" * 37)],
)
def test_a_bound_is_short_when_written_out(given, kept):
    assert f"{Bounds(above=given, below=None).above:f}" == kept
