"""The rows of a hold: those that differ, and those that a reason is about. They are read with the reader's row filters."""

from datetime import timedelta

from lastgood.api.gate import Difference, ReasonRows
from lastgood.assets.context import Context
from lastgood.chassis.errors import Conflict, Forbidden, NotFound, Problem, TooMany, Unavailable
from lastgood.chassis.identity import Person
from lastgood.tables.findings import RowsInQuestion
from lastgood.tables.publishing.owner import TableOwner
from lastgood.tables.publishing.reviews.reasons import by_id
from lastgood.tables.publishing.reviews.sights import Sides, Sight, Sights
from lastgood.tables.sql import failures
from lastgood.tables.sql.binding import TableReader
from lastgood.tables.sql.engine import Engine
from lastgood.tables.sql.inputs import TableInput

SAMPLE_ROWS = 20


class HeldRows:
    def __init__(self, context: Context, owner: TableOwner, engine: Engine) -> None:
        self._context = context
        self._owner = owner
        self._engine = engine
        self._sights = Sights(context, owner)
        self._reader = TableReader(context)

    async def differences(self, person: Person, job_id: str, table_id: str | None) -> Difference:
        sight = await self._sights.open(person.id, job_id)
        own = [each for each in sight.own if table_id in (None, each.candidate.table_id)]
        if not own:
            raise NotFound("table in this hold")
        access = sight.tables[own[0].candidate.table_id]
        if not access.asset.kind.is_table:
            raise Conflict("no_rows", "A KPI has a value, and no rows to compare.")
        sides = self._readable(sight, access.asset.id)
        key = self._owner.facts(sides.candidate.manifest).key or []
        before = await self._reader.input_of("before", access, sides.base) if sides.base else None
        after = await self._reader.input_of("after", access, sides.candidate.manifest)
        return Difference.model_validate(await self._engine.compare(before, after, key))

    async def in_question(self, person: Person, job_id: str, reason_id: str) -> ReasonRows:
        sight = await self._sights.open(person.id, job_id)
        finding = by_id(sight.hold.change.verdict.reasons).get(reason_id)
        if finding is None or finding.table_id not in sight.tables:
            raise NotFound("reason in this hold")
        if finding.rows is None:
            raise Conflict("no_rows", "This reason is about no rows in particular.")
        tables = await self._inputs(sight, finding.table_id, finding.rows)
        try:
            found = await self._engine.sample(finding.rows.sql, tables, SAMPLE_ROWS)
        except (Unavailable, TooMany):
            raise
        except Problem as problem:
            # The database's own message can quote the query, and with it a value that the reader may not see.
            cause = failures.explain(problem, self._context.clock()).cause
            message = f"The query for these rows failed, because {cause}. The hold can still be decided."
            raise Problem("rows_query_failed", message) from None
        is_filtered = any(each.row_filters is not None for each in tables)
        return ReasonRows(**found, side=finding.rows.side, is_filtered=is_filtered)

    async def _inputs(self, sight: Sight, table_id: str, query: RowsInQuestion) -> list[TableInput]:
        """A table that is held along with this one is read on the same side. Any other is read as it is now."""
        held = {query.name: table_id} | {
            name: id_ for name, id_ in query.others.items() if id_ in sight.sides
        }
        others = {name: id_ for name, id_ in query.others.items() if name not in held}
        openable = {**await self._context.catalog.accesses(sight.user_id, others.values()), **sight.tables}
        if any(id_ not in openable for id_ in query.others.values()):
            raise Forbidden("input_closed", "Finding these rows needs a table that you can't open.")
        opened = await self._reader.open({name: openable[id_] for name, id_ in others.items()})
        inputs = [each.input for each in opened]
        wanted = [(name, id_, query.side) for name, id_ in held.items()]
        wanted += [(query.earlier_name, table_id, "before")] if query.earlier_name else []
        for name, id_, side in wanted:
            sides = self._readable(sight, id_)
            rows = sides.candidate.manifest if side == "after" else sides.base
            if rows is None:
                raise Conflict("no_rows", "The table had no version before this one.")
            inputs.append(await self._reader.input_of(name, openable[id_], rows))
        return inputs

    def _readable(self, sight: Sight, table_id: str) -> Sides:
        retention = timedelta(seconds=self._context.settings.version_retention_seconds)
        if sight.hold.decision and sight.hold.decision.decided_at < self._context.clock() - retention:
            raise Conflict("expired", "These rows are past the retention, and have been removed.")
        if not sight.sides[table_id].shows_both:
            raise Forbidden("rights_changed", "These rows were made from data that you may not be shown.")
        return sight.sides[table_id]
