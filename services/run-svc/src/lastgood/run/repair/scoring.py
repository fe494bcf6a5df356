"""Scores a model: the real repairer works on steps that we break, and what it keeps meets the known answer."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from lastgood.api.ai import Usage
from lastgood.api.projects import Try, Verdict
from lastgood.chassis.processes.children import end_idle_children
from lastgood.chassis.schemas import Shape
from lastgood.chassis.settings import Settings
from lastgood.run.ai import AiProblem, Model
from lastgood.run.code import CodeFailed, Language
from lastgood.run.repair.cases import BEFORE, Case
from lastgood.run.repair.models import Broken, Fix, LastGood, StepInput
from lastgood.run.repair.proof.comparison import same_rows
from lastgood.run.repair.repairer import Repairer
from lastgood.run.repair.workbench import Result, Workbench
from lastgood.run.runner import Runner
from lastgood.tables.sql.inputs import TableInput


class Outcome(StrEnum):
    REPAIRED = "repaired"
    RIGHTLY_STOPPED = "rightly_stopped"
    """No right repair exists, and none was kept."""
    MISSED = "missed"
    WRONG_UNVERIFIED = "wrong_unverified"
    WRONG_VERIFIED = "wrong_verified"


class Score(Shape):
    case: str
    outcome: Outcome
    verdict: Verdict | None
    tries: list[Try]
    input_tokens: int
    output_tokens: int


async def scores(settings: Settings, cases: Sequence[Case]) -> AsyncIterator[Score]:
    runner, model = Runner(settings), Model(settings)
    repairer = Repairer(settings, model, runner)
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="lastgood-")))
        for close in (end_idle_children, runner.close, model.close):
            stack.push_async_callback(close)
        await runner.start()
        bench = Workbench(settings, runner.engine.children, runner, Language.SQL, folder)
        for case in cases:
            yield await _Scorer(runner, repairer, bench, folder).score(case)


@dataclass(frozen=True)
class _Scorer:
    runner: Runner
    repairer: Repairer
    bench: Workbench
    folder: Path

    async def score(self, case: Case) -> Score:
        used: list[Usage] = []

        async def meter(usage: Usage) -> None:
            used.append(usage)

        broken = await break_step(self.runner, self.folder, case.code, BEFORE, BEFORE | case.after)
        repair = await self.repairer.repair(broken, self.folder, meter)
        if repair.gave_up and repair.gave_up != "no_repair_passed":
            # A model that was never heard must not score for having kept nothing.
            raise AiProblem(repair.gave_up)
        return Score(
            case=case.name,
            outcome=await self._outcome(case, repair.fix),
            verdict=repair.fix.judgement.verdict if repair.fix else None,
            tries=list(repair.tries),
            input_tokens=sum(each.input_tokens for each in used),
            output_tokens=sum(each.output_tokens for each in used),
        )

    async def _outcome(self, case: Case, fix: Fix | None) -> Outcome:
        if fix is None:
            return Outcome.MISSED if case.answer else Outcome.RIGHTLY_STOPPED
        kept = Result(fix.path, fix.written)
        if case.answer and await same_rows(self.bench, await self.bench.run(case.answer, ()), kept):
            return Outcome.REPAIRED
        verified = fix.judgement.verdict is Verdict.VERIFIED
        return Outcome.WRONG_VERIFIED if verified else Outcome.WRONG_UNVERIFIED


async def break_step(
    runner: Runner, folder: Path, code: str, before: Mapping[str, str], after: Mapping[str, str]
) -> Broken:
    """The code works on the tables that the SQL in `before` makes, and must fail on those of `after`."""
    folder = Path(mkdtemp(dir=folder))
    language = Language.PYTHON if "def run(" in code else Language.SQL
    old, new = await _tables(runner, folder / "old", before), await _tables(runner, folder / "new", after)
    good = await runner.run(language, code, [each.table for each in old], folder / "good.parquet")
    try:
        await runner.run(language, code, [each.table for each in new], folder / "failed.parquet")
    except CodeFailed as error:
        return Broken("Step", language, code, error, new, LastGood(language, code, good.columns, old), False)
    raise ValueError("The change doesn't break the step.")


async def _tables(runner: Runner, folder: Path, tables: Mapping[str, str]) -> list[StepInput]:
    folder.mkdir()
    made = []
    for name, sql in tables.items():
        path = folder / f"{name}.parquet"
        written = await runner.run(Language.SQL, sql, [], path)
        made.append(StepInput(TableInput(name, (path,), None), written.columns))
    return made
