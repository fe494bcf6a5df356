"""The rules for when a run makes up for what an earlier input of an upsert target was short of.

The keys of missing rows aren't known. So their note lasts until that input comes again, or one that restates it.
"""

from lastgood.run.pipelines.appending.ledger import Portion
from lastgood.run.pipelines.appending.rules import Input
from lastgood.run.pipelines.flows import Overlap

# A batch of changes can have every one of fewer keys by chance.
_MANY_KEYS = 10


def is_same_input(new: Input, earlier: Portion) -> bool:
    """The same pick of the same loads, however those have been mended or the values are worked out."""
    is_same_pick = not (new.reads_clock or new.portion.differences(earlier) & {"picks", "period"})
    return is_same_pick and set(new.changed_since(earlier)).isdisjoint(new.main)


def follows_on(new: Input, last: Portion, keys: Overlap) -> bool:
    """A later state of the same tables, such as synced ones, whose own notes say what they lack."""
    has_same_tables = set(new.main) <= last.loads.keys() and not new.new_files(last)
    return has_same_tables and bool(keys.shared or not keys.only_old)


def restates(new: Input, earlier: Portion, keys: Overlap, *, has_same_rows: bool) -> bool:
    """As a corrected file or a full export does. `keys` is with rows among which the earlier input's are."""
    is_as_large = bool(keys.shared) and not keys.only_old and new.portion.records >= earlier.records
    return is_as_large and (has_same_rows or not keys.only_new or keys.shared >= _MANY_KEYS)
