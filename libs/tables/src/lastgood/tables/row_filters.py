"""What catalog asks view about row filters."""

from lastgood.chassis.schemas import Shape


class FilterTrial(Shape):
    """/internal/filter-faults"""

    table_id: str
    conditions: list[str]


class FilterFaults(Shape):
    found: dict[str, str]
    """Why each condition that fails on the table's current rows does. It may quote a cell."""
