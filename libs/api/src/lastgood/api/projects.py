"""Projects, their steps, and the repairs that AI proposed."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from lastgood.api.receipts import Receipt
from lastgood.assets.schemas import AssetView
from lastgood.chassis.codes import OpenEnum
from lastgood.chassis.jobs.models import Job
from lastgood.chassis.schemas import Editable, Shape
from lastgood.reader.columns import Column


class Verdict(OpenEnum):
    VERIFIED = "verified"
    UNVERIFIED = "unverified"
    """It passed every check that could be run, but the back-test could not be."""
    REFUSED = "refused"


class Judgement(Shape):
    verdict: Verdict
    code: str
    reason: str
    """A sentence in our own words. It may name columns, and never quotes a cell."""


class Try(Judgement):
    proposal: str | None
    """The code that the model gave, if it gave any."""
    explanation: str | None


class StepKind(StrEnum):
    SQL = "sql"
    PYTHON = "python"
    COMMENTARY = "commentary"


class OnStepFailure(StrEnum):
    REPAIR = "repair"
    STOP = "stop"


class StepStatus(OpenEnum):
    QUEUED = "queued"
    RUNNING = "running"
    REPAIRING = "repairing"
    COMPLETED = "completed"
    REPAIRED = "repaired"
    FAILED = "failed"
    SKIPPED = "skipped"


class StepError(Shape):
    code: str
    message: str
    """In our own words. It quotes no cell."""


class StepRun(Shape):
    """One entry of a run's `result.steps`."""

    name: str
    status: StepStatus
    attempts: int = 0
    """How often its own code ran: twice after a failure that looked temporary."""
    seconds: float | None = None
    row_count: int | None = None
    error: StepError | None = None
    verified: bool | None = None
    """For a repaired step, whether the repair passed the back-test."""


class StepSummary(Editable):
    name: str
    kind: StepKind
    code: str | None
    """Null unless you own the project or can open every table that it reads."""
    inputs: list[str]
    """The tables and steps that it reads. Tables are left out where the code is."""
    after: list[str]
    """The steps that it reads."""
    table: str | None = None
    """The name of the target that holds its result. Null too if you can see neither the code nor that target."""
    table_id: str | None = None
    """Null unless you can open it."""
    status: StepStatus | None
    """How its latest run ended. Null if it has never run."""
    error: StepError | None
    showing_previous: bool
    """It failed or was skipped since, so this is the last successful run's result."""
    edited_since: bool
    """Its code has changed since its result was made."""
    unverified: bool
    """Its code is a repair that was kept without the back-test."""
    doubts: list[str] = []
    """What is wrong with its result, from this step and those above it, as a receipt's cause codes."""
    has_offer: bool
    withheld: bool
    """Its result was made with access that has since been narrowed, and can't be read until it runs again."""
    row_count: int | None
    run_id: str | None
    """The run that its result came from."""
    completed_at: datetime | None


class Project(Editable, AssetView):
    steps: list[StepSummary]
    on_step_failure: OnStepFailure
    run_on_change: bool
    share_values: bool
    """AI may see cell values when it repairs a step."""
    ai_is_on: bool
    stopped: bool
    """A step has failed, and no later run has completed it."""
    last_job: Job | None


class CodeVersion(Shape):
    version: int
    kind: StepKind
    code: str
    author: str
    """A person's id, or `ai`."""
    author_name: str
    created_at: datetime
    diff: str
    """From the version before, in the unified format."""
    explanation: str | None
    """The model's, for a repair."""
    verified: bool | None
    """For a repair, whether it passed the back-test."""
    note: str | None
    """Such as why a repair is unverified, who approved it, or which version this restores."""


class Offer(Shape):
    """A repair that waits for a person, because the back-test could not be run."""

    id: str
    code: str
    diff: str
    explanation: str
    reason: str


class Step(StepSummary):
    columns: list[Column]
    rows: list[list[Any]]
    truncated: bool
    text: str | None
    """A commentary's words, which are also its one row."""
    receipt: Receipt | None
    """Null if it can't be checked."""
    error_detail: str | None
    """The error as it was raised. It can quote a cell, so it is for the owner and admins."""
    tries: list[Try]
    """What AI proposed for the present failure, and why each was refused."""
    offer: Offer | None
    versions: list[CodeVersion]
    """The latest 100, newest first."""
