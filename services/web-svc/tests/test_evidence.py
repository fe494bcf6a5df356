"""A reason's picture, whatever its values."""

import math

import pytest

from lastgood.api.gate import Picture, Point
from lastgood.web.display.evidence import drawing_of, written
from lastgood.web.display.rendering import templates


def picture(values, labels=None, earlier=None, unit="number"):
    points = [
        Point(
            label=labels[at] if labels else f"Load {at}",
            value=value,
            earlier=earlier[at] if earlier else None,
            is_suspect=at == len(values) - 1,
        )
        for at, value in enumerate(values)
    ]
    return Picture(title="<b>Median</b>", unit=unit, points=points)


@pytest.mark.parametrize(
    "values",
    [
        [],
        [0, 0],
        [None, None],
        [40, 40_000],
        [-5, 3, None, 0, -4000],
        [1e-9, 1e18],
        [1, math.nan, math.inf],
        [*range(60)],
    ],
)
@pytest.mark.parametrize("is_paired", [False, True])
def test_every_bar_stays_in_its_box_and_text_stays_text(values, is_paired):
    shown = picture(values, earlier=values[::-1] if is_paired else None)

    bars = [bar for slot in drawing_of(shown).slots for bar in (slot.bar, slot.earlier) if bar]
    html = templates.get_template("holds/picture.html").module.draw(shown, ("Before", "After"))

    assert all(0 <= bar.start <= bar.start + bar.length <= 100 for bar in bars)
    assert "<b>Median" not in html and "nan" not in html


def test_a_dwarfed_value_is_still_drawn_and_a_negative_one_hangs_below_zero():
    small, none, negative, large = (each.bar for each in drawing_of(picture([1, None, -250, 1000])).slots)

    assert (small.length > 1, none.length, none.text) == (True, 0, "none")
    assert negative.start + negative.length == pytest.approx(small.start) == large.start
    assert large.length == pytest.approx(4 * negative.length, abs=0.1)


def test_loads_make_a_timeline_and_categories_a_list():
    loads = drawing_of(picture([38, 45, 41, 40, 4210], [f"2026-10-0{day}T06:00:00Z" for day in range(1, 6)]))
    regions = drawing_of(picture([0.2] * 5, ["North", "South", "East", "West", ""], unit="share"))

    assert (loads.is_timeline, loads.slots[0].label, loads.usual, loads.suspect) == (
        True,
        "1 Oct",
        "38 to 45",
        "4,210",
    )
    assert (regions.is_timeline, regions.slots[-1].label, regions.suspect) == (False, "(empty)", "20%")


@pytest.mark.parametrize(
    ("value", "said"),
    [(0.01234, "0.0123"), (41.26, "41.3"), (-4210.4, "-4,210"), (1_213_457, "1,213,457"), (0, "0")],
)
def test_a_value_is_written_to_a_whole_number_or_three_digits(value, said):
    assert written(value) == said
