"""Projects as a person sees them."""

from collections.abc import Collection, Mapping

from lastgood.api.projects import Project, StepStatus, StepSummary
from lastgood.assets.context import Context
from lastgood.assets.schemas import Access, AssetKind, ListQuestion
from lastgood.chassis.db.database import Reader
from lastgood.chassis.errors import NotFound
from lastgood.chassis.identity import Person
from lastgood.chassis.jobs.models import JobRecord
from lastgood.chassis.schemas import Page
from lastgood.run.projects.definition import Definition, StepDefinition
from lastgood.run.projects.failure_episodes import StepTrouble, troubles_in
from lastgood.run.projects.results import StepResult, results_in
from lastgood.run.projects.step_trust import doubts
from lastgood.tables import versions
from lastgood.tables.derived.lifecycle import Lifecycle, Opened
from lastgood.tables.withholding import withheld


class Lookup:
    def __init__(self, context: Context, lifecycle: Lifecycle) -> None:
        self._context = context
        self._lifecycle = lifecycle

    async def get(self, person: Person, project_id: str) -> Project:
        access = await self._context.catalog.open(person, project_id, AssetKind.PROJECT)
        for found in await self._describe(person, [access]):
            return found
        raise NotFound("project")

    async def page(self, person: Person, question: ListQuestion) -> Page[Project]:
        listed = await self._context.catalog.page(question)
        return Page(items=await self._describe(person, listed.items), next=listed.next)

    async def withheld_steps(self, project_id: str) -> set[tuple[str, str]]:
        async with self._context.db.read() as db:
            current = await versions.current(db, [project_id])
        return await self._withheld_in(current)

    def new(self, person: Person, opened: Opened) -> Project:
        return self._project(person, opened, {}, None, True, (), opened.row.definition["targets"].values())

    async def shown(
        self,
        db: Reader,
        person: Person,
        opened: Opened,
        sees_code: bool,
        closed: Collection[tuple[str, str]],
        openable: Collection[str],
    ) -> Project:
        """For the transaction that has just changed it."""
        job = (await self._context.jobs.latest(db, [opened.id])).get(opened.id)
        results = results_in((await versions.current(db, [opened.id])).get(opened.id))
        return self._project(person, opened, results, job, sees_code, closed, openable)

    async def _withheld_in(self, current: Mapping[str, versions.Version]) -> set[tuple[str, str]]:
        """Each as its project's id and its name."""
        made = {
            (id_, name): each.provenance for id_ in current for name, each in results_in(current[id_]).items()
        }
        return await withheld(self._context.catalog, made)

    async def _describe(self, person: Person, accesses: list[Access]) -> list[Project]:
        ids = [access.asset.id for access in accesses]
        async with self._context.db.read() as db:
            # Jobs first, so that a finished run is never shown beside the results before it.
            jobs = await self._context.jobs.latest(db, ids)
            current = await versions.current(db, ids)
        opened, closed = await self._lifecycle.open_all(accesses), await self._withheld_in(current)
        tables = {id_ for each in opened if not each.access.manages for id_ in each.inputs.values()}
        tables |= {id_ for each in opened for id_ in each.row.definition.get("targets", {}).values()}
        openable = await self._context.catalog.accesses(person.id, tables)
        return [
            self._project(
                person,
                each,
                results_in(current.get(each.id)),
                jobs.get(each.id),
                each.shows_code(openable),
                closed,
                openable,
            )
            for each in opened
        ]

    def _project(
        self,
        person: Person,
        opened: Opened,
        results: Mapping[str, StepResult],
        job: JobRecord | None,
        sees_code: bool,
        closed: Collection[tuple[str, str]],
        openable: Collection[str],
    ) -> Project:
        definition, troubles = (
            Definition.model_validate(opened.row.definition),
            troubles_in(opened.row.trouble),
        )
        tables = {name: id_ for name, id_ in definition.targets.items() if id_ in openable}
        in_doubt = doubts(definition, opened.inputs, results, troubles)
        return Project(
            **opened.access.as_view(person),
            steps=[
                summary(
                    step,
                    results.get(step.name),
                    troubles.get(step.name),
                    in_doubt.get(step.name, []),
                    sees_code,
                    (opened.id, step.name) in closed,
                    tables.get(step.name),
                )
                for step in definition.steps
            ],
            base_version=opened.row.revision,
            on_step_failure=definition.on_step_failure,
            run_on_change=definition.run_on_change,
            share_values=definition.share_values_by == opened.access.asset.owner_id,
            ai_is_on=self._context.settings.anthropic_api_key is not None,
            stopped=bool(troubles),
            last_job=job and job.public(),
        )


def summary(
    step: StepDefinition,
    result: StepResult | None,
    trouble: StepTrouble | None,
    in_doubt: list[str],
    sees_code: bool,
    is_withheld: bool,
    table_id: str | None,
) -> StepSummary:
    """`table_id` is given only if the reader can open the step's table."""
    ended = None if result is None else StepStatus.REPAIRED if result.repaired else StepStatus.COMPLETED
    return StepSummary(
        name=step.name,
        base_version=step.version,
        kind=step.kind,
        code=step.code if sees_code else None,
        inputs=step.input_names if sees_code else list(step.after),
        after=list(dict.fromkeys(step.after.values())),
        table=step.table if sees_code or table_id else None,
        table_id=table_id,
        status=trouble.status if trouble else ended,
        error=trouble.error if trouble else None,
        showing_previous=bool(trouble and result),
        edited_since=result is not None and result.code_version != step.version,
        unverified=step.verified is False,
        doubts=in_doubt,
        has_offer=bool(trouble and trouble.offer_for(step.version)),
        withheld=is_withheld,
        row_count=result.row_count if result and not is_withheld else None,
        run_id=result.run_id if result else None,
        completed_at=result.completed_at if result else None,
    )
