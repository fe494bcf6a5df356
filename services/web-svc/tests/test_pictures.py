import re

from lastgood.api.assets import Lineage
from lastgood.api.views import Rows
from lastgood.web.display.charts import chart_of
from lastgood.web.display.diffs import lines_of
from lastgood.web.display.graphs import BOX_HEIGHT, BOX_WIDTH
from lastgood.web.display.lineage import picture_of


def table(rows, **types):
    return Rows(
        columns=[{"name": name, "type": type} for name, type in types.items()], rows=rows, truncated=False
    )


def graph(*edges):
    names = sorted({name for edge in edges for name in edge})
    return Lineage(
        nodes=[{"id": name, "name": name, "kind": "view"} for name in names],
        edges=[{"inputId": start, "readerId": end} for start, end in edges],
    )


def test_dates_are_drawn_in_order_of_time_with_their_exact_values():
    rows = [["2026-03-01", "30.10"], ["2026-01-01", "10.10"], [None, "5"], ["2026-02-01", None]]

    [line] = chart_of(table(rows, month="date", total="decimal")).series

    assert [(mark.label, mark.value) for mark in line.marks] == [
        ("2026-01-01", "10.10"),
        ("2026-03-01", "30.10"),
    ]
    assert line.marks[0].x < line.marks[1].x and line.marks[0].y > line.marks[1].y


def test_an_axis_has_evenly_spaced_months_and_tells_the_hours_of_one_day_apart():
    def labels(type, times):
        return [
            tick.label for tick in chart_of(table([[at, 1] for at in times], at=type, n="integer")).across
        ]

    months = [f"2026-{month:02}-01" for month in range(1, 13)]
    assert labels("date", months) == months[::2]
    assert labels("timestamp", ["2026-03-01T00:00:00", "2026-03-01T09:30:00"]) == [
        "03-01 00:00",
        "03-01 09:30",
    ]


def test_bars_start_at_zero_and_a_loss_points_left():
    chart = chart_of(table([["North", 30], ["South", -10]], region="text", profit="integer"))

    assert [(bar.start_percent, bar.width_percent) for bar in chart.measures["profit"]] == [(25, 75), (0, 25)]


def test_a_chart_has_every_category_and_measure():
    rows = [["2026-01-01", "North", 1, 10], ["2026-01-01", "South", 2, 20]]
    sales = table(rows, day="date", region="text", units="integer", total="integer")

    assert {line.name: line.marks[0].value for line in chart_of(sales).series} == {
        "units: North": 1,
        "units: South": 2,
        "total: North": 10,
        "total: South": 20,
    }
    bars = chart_of(sales, "bar").measures
    assert {name: [bar.value for bar in each] for name, each in bars.items()} == {
        "units": [1, 2],
        "total": [10, 20],
    }
    assert [bar.label for bar in bars["total"]] == ["2026-01-01, North", "2026-01-01, South"]


def test_a_chart_says_what_it_leaves_out():
    many = table([[f"n{at}", at] for at in range(500)], name="text", total="integer")
    cut = many.model_copy(update={"truncated": True})
    undated = table([["2026-01-01", 1], [None, 2]], day="date", total="integer")

    assert chart_of(many, "line").left_out == []
    assert chart_of(cut, "line").left_out == ["It draws only the first 500 rows, and there are more."]
    assert chart_of(many).left_out == ["The first 12 of 500 rows."]
    assert chart_of(cut).left_out == ["The first 12 of more than 500 rows."]
    assert chart_of(undated).left_out == ["It leaves out 1 value with no place on its axes."]


def test_rows_that_share_a_name_are_shown_as_a_table_and_never_added_up():
    assert chart_of(table([["North", 1], ["North", 2]], region="text", total="integer")) is None
    assert chart_of(table([["2026-01-01", 1], ["2026-01-01", 2]], day="date", total="integer")) is None


def test_an_arrow_that_skips_a_column_passes_through_no_box():
    picture = picture_of(graph("ab", "bd", "ac", "cd", "ad"), {})
    between = [box for box in picture.boxes if box.node.id in "bc"]

    long = max((arrow.path for arrow in picture.arrows), key=len)
    lane = float(re.search(rf"{between[0].x - 6} ([\d.]+)H", long)[1])

    assert f"H{between[0].x + BOX_WIDTH}" in long
    assert not any(box.y <= lane <= box.y + BOX_HEIGHT for box in between)


def test_a_cycle_that_is_on_its_way_out_is_still_drawn():
    assert len(picture_of(graph("ab", "bc", "cb"), {}).boxes) == 3


def test_a_diff_numbers_its_lines_and_takes_no_sql_comment_for_a_header():
    diff = "--- a\n+++ b\n@@ -1,2 +1 @@\n--- net\n select\n@@ -9 +8 @@\n-a\n+b\n"

    assert [(line.mark, line.old, line.new, line.text) for line in lines_of(diff)] == [
        ("-", 1, None, "-- net"),
        (" ", 2, 1, "select"),
        ("@", None, None, ""),
        ("-", 9, None, "a"),
        ("+", None, 8, "b"),
    ]
