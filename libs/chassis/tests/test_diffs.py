"""A diff is right however little of it there was time to match."""

import random
from difflib import unified_diff

from lastgood.chassis.diffs import diff


def test_an_ordinary_diff_is_difflibs():
    chance = random.Random(1)
    for _ in range(200):
        old, new = (chance.choices("abcdefgh", k=chance.randrange(30)) for _ in range(2))

        expected = list(unified_diff(old, new, lineterm=""))[2:]
        assert diff("\n".join(old), "\n".join(new)).splitlines() == expected


def test_lines_that_would_take_minutes_to_match_show_as_replaced():
    old = [str(number % 150) for number in range(15_000)]
    new = [each for line in old for each in (line, "x")]

    _, *lines = diff("\n".join(old), "\n".join(new)).splitlines()

    assert lines == [*(f"-{each}" for each in old), *(f"+{each}" for each in new)]
