"""The rules for whether a run's rows are new to an append target, or are an earlier input's over again.

A new file is appended whatever rows it holds. Anything else is compared with the rows that it could repeat.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from lastgood.chassis.errors import Problem
from lastgood.run.pipelines.appending.ledger import ROWS, Ledger, Portion
from lastgood.run.pipelines.flows import Overlap

NOTHING = "It added nothing, because this input's rows have been appended already."

_UPSERT = "To keep one row for each record, give the target the mode upsert and a key"
_REDO = (
    "A new file is appended as usual. To append this input afresh, roll the target back to before it and run again; "
    "to keep both sets of rows, write to a new table"
)
_LEFT_JOIN = "In a join, put the table that brings the new rows first, in a left join"
_SEVERAL = (
    "its rows could come from any of several tables, which aren't all new files, so some could be rows that it has, "
    f"with other values. {_LEFT_JOIN}. In a union, append each table on its own. {_UPSERT}"
)


class Step(Enum):
    ADD = auto()
    """Those of the run's rows that the table lacks go at its end."""
    REPLACE = auto()
    """The run's rows take the place of the earlier portion's."""
    SAME = auto()
    """They are the earlier portions' rows."""
    WITHIN = auto()
    """They are some of the earlier portions' rows."""


@dataclass(frozen=True)
class Input:
    portion: Portion
    reads_clock: bool = False
    goes_by_order: bool = False

    @property
    def main(self) -> list[str]:
        return self.portion.main

    def changed_since(self, earlier: Portion) -> list[str]:
        loads = self.portion.loads
        if (self.portion.readings, sorted(loads.values())) == (
            earlier.readings,
            sorted(earlier.loads.values()),
        ):
            # The same files can come again as other sources.
            return []
        same_sheets = {each for each, _ in self.portion.sheets.items() & earlier.sheets.items()}
        return [
            each for each, load in loads.items() if each not in same_sheets and not earlier.has(each, load)
        ]

    def is_file(self, table_id: str) -> bool:
        return not self.portion.loads[table_id].startswith(ROWS)

    def could_repeat(self, earlier: Portion) -> bool:
        changed = self.changed_since(earlier)
        return any(each not in changed or not self.is_file(each) for each in self.main)

    def new_files(self, earlier: Portion) -> list[str]:
        return [each for each in self.changed_since(earlier) if each in self.main and self.is_file(each)]


def with_known_roles(new: Portion, ledger: Ledger) -> Portion:
    """A few rows may not show which table a join looks up, where the last run's did. If they disagree, neither counts."""
    last = ledger.portions[-1] if ledger.portions else new
    if (list(last.loads), last.picks) != (list(new.loads), new.picks):
        return new
    main = [each for each in new.main if each in last.main] or [*last.main, *new.main]
    return new.model_copy(update={"main": main, "is_in_order": new.is_in_order or last.is_in_order})


def related_portions(ledger: Ledger, new: Input) -> list[Portion]:
    """Those whose rows the run could repeat. The likeliest comes last: that of the same loads, or else the latest."""
    same_period = (
        each for each in ledger.portions if not new.portion.period or each.period in ("", new.portion.period)
    )
    found = [each for each in same_period if new.could_repeat(each)]
    return sorted(found, key=lambda each: not new.changed_since(each))


def may_be_lookup(new: Input, earlier: Portion) -> bool:
    """Whether its new table could be a lookup table that is listed first, joined to that portion's rows again."""
    changed, others = new.changed_since(earlier), new.portion.loads.keys() - set(new.main)
    is_new = new.portion.period == earlier.period and not set(changed).isdisjoint(new.main)
    return (
        new.goes_by_order and is_new and any(each not in changed or not new.is_file(each) for each in others)
    )


def require_other_rows(last: Overlap) -> None:
    """A new lookup table leaves many rows as they were, or gives the same ones other values."""
    if 4 * last.shared > last.only_old or (
        last.looks_revalued and not (last.has_new_days or last.has_new_label)
    ):
        raise _unclear(
            "only the first table of an outer join is new, and the rows look like those appended before, so it could "
            f"be a lookup table. {_LEFT_JOIN}. If it is there already, add a column of dates, or of a name, that tells "
            f"its files apart. {_UPSERT}"
        )


def repeats(new: Input, earlier: Portion) -> bool:
    """The same SQL over the same loads. Its rows needn't be compared, and with a sample or a float's sum could differ."""
    is_same = not new.changed_since(earlier) and not new.portion.differences(earlier)
    return is_same and not new.reads_clock and not earlier.has_older(new.portion)


def corrects(new: Input, related: Sequence[Portion]) -> bool:
    """Whether it works out anew the very rows that one earlier run picked, from the same loads."""
    earlier, differences = related[-1], new.portion.differences(related[-1])
    is_alone = sum(not new.changed_since(each) for each in related) == 1 and not earlier.is_mixed
    has_same_tables = new.portion.loads.keys() == earlier.loads.keys()
    return is_alone and has_same_tables and bool(differences) and differences <= {"values", "readings"}


def step_for(
    new: Input, related: Sequence[Portion], overlap: Overlap, latest: Overlap
) -> tuple[Step, list[Portion]]:
    """With the portions that the run's own takes in. `overlap` is with all their rows, and `latest` with the last one's.

    Raises a Problem where adding the rows and leaving them out could both be wrong.
    """
    earlier = related[-1]
    files, has_rows = new.new_files(earlier), overlap.shared or overlap.only_old
    if files and has_rows and (overlap.only_new or (overlap.shared and new.main[0] in files)):
        raise _unclear(_SEVERAL)
    if not overlap.only_old or (not latest.only_old and latest.shared == overlap.shared):
        covered = [earlier] if overlap.only_old else list(related)
        return Step.ADD if overlap.only_new else Step.SAME, covered
    if corrects(new, related):
        return Step.REPLACE, [earlier]
    if not overlap.only_new:
        return Step.WITHIN, []
    if reason := _why_not_new(new, related, overlap, latest):
        raise _unclear(reason)
    return Step.ADD, []


def _why_not_new(new: Input, related: Sequence[Portion], overlap: Overlap, latest: Overlap) -> str:
    """Why the rows that the table lacks could be rows that it has, with other values."""
    earlier = related[-1]
    changed, edits = new.changed_since(earlier), new.portion.differences(earlier) - {"picks"}
    if (
        "period" in edits
        and new.portion.period
        and not overlap.shared
        and (changed or latest.has_new_days or len(edits) == 1)
    ):
        return ""
    if not changed and not edits:
        return ""
    if "unread" in edits and not (changed and latest.has_new_days):
        return (
            "its rows come from a project's Python step, and could be those appended before, with other values. Make "
            f"ids and times in a SQL step or in the pipeline. {_UPSERT}"
        )
    if not changed:
        return (
            "this input was appended before, and now gives other rows, which could be new or corrected. If the "
            f"pipeline's values and its filters have both changed, change the values first and run that. {_REDO}"
        )
    if not set(changed) & set(new.main):
        return (
            f"only a table that it joins to has changed, which would change {latest.only_old:,} of the rows "
            f"appended before. {_LEFT_JOIN}. {_REDO}"
        )
    if overlap.shared:
        return (
            f"its input has changed in part: {overlap.shared:,} of its rows were appended before, and nothing says "
            f"whether the other {overlap.only_new:,} are new or corrected. {_UPSERT}. If each load is a batch of its "
            "own, append to a new table, with a column that tells the batches apart"
        )
    if len(new.main) > 1:
        return _SEVERAL
    has_new_lookup = bool(set(changed) - set(new.main))
    is_doubtful = len(related) == 1 and (has_new_lookup or edits & {"values", "views"})
    if (latest.looks_revalued or is_doubtful) and (has_new_lookup or not latest.has_new_days):
        return (
            "its rows could be those appended before, with other values. If its SQL or a joined table has changed, "
            f"restore that, run, and then make the change. {_LEFT_JOIN}. {_UPSERT}. "
            "For a daily snapshot, add a column that holds current_date"
        )
    return ""


def message_for(step: Step, overlap: Overlap, latest: Overlap) -> str | None:
    if step is Step.REPLACE:
        earlier = latest.shared + latest.only_old
        return f"Its rows took the place of the {earlier:,} that were appended from the same input before."
    if step is not Step.ADD:
        return NOTHING
    if overlap.shared:
        return f"It added only the new rows, and not the {overlap.shared:,} that were appended before."
    return None


def _unclear(cause: str) -> Problem:
    return Problem("append_unclear", cause)
