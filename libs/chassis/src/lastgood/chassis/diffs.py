"""What changed between two versions of someone's code, in a time that is linear in their size."""

from collections.abc import Sequence
from difflib import Match, SequenceMatcher

_MOST_COMPARISONS = 200_000


class _Matcher(SequenceMatcher[str]):
    """difflib takes cubic time at worst. What this hasn't matched within its budget shows as replaced."""

    b2j: dict[str, list[int]]

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        self._old, self._left = old, _MOST_COMPARISONS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if self._left > 0:
            self._left -= sum(1 + len(self.b2j.get(line, ())) for line in self._old[alo:ahi])
        return super().find_longest_match(alo, ahi, blo, bhi) if self._left > 0 else Match(alo, blo, 0)


def diff(old: str, new: str) -> str:
    """In the unified format, without the two lines that name files."""
    before, after, lines = old.splitlines(), new.splitlines(), []
    for hunk in _Matcher(before, after).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@")
        for kind, old_start, old_end, new_start, new_end in hunk:
            lines += [(" " if kind == "equal" else "-") + each for each in before[old_start:old_end]]
            lines += [f"+{each}" for each in after[new_start:new_end] if kind != "equal"]
    return "\n".join(lines)


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
