"""What went wrong at a node, in our own words. None of it quotes a cell."""

from collections.abc import Mapping
from datetime import datetime

from lastgood.chassis.errors import Problem
from lastgood.chassis.numbers import written
from lastgood.chassis.words import counted
from lastgood.run.pipelines.definition.ir import Validate
from lastgood.tables.sql import failures
from lastgood.tables.sql.failures import Failure

# These are raised with a clause of our own as their message.
_OWN_WORDS = (
    "rules_failed",
    "too_many_failed",
    "not_a_condition",
    "reserved_column",
    "bad_key",
    "empty_key",
    "repeated_key",
    "columns_changed",
    "target_withheld",
    "target_has_undone_rows",
    "append_unclear",
    "node_crashed",
    "replay_would_be_wrong",
)


def explain(problem: Problem, now: datetime) -> Failure:
    if problem.code in _OWN_WORDS:
        return Failure(code=problem.code, cause=problem.message, failed_at=now, detail="")
    return failures.explain(problem, now)


def failed_at(node_id: str | None, failure: Failure) -> str:
    return f"{f'The node {node_id}' if node_id else 'The run'} failed because {failure.cause}. No target was changed."


def by_rule(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{rule}: {count:,}" for rule, count in counts.items())


def require_few_enough(
    node: Validate, rows_in: int, counts: Mapping[str, int], *, in_part: bool = False
) -> None:
    """`in_part` says that these are only some of the node's rows, so their share means nothing."""
    failed = sum(counts.values())
    what = f"{failed:,} of {counted(rows_in, 'row')} failed its rules ({by_rule(counts)})"
    if failed and node.quarantine is None:
        raise Problem("rules_failed", f"{what}, and it has no quarantine")
    if (
        not in_part
        and node.max_failed_percent is not None
        and failed * 100 > round(node.max_failed_percent * rows_in, 6)
    ):
        raise Problem(
            "too_many_failed", f"{what}, which is more than its limit of {written(node.max_failed_percent)}%"
        )
