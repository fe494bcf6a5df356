"""A delivered table says whose it is, in a line of its comment. So it has one writer, by whatever address it is reached.

Runs inside a child process.
"""

import re
from contextlib import suppress

from lastgood.chassis.errors import Problem
from lastgood.ingest.destinations.connecting import patiently
from lastgood.ingest.destinations.contract import Destination

_MARK = re.compile(r"Delivered by Lastgood from (\w+)")


def is_marked(destination: Destination, name: str, table_id: str) -> bool:
    """Of a table that exists. Refuses one that another table of ours fills."""
    mark = _MARK.search(patiently(lambda: destination.comment(name)))
    if mark and mark[1] != table_id:
        raise Problem(
            "table_exists",
            f"The destination's table {name} is filled by another connector or table. Choose another schema or "
            "name. If that one delivers no more, drop the table.",
        )
    return mark is not None


def mark(destination: Destination, name: str, table_id: str) -> None:
    """Its rows are delivered by now, so a failure here fails nothing. The next delivery tries again."""
    with suppress(Problem):
        comment = destination.comment(name)
        if not _MARK.search(comment):
            destination.set_comment(name, f"{comment}\nDelivered by Lastgood from {table_id}".lstrip("\n"))
