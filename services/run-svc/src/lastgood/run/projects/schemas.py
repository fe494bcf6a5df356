"""Projects and their steps, as the API takes and gives them."""

from typing import Annotated

from pydantic import Field

from lastgood.api.projects import (
    OnStepFailure,
    StepKind,
)
from lastgood.assets.schemas import AssetChanges, Create
from lastgood.chassis.schemas import Body, Edit, Name
from lastgood.run.targets.models import NewTable
from lastgood.tables.sql.parsing import Sql

MAX_STEPS = 100

InputNames = Annotated[list[Name], Field(max_length=100)]


class StepBody(Body):
    kind: StepKind
    code: Sql
    """A query, a Python module that defines `run(inputs)`, or what the commentary is to cover."""
    inputs: InputNames | None = None
    """Tables and steps, by name. A SQL step's are read from its query. Commentary with none covers every step."""
    table: NewTable | None = None
    """The name of the target that holds its result. Left out, the step keeps the one that it has; null removes it."""


class StepEdit(Edit, StepBody):
    """Its `baseVersion` is the version of the step's code, or 0 for a step that must be new."""


class NewStep(StepBody):
    name: Name


NewSteps = Annotated[list[NewStep], Field(max_length=MAX_STEPS)]


class NewProject(Create):
    name: Name
    steps: NewSteps = []
    on_step_failure: OnStepFailure = OnStepFailure.REPAIR
    run_on_change: bool = True
    share_values: bool = False


class ProjectChanges(Edit, AssetChanges):
    steps: NewSteps | None = None
    """All of them. A step is known by its name."""
    on_step_failure: OnStepFailure | None = None
    """For the owner alone, as are the two settings below."""
    run_on_change: bool | None = None
    share_values: bool | None = None


class Restore(Edit):
    version: int


class Approval(Body):
    offer_id: str
    """Of the repair that you read, so that no other is approved in its place."""
