"""The automatic checks on exports of other shapes: periods as text, ledgers, balances, increments and series."""

import random
from datetime import date

import duckdb
import polars as pl
import pytest

from lastgood.tables.profiles import learning
from tests.support.exports import Judged, customers, month, months

AMOUNT, DAY, ROW = pl.col("amount"), pl.col("day"), pl.int_range(pl.len())
MONTH, CENTS = DAY.dt.month(), AMOUNT * 100


@pytest.fixture
def table(tmp_path):
    return Judged(tmp_path)


def only(condition, value):
    return pl.when(condition).then(value).otherwise(AMOUNT).alias("amount")


PERIODS = {
    "2025-03": {"period": DAY.dt.strftime("%Y-%m")},
    "Mar-25": {"period": DAY.dt.strftime("%b-%y")},
    "March 2025": {"when": DAY.dt.strftime("%B %Y")},
    "2025-W03": {"week": DAY.dt.strftime("%Y-W%m")},
    "Q3 2025": {"quarter": pl.format("Q{} 2025", MONTH)},
    "202503": {"period": 202_500 + MONTH.cast(int)},
    "a year": {"fiscal_year": 2020 + MONTH.cast(int)},
    "a year and a month": {"Year": DAY.dt.year().cast(int), "Month": DAY.dt.strftime("%b")},
    "a year and a quarter": {"year": DAY.dt.year().cast(int), "quarter": MONTH.cast(int)},
}


@pytest.mark.parametrize("period", PERIODS.values(), ids=PERIODS)
def test_a_period_that_is_no_date_orders_the_rows(table, period):
    def written(rows):
        return rows.select("region", "amount", **period)

    before, now = written(months(1, 3)), months(1, 4)
    assert table.load(before).outline.date_column == next(iter(period))

    [found] = table.findings(written(now.filter(MONTH != 2)))
    rows = duckdb.connect().register("rows", before.to_arrow()).sql(found.rows.sql).fetchall()
    assert (found.code, sorted(rows)) == ("period_missing", sorted(written(month(2)).rows()))
    assert table.codes(written(now.with_columns(only(MONTH == 3, AMOUNT * 1.2)))) == ["past_restated"]
    assert table.codes(written(months(1, 2))) == ["old_file"]
    assert table.codes(written(now)) == []


@pytest.mark.parametrize(
    "columns",
    [
        {"account": pl.format("{}-01", 1990 + ROW * 20)},
        {"year_built": 1990 + ROW % 30},
        {"fiscal_year": 2025 + ROW * 0, "month": 1 + ROW % 12},
    ],
)
def test_what_only_looks_like_a_period_is_no_date(table, columns):
    assert table.load(month(1).select("amount", **columns)).outline.date_column is None


def ledger(number):
    """Each entry has two lines, which net to zero."""
    entries = month(number).select("day", "amount", entry="order_id")
    pairs = [(["Receivables", "Rent", "Bank"], 1), (["Sales", "Bank", "Payables"], -1)]
    return pl.concat(
        entries.with_columns(AMOUNT * sign, account=pl.Series(accounts * 40)) for accounts, sign in pairs
    )


@pytest.mark.parametrize("repeats", [False, True])
def test_a_ledger_that_nets_to_zero_with_its_signs_flipped(table, repeats):
    now = ledger(1).vstack(ledger(2)) if repeats else ledger(2)
    table.load(ledger(1))

    assert table.codes(now.with_columns(-AMOUNT)) == ["sign_flipped"]
    assert table.codes(now.with_columns(only(MONTH == 2, -AMOUNT))) == ["sign_flipped"]
    assert table.codes(now) == []


def test_debit_and_credit_swapped_or_one_of_them_emptied(table):
    def sided(number):
        sides = {"debit": pl.when(AMOUNT > 0).then(AMOUNT), "credit": pl.when(AMOUNT < 0).then(-AMOUNT)}
        return ledger(number).select("day", "account", **sides)

    table.load(sided(1))

    assert table.codes(sided(2).with_columns(debit="credit", credit="debit")) == ["columns_swapped"]
    assert table.codes(sided(2).with_columns(pl.col("debit") * None))[0] == "values_emptied"
    assert table.codes(sided(2)) == []


def test_prices_that_rise_on_one_day_and_fall_on_the_next_pass(table):
    def moves(number):
        draw = random.Random(number)
        changes = [draw.gauss(0.4 * (-1) ** number, 1) for _ in range(40)]
        return pl.DataFrame({"share": [f"S{n}" for n in range(40)], "change": changes})

    table.load(*map(moves, range(6)))


def test_balances_that_all_change_must_still_be_for_most_of_the_accounts(table):
    def balances(number):
        return month(number).select("amount", day=date(2025, number, 28), account=4000 + 10 * ROW)

    table.load(balances(1))

    assert (table.codes(balances(2).head(60)), table.codes(balances(2).head(110))) == (["cut_short"], [])


def test_rows_that_are_added_on_days_that_the_table_has(table):
    def batch(number):
        return month(number, 40).with_columns(day=date(2025, 6, 28))

    before = months(1, 6).vstack(batch(7))
    table.load(months(1, 6), before)

    assert table.codes(before.vstack(batch(8).with_columns(CENTS))) == ["unit_changed"]
    assert table.codes(before.vstack(batch(8).with_columns(-AMOUNT))) == ["sign_flipped"]
    assert table.codes(before.vstack(batch(8))) == []


@pytest.mark.parametrize("dropped", [["order_id"], ["order_id", "day"]])
def test_one_period_of_a_long_table_is_added_again(table, dropped):
    table.load(months(1, 30).drop(dropped))

    assert table.codes(months(1, 30).vstack(month(29)).drop(dropped)) == ["rows_repeated"]


def test_the_newest_period_of_a_growing_file_is_cut_short(table):
    def export(last):
        return months(1, last).with_columns(DAY.dt.month_start())

    table.load(*map(export, range(1, 6)))

    assert (table.codes(export(6).head(660)), table.codes(export(6))) == (["cut_short"], [])


def test_a_sync_that_comes_early_brings_less(table):
    table.load(*(months(1, last) for last in range(1, 6)), months(1, 6).head(610), months(1, 6))


def test_one_regions_amounts_in_cents(table):
    table.load(month(1))

    assert table.codes(month(2).with_columns(only(pl.col("region") == "East", CENTS))) == ["unit_changed"]
    assert table.codes(month(2).with_columns(only(ROW < 3, CENTS))) == []


@pytest.mark.parametrize(
    "dressed",
    [
        lambda rows, n: rows.with_columns(exported_at=date(2026, 1, n)),
        lambda rows, n: rows.with_columns(order_id=ROW + 1),
        lambda rows, n: rows.with_columns(**{f"note{n}": pl.lit("x")}),
        lambda rows, n: rows.select(rows.columns[:: (-1) ** n]),
    ],
    ids=["stamped", "numbered", "another column", "reordered"],
)
def test_rows_are_recognised_whatever_the_file_adds_to_them(table, dressed):
    table.load(dressed(months(1, 3), 1))

    assert table.codes(dressed(months(1, 4).filter(ROW % 4 > 0), 2)) == ["rows_missing"]
    assert table.codes(dressed(months(1, 4).filter(MONTH != 2), 2)) == ["period_missing"]
    assert table.codes(dressed(months(1, 4), 2)) == []


def test_a_window_that_numbers_its_rows_anew_and_has_a_column_that_seldom_varies(table):
    def numbered(rows):
        return rows.with_columns(pl.col("amount").round(0), order_id=ROW + 1, is_rush=ROW % 50 == 0)

    table.load(*(numbered(months(last - 2, last)) for last in (3, 4, 5)))

    assert table.codes(numbered(months(3, 6).filter(MONTH != 4))) == ["period_missing"]


def test_a_list_that_gains_a_column_and_loses_rows(table):
    assert table.load(customers(300)).codes(customers(300).tail(200).with_columns(vip=False)) == [
        "rows_missing"
    ]


def test_a_list_whose_running_id_goes_back(table):
    table.load(customers(300))

    assert table.codes(customers(280)) == ["cut_short"]
    assert table.codes(customers(297)) == table.codes(customers(300).tail(280).with_columns(id=ROW + 1)) == []


def test_rows_twice_under_numbers_of_their_own(table):
    [found] = table.load(month(1)).findings(month(2).vstack(month(2)).with_columns(order_id=ROW + 200_000))

    assert found.evidence == (
        "Every one of the rows is there twice: 100% have a twin that differs only in its running number, "
        "against 0% in the last load."
    )


def test_a_header_that_changes_only_in_case_or_swaps_two_names(table):
    table.load(months(1, 2))

    assert table.codes(months(1, 3).with_columns(CENTS).rename(str.upper)) == ["unit_changed"]
    assert table.codes(months(1, 2).rename({"amount": "quantity", "quantity": "amount"})) == [
        "columns_swapped"
    ]
    assert table.load(months(1, 3).rename(str.upper)).outline.date_column == "DAY"


@pytest.mark.parametrize("rows", [0, 3])
def test_an_empty_or_tiny_load_leaves_the_next_one_judged(table, rows):
    table.load(month(1), month(2)).codes(month(3).head(rows), publish=True)

    assert table.codes(month(4).with_columns(CENTS)) == ["unit_changed"]
    assert table.codes(month(1)) == ["old_file"]
    assert table.codes(month(4)) == []


@pytest.mark.parametrize(("changed", "code"), [(CENTS, "unit_changed"), (-AMOUNT, "sign_flipped")])
def test_once_a_released_change_has_lasted_the_old_way_is_held(table, changed, code):
    assert table.load(month(1)).codes(month(2).with_columns(changed), publish=True) == [code]
    assert table.codes(month(3)) == []

    assert table.load(month(3).with_columns(changed)).codes(month(4)) == [code]


@pytest.mark.parametrize(
    "export", [lambda n: month(n, 6), lambda n: months(1, n, 1)], ids=["six rows", "series"]
)
def test_a_small_table_with_a_history_is_held_for_cents(table, export):
    table.load(*map(export, range(1, 7)))

    assert table.codes(export(7).with_columns(only(MONTH == 7, CENTS))) == ["unit_changed"]
    assert table.codes(export(7).with_columns(only(MONTH == 7, AMOUNT * 4))) == []


def test_a_new_day_is_judged_after_more_corrections_than_are_remembered(table, monkeypatch):
    monkeypatch.setattr(learning, "_LOADS", (4, 4))
    table.load(*(month(1).with_columns(AMOUNT + (n > ROW)) for n in range(6)))

    assert table.codes(months(1, 2).with_columns(only(MONTH == 2, CENTS))) == ["unit_changed"]
    assert table.codes(months(1, 2)) == []


def test_a_blank_in_a_tiny_increment_does_not_make_blanks_usual(table):
    def export(last):
        added = [month(n, 1).with_columns(only(MONTH == 3, None)) for n in range(2, last + 1)]
        return pl.concat([month(1), *added])

    table.load(*map(export, range(1, 7)))

    assert table.codes(export(6).vstack(month(7).with_columns(AMOUNT * None))) == ["values_emptied"]
