"""Pipelines, their runs and their failed rows, as the API takes and gives them."""

from typing import Annotated, Any

from pydantic import Field, StringConstraints

from lastgood.assets.schemas import AssetChanges, Create
from lastgood.chassis.schemas import Body, Name

Document = Annotated[
    dict[str, Any], Field(description="The IR. `GET /pipelines/ir-schema` has its JSON Schema.")
]


class NewPipeline(Create):
    name: Name
    ir: Document
    run_on_change: bool = False


class PipelineChanges(AssetChanges):
    """Its targets move and change hands with it."""

    run_on_change: bool | None = None


class NewIr(Body):
    ir: Document
    base_version: int | None = None
    """The version that you edited. The save is refused if there is a newer one."""


class RunBody(Body):
    replay_run_id: str | None = None
    """Run only that run's quarantined rows, and add them to what it wrote."""
    forget_missed_files: bool = False
    """Go on without the files that its targets have missed, which ends their `file_missed` notes. Not with a replay."""


class ProposalRequest(Body):
    prompt: Annotated[str, StringConstraints(min_length=1, max_length=50_000)]
