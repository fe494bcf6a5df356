"""What the automatic checks hold, and what they let through."""

from datetime import date, timedelta

import duckdb
import polars as pl
import pytest

from lastgood.api.guards import Guard
from lastgood.tables.profiles.task import CODES
from tests.support.exports import Judged, customers, month, months

AMOUNT, DAY, REGION, ROW = pl.col("amount"), pl.col("day"), pl.col("region"), pl.int_range(pl.len())
STYLES = {"period": month, "growing": lambda n: months(1, n), "window": lambda n: months(n - 2, n)}


def where(rows, condition, value, column="amount"):
    return rows.with_columns(pl.when(condition).then(value).otherwise(column).alias(column))


def of(number):
    return DAY.dt.month() == number


OF_NEW_ROWS = {
    "unit_changed": lambda rows: where(rows, of(4), AMOUNT * 100),
    "sign_flipped": lambda rows: where(rows, of(4), -AMOUNT),
    "values_emptied": lambda rows: where(rows, of(4) & (ROW % 2 == 0), None),
    "values_zeroed": lambda rows: where(rows, of(4) & (ROW % 2 == 0), 0),
    "rows_repeated": lambda rows: pl.concat([rows, rows.filter(of(4))]),
    "key_repeated": lambda rows: where(rows, rows.height - 1 == ROW, 400_000, "order_id"),
    "columns_swapped": lambda rows: rows.with_columns(amount="quantity", quantity="amount"),
    "category_gone": lambda rows: rows.filter(~(of(4) & (REGION == "East"))),
    "category_renamed": lambda rows: where(rows, REGION == "West", pl.lit("WEST"), "region"),
}
OF_THE_PAST = {
    "period_missing": lambda rows: rows.filter(~of(3)),
    "past_restated": lambda rows: where(rows, of(3), AMOUNT * 1.15),
    "rows_missing": lambda rows: rows.filter(of(4) | (ROW % 5 > 0)),
    "values_emptied": lambda rows: where(rows, of(3), None),
}


@pytest.fixture
def table(tmp_path):
    return Judged(tmp_path)


@pytest.mark.parametrize("style", STYLES)
def test_each_way_that_new_rows_go_wrong_is_named_at_the_second_load(table, style):
    export = STYLES[style]
    table.load(export(3))

    assert {code: table.codes(damage(export(4)))[:1] for code, damage in OF_NEW_ROWS.items()} == {
        code: [code] for code in OF_NEW_ROWS
    }
    assert table.codes(export(2)) == ["old_file"]
    assert table.codes(export(4)) == []


@pytest.mark.parametrize("style", ["growing", "window"])
def test_a_past_that_is_repeated_must_stay_as_it_was(table, style):
    export = STYLES[style]
    table.load(export(3))

    assert {code: table.codes(damage(export(4))) for code, damage in OF_THE_PAST.items()} == {
        code: [code] for code in OF_THE_PAST
    }


def test_every_code_is_tested_and_known_to_the_gate():
    assert {*OF_NEW_ROWS, *OF_THE_PAST, "old_file", "cut_short"} == CODES


def test_a_reason_is_one_sentence_with_its_evidence_and_a_picture(table):
    table.load(month(1), month(2), month(3))

    [found] = table.findings(month(4).with_columns(AMOUNT * 100))

    medians = [month(n)["amount"].sort()[60] for n in (1, 2, 3, 4)]
    assert found.evidence == (
        f"The rows' amount is about 100 times the usual: a median of {medians[3] * 100:,.0f}, against "
        f"{min(medians[:3]):.3g} to {max(medians[:3]):.3g} in the last 3 loads. It may be in cents."
    )
    assert found.message == "The rows' amount is far larger than usual. It may be in cents."
    assert [(each.value, each.is_suspect) for each in found.picture.points] == [
        *((each, False) for each in medians[:3]),
        (medians[3] * 100, True),
    ]


def test_a_message_names_no_value_and_the_rows_in_question_can_be_found(table):
    before = months(1, 3)
    table.load(before)
    counts = {}
    for code, damage in (OF_THE_PAST | OF_NEW_ROWS).items():
        after = damage(months(1, 4))
        found = table.findings(after)[0]
        assert not any(each.isdigit() for each in found.message) and "East" not in found.message
        if found.rows:
            connection = duckdb.connect()
            connection.register(
                found.rows.name, (before if found.rows.side == "before" else after).to_arrow()
            )
            counts[code] = len(connection.sql(found.rows.sql).fetchall())

    assert counts == {
        **dict.fromkeys(
            ["period_missing", "past_restated", "unit_changed", "sign_flipped", "columns_swapped"], 120
        ),
        **dict.fromkeys(["values_emptied", "values_zeroed"], 60),
        "rows_repeated": 240,
        "key_repeated": 2,
        "category_gone": before.filter(REGION == "East").height,
        "category_renamed": months(1, 4).filter(REGION == "West").height,
    }


def test_a_file_that_is_cut_short_or_drops_the_past_that_it_always_repeated(tmp_path):
    assert Judged(tmp_path).load(month(1)).codes(month(2).head(40)) == ["cut_short"]
    assert Judged(tmp_path).load(months(1, 12), months(1, 13)).codes(month(14)) == ["rows_missing"]
    assert Judged(tmp_path).load(months(1, 12)).codes(months(10, 13)) == ["rows_missing"]


def test_new_rows_that_have_lost_their_dates(table):
    assert table.load(months(1, 3)).codes(where(months(1, 4), of(4), None, "day")) == ["values_emptied"]


def test_growth_seasons_running_ids_and_a_new_category_pass(table):
    sizes = [60, 150, 400, 900, 500, 250, 130]
    files = [
        month(n, rows).with_columns(AMOUNT * 1.2**n, order_id=ROW + sum(sizes[: n - 1]), month=pl.lit(n))
        for n, rows in enumerate(sizes, 1)
    ]
    table.load(*files[:-1], where(files[-1], ROW % 3 == 0, pl.lit("South"), "region"))

    assert (table.outline.loads, table.outline.date_column, table.outline.key) == (7, "day", ["order_id"])


def test_late_rows_corrections_and_a_mistyped_year_pass(table):
    slip = where(months(1, 2).filter(ROW % 20 > 0), ROW == 7, date(2052, 1, 3), "day")
    corrected = where(months(1, 3), ROW % 50 == 1, AMOUNT * 10)

    table.load(slip, corrected, corrected.filter(ROW != 9).vstack(month(4)))


def test_a_quiet_weekend_passes_and_as_few_rows_on_a_weekday_do_not(table):
    def day(number, rows):
        return month(number, rows).with_columns(day=date(2025, 9, 1) + timedelta(number - 1))

    table.load(*(day(n, 40 if n in (6, 7) else 300) for n in range(1, 9)))

    assert (table.codes(day(9, 40)), table.codes(day(13, 40))) == (["cut_short"], [])


def test_a_period_that_is_sent_again_corrected_changes_nothing_for_the_next(table):
    quarter = months(4, 6)
    table.load(months(1, 3), quarter, where(quarter, ROW == 1, 5))

    assert (table.codes(months(7, 9)), table.codes(month(7).head(60))) == ([], ["cut_short"])


def test_a_month_to_date_starts_again(table):
    table.load(month(1).head(60), month(1), month(2).head(5))


def test_young_rows_that_have_not_shipped_yet_pass(table):
    def export(last):
        rows = months(1, last).with_columns(paid=AMOUNT, status=pl.lit("paid"))
        return where(where(rows, of(last), None, "paid"), of(last), pl.lit("open"), "status")

    table.load(export(6), export(7), export(8))


def test_a_temperature_that_drifts_below_zero_passes(table):
    table.load(*(month(n).with_columns(amount=(AMOUNT - 40) / 5 + 12 - 4 * n) for n in range(1, 6)))


def test_a_small_table_is_judged_only_on_what_is_certain(tmp_path):
    assert Judged(tmp_path).load(month(1, 5)).codes(month(2, 5).with_columns(AMOUNT * 100)) == []
    small = Judged(tmp_path).load(month(1, 12))
    assert small.codes(month(2, 4)) == small.codes(where(month(2, 12), ROW < 3, None)) == []
    assert small.codes(month(2, 12).with_columns(AMOUNT * 100)) == ["unit_changed"]


def test_a_list_with_no_date(table):
    table.load(*(customers(rows) for rows in (300, 310, 320, 330)))
    now, credit = customers(360), pl.col("credit")

    assert (table.outline.date_column, table.outline.key) == (None, ["id"])
    assert table.codes(where(now, ROW >= 330, credit * 100, "credit")) == ["unit_changed"]
    assert table.codes(where(now, ROW % 2 == 0, credit * 1.3, "credit")) == ["past_restated"]
    assert table.codes(where(now, ROW % 2 == 0, None, "email")) == ["values_emptied"]
    assert table.codes(where(now, ROW >= 340, pl.lit("c1@example.com"), "email")) == ["key_repeated"]
    assert table.codes(now.vstack(now.head(1))) == ["key_repeated"]
    assert table.codes(now.filter(~ROW.is_between(100, 140))) == ["rows_missing"]
    assert table.codes(now.filter(pl.col("segment") != "Trade")) == ["category_gone"]
    assert table.codes(customers(310)) == ["old_file"]
    assert table.codes(now.filter(ROW % 100 > 0)) == []


def test_a_column_that_is_added_dropped_or_retyped_is_no_oddity(table):
    table.load(months(1, 2), months(1, 3).with_columns(note=pl.lit(None, str)), months(1, 4).drop("quantity"))
    table.load(months(1, 5).cast({"amount": str}), months(1, 6).drop("day"), months(1, 7))


def test_a_release_teaches_that_pattern_and_no_other(table):
    table.load(months(1, 3))
    restated = where(months(1, 4), of(3), AMOUNT * 1.2)
    assert table.codes(restated, publish=True) == ["past_restated"]

    again = where(restated, of(4), AMOUNT * 1.2).vstack(month(5))
    assert (table.codes(again), table.codes(where(again, of(4), AMOUNT * 2))) == ([], ["past_restated"])
    assert table.codes(where(again, of(5), -AMOUNT)) == ["sign_flipped"]


def test_a_table_that_follows_a_rollback_forgets_what_was_rolled_back(table):
    table.load(month(1))
    table.codes(month(2).with_columns(AMOUNT * 100), publish=True)

    assert table.codes(month(1), publish=True, goes_back=True) == []
    assert table.codes(month(2).with_columns(AMOUNT * 100)) == ["unit_changed"]


def test_an_exempt_column_holds_nothing_and_the_others_still_do(table):
    table.load(month(1)).guard = Guard(exempt_columns=["amount"])

    assert table.codes(month(2).with_columns(AMOUNT * 100)) == []
    assert table.codes(month(2).with_columns(AMOUNT * 100, -pl.col("quantity"))) == ["sign_flipped"]


def test_mended_rows_may_all_be_refunds_but_not_in_cents_and_teach_nothing(table):
    def with_more(amount, first=200, last=240):
        return pl.concat([customers(200), customers(last)[first:].with_columns(credit=amount)])

    credit = pl.col("credit")
    table.load(customers(200))
    assert table.codes(with_more(-credit)) == ["sign_flipped"]
    assert table.codes(with_more(credit * 100), adds_leftovers=True) == ["unit_changed"]

    assert table.codes(with_more(-credit), adds_leftovers=True, publish=True) == []
    assert table.codes(with_more(-credit, last=280)) == ["sign_flipped"]


def test_a_flipped_sign_is_not_set_against_a_load_that_was_too_small_to_count(table):
    def up_to(last):
        return where(customers(last), ROW >= 240, -pl.col("credit"), "credit")

    table.load(up_to(200), up_to(240), up_to(241))

    assert "100% of its values are negative, against 0% in" in table.findings(up_to(280))[0].evidence
