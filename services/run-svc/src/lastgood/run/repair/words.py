"""What can be told from the text of SQL or Python. It steers the tests, and never verifies anything."""

import re

_QUOTED = re.compile(r"""'((?:[^'\n]|''){1,200})'|"([^"\n]{1,200})\"""")
_NUMBER = re.compile(r"(?<![\w.])[0-9][0-9_]{0,20}(?:\.[0-9]{1,20})?(?:[eE][+-]?[0-9]{1,2})?")
_LIMITS = re.compile(r"\b(?:limit|fetch|head|tail|slice|top_k|bottom_k|sample)\b", re.IGNORECASE)


def mentions(code: str, name: str) -> int:
    forms = "|".join(map(re.escape, {name, name.replace('"', '""'), name.replace('"', '\\"')}))
    return len(re.findall(rf"(?<!\w)(?:{forms})(?!\w)", code, re.IGNORECASE))


def texts_in(code: str) -> set[str]:
    """Also each without its wildcards, and each part of an alternation, so that a pattern finds a match."""
    found = {(single or double).replace("''", "'") for single, double in _QUOTED.findall(code)}
    return found | {part.strip("%^$.*()") for each in found for part in each.split("|")}


def numbers_in(code: str) -> set[str]:
    return {each.replace("_", "") for each in _NUMBER.findall(code)}


def adds_a_limit(old_code: str, code: str) -> bool:
    return len(_LIMITS.findall(code)) > len(_LIMITS.findall(old_code))
