"""A date spine asks the database at `dbt compile` how many rows it needs. Here its own SQL counts them, at each build."""

import re

from lastgood.cli.dbt.project import Manifest

MACROS = {
    f"macro.{package}.{name}"
    for package in ("dbt", "dbt_utils", "dbt_date")
    for name in ("date_spine", "default__date_spine")
}

# What all of those compile to.
COMPILED = re.compile(
    r"""
    with\ rawdata\ as\ \( (?:(?!\brawdata\b).)*? \),\s*
    (?P<rest>
        all_periods\ as\ \(\s* select\ \( (?P<period>.*?) \)\ as\ date_(?P<part>\w+)\s+ from\ rawdata\s* \),\s*
        filtered\ as\ \(\s* select\ \*\s+ from\ all_periods\s+ where\ date_\w+\ <=\ (?P<end>.*?) \)\s*
        select\ \*\ from\ filtered\b
    )
    """,
    re.DOTALL | re.VERBOSE,
)


def counting(sql: str, manifest: Manifest) -> str:
    datediff = manifest.macros.get("macro.dbt_duckdb.duckdb__datediff")
    counts_sundays = bool(datediff and "'dow'" in datediff.macro_sql)

    def rewritten(spine: re.Match[str]) -> str:
        first = re.sub(r"row_number\(\) over \(order by \w+\) - 1", "0", spine["period"])
        start, end = (f"({each.strip()}\n)::timestamp" for each in (first, spine["end"]))
        count = f"date_diff('{spine['part']}', {start}, {end})"
        if spine["part"] == "week" and counts_sundays:
            count = f"(date_diff('day', {start}, {end}) + dayofweek({start})) // 7"
        rows = f"select unnest(generate_series(1, {count})) as generated_number"
        return f"with rawdata as (\n{rows}\n),\n\n{spine['rest']}"

    return COMPILED.sub(rewritten, sql)
