"""Rules about the values of one column: their size, their sign, and how many are blank or zero."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from math import log, log10, sqrt
from statistics import median_high

from lastgood.chassis.numbers import about
from lastgood.reader.columns import quoted
from lastgood.tables.profiles.comparison import Batch, Comparison
from lastgood.tables.profiles.names import is_named_like_a_key, is_named_like_a_time
from lastgood.tables.profiles.rules.evidence import against, named, of_batch, percent, rows_of, within
from lastgood.tables.profiles.rules.oddity import Oddity
from lastgood.tables.profiles.summaries import Figures, Summary

_GUESSES = {2: "It may be in cents.", -2: "It may have been in cents before.", -3: "It may be in thousands."}
_FEWEST = 8
_SURE = 3.5
"""Standard errors."""

Seen = list[tuple[Figures, int]]
"""A column's figures in each usual summary, with the number of rows that they come from."""


def columns_of(batch: Batch) -> Iterator[tuple[str, Figures, Seen]]:
    for name, now in batch.now.columns.items():
        seen = [(each.columns[name], each.seen) for each in batch.usual if name in each.columns]
        if seen:
            yield name, now, seen


def is_label(name: str, now: Figures) -> bool:
    """Its numbers name things, and measure nothing."""
    return now.is_whole and (is_named_like_a_key(name) or is_named_like_a_time(name))


def amounts_of(batch: Batch) -> Iterator[tuple[str, Figures, Seen]]:
    for name, now, seen in columns_of(batch):
        if (
            now.is_number
            and not is_label(name, now)
            and (numbers := [each for each in seen if each[0].is_number])
        ):
            yield name, now, numbers


def sized(figures: Figures, rows: int) -> float:
    """How many of the rows have a size: a value other than zero."""
    return rows * (1 - figures.blank) * (1 - figures.zero)


def reading(name: str, read: Callable[[Figures], float | None]) -> Callable[[Summary], float | None]:
    return lambda summary: read(summary.columns[name]) if name in summary.columns else None


def unit_changed(comparison: Comparison) -> Iterator[Oddity]:
    for batch, name, now, seen in _amounts_since_release(comparison, "unit_changed"):
        if _leaves_a_series(now, batch.now.seen, seen):
            yield _unit(comparison, batch, name, now.median / seen[-1][0].median)
        count, seen = sized(now, batch.now.seen), [each for each in seen if sized(*each) >= 3]
        if count < 3 or not seen or (now.is_counter and seen[-1][0].is_counter):
            continue
        nearest, rows = min(seen, key=lambda each: abs(log(now.median / each[0].median)))
        ratio, medians = now.median / nearest.median, [each.median for each, _ in seen]
        # Where values repeat, as a day's rate does on each of its rows, each counts once.
        error = 1.25 * max(now.spread, nearest.spread) * sqrt(1 / count + 1 / sized(nearest, rows))
        is_steady = len(seen) >= 5 and max(medians) < 2 * min(medians)
        is_shaky = batch.scope == "arrived" or min(now.distinct, nearest.distinct) < _FEWEST
        is_shaky |= any(0.1 < each.negative < 0.9 for each in (now, nearest))
        least = 25 if is_shaky else 5 if is_steady or batch.scope == "past" else 10
        if abs(log(ratio)) > max(log(least), _SURE * error):
            typical = now.median / median_high(medians)
            yield _unit(comparison, batch, name, typical if len(medians) > 1 and is_steady else ratio)
        elif count >= 40 and not is_shaky and (part := _part_apart(now, seen)):
            yield _part(comparison, batch, name, *part)


def _amounts_since_release(comparison: Comparison, code: str) -> Iterator[tuple[Batch, str, Figures, Seen]]:
    """Once a change that was released has lasted for another load, the loads before it are no longer usual."""
    for batch in comparison.batches:
        released = [(at, each) for at, load in enumerate(batch.loads[:-1]) for each in load.let_through]
        for name, now, seen in amounts_of(batch):
            if start := max((at for at, each in released if each.startswith(f"{code} {name} ")), default=0):
                since = replace(batch, loads=batch.loads[start:], usual=batch.usual[start:])
                yield from ((since, *each) for each in amounts_of(since) if each[0] == name)
            else:
                yield batch, name, now, seen


def _leaves_a_series(now: Figures, rows: int, seen: Seen) -> bool:
    """Where each load brings a row or two, as with a month's total, the loads together say what is usual."""
    medians = [each.median for each, _ in seen if each.sizes]
    if not (now.sizes and rows < 3 and len(medians) == len(seen) >= 5 and seen[-1][1] < 3):
        return False
    return max(medians) < 5 * min(medians) and abs(log(now.median / median_high(medians))) > log(25)


def _part_apart(now: Figures, seen: Seen) -> tuple[float, float] | None:
    """The size at which the largest or smallest tenth of the values starts, and the furthest that it ever did.

    One shop's rows in cents leave the median where it was. Only values that keep close together can show it.
    """
    low, high = min(each.sizes[0] for each, _ in seen), max(each.sizes[4] for each, _ in seen)
    if high > 100 * low or sum(sized(*each) for each in seen) < 40:
        return None
    if now.sizes[4] > 20 * high:
        return now.sizes[4], high
    return (now.sizes[0], low) if 50 * now.sizes[0] < low else None


def _part(comparison: Comparison, batch: Batch, name: str, size: float, usual: float) -> Oddity:
    at, way, sign = (4, "more", ">=") if size > usual else (0, "less", "<=")
    read = reading(name, lambda each: each.sizes[at] if each.is_number and each.sizes else None)
    start = f"Some of the {rows_of(batch)}' {named(name)} may be in another unit"
    return Oddity(
        "unit_changed",
        name,
        f"{start}.",
        f"{start}: a tenth of its values are {about(size)} or {way}, against {against(batch, read)}.",
        of_batch(f"Where the outer tenth of {named(name)} starts", "number", batch, read),
        detail=f"some {way}",
        rows=within(comparison, batch, f"abs(nullif({quoted(name)}, 0)) {sign} {sqrt(size * usual)}"),
    )


def _unit(comparison: Comparison, batch: Batch, name: str, ratio: float) -> Oddity:
    power, median = round(log10(ratio)), batch.now.columns[name].median
    is_round = abs(log10(ratio) - power) < 0.25
    times = f"{10 ** abs(power):,}" if is_round else about(round(max(ratio, 1 / ratio)))
    size, guess = (
        f"{times} times" if ratio > 1 else f"1/{times} of",
        _GUESSES.get(power) if is_round else None,
    )
    read = reading(name, lambda each: each.median if each.is_number and each.sizes else None)
    start, guess = f"The {rows_of(batch)}' {named(name)} is", guess or "It may be in another unit."
    return Oddity(
        "unit_changed",
        name,
        f"{start} far {'larger' if ratio > 1 else 'smaller'} than usual. {guess}",
        f"{start} about {size} the usual: a median of {about(median)}, against {against(batch, read)}. {guess}",
        of_batch(f"Median {named(name)} of the {rows_of(batch)}", "number", batch, read),
        detail=str(round(2 * log10(median))),
        rows=within(comparison, batch, f"{quoted(name)} <> 0"),
    )


def sign_flipped(comparison: Comparison) -> Iterator[Oddity]:
    """A measure that drifts across zero, as a temperature does, has small values there. One that flips keeps its size."""
    for batch, name, now, seen in _amounts_since_release(comparison, "sign_flipped"):
        count, seen = sized(now, batch.now.seen), [each for each in seen if sized(*each) >= 3]
        if count < 5 or not seen:
            continue
        shares = [each.negative for each, _ in seen]
        nearest, rows = min(seen, key=lambda each: abs(now.negative - each[0].negative))
        jump = abs(now.negative - nearest.negative)
        mirrors = any(abs(1 - now.negative - each) < 0.1 for each in shares)
        keeps_size = any(each.sizes[1] / 1.5 <= now.median <= each.sizes[3] * 1.5 for each, _ in seen)
        is_one_sided = max(shares) < 0.02 or min(shares) > 0.98
        is_known = len(seen) >= 4 or batch.scope == "past"
        least = 0.25 if is_known and (mirrors or is_one_sided) else 0.4 if is_one_sided else 0.6
        if (
            jump > max(least, max(shares) - min(shares))
            and not min(shares) < now.negative < max(shares)
            and (jump > 0.9 or (keeps_size and (mirrors or is_one_sided)))
            and (batch.scope != "arrived" or jump > 0.9)
            and _sureness(now.negative, count, nearest.negative, sized(nearest, rows)) > _SURE
        ):
            read = partial(_share_negative, name)
            is_down = now.negative > nearest.negative
            start = f"The {rows_of(batch)}' {named(name)} may have had its sign flipped"
            yield Oddity(
                "sign_flipped",
                name,
                f"{start}.",
                f"{start}: {percent(now.negative)} of its values are negative, against {against(batch, read, percent)}.",
                of_batch(f"Negative {named(name)} among the {rows_of(batch)}", "share", batch, read),
                jump,
                str(is_down),
                within(comparison, batch, f"{quoted(name)} {'<' if is_down else '>'} 0"),
            )


def _share_negative(name: str, summary: Summary) -> float | None:
    """None for a load of too few values to count, which would contradict the rule's own verdict."""
    figures = summary.columns.get(name)
    return figures.negative if figures and figures.is_number and sized(figures, summary.seen) >= 3 else None


def values_emptied(comparison: Comparison) -> Iterator[Oddity]:
    for batch in comparison.batches:
        for name, now, seen in columns_of(batch):
            if _has_jumped(
                batch, now.blank, batch.now.seen, [(each.blank, rows) for each, rows in seen], seen
            ):
                blank = f"nullif(trim({quoted(name)}::VARCHAR), '') IS NULL"
                yield _lost(
                    comparison, batch, "values_emptied", name, "empty", lambda each: each.blank, blank
                )


def values_zeroed(comparison: Comparison) -> Iterator[Oddity]:
    for batch in comparison.batches:
        for name, now, seen in amounts_of(batch):
            shares = [(each.zero, rows * (1 - each.blank)) for each, rows in seen if each.blank < 1]
            is_flag = all(not each.sizes or each.sizes[0] == each.sizes[4] == 1 for each, _ in seen)
            if (
                shares
                and not is_flag
                and _has_jumped(batch, now.zero, batch.now.seen * (1 - now.blank), shares, seen)
            ):
                zero = f"{quoted(name)} = 0"
                yield _lost(comparison, batch, "values_zeroed", name, "zero", lambda each: each.zero, zero)


def _has_jumped(
    batch: Batch, share: float, count: float, usual: list[tuple[float, float]], seen: Seen
) -> bool:
    """Whether a good part of the values that there have always been are lost.

    A column that is often blank or zero anyway, such as a discount or a day's rain, must go much further.
    """
    usual, loads = _pooled(usual), len(usual)
    (most, _), least = max(usual), min(usual)[0]
    rows = sum(each for _, each in usual)
    if batch.scope == "arrived":
        # They may be like the newest rows of each earlier load, which are too few to show in its share.
        most = max(min(1, each * size / max(count, 1)) for each, size in usual)
    is_known = batch.scope == "past" or loads >= 4
    # A debit column is empty in half of its rows, and never in all.
    is_total = share == 1 and count >= 40 and min(each.distinct for each, _ in seen) >= 20
    if most > (0.7 if is_total else 0.6 if is_known else 0.2) or count < _FEWEST:
        return False
    needed = 0.15 if batch.scope == "past" else 0.25 + (most - least if is_known else min(most, 0.1))
    if loads >= 4 and most > 3 * least > 0 and max(usual)[1] * most >= 15:
        # It marks an event that comes in bursts, as cancellations do.
        needed = max(needed, 0.6)
    is_varied = is_known or max(each.distinct for each, _ in seen) > 2 or share < 1
    mean = sum(each * size for each, size in usual) / rows
    return is_varied and (share - most) / (1 - most) > needed and _sureness(share, count, mean, rows) > 3


def _pooled(usual: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """One blank in an increment of two rows doesn't make half of them usual, so small loads count as one."""
    small = [(share, rows) for share, rows in usual if rows < _FEWEST]
    total = sum(rows for _, rows in small)
    together = [(sum(share * rows for share, rows in small) / total, total)] if small else []
    large = [each for each in usual if each[1] >= _FEWEST]
    return large + together


def _sureness(share: float, count: float, other: float, other_count: float) -> float:
    """How many standard errors lie between two shares."""
    pooled = (share * count + other * other_count) / (count + other_count)
    return abs(share - other) / max(1e-9, sqrt(max(0, pooled * (1 - pooled)) * (1 / count + 1 / other_count)))


def _lost(
    comparison: Comparison,
    batch: Batch,
    code: str,
    name: str,
    state: str,
    share_of: Callable[[Figures], float],
    condition: str,
) -> Oddity:
    share, read = share_of(batch.now.columns[name]), reading(name, share_of)
    start = f"{named(name)} is {state} in"
    return Oddity(
        code,
        name,
        f"{start} far more of the {rows_of(batch)} than usual.",
        f"{start} {percent(share)} of the {rows_of(batch)}, against {against(batch, read, percent)}.",
        of_batch(f"Share of the {rows_of(batch)} whose {named(name)} is {state}", "share", batch, read),
        share,
        rows=within(comparison, batch, condition),
    )
