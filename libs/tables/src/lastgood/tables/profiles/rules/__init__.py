"""The automatic checks. Each rule asks one question that good data almost never fails, and gives its evidence."""

from lastgood.api.guards import Guard
from lastgood.tables.profiles.comparison import Comparison
from lastgood.tables.profiles.rules import categories, missing, repeats, restated, sides, swaps, values
from lastgood.tables.profiles.rules.oddity import Oddity

# One that explains another comes before it.
RULES = (
    missing.old_file,
    missing.sent_before,
    swaps.columns_swapped,
    sides.sides_reversed,
    values.unit_changed,
    values.sign_flipped,
    values.values_emptied,
    values.values_zeroed,
    missing.dates_emptied,
    repeats.rows_repeated,
    repeats.past_repeated,
    repeats.key_repeated,
    missing.period_missing,
    missing.cut_short,
    categories.category_gone,
    missing.rows_missing,
    missing.latest_keys_missing,
    restated.past_restated,
)
# Those that ask whether each row is right, and not whether the rows are the usual mix.
_OF_LEFTOVERS = (
    swaps.columns_swapped,
    values.unit_changed,
    repeats.rows_repeated,
    repeats.past_repeated,
    repeats.key_repeated,
)

FEWEST_ROWS = 10
"""Of a table that has always had fewer, nothing is certain until it has a history."""
_HISTORY = 5
# A released pattern covers those up to this many times its size.
_LIKE = 2


def oddities(comparison: Comparison, guard: Guard, adds_leftovers: bool = False) -> list[Oddity]:
    """At most one for each column, and one for the table as a whole."""
    notes, found = comparison.before.notes, dict[str | None, Oddity]()
    after, rules = comparison.after.notes, list(RULES)
    if (notes.digest, notes.columns) == (after.digest, after.columns):
        return []
    if max([notes.rows, *(each.table_rows for each in comparison.loads)]) < FEWEST_ROWS:
        rules = [values.unit_changed, values.sign_flipped] if len(comparison.loads) >= _HISTORY else []
        rules += [repeats.key_repeated] if guard.key else []
    for rule in (each for each in rules if each in _OF_LEFTOVERS or not adds_leftovers):
        for each in rule(comparison):
            found.setdefault(each.column, each)
            found |= {name: each for name in each.also_explains if name not in found}
    exempt = set(guard.exempt_columns)
    return [
        each
        for column, each in found.items()
        if column == each.column
        and exempt.isdisjoint([column, *each.also_explains])
        and not (
            each.pattern in notes.memory.accepted and each.size <= _LIKE * notes.memory.accepted[each.pattern]
        )
    ]
