"""Values that we can't read, such as TBD among numbers, must not vanish or become a number.

An aggregate hides what became of a value. So the repair is run with NULL in its place, without its rows, and
with stand-ins that show whether the result depends on it at all.
"""

from dataclasses import dataclass, replace

from lastgood.reader.columns import DATE_TYPES, literal
from lastgood.run.repair.proof.comparison import same_rows
from lastgood.run.repair.proof.conversions import Conversion
from lastgood.run.repair.verdicts import Refusal
from lastgood.run.repair.workbench import Inputs, Result, Workbench, swapped
from lastgood.tables.sql.inputs import TableInput

_MOST_FORMS = 5


@dataclass(frozen=True)
class Probe:
    bench: Workbench
    broken_code: str
    code: str
    inputs: Inputs
    result: Result
    table: TableInput
    column: Conversion
    was_typed: bool
    """False where we only guess, from its values, that the column is meant to hold numbers."""

    async def matters(self) -> bool:
        """Whether the result depends on the unreadable values. Raises a Refusal if it loses or invents them."""
        value = self.column.new.sql
        form = f"if(regexp_matches({value}, '[0-9]'), regexp_replace({value}, '[0-9]+', '9', 'g'), '')"
        unreadable = self.column.is_unreadable(value)
        forms = await self.bench.rows(
            f"SELECT DISTINCT {form} AS f FROM t WHERE {unreadable} ORDER BY length(f), f LIMIT {_MOST_FORMS}",
            t=self.table,
        )
        bearings = [
            await self._probe(f"{unreadable} AND {form} = {literal(each)}", bool(each)) for [each] in forms
        ]
        return any(bearings)

    async def _probe(self, chosen: str, has_digits: bool) -> bool:
        nulled = await self._with(chosen, "NULL")
        high, *others = [
            await self._with(chosen, self.column.applied(literal(each))) for each in self._stand_ins()
        ]
        if await self._all_same(nulled, high, *others):
            matters = not await self._same(nulled, self.result)
            if not matters and await self._counted_before(chosen):
                raise Refusal("loses_values", column=self.column.new.name)
            return matters
        dropped = await self._on(f"FROM t WHERE ({chosen}) IS NOT TRUE")
        for without in (nulled, dropped):
            if await self._same(self.result, without) and not await self._all_same(without, high, *others):
                raise Refusal("loses_values", column=self.column.new.name)
        ran = [each for each in others if each]
        if high and not has_digits and not await self._all_same(high, *ran, ignore_text=True):
            raise Refusal("invents_values", column=self.column.new.name)
        return True

    async def _counted_before(self, chosen: str) -> bool:
        """A repair can leave out the awkward rows by another column, such as their id."""
        broken = replace(self, code=self.broken_code)
        nulled, filled = [
            await broken._with(chosen, each) for each in ("NULL", literal(self._stand_ins()[0]))
        ]
        return bool(nulled and filled) and not await self._same(nulled, filled)

    def _stand_ins(self) -> list[str]:
        if self.column.old.type in DATE_TYPES:
            return ["2999-01-01", "1900-01-01"]
        if not self.column.old.holds_numbers:
            return ["true", "false"]
        # In a column of codes, a small number may be a code that is in use.
        return ["9876", "-9876", "7"] if self.was_typed else ["98761", "-98761"]

    async def _with(self, chosen: str, stand_in: str) -> Result | None:
        value = self.column.new.sql
        return await self._on(f"SELECT * REPLACE (if({chosen}, {stand_in}, {value}) AS {value}) FROM t")

    async def _on(self, sql: str) -> Result | None:
        table = await self.bench.table(self.table.name, sql, t=self.table)
        return await self.bench.attempt(self.code, swapped(self.inputs, table))

    async def _all_same(self, one: Result | None, *others: Result | None, ignore_text: bool = False) -> bool:
        return all([await self._same(one, each, ignore_text) for each in others])

    async def _same(self, one: Result | None, other: Result | None, ignore_text: bool = False) -> bool:
        return bool(one and other and await same_rows(self.bench, one, other, ignore_text=ignore_text))
