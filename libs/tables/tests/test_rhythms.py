"""Which rhythm a table's changes show, when it falls overdue, and above all when it doesn't."""

import random
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import accumulate, pairwise

import pytest

from lastgood.tables.rhythms import DAY, HOUR, WEEK, due_at, learned, remembered, stated

MONDAY = datetime(2026, 1, 5, 9, tzinfo=UTC)
MINUTE = timedelta(minutes=1)


def every(step, count, start=MONDAY):
    return [start + step * each for each in range(count)]


def on_weekdays(weeks, days=range(5), hours=(0,), start=MONDAY):
    return [
        start + WEEK * week + DAY * day + HOUR * hour
        for week in range(weeks)
        for day in days
        for hour in hours
    ]


def first_working_days(months):
    firsts = [MONDAY.replace(year=2026 + each // 12, month=each % 12 + 1, day=1) for each in range(months)]
    return [each + DAY * {5: 2, 6: 1}.get(each.weekday(), 0) for each in firsts]


def give_or_take(spread, times):
    dice = random.Random(1)
    return sorted(each + spread * dice.uniform(-1, 1) for each in times)


def at_random(mean, count, seed):
    dice = random.Random(seed)
    return list(accumulate((mean * dice.expovariate(1) for _ in range(count)), initial=MONDAY))


def rhythm_of(times):
    return learned(reduce(remembered, times, []))


def alarms(times):
    """The changes after which the table fell overdue before the next came."""
    found, known = [], []
    for at, following in pairwise(times):
        known = remembered(known, at)
        if following - at > 4 * HOUR and (rhythm := learned(known)) and due_at(rhythm, at) <= following:
            found.append(at)
    return found


STEADY = {
    "every five minutes": (every(5 * MINUTE, 3000), "about every hour", 4 * HOUR),
    "hourly": (give_or_take(2 * MINUTE, every(HOUR, 600)), "about every hour", 4 * HOUR),
    "daily": (every(DAY, 60), "about every day", 1.5 * DAY),
    "daily, by hand": (give_or_take(4 * HOUR, every(DAY, 200)), "about every day", 2.1 * DAY),
    "around midnight": (give_or_take(HOUR, every(DAY, 90, MONDAY + 15 * HOUR)), "about every day", 1.7 * DAY),
    "daily, sent twice": (on_weekdays(9, range(7), (0, 2)), "about every day", 2 * DAY),
    "weekdays": (give_or_take(HOUR, on_weekdays(20)), "about every day, except at weekends", 5.7 * DAY),
    "office hours": (on_weekdays(9, hours=range(9)), "about every hour, except at weekends", 5 * DAY),
    "weekdays in Sydney": (
        on_weekdays(9, start=MONDAY - 11 * HOUR),
        "about every day, except on Fridays, Saturdays (UTC)",
        5.5 * DAY,
    ),
    "weekly": (give_or_take(6 * HOUR, every(WEEK, 40)), "about every week", 11.3 * DAY),
    "monthly": (first_working_days(36), "about every month", 40 * DAY),
    "monthly, with corrections": (
        sorted([*first_working_days(24), *(each + 3 * DAY for each in first_working_days(24)[::2])]),
        "about every month",
        40 * DAY,
    ),
    "quarterly": (first_working_days(48)[::3], "about every 3 months", 115 * DAY),
}


@pytest.mark.parametrize(("times", "words", "noticed_within"), STEADY.values(), ids=STEADY)
def test_a_steady_feed_is_never_overdue_until_it_stops(times, words, noticed_within):
    rhythm = rhythm_of(times)

    assert alarms(times) == []
    assert rhythm.in_words() == words
    assert due_at(rhythm, times[-1]) - times[-1] <= noticed_within


@pytest.mark.parametrize(
    "times",
    [
        every(timedelta(seconds=1), 100),
        every(10 * MINUTE, 60),
        every(DAY, 7),
        every(WEEK, 4),
        [*every(MINUTE, 20), *every(MINUTE, 20, MONDAY + 30 * DAY)],
        [MONDAY + DAY * each for each in (0, 1, 9, 11, 30, 34, 35, 80, 92)],
    ],
    ids=["a test", "a day of trying", "under a week", "four files", "two sittings", "irregular"],
)
def test_nothing_is_learned_from_too_little_or_from_no_pattern(times):
    assert rhythm_of(times) is None


@pytest.mark.parametrize("mean", [6 * HOUR, 12 * HOUR, DAY, 3 * DAY, 20 * DAY])
def test_changes_at_random_seldom_raise_an_alarm(mean):
    assert sum(len(alarms(at_random(mean, 100, seed))) for seed in range(10)) <= 5


def test_a_feed_that_rests_at_weekends_may_miss_two_public_holidays_and_no_more():
    times = on_weekdays(6)

    assert alarms([*times[:19], *times[21:]]) == alarms([*times[:21], *times[23:]]) == []
    assert alarms([*times[:21], *times[24:]]) == [times[20]]


def test_a_stop_is_noticed_in_working_days():
    times = on_weekdays(3)
    rhythm = rhythm_of(times)

    assert [f"{due_at(rhythm, each):%A %H:%M}" for each in (times[-5], times[-1])] == [
        "Thursday 21:00",
        "Wednesday 21:00",
    ]


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (every(WEEK, 6, MONDAY + 5 * WEEK), "about every week"),
        (on_weekdays(5, start=MONDAY + 4 * WEEK), "about every day, except at weekends"),
    ],
)
def test_a_rhythm_that_slows_raises_one_alarm_and_is_learned_anew(later, words):
    times = [*every(DAY, 28), *later]

    assert (len(alarms(times)), rhythm_of(times).in_words()) == (1, words)


def test_an_outage_does_not_teach_a_feed_to_be_late():
    times = [*every(DAY, 40), *every(DAY, 3, MONDAY + 45 * DAY)]

    assert due_at(rhythm_of(times), times[-1]) == times[-1] + 1.5 * DAY


def test_a_feed_that_runs_for_a_few_days_of_each_month_is_not_overdue_in_between():
    assert alarms([day for first in first_working_days(12) for day in every(DAY, 5, first)]) == []


def test_little_is_remembered_of_a_busy_feed():
    assert len(reduce(remembered, every(10 * MINUTE, 6000), [])) < 600


@pytest.mark.parametrize(
    ("seconds", "words", "wait"),
    [
        (1, "every second", timedelta(seconds=2)),
        (90, "every 90 seconds", timedelta(seconds=135)),
        (86_400, "every day", 1.5 * DAY),
        (30 * 86_400, "every 30 days", 36 * DAY),
    ],
)
def test_a_stated_rhythm_is_overdue_well_past_it(seconds, words, wait):
    assert (stated(seconds).in_words(), due_at(stated(seconds), MONDAY)) == (words, MONDAY + wait)
