"""Whether a column that came is one that went. Only values in matched rows say so, never type or distribution."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from lastgood.run.repair.proof.conversions import Conversion
from lastgood.run.repair.proof.fields import Field, Table
from lastgood.run.repair.workbench import Workbench

_MOST_KEYS = 3
_ROWS_TO_WEIGH = 100_000
_LINE = "row_number() OVER ()"


class Finding(StrEnum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Evidence:
    smaller_table: int
    keys: int
    identified: int
    """Rows whose key occurs once in each table."""
    compared: int
    agreed: int
    rare: int
    """Compared rows whose old value isn't the commonest. Two columns that are mostly 0 agree on the rest."""
    rare_agreed: int

    @property
    def finding(self) -> Finding:
        enough = self.keys >= 2 and self.compared >= min(10, self.smaller_table / 2)
        if enough and self.agreed >= 0.9 * self.compared and self.rare_agreed >= 0.9 * self.rare > 0:
            return Finding.CONFIRMED
        clear = self.identified >= max(2, self.smaller_table / 2)
        disagree = self.agreed < self.compared / 2 or (self.rare >= 3 and self.rare_agreed < self.rare / 2)
        return Finding.CONTRADICTED if clear and disagree else Finding.UNKNOWN


@dataclass(frozen=True)
class Rename:
    conversion: Conversion
    finding: Finding
    exact: bool = False


class Matcher:
    def __init__(self, bench: Workbench, old: Table, new: Table, shared: Sequence[Conversion]) -> None:
        self._bench, self._old, self._new, self._shared = bench, old, new, shared
        self._keys: list[Conversion] | None = None

    async def judge(self, pair: Conversion) -> Rename:
        others = [each for each in self._shared if each.old != pair.old and each.new != pair.new]
        if not others:
            return await self._line_by_line(pair)
        evidence = await self._weigh(others, pair)
        if evidence.finding is Finding.UNKNOWN and (key := await self._key_among(others)):
            evidence = await self._weigh([key], pair)
        return Rename(pair, evidence.finding, evidence.agreed == evidence.compared)

    async def _line_by_line(self, pair: Conversion) -> Rename:
        """With no column in common. Lines that agree are evidence; lines that don't may just be other rows."""
        evidence = await self._weigh([], pair)
        agree = evidence.finding is Finding.CONFIRMED and evidence.agreed >= 3
        return Rename(
            pair, Finding.CONFIRMED if agree else Finding.UNKNOWN, evidence.agreed == evidence.compared
        )

    async def _key_among(self, columns: Sequence[Conversion]) -> Conversion | None:
        if self._keys is None:
            self._keys = [each for each in await self._unique() if await self._is_borne_out(each)]
        return next((each for each in self._keys if each in columns), None)

    async def _unique(self) -> list[Conversion]:
        sides = []
        for side, table in enumerate((self._old, self._new)):
            cells = (f"list_unique(list({each.comparable()[side]})) = count(*)" for each in self._shared)
            sides.append(
                await self._bench.row(f"SELECT {', '.join(cells)} FROM (FROM t LIMIT 2000)", t=table.input)
            )
        return [each for each, *unique in zip(self._shared, *sides, strict=True) if all(unique)][:_MOST_KEYS]

    async def _is_borne_out(self, key: Conversion) -> bool:
        """A line number is unique too, but in two files it names different rows."""
        witnesses = [each for each in self._shared if each != key][:6]
        findings = [(await self._weigh([key], each)).finding for each in witnesses]
        return findings.count(Finding.CONFIRMED) >= max(1, findings.count(Finding.CONTRADICTED))

    async def _weigh(self, key: Sequence[Conversion], pair: Conversion) -> Evidence:
        smaller = min(self._old.row_count, self._new.row_count)
        one_in = 1 + smaller // _ROWS_TO_WEIGH
        sql = _evidence_sql(key, pair, one_in, old_is_smaller=smaller == self._old.row_count)
        counts = await self._bench.row(sql, o=self._old.input, n=self._new.input)
        return Evidence(smaller // one_in, *counts)


def letters(field: Field) -> str:
    return re.sub(r"[\W_]", "", field.name).casefold()


def look_alike(pair: Conversion) -> bool:
    """Such as `Order ID` and `order_id`. They help to match rows, and still need confirming themselves."""
    return letters(pair.old) == letters(pair.new) != ""


def _evidence_sql(key: Sequence[Conversion], pair: Conversion, one_in: int, *, old_is_smaller: bool) -> str:
    """Rows that share a key count only if their values are mostly distinct: few values would agree by chance."""
    old, new = (
        f"hash({', '.join(each.comparable()[side] for each in key) or _LINE}) AS k, {pair.comparable()[side]} AS v"
        for side in (0, 1)
    )
    return f"""
        WITH olds AS NOT MATERIALIZED (SELECT {old}, 1 AS was FROM o),
        news AS NOT MATERIALIZED (SELECT {new}, 0 AS was FROM n),
        sides AS (
            FROM (FROM olds UNION ALL FROM news)
            WHERE k IN (SELECT k FROM {"olds" if old_is_smaller else "news"} WHERE hash(k) % {one_in} = 0)
        ),
        counted AS (SELECT k, v, sum(was) AS a, sum(1 - was) AS b FROM sides GROUP BY k, v),
        commonest AS (SELECT v AS top FROM counted WHERE v IS NOT NULL GROUP BY v ORDER BY sum(a) DESC, v LIMIT 1),
        keyed AS (
            SELECT sum(a) = 1 AND sum(b) = 1 AS single,
                least(sum(a), sum(b)) - coalesce(sum(least(a, b)) FILTER (v IS NULL), 0) AS compared,
                sum(least(a, b)) FILTER (v IS NOT NULL) AS agreed,
                least(coalesce(sum(a) FILTER (v <> top), 0), sum(b)) AS rare,
                sum(least(a, b)) FILTER (v <> top) AS rare_agreed
            FROM counted LEFT JOIN commonest ON true GROUP BY k
            HAVING sum(a) > 0 AND sum(b) > 0 AND 2 * count(*) FILTER (a > 0) > sum(a)
        )
        SELECT count(*), count(*) FILTER (single),
            coalesce(sum(COLUMNS(* EXCLUDE single)), 0)::BIGINT FROM keyed"""
