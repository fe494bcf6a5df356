"""Tells from how the clock has stood when it was wrong, and by how much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lastgood.chassis.set_backs import SKEW

STEP = SKEW.total_seconds()
NOTED_EVERY = 60


@dataclass(frozen=True)
class Span:
    """A row of `clock_spans`."""

    id: str
    offset_seconds: float
    since_seconds: float
    until_seconds: float
    lasted_seconds: float
    ahead_seconds: float | None = None
    """Set once it is known to have been a mistake."""

    def later_by(self, lag: float) -> "Span":
        """The same readings of the clock, for a running time that was `lag` short."""
        return replace(
            self,
            offset_seconds=self.offset_seconds - lag,
            since_seconds=self.since_seconds + lag,
            until_seconds=self.until_seconds + lag,
        )


def unsettled(spans: Sequence[Span]) -> list[Span]:
    return [each for each in spans if each.ahead_seconds is None]


def running_time(spans: Sequence[Span], reading: float) -> float:
    """The last that was noted. The clock is believed for the minute until another replica's next note."""
    noted = max(each.until_seconds for each in spans)
    gaps = (reading - each.offset_seconds - noted for each in unsettled(spans))
    return noted + min((max(each, 0) for each in gaps if -STEP <= each <= NOTED_EVERY + STEP), default=0)


def mistaken(spans: Sequence[Span], offset: float) -> list[Span]:
    """Those in which the clock was ahead. It must be back near where it has been for longer, or it may be wrong now."""
    spans = unsettled(spans)
    higher = [each for each in spans if each.offset_seconds > offset + STEP]
    elsewhere = sum(each.lasted_seconds for each in higher)

    def near_here(leeway: float) -> float:
        return sum(each.lasted_seconds for each in spans if -leeway <= each.offset_seconds - offset <= STEP)

    return [each for each in higher if near_here(STEP + (each.offset_seconds - offset) / 10) > elsewhere]


def errors_at(stamp: float, spans: Sequence[Span], offset: float) -> Iterator[float]:
    """How far ahead the clock may have been when it read `stamp`. Behind is negative."""
    wrong = mistaken(spans, offset)
    believed = [each for each in unsettled(spans) if each not in wrong]
    for each in spans:
        earlier = [other.offset_seconds for other in believed if other.since_seconds < each.since_seconds]
        # The offset only ever falls by a fault.
        ahead = each.ahead_seconds or max(each.offset_seconds - offset, 0)
        behind = max([each.offset_seconds, *earlier]) - each.offset_seconds
        first = each.since_seconds + each.offset_seconds - STEP
        last = each.until_seconds + each.offset_seconds + NOTED_EVERY
        # What still lay in the future when the clock came back has been dated anew.
        is_mended = bool(each.ahead_seconds) or each in wrong
        if ahead > STEP and first <= stamp <= last - ahead * is_mended:
            yield ahead
        if behind > STEP and first <= stamp <= last:
            yield -behind
