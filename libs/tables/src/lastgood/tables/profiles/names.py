"""What a column's name says about it."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_OF_THE_EXPORT = re.compile(r"export|extract|loaded|synced|import|snapshot|ingest|generated")
_KEY_WORDS = {"id", "key", "no", "nr", "num", "number", "code", "sku", "uuid", "guid", "ref", "reference"}
_CALENDAR = {"year", "quarter", "qtr", "month", "week", "day", "weekday", "wday", "dow", "hour", "period"}


def words_of(name: str) -> list[str]:
    return [each.lower() for each in _WORDS.findall(name)]


def is_named_like_a_key(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[-1] in _KEY_WORDS or words[0] == "id")


def is_named_like_a_time(name: str) -> bool:
    words = words_of(name)
    return bool(words) and not _CALENDAR.isdisjoint({words[0], words[-1]})


def is_of_the_export(name: str) -> bool:
    return any(map(_OF_THE_EXPORT.match, words_of(name)))
