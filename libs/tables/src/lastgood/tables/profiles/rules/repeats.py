"""Rules about rows and keys that come more than once."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from lastgood.api.gate import Picture, Point
from lastgood.chassis.words import counted
from lastgood.reader.columns import quoted
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.rules.evidence import against, named, of_batch, percent, rows_of, within
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.samples import is_among

_FEWEST = 5
# Among this many rows, a column that only happens to be unique would have shown a repeat.
_UNIQUE_BY_NATURE = 200


def rows_repeated(comparison: Comparison) -> Iterator[Oddity]:
    """Where rows are often alike anyway, copies show in that every row comes an even number of times."""
    for batch in comparison.batches:
        now, most = batch.now, max(each.repeated for each in batch.usual)
        is_doubled = now.doubled > 0.95 and max(each.doubled for each in batch.usual) < 0.7
        # The more rows there are, the more are alike by chance.
        growth = 1 if batch.scope == "past" else now.distinct / max(each.distinct for each in batch.usual)
        expected = min(1, max(most, 1 / sum(each.seen for each in batch.usual)) * max(1, growth))
        extra = now.repeated - expected
        has_jumped = (
            extra > (0.05 + 2 * expected if expected < 0.1 else 0.25) and extra * now.seen >= 2 * _FEWEST
        )
        is_doubled &= now.distinct >= (_FEWEST if most < 0.1 else 20)
        if has_jumped or is_doubled:
            yield _copied(comparison, batch, is_exact=has_jumped or now.repeated > 0)


def _copied(comparison: Comparison, batch: Batch, *, is_exact: bool) -> Oddity:
    now = batch.now
    start = f"Every one of the {rows_of(batch)} is there twice" if now.doubled == 1 else ""
    start = start or f"Many of the {rows_of(batch)} are there more than once"
    read, what = attrgetter("repeated" if is_exact else "doubled"), "are exact copies"
    what = what if is_exact else "have a twin that differs only in its running number"
    names = [name for name, each in now.columns.items() if is_exact or each.distinct < now.seen]
    return Oddity(
        "rows_repeated",
        None,
        f"{start}.",
        f"{start}: {percent(read(now))} {what}, against {against(batch, read, percent)}.",
        of_batch(f"Copies among the {rows_of(batch)}", "share", batch, read),
        read(now),
        rows=f"{within(comparison, batch)} {_copies(names)}",
    )


def past_repeated(comparison: Comparison) -> Iterator[Oddity]:
    """One period that is added again is a small share of a long table, but nearly all that its past has gained."""
    if not comparison.repeats_past:
        return
    old, new = comparison.past
    known = new.where(is_among(new.looks, old.looks))
    copies = int(known.copies.sum() - old.copies[is_among(old.looks, new.looks)].sum())
    others = int(new.copies.sum() - known.copies.sum())
    gained = max(copies, min(copies + others, int(new.copies.sum() - old.copies.sum())))
    had = int(old.copies.sum()) - len(old)
    if copies >= max(2 * _FEWEST >> min(1, old.halvings), 0.8 * gained) and had < 0.2 * len(old):
        start, count = "Rows that the table already has are there again", copies << old.halvings
        points = [
            Point(label="Before", value=had << old.halvings),
            Point(label="This load", value=count + (had << old.halvings), is_suspect=True),
        ]
        yield Oddity(
            "rows_repeated",
            None,
            f"{start}.",
            f"{start}: it adds {'about ' * bool(old.halvings)}{count:,} exact copies of them.",
            Picture(title="Copies among the earlier rows", unit="number", points=points),
            count,
            detail="past",
            rows=_copies(new.kinds),
        )


def _copies(columns: Iterable[str]) -> str:
    return f"QUALIFY count(*) OVER (PARTITION BY {', '.join(map(quoted, columns))}) > 1 ORDER BY ALL"


def key_repeated(comparison: Comparison) -> Iterator[Oddity]:
    """The key is checked on every row. Any other column that was always unique is checked on the sample."""
    before, after, sample = comparison.before.notes, comparison.after.notes, comparison.after.sample
    copies = int(sample.copies.sum()) - len(sample)
    if after.key_repeats and before.key == after.key and not before.key_repeats:
        yield _repeated(after.key, after.key_repeats, after.rows)
    for name, habit in (
        before.memory.habits.items() if before.rows >= _UNIQUE_BY_NATURE and after.choices[1] != [] else ()
    ):
        if habit.is_unique and [name] != after.key and sample.kinds.get(name) == "text":
            repeats = int(sample.labels(name)[1].sum()) - len(sample.labels(name)[0]) - copies
            by_chance = max(1, after.rows / before.rows) ** 2
            if repeats >= max(2 * _FEWEST * by_chance, 0.02 * len(sample)):
                yield _repeated([name], repeats, len(sample))


def _repeated(key: list[str], repeats: int, rows: int) -> Oddity:
    names, cells = " with ".join(map(named, key)), ", ".join(map(quoted, key))
    end = "A join on it would count some rows more than once."
    points = [Point(label="Before", value=0), Point(label="This load", value=repeats, is_suspect=True)]
    return Oddity(
        "key_repeated",
        key[0],
        f"{names} has always been unique, and now repeats. {end}",
        f"{names} has always been unique, and now repeats in {repeats:,} of {counted(rows, 'row')}. {end}",
        Picture(title=f"Rows that repeat another's {names}", unit="number", points=points),
        rows=f"WHERE {' AND '.join(f'{quoted(each)} IS NOT NULL' for each in key)} "
        f"QUALIFY count(*) OVER (PARTITION BY {cells}) > 1 ORDER BY {cells}",
    )
