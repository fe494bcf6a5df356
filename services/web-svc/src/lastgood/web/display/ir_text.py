"""An IR as someone typed it: reading it, and finding the line that a fault is on."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from lastgood.api import pipelines

# More than any list or object of an IR may have.
_MOST_MEMBERS = 200
_PUNCTUATION = re.compile(r"[\s,:]*")
_value_at = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class Fault:
    message: str
    node_id: str | None = None
    line: int | None = None
    column: int | None = None


def text_of(ir: Mapping[str, object]) -> str:
    return json.dumps(ir, indent=2, ensure_ascii=False)


def read(text: str) -> dict[str, object] | Fault:
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        # Python reads NaN and half a surrogate pair, which can't be sent on.
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        return Fault(f"This isn't JSON. {error.msg.removesuffix(' at')}.", None, error.lineno, error.colno)
    except _Repeated as error:
        return Fault(f"One object has the key {error} twice, so one of its values would be lost.")
    except (ValueError, RecursionError):
        return Fault(
            "This isn't JSON. It nests too deeply, or holds a number or a character that JSON doesn't have."
        )
    return document if isinstance(document, dict) else Fault("An IR is a JSON object, in braces.", None, 1)


def located(fault: pipelines.Fault, text: str) -> Fault:
    """One of the API's faults, in the text that was checked."""
    return Fault(fault.message, fault.node_id, line_of(fault.path, text))


def line_of(pointer: str, text: str) -> int:
    """Where a JSON Pointer leads to something missing, it is the line of what should hold it."""
    at = _past_punctuation(text, 0)
    for part in pointer.split("/")[1:]:
        wanted = part.replace("~1", "/").replace("~0", "~")
        members = islice(_members(text, at), _MOST_MEMBERS)
        found = next((start for key, start in members if key == wanted), None)
        if found is None:
            break
        at = found
    return text.count("\n", 0, at) + 1


def _members(text: str, at: int) -> Iterator[tuple[str, int]]:
    """The keys or indexes of the value that starts at `at`, each with where its own value starts."""
    opening, index = text[at], 0
    at = _past_punctuation(text, at + 1)
    while opening in "{[" and text[at] not in "}]":
        key = str(index)
        if opening == "{":
            key, end = _value_at(text, at)
            at = _past_punctuation(text, end)
        yield key, at
        at, index = _past_punctuation(text, _value_at(text, at)[1]), index + 1


def _past_punctuation(text: str, at: int) -> int:
    match = _PUNCTUATION.match(text, at)
    return match.end() if match else at


class _Repeated(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise _Repeated(json.dumps(key[:100]))
    return dict(pairs)
