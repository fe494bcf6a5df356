"""The rule for what a name in a step means: an earlier step, else a table, else a later step."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from lastgood.api.projects import StepKind
from lastgood.chassis.errors import Problem
from lastgood.run.projects.definition import StepDefinition, fold, in_order
from lastgood.run.projects.schemas import NewStep
from lastgood.tables.sql.parsing import query_tables


class Naming:
    def __init__(self, steps: Sequence[NewStep], before: Mapping[str, StepDefinition]) -> None:
        _require_good_names(steps)
        self._steps = steps
        self._tables = table_names(steps, before.values())
        self._by_name = {fold(step.name): step for step in steps}
        self._unchanged = {
            step.name: old for step in steps if (old := before.get(step.name)) and is_unchanged(step, old)
        }
        self._reads = {
            step.name: self._unchanged[step.name].input_names
            if step.name in self._unchanged
            else _reads(step)
            for step in steps
        }

    def to_look_up(self) -> list[str]:
        """A step that is left as it was keeps its tables, even one that has been renamed or deleted since."""
        return list(
            dict.fromkeys(
                name
                for step in self._steps
                for name in self._reads[step.name]
                if not self._must_be_step(step, name)
                and not (step.name in self._unchanged and name in self._unchanged[step.name].tables)
            )
        )

    def resolved(self, tables: Collection[str]) -> list[StepDefinition]:
        steps = [self._resolved(step, tables) for step in self._steps]
        in_order(steps)
        return steps

    def _resolved(self, step: NewStep, tables: Collection[str]) -> StepDefinition:
        names = self._reads[step.name]
        read = [name for name in names if name in tables and not self._must_be_step(step, name)]
        after = {name: self._step_named(step, name) for name in names if name not in read}
        return StepDefinition(
            name=step.name,
            kind=step.kind,
            code=step.code,
            tables=read,
            after=after,
            table=self._tables.get(step.name),
        )

    def _must_be_step(self, step: NewStep, name: str) -> bool:
        other = self._by_name.get(fold(name))
        if step.kind is StepKind.COMMENTARY or other is None or other.kind is StepKind.COMMENTARY:
            return step.kind is StepKind.COMMENTARY
        was_a_step = step.name in self._unchanged and name in self._unchanged[step.name].after
        return was_a_step or self._steps.index(other) < self._steps.index(step)

    def _step_named(self, step: NewStep, name: str) -> str:
        other, comments = self._by_name.get(fold(name)), step.kind is StepKind.COMMENTARY
        if other is None and comments:
            message = f"Commentary is written from other steps' results, and there is no step named {name}."
            raise Problem("invalid_step", message)
        if other is None:
            message = (
                f"The step {step.name} reads {name}. There is no such step or table, or you can't open it."
            )
            raise Problem("table_not_found", message, status=404)
        if other.kind is StepKind.COMMENTARY and not comments:
            raise Problem(
                "invalid_step", f"The step {step.name} reads {name}, which is commentary and not a table."
            )
        return other.name


def table_names(steps: Sequence[NewStep], before: Iterable[StepDefinition]) -> dict[str, str]:
    """The table that each step writes. A step that says nothing of its table keeps the one that it had."""
    earlier = {fold(step.name): step.table for step in before}
    found: dict[str, str] = {}
    for step in steps:
        table = step.table if "table" in step.model_fields_set else earlier.get(fold(step.name))
        if table is None:
            continue
        if step.kind is StepKind.COMMENTARY:
            raise Problem(
                "invalid_step",
                f"The step {step.name} is commentary, which can't have a table. Remove its table.",
            )
        if others := [name for name, each in found.items() if fold(each) == fold(table)]:
            raise Problem(
                "invalid_step", f"The steps {others[0]} and {step.name} both write the table {table}."
            )
        found[step.name] = table
    return found


def is_unchanged(step: NewStep, old: StepDefinition) -> bool:
    same_inputs = step.kind is StepKind.SQL or set(step.inputs or ()) == set(old.input_names)
    return (step.kind, step.code) == (old.kind, old.code) and same_inputs


def _reads(step: NewStep) -> list[str]:
    if not step.code.strip():
        raise Problem("invalid_step", f"The step {step.name} is empty.")
    if step.kind is not StepKind.SQL:
        return list(dict.fromkeys(step.inputs or ()))
    try:
        return query_tables(step.code)
    except Problem as problem:
        raise Problem(problem.code, f"In the step {step.name}: {problem.message}") from None


def _require_good_names(steps: Sequence[NewStep]) -> None:
    taken = set()
    for step in steps:
        # It is a part of the step's address.
        if "/" in step.name or step.name in (".", ".."):
            raise Problem(
                "invalid_step", f"A step can't be named {step.name}: a name has no slash, nor only dots."
            )
        if fold(step.name) in taken:
            raise Problem("invalid_step", f"Two steps are named {step.name}.")
        taken.add(fold(step.name))
