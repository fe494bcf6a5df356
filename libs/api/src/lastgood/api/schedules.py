"""Schedules and their ticks."""

from datetime import datetime

from lastgood.chassis.schemas import Editable, Shape


class Schedule(Editable):
    id: str
    asset_id: str
    cron: str | None
    timezone: str | None
    every_seconds: int | None
    description: str
    enabled: bool
    consecutive_failures: int
    next_run_at: datetime | None
    next_runs: list[datetime]
    turned_off_at: datetime | None
    """When it turned itself off, if it still is."""
    created_by: str
    created_at: datetime


class Tick(Shape):
    due_at: datetime
    status: str
    """`running`, `skipped` because the one before still was, or how its job ended."""
    job_id: str | None
