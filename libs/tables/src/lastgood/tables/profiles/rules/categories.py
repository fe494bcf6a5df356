"""The rule for a large category that is gone, or has another name."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

import numpy as np
import pyarrow.compute as pc

from lastgood.reader.columns import literal, quoted
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.names import is_named_like_a_time
from lastgood.tables.profiles.rules.evidence import against, named, of_batch, percent, rows_of
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.rules.values import Seen, columns_of, reading
from lastgood.tables.profiles.samples import LONGEST_LABEL, Sample

_LARGE = 0.1
_RECENT = 12
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def category_gone(comparison: Comparison) -> Iterator[Oddity]:
    for batch in (each for each in comparison.batches if each.scope != "arrived"):
        # A status that earlier rows have moved on from is still found among the new ones.
        sample = comparison.brought if batch.scope == "new" else comparison.after.sample
        for name, now, seen in columns_of(batch):
            seen = seen[-_RECENT:]
            is_period = comparison.date and (name == comparison.date or is_named_like_a_time(name))
            usual = seen[-1][0].labels if sample.kinds[name] == "text" and not is_period else {}
            absent = [each for each in sorted(usual, key=lambda each: -usual[each]) if each not in now.labels]
            is_panel = _is_panel(batch, seen) and len(absent) <= len(usual) / 4
            for label in absent[:_RECENT]:
                shares = [each.labels.get(label, 0) for each, _ in seen]
                # How unlikely its absence is by chance. Rows come in clusters, and many labels give many chances.
                surprise = (
                    -batch.now.seen * np.log1p(-min(*shares, 0.9)) / (8 if now.distinct <= _RECENT else 20)
                )
                if min(shares) * batch.now.seen < 4 and not is_panel:
                    continue
                heir = _heir(label, min(shares), now.labels, seen)
                is_steady = batch.scope == "past" or max(shares) < 1.6 * min(shares)
                is_large = min(shares) >= (
                    _LARGE / 2 if batch.scope == "past" else _LARGE if is_steady else 2 * _LARGE
                )
                is_respelt = heir and _is_alike(label, heir)
                is_missed = surprise >= 1 and is_large and _is_lasting(comparison, batch, name, label, seen)
                if (is_panel or is_respelt or is_missed) and not _has(sample, name, label):
                    yield _gone(batch, name, label, heir)


def _is_panel(batch: Batch, seen: Seen) -> bool:
    """Whether the same few labels each have a row at every turn, as the stores do in a table of daily takings."""
    labels, rows = seen[-1][0].labels, seen[-1][1]
    is_even = (
        len(labels) >= 4 and sum(labels.values()) > 0.99 and max(labels.values()) <= 2 * min(labels.values())
    )
    if batch.scope == "past":
        return is_even and rows >= 2 * len(labels)
    return is_even and len(batch.loads) >= 4 and all(each.labels.keys() == labels.keys() for each, _ in seen)


def _has(sample: Sample, name: str, label: str) -> bool:
    return bool(pc.any(pc.equal(sample.cells(name), label)).as_py())


def _heir(label: str, share: float, labels: dict[str, float], seen: Seen) -> str | None:
    """A new label with about its share."""
    fresh = [
        each
        for each, now in labels.items()
        if now > share / 2 and not any(each in figures.labels for figures, _ in seen)
    ]
    return max(fresh, key=lambda each: (_is_alike(label, each), labels[each]), default=None)


def _is_alike(old: str, new: str) -> bool:
    """Labels that differ in their digits, such as two months or two batches, are no spellings of one name."""
    if [each for each in old if each.isdigit()] != [each for each in new if each.isdigit()]:
        return False
    short, long = sorted((old.casefold(), new.casefold()), key=len)
    return (
        bool(re.search(rf"(?<!\w){re.escape(short)}(?!\w)", long))
        or SequenceMatcher(a=short, b=long).ratio() > 0.9
    )


def _is_lasting(comparison: Comparison, batch: Batch, name: str, label: str, seen: Seen) -> bool:
    """Whether it is known to be more than a mark of its own time, such as a month's name or a campaign."""
    before, date = comparison.before.sample, comparison.before.notes.date
    if any(each.labels.get(label, 0) + each.blank > 0.999 for each, _ in seen):
        return len(batch.loads) >= 4 and not _is_of_the_calendar(label)
    if len(batch.loads) >= 3 or batch.scope == "past":
        return True
    others = [each for each in seen[-1][0].labels if each != label]
    if not any(each in batch.now.columns[name].labels for each in others) or before.kinds.get(name) != "text":
        return False
    if date is None:
        return not _is_of_the_calendar(label)
    times = before.times(date)
    own = times[pc.fill_null(pc.equal(before.cells(name), label), False).to_numpy()]
    early, late = np.nanquantile(times, [0.25, 0.75])
    return bool((own <= early).any() and (own >= late).any())


def _is_of_the_calendar(label: str) -> bool:
    return any(each.isdigit() for each in label) or label[:3].casefold() in _MONTHS


def _gone(batch: Batch, name: str, label: str, heir: str | None) -> Oddity:
    read, rows = reading(name, lambda each: each.labels.get(label, 0)), rows_of(batch)
    evidence = (
        f"None of the {rows} has “{label}” as its {named(name)}, against {against(batch, read, percent)}."
    )
    return Oddity(
        "category_renamed" if heir else "category_gone",
        name,
        f"A common value of {named(name)} {'seems to have been renamed in' if heir else 'is missing from'} the {rows}.",
        f"{evidence} It may have been renamed “{heir}”." if heir else evidence,
        of_batch(f"Share of the {rows} whose {named(name)} is “{label}”", "share", batch, read),
        detail=label,
        rows=f"WHERE left(trim({quoted(name)}::VARCHAR), {LONGEST_LABEL}) = {literal(heir or label)}",
        side="after" if heir else "before",
        also_explains=[None],
    )
