"""Reads a unified diff into the numbered lines that a page shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

_HUNK = re.compile(r"^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@.*\n", re.MULTILINE)


@dataclass(frozen=True)
class Line:
    mark: str
    """`+`, `-`, a space, or `@` where unchanged lines are left out."""
    old: int | None = None
    new: int | None = None
    text: str = ""


def lines_of(diff: str) -> Iterator[Line]:
    parts = _HUNK.split(diff)[1:]
    for old_start, new_start, hunk in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if int(new_start) > 1:
            yield Line("@")
        old, new = count(int(old_start)), count(int(new_start))
        for mark, text in re.findall(r"^([-+ ])(.*)", hunk, re.MULTILINE):
            yield Line(mark, None if mark == "+" else next(old), None if mark == "-" else next(new), text)
