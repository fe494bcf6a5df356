"""A project as it is stored, and the order among its steps."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError
from typing import Self

from lastgood.api.projects import OnStepFailure, StepKind
from lastgood.chassis.errors import NotFound, Problem
from lastgood.chassis.schemas import Shape
from lastgood.run.ordering import ordered
from lastgood.run.projects.schemas import NewStep


def fold(name: str) -> str:
    return name.lower()


class StepDefinition(Shape):
    name: str
    kind: StepKind
    code: str
    tables: list[str]
    """As its code calls them. The project's inputs say which table each is."""
    after: dict[str, str]
    """The steps that it reads, by the name that its code calls each."""
    table: str | None = None
    """The name of the target that holds its result. It is no part of a version of the code."""
    version: int = 0
    verified: bool | None = None
    """Given if its code is a repair."""

    @property
    def input_names(self) -> list[str]:
        return [*self.tables, *self.after]

    @property
    def covers_all(self) -> bool:
        """It comments on whichever steps have completed, and so depends on no one of them."""
        return self.kind is StepKind.COMMENTARY and not self.after

    def as_written(self) -> NewStep:
        return NewStep(name=self.name, kind=self.kind, code=self.code, inputs=self.input_names)

    def does_the_same_as(self, other: Self) -> bool:
        return all(getattr(self, each) == getattr(other, each) for each in ("kind", "code", "after")) and set(
            self.tables
        ) == set(other.tables)


class Definition(Shape):
    steps: list[StepDefinition] = []
    targets: dict[str, str] = {}
    """The id of each step's table, for the steps that have one."""
    on_step_failure: OnStepFailure = OnStepFailure.REPAIR
    run_on_change: bool = True
    share_values_by: str | None = None
    """The owner who allowed it. It lapses when the project changes hands."""

    @property
    def by_name(self) -> dict[str, StepDefinition]:
        return {step.name: step for step in self.steps}

    def step(self, name: str) -> StepDefinition:
        for step in self.steps:
            if fold(step.name) == fold(name):
                return step
        raise NotFound("step")

    def with_steps(self, changed: Iterable[StepDefinition]) -> Self:
        return self.model_copy(
            update={"steps": list((self.by_name | {step.name: step for step in changed}).values())}
        )


def in_order(steps: Sequence[StepDefinition]) -> list[StepDefinition]:
    """Each after those that it reads, and otherwise as written."""
    by_name = {step.name: step for step in steps}
    try:
        return [by_name[name] for name in ordered(needs(steps))]
    except CycleError as error:
        raise Problem("cycle", f"These steps would make a cycle: {' → '.join(error.args[1])}.") from None


def with_dependants(steps: Sequence[StepDefinition], names: Collection[str]) -> set[str]:
    above, found = needs(steps), set[str]()
    for step in in_order(steps):
        if step.name in names or not found.isdisjoint(above[step.name]):
            found.add(step.name)
    return found


def with_ancestors(steps: Sequence[StepDefinition], names: Collection[str]) -> set[str]:
    found = set(names)
    for step in reversed(in_order(steps)):
        if step.name in found:
            found.update(step.after.values())
    return found


def needs(steps: Sequence[StepDefinition]) -> dict[str, set[str]]:
    data = {step.name for step in steps if step.kind is not StepKind.COMMENTARY}
    return {step.name: data if step.covers_all else set(step.after.values()) for step in steps}
