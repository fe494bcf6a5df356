"""What changed between two versions of someone's code."""

from difflib import unified_diff
from itertools import islice


def diff(old: str, new: str) -> str:
    """In the unified format, without the two lines that name files."""
    return "\n".join(islice(unified_diff(old.splitlines(), new.splitlines(), lineterm=""), 2, None))
