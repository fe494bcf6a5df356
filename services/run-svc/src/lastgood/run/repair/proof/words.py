"""What can be told from the text of SQL or Python. It steers the tests, and never verifies anything."""

import re
from decimal import Decimal
from functools import lru_cache

_WORD = re.compile(r"\w+")
_QUOTED = re.compile(r"""'((?:[^'\n]|''){1,200})'|"([^"\n]{1,200})\"""")
_NUMBER = re.compile(r"(?<![\w.])[0-9][0-9_]{0,20}(?:\.[0-9]{1,20})?(?:[eE][+-]?[0-9]{1,2})?")
_LIMITS = re.compile(r"\b(?:limit|fetch|head|tail|slice|top_k|bottom_k|sample)\b", re.IGNORECASE)
_FILTERS = re.compile(r"\b(?:where|having|qualify|filter|remove|except)\b", re.IGNORECASE)
_SORTS = re.compile(r"\b(?:order\s+by|sort\w*)\b", re.IGNORECASE)
_PICKS = re.compile(
    r"\b(?:first|last|unique|mode|rank|arg_?m(?:in|ax)|row_number|with_row_index|cum_\w+)\b", re.IGNORECASE
)
LENIENT = re.compile(
    r"\btry_(?=cast\b|strptime\b)|\btry(?=\s*\()|(?P<flag>\bstrict\s*=\s*False\b)", re.IGNORECASE
)
_COMMENT_LINE = re.compile(r"^[ \t]*(?:--|#).*", re.MULTILINE)


def mentions(code: str, name: str) -> int:
    if not _words_in(code).issuperset(_WORD.findall(name.lower())):
        return 0
    forms = {name, name.replace('"', '""'), name.replace('"', '\\"')}
    return sum(_with_words_marked(code).count(_with_words_marked(each)) for each in forms)


@lru_cache(maxsize=16)
def _words_in(code: str) -> frozenset[str]:
    return frozenset(_WORD.findall(code.lower()))


@lru_cache(maxsize=16)
def _with_words_marked(text: str) -> str:
    """A plain search then finds whole words only. A pattern for each of thousands of columns would take a minute."""
    return _WORD.sub("\0\\g<0>\1", text.lower())


def texts_in(code: str) -> set[str]:
    """Also each without its wildcards, and each part of an alternation, so that a pattern finds a match."""
    found = {(single or double).replace("''", "'") for single, double in _QUOTED.findall(code)}
    return found | {part.strip("%^$.*()") for each in found for part in each.split("|")}


def numbers_in(code: str) -> set[str]:
    return {each.replace("_", "") for each in _NUMBER.findall(code)}


def changed_numbers(old_code: str, code: str) -> set[Decimal]:
    return {Decimal(each) for each in numbers_in(old_code)} ^ {Decimal(each) for each in numbers_in(code)}


def adds_a_limit(old_code: str, code: str) -> bool:
    return _count(_LIMITS, code) > _count(_LIMITS, old_code)


def adds_a_filter(old_code: str, code: str) -> bool:
    return _count(_FILTERS, code) > _count(_FILTERS, old_code)


def adds_a_lenient_cast(old_code: str, code: str) -> bool:
    return _count(LENIENT, code) > _count(LENIENT, old_code)


def sorts(code: str) -> bool:
    return bool(_count(_SORTS, code))


def picks_by_order(code: str) -> bool:
    """Among rows that tie, it may pick another each time."""
    return bool(_count(_LIMITS, code) or _count(_PICKS, code))


def _count(words: re.Pattern[str], code: str) -> int:
    return len(words.findall(_COMMENT_LINE.sub("", code)))
