"""The rules for how often a table changes, and for when it is overdue.

A false alarm costs more than a late one. So nothing is learned from less than a week, a table may be silent for well
over the longest that it has been lately, and one with no steady rhythm gets none.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from statistics import mean, median

from lastgood.api.freshness import Rhythm

HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)

_FEWEST_GAPS = 4
_RECENT_GAPS = 12
_RECENT = 3 * WEEK
_REMEMBERED_GAPS = 40
# Long enough for an hourly schedule that fails to turn itself off first, and to say why.
_SHORTEST_WAIT = 4 * HOUR
# A correction that follows a weekly or a monthly file this closely belongs to it.
_FOLLOW_UPS = (timedelta(), 2.5 * DAY, WEEK)


def stated(every_seconds: int) -> Rhythm:
    wait = _with_grace(timedelta(seconds=every_seconds))
    return Rhythm(every_seconds=every_seconds, stated=True, overdue_after_seconds=_seconds(wait))


def remembered(changes: Sequence[datetime], new: datetime) -> list[datetime]:
    """With a new change, less what `learned` doesn't need. Changes within most of an hour count as one."""
    if changes and new - changes[-1] < 0.9 * HOUR:
        return list(changes)
    return _latest([*changes, new], _REMEMBERED_GAPS, _RECENT)


def learned(changes: Sequence[datetime]) -> Rhythm | None:
    """From the times of a table's changes, oldest first."""
    if not _is_enough(changes):
        return None
    rest = _rest_days(changes)
    for within in _FOLLOW_UPS:
        beats = [changes[0], *(late for early, late in pairwise(changes) if late - early > within)]
        if _is_enough(beats) and (rhythm := _steady(beats, () if within else rest)):
            return rhythm
    return _on_most_days(_latest(changes, _RECENT_GAPS, _RECENT), rest)


def due_at(rhythm: Rhythm, changed_at: datetime) -> datetime:
    at, left = changed_at, timedelta(seconds=rhythm.overdue_after_seconds)
    while rhythm.rest_days and left:
        rest_of_day = _midnight(at) + DAY - at
        if at.isoweekday() in rhythm.rest_days:
            at += rest_of_day
        else:
            at, left = at + min(left, rest_of_day), left - min(left, rest_of_day)
    return at + left


def _steady(beats: Sequence[datetime], rest: Collection[int]) -> Rhythm | None:
    """Most of its recent gaps are alike. Or its last few are very much alike, as after a change of rhythm."""
    for count, span, leeway, share in ((_RECENT_GAPS, _RECENT, 0.35, 0.8), (_FEWEST_GAPS, WEEK, 0.1, 1)):
        gaps = _gaps(_latest(beats, count, span), rest)
        usual = median(each.total_seconds() for each in gaps)
        alike = [each for each in gaps if abs(each.total_seconds() - usual) <= leeway * usual]
        if usual and len(alike) >= max(share * len(gaps), _FEWEST_GAPS):
            every = timedelta(seconds=usual)
            return _rhythm(every, _with_grace(_longest_usual(gaps, every)), rest)
    return None


def _on_most_days(changes: Sequence[datetime], rest: Collection[int]) -> Rhythm | None:
    """It changes at no set times, but hardly a day goes by without."""
    if mean(share for day, share in _shares(changes).items() if day not in rest) < 0.95:
        return None
    return _rhythm(DAY, 2 * max(DAY, _longest_usual(_gaps(changes, rest), DAY)), rest)


def _rhythm(every: timedelta, wait: timedelta, rest: Collection[int]) -> Rhythm:
    # Whatever rests at weekends also rests on public holidays, which come in pairs at Easter and at Christmas.
    wait = max(wait, _SHORTEST_WAIT) + (2 * DAY if rest else timedelta())
    return Rhythm(
        every_seconds=_seconds(every),
        stated=False,
        rest_days=sorted(rest),
        overdue_after_seconds=_seconds(wait),
    )


def _longest_usual(gaps: Sequence[timedelta], every: timedelta) -> timedelta:
    """One long outage doesn't count, once the table is back on its rhythm and has shown that it isn't weekly."""
    *_, second, longest = sorted(gaps)
    span = sum(gaps, timedelta())
    is_outage = 4 * every < longest < span / 3 and span > 2 * WEEK and longest != gaps[-1]
    return second if is_outage else longest


def _with_grace(gap: timedelta) -> timedelta:
    """Five days cover a longer month that ends in a long weekend."""
    return gap + min(gap / 2, max(5 * DAY, gap / 5))


def _rest_days(changes: Sequence[datetime]) -> list[int]:
    """The days of the week on which it seldom changes, if it does on nearly all of at least three others."""
    shares = _shares(_latest(changes, _FEWEST_GAPS, _RECENT))
    working = [each for each in shares.values() if each > 1 / 3]
    if len(working) < 3 or mean(working) < 0.8:
        return []
    return [day for day, share in shares.items() if share <= 1 / 3]


def _shares(changes: Sequence[datetime]) -> dict[int, float]:
    """For each day of the week, the share of its dates that had a change. The changes span a week or more."""
    first, changed = changes[0].date(), {each.date() for each in changes}
    dates = [first + DAY * each for each in range((changes[-1].date() - first).days + 1)]
    weeks = [dates[start::7] for start in range(7)]
    return {same[0].isoweekday(): len(changed.intersection(same)) / len(same) for same in weeks}


def _gaps(changes: Sequence[datetime], rest: Collection[int]) -> list[timedelta]:
    return [late - early for early, late in pairwise(_working_time(each, rest) for each in changes)]


def _working_time(at: datetime, rest: Collection[int]) -> timedelta:
    """A clock that stands still on rest days. Day 1 of the calendar is a Monday."""
    weeks, weekday = divmod(at.toordinal() - 1, 7)
    days = weeks * (7 - len(rest)) + sum(each not in rest for each in range(1, weekday + 1))
    return days * DAY + (timedelta() if at.isoweekday() in rest else at - _midnight(at))


def _latest(changes: Sequence[datetime], gaps: int, span: timedelta) -> list[datetime]:
    """The fewest of the last changes that have this many gaps and cover this long, or else all."""
    start = max(len(changes) - 1 - gaps, 0)
    while start and changes[-1] - changes[start] < span:
        start -= 1
    return list(changes[start:])


def _is_enough(changes: Sequence[datetime]) -> bool:
    return len(changes) > _FEWEST_GAPS and changes[-1].date() - changes[0].date() >= WEEK


def _midnight(at: datetime) -> datetime:
    return datetime.combine(at.date(), time(), UTC)


def _seconds(length: timedelta) -> int:
    return -(-length // timedelta(seconds=1))
