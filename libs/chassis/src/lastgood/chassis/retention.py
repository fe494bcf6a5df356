"""How a service says which of its rows nothing needs any more."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from lastgood.chassis.storage import jobs

KEPT_OF_EACH_HISTORY = 100
"""However old they are, so that a table which is loaded once a month still shows its past."""


@dataclass(frozen=True)
class OldRows:
    table: sa.Table
    unneeded: Callable[[datetime], sa.ColumnElement[bool]]
    """Given the time at which the history's retention starts."""


def latest_jobs(assets: sa.Select[str], *among: sa.ColumnElement[bool]) -> sa.Select[str]:
    """An asset's latest job gives its status."""
    latest = sa.select(sa.func.max(jobs.c.number)).where(jobs.c.asset_id.in_(assets), *among)
    return sa.select(jobs.c.id).where(jobs.c.number.in_(latest.group_by(jobs.c.asset_id).correlate(None)))
