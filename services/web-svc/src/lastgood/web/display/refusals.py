"""The API's refusals, in the words of a form."""

import re

from lastgood.chassis.errors import Problem

# A sentence that begins with a field's path, as in "tables.0.lookBack: must be a number."
_ABOUT_A_FIELD = re.compile(
    r"(?:^|(?<=\. ))(?P<path>[a-z][\w.\[\]-]*): (?P<verb>(?:must|is|isn't|needs|can) )?"
)
# Where a path has these, they say which of several types was tried.
_NO_FIELD = re.compile(r"\d+|int|float|str|decimal|constrained-.*|.*\[.*")
_LABELS = {
    "as": "Name here",
    "baseVersion": "The version that the form started from",
    "cron": "Cron line",
    "everySeconds": "The interval in seconds",
    "maxChangePercent": "The limit on a change",
    "maxKeptAsidePercent": "Share of rows kept aside",
    "maxRowDropPercent": "Share of rows removed",
    "minRows": "Smallest table",
    "sql": "SQL",
    "timezone": "Time zone",
    "toColumn": "Its column",
    "toUserId": "The new owner",
    "url": "URL",
}


def for_a_form(problem: Problem) -> Problem:
    """The same problem, whose message now names fields as a page does."""
    problem.message = problem.message.replace(" (showFilteredRows)", "")
    if problem.code == "invalid_request":
        message = problem.message.replace("events: needs at least 1.", "Choose at least one event.")
        sentences = re.split(r"(?<=\.) ", _ABOUT_A_FIELD.sub(_labelled, message))
        problem.message = " ".join(dict.fromkeys(sentences))
    return problem


def _labelled(found: re.Match[str]) -> str:
    name = [part for part in found["path"].split(".") if not _NO_FIELD.fullmatch(part)][-1:] or ["value"]
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|_", " ", name[0].removesuffix("Id"))
    label = _LABELS.get(name[0], spaced.capitalize())
    return f"{label} {found['verb']}" if found["verb"] else f"{label}: "
