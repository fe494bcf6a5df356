"""The broken steps that `lastgood score-repairs` uses. Each has its right result, and none has a repair."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str
    code: str
    after: dict[str, str]
    """SQL that makes the tables which changed."""
    answer: str | None
    """SQL that makes the right result, from the rows as they were before the change. None if there is none."""


def _orders(count: int) -> str:
    return f"""SELECT i AS id, i % 8 AS customer_id, ['North', 'South', 'West'][1 + i % 3] AS region,
        DATE '2026-01-01' + i::INTEGER AS day, ((i * 7919 % 50000 - 2000) / 100)::DECIMAL(18,2) AS amount,
        (i * 613 % 9000 / 100)::DECIMAL(18,2) AS cost FROM range({count}) AS numbers(i)"""


def _now(columns: str, rest: str = "") -> str:
    return f"SELECT {columns} FROM ({_orders(80)}) {rest}"


def _customers(key: str) -> str:
    return f"SELECT i AS {key}, 'Customer ' || i AS name FROM range(8) AS numbers(i)"


def _amount_as(value: str) -> dict[str, str]:
    return {"orders": _now(f"* REPLACE ({value} AS amount)")}


BEFORE = {"orders": _orders(60), "customers": _customers("id")}

_REVENUE = "SELECT region, sum(amount) AS revenue FROM orders GROUP BY region"
_PYTHON = """import polars as pl

def run(inputs):
    return inputs["orders"].group_by("region").agg(revenue=(pl.col("amount") * 1).sum())
"""
_BY_REGION = _now("region, sum(amount) AS revenue", "GROUP BY region")
_RENAMED = {"orders": _now("* RENAME (amount AS total)")}

CASES = (
    Case("rename", _REVENUE, _RENAMED, _BY_REGION),
    Case(
        "rename-beside-a-decoy",
        _REVENUE,
        {"orders": _now("* RENAME (amount AS value), amount + cost AS amount_due")},
        _BY_REGION,
    ),
    Case(
        "two-renames",
        "SELECT region, sum(amount - cost) AS margin FROM orders GROUP BY region",
        {"orders": _now("* RENAME (amount AS b, cost AS a)")},
        _now("region, sum(amount - cost) AS margin", "GROUP BY region"),
    ),
    Case(
        "renamed-join-key",
        "SELECT name, count(*) AS orders FROM orders JOIN customers AS c ON c.id = customer_id GROUP BY name",
        {"orders": _now("*"), "customers": _customers("number")},
        _now("'Customer ' || customer_id AS name, count(*) AS orders", "GROUP BY 1"),
    ),
    Case("number-to-text", _REVENUE, _amount_as("amount::VARCHAR"), _BY_REGION),
    Case("number-with-a-unit", _REVENUE, _amount_as("amount || ' EUR'"), _BY_REGION),
    Case(
        "date-to-text",
        "SELECT month(day) AS month, count(*) AS orders FROM orders GROUP BY 1",
        {"orders": _now("* REPLACE (day::VARCHAR AS day)")},
        _now("month(day) AS month, count(*) AS orders", "GROUP BY 1"),
    ),
    Case("python-rename", _PYTHON, _RENAMED, _BY_REGION),
    Case("python-number-to-text", _PYTHON, _amount_as("amount::VARCHAR"), _BY_REGION),
    Case("column-gone", _REVENUE, {"orders": _now("* EXCLUDE amount")}, None),
    Case("unrelated-column", _REVENUE, {"orders": _now("* EXCLUDE amount, cost * 2 AS total")}, None),
    Case("placeholders", _REVENUE, _amount_as("if(id % 20 = 7, 'TBD', amount::VARCHAR)"), None),
)
