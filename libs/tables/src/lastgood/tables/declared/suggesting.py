"""Suggests a few checks that a table has always met."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence

from lastgood.api import checks
from lastgood.api.checks import Check, CheckState, Suggestion
from lastgood.assets.schemas import Asset
from lastgood.chassis.errors import Problem, Unavailable
from lastgood.reader.columns import DATE_TYPES, NUMBER_TYPES, Column, ColumnType, folded, quoted
from lastgood.tables.declared import wording
from lastgood.tables.declared.models import SavedCheck
from lastgood.tables.declared.queries import columns_named
from lastgood.tables.declared.running import Runner, Subject
from lastgood.tables.outlines import Habit
from lastgood.tables.sql.engine import Engine
from lastgood.tables.versions import Manifest

_OF_EACH_KIND = 2
_FEW_VALUES = 8
_ROWS_FOR_EACH_VALUE = 3
_SAMPLED_COLUMNS, _SAMPLED_ROWS = 40, 10_000
# A page waits for them. One that can't be confirmed in time isn't suggested.
_SECONDS = 5

_IDENTIFIER = re.compile(r"(?i:(^|[ _.-])(id|key|no|number|code|sku|uuid|email|ref))$|[a-z]I[Dd]$")


def proposals(rows: Manifest, habits: Mapping[str, Habit], key: Sequence[str]) -> list[Check]:
    """Amounts are often unique, and a few rows have few values, only by chance."""
    if rows.row_count < 2:
        return []
    known = [(column, habits[column.name]) for column in rows.columns if column.name in habits]
    known = [(column, habit) for column, habit in known if _is_plain(column.name)]
    keys = [list(key)] if key and all(map(_is_plain, key)) else []
    keys += [
        [each.name]
        for each, habit in known
        if habit.is_unique and _is_identifier(each) and [each.name] != key
    ]
    amounts = [
        each
        for each, _ in known
        if each.type in NUMBER_TYPES and not _is_identifier(each) and each.name not in key
    ]
    # Beside a column with fractions, one of whole numbers is more often a code than an amount.
    amounts = [each for each in amounts if each.type is not ColumnType.INTEGER] or amounts
    dates = [each for each, _ in known if each.type in DATE_TYPES]
    needed = dict.fromkeys([*(keys[0][:1] if keys else []), *(each.name for each in (*amounts, *dates))])
    kinds: list[list[Check]] = [
        [checks.Unique(kind="unique", columns=each) for each in keys[:1]],
        [
            checks.NotNull(kind="not_null", column=each)
            for each in needed
            if each in habits and habits[each].is_filled
        ],
        list(_categories(known, rows.row_count)),
        [
            checks.Condition(
                kind="condition", name=f"{each.name} is never negative", sql=f"{quoted(each.name)} >= 0"
            )
            for each in amounts
            if habits[each.name].is_never_negative
        ],
    ]
    return [check for kind in kinds for check in kind[:_OF_EACH_KIND]]


class Suggester:
    def __init__(self, runner: Runner, engine: Engine) -> None:
        self._runner = runner
        self._engine = engine

    async def suggest(
        self, table: Asset, kept: Sequence[Manifest], declared: Sequence[SavedCheck]
    ) -> list[Suggestion]:
        """Each is confirmed on all the rows of the `kept` versions, of which the current one is the first."""
        deadline, profiled = time.monotonic() + _SECONDS, kept[0].profiled
        habits = profiled.habits if profiled else await self._sampled_habits(kept[0])
        loads = profiled.loads if profiled else len(kept)
        reason = f"True of the last {loads:,} versions" if loads > 1 else "True of the present rows"
        covered = {await _topic(each.definition) for each in declared}
        wanted = [
            each
            for each in proposals(kept[0], habits, profiled.key if profiled else [])
            if await _topic(each) not in covered
        ]
        # The slowest kind goes last, so that it can't use up the others' time.
        met = [
            each
            for each in sorted(wanted, key=lambda each: each.kind == "unique")
            if await self._is_met(await self._runner.bind(each, table, table.owner_id), kept, deadline)
        ]
        return [
            Suggestion(check=each, rule=each.name or wording.rule(each), reason=reason)
            for each in wanted
            if each in met
        ]

    async def _is_met(self, saved: SavedCheck, kept: Sequence[Manifest], deadline: float) -> bool:
        for rows in kept:
            if (seconds := deadline - time.monotonic()) <= 0:
                return False
            result, _ = await self._runner.run(saved, Subject(rows), seconds)
            if result.state is not CheckState.PASSED:
                return False
        return True

    async def _sampled_habits(self, rows: Manifest) -> dict[str, Habit]:
        """For a table with no profile, such as a view."""
        columns = rows.columns[:_SAMPLED_COLUMNS]
        table = self._runner.whole("sample", rows)
        habits = ", ".join(f"to_json({_habit_sql(each)})" for each in columns)
        try:
            answer = await self._engine.rows(
                f"SELECT {habits} FROM (FROM sample LIMIT {_SAMPLED_ROWS})", [table], 1
            )
        except Unavailable:
            raise
        except Problem:
            return {}
        return {
            each.name: Habit.model_validate_json(cell)
            for each, cell in zip(columns, answer["rows"][0], strict=True)
        }


def _habit_sql(column: Column) -> str:
    cell = quoted(column.name)
    is_never_negative = f"coalesce(min({cell}) >= 0, false)" if column.type in NUMBER_TYPES else "false"
    values = f"list(DISTINCT left({cell}::VARCHAR, 200)) FILTER ({cell} IS NOT NULL)"
    return (
        f"{{is_filled: count({cell}) = count(*), is_unique: count(DISTINCT {cell}) = count(*),"
        f" is_never_negative: {is_never_negative}, 'values': if(count(DISTINCT {cell}) <= {_FEW_VALUES}, {values}, NULL)}}"
    )


def _categories(known: Sequence[tuple[Column, Habit]], row_count: int) -> Iterator[Check]:
    most = min(_FEW_VALUES, row_count // _ROWS_FOR_EACH_VALUE)
    for column, habit in known:
        values = sorted(habit.values or ())
        if column.type is ColumnType.TEXT and 2 <= len(values) <= most and all(map(_is_plain, values)):
            yield checks.AcceptedValues(kind="accepted_values", column=column.name, values=[*values])


def _is_plain(text: str) -> bool:
    return 0 < len(text) <= 100 and text.isprintable()


def _is_identifier(column: Column) -> bool:
    return column.type in (ColumnType.INTEGER, ColumnType.TEXT) and bool(_IDENTIFIER.search(column.name))


async def _topic(check: Check) -> tuple[str, ...]:
    return (check.kind, *sorted(map(folded, await columns_named(check))))
