"""Scores a model: the real repairer works on steps that we break, and what it keeps meets the known answer."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from lastgood.run.code import CodeFailed, Language
from lastgood.run.repair.records import Broken, LastGood, StepInput
from lastgood.run.runner import Runner
from lastgood.tables.inputs import TableInput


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
