"""The rules for when a schedule is due."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count, islice, pairwise
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from lastgood.chassis.errors import Problem
from lastgood.chassis.numbers import written

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True)
class Timing:
    cron: str | None
    timezone: str | None
    every_seconds: int | None

    def after(self, moment: datetime, last_due: datetime | None = None) -> Iterator[datetime]:
        """The times later than `moment`, so ticks that were missed collapse. An interval keeps step with `last_due`.

        A time that a clock change skips comes as the clock jumps, and one that it repeats comes once.
        """
        if self.every_seconds:
            step, start = timedelta(seconds=self.every_seconds), last_due or moment
            return (start + step * number for number in count((moment - start) // step + 1))
        assert self.cron and self.timezone
        local = CronSim(self._line, moment.astimezone(ZoneInfo(self.timezone)))
        # Compared in UTC: within one zone, Python takes the two 01:30s of a repeated hour for equal.
        return (each for each in (time.astimezone(UTC) for time in local) if each > moment)

    def in_words(self) -> str:
        if not self.every_seconds:
            return f"{CronSim(self._line, datetime.now(UTC)).explain()} ({self.timezone})"
        unit, seconds = next(
            each
            for each in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
            if self.every_seconds % each[1] == 0
        )
        number = self.every_seconds // seconds
        return f"Every {unit}" if number == 1 else f"Every {number:,} {unit}s"

    @property
    def _line(self) -> str:
        assert self.cron is not None
        return _SHORTHANDS.get(self.cron.lower(), self.cron)


def timing_of(
    cron: str | None, timezone: str | None, every_seconds: int | None, now: datetime, shortest: float
) -> Timing:
    """Refuses one that can't be read, never comes, or comes too often."""
    if (cron is None) == (every_seconds is None):
        raise Problem("invalid_schedule", "Give either `cron` or `everySeconds`.")
    timing = (
        Timing(None, None, every_seconds)
        if cron is None
        else Timing(" ".join(cron.split()), _zone(timezone), None)
    )
    if cron is not None and len(timing._line.split()) != 5:
        raise Problem(
            "invalid_cron",
            "A cron line has five fields: minute, hour, day of month, month and weekday, as in 30 2 * * 1-5.",
        )
    try:
        times = list(islice(timing.after(now), 61))
    except CronSimError as error:
        raise Problem("invalid_cron", f"The cron line can't be read: {str(error).lower()}.") from None
    if not times:
        raise Problem("invalid_cron", "The cron line names a day that never comes.")
    if any((later - earlier).total_seconds() < shortest for earlier, later in pairwise(times)):
        raise Problem(
            "schedule_too_frequent",
            f"Runs must be at least {written(shortest)} seconds apart (LASTGOOD_MIN_SCHEDULE_SECONDS).",
        )
    return timing


def _zone(name: str | None) -> str:
    if found := _zones().get((name or "UTC").strip().lower().replace(" ", "_")):
        return found
    raise Problem("invalid_timezone", "The time zone must be a name such as Europe/Berlin or UTC.")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime"}}
