"""What is stored of a target, and the rule for its name."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from lastgood.chassis.schemas import Name, Shape

# A target's one input is its writer. It is stored under this name, and as `pipelineId`, for a project too.
WRITER = "pipeline"


def _plain(name: str) -> str:
    if not re.fullmatch(r"\w+(?:[ .-]\w+)*", name):
        raise ValueError(
            "a table's name is letters, digits and underscores, joined by single spaces, dots or hyphens"
        )
    return name


NewTable = Annotated[Name, AfterValidator(_plain)]


class TargetDefinition(Shape):
    writer_id: Annotated[str, Field(alias="pipelineId")]
    """Its pipeline or project, whose own definition says under `targets` whether it still writes it."""
    table: str


class StepRead(Shape):
    """A project's step as it ran, so that an append further down can tell new rows from the same ones made again."""

    name: str
    sql: str | None
    """None for Python."""
    tables: dict[str, str]
    after: dict[str, str]
    """The ids of the tables and the names of the steps that it read, by what its code calls each."""
    rows: int


class TargetDetails(Shape):
    """What the details of any target's version say."""

    run_id: str
    definition: str | None = None
    """It changes whenever the code that made the rows does."""
    steps: list[StepRead] = []
    """For a step's table: the steps above it and then its own."""
    is_replay: bool = False
    rows_quarantined: int = 0
    """By its run, above it."""
    rows_read: int = 0
    """Those, and the rows that reached it. 0 for a replay, whose rows were counted with their run's."""
    may_repeat_rows: bool = False
    """Nothing but the order of a join's tables says that the rows which its run appended are new."""
