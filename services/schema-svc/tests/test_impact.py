"""How the use of a changed column passes from a view to what is built on it."""

import re

import pytest

from lastgood.api.column_changes import Change
from lastgood.assets.owners import Code
from lastgood.schema.impact import Downstream, assess, changes_meaning

REMOVED = Change(removed=["amount"])
RETYPED = Change(retyped=[{"name": "amount", "from": "decimal", "to": "text", "kind": "incompatible"}])


def downstream(present=None, old_edges=None, **assets):
    """Each asset is its SQL, its Code, or the list of what it shows. Its name is also its id."""
    codes, inputs = {}, {}
    for name, each in assets.items():
        if isinstance(each, str):
            tables = re.findall(r"(?:from|join) (\w+)", each)
            each = Code(language="sql", text=each, inputs={table: table for table in tables})
        if isinstance(each, Code):
            codes[name] = each
        inputs[name] = [*(each.inputs.values() if name in codes else each), *(old_edges or {}).get(name, ())]
    return Downstream("orders", inputs, codes, present or {})


def impact(change, *, columns=("id", "amount"), **assets):
    uses = assess(downstream(**assets), columns, change)
    return {use.asset_id: " ".join([use.evidence, *use.columns]) for use in uses}


@pytest.mark.parametrize(
    ("view", "kpi", "if_removed", "if_retyped"),
    [
        ("select * from orders", "select sum(amount) from v", True, True),
        ("select * from orders", "select count(id) from v", False, False),
        ("select amount as paid from orders", "select sum(paid) from v", True, True),
        ("select id as amount from orders", "select sum(amount) from v", False, False),
        ("select id, amount from orders", "select count(id) from v", True, False),
        ("select id, amount * 2 as twice from orders", "select count(id) from v", True, True),
        ("select id from orders where amount > 0", "select count(*) from v", True, True),
    ],
)
def test_a_reader_of_a_view_uses_what_it_reads_and_what_the_view_relies_on(view, kpi, if_removed, if_retyped):
    for change, uses in ((REMOVED, if_removed), (RETYPED, if_retyped)):
        assert impact(change, k=kpi, v=view)["k"] == "traced" + " amount" * uses


def test_a_view_that_was_already_rebuilt_is_traced_as_it_was():
    found = impact(REMOVED, present={"v": ["id"]}, v="select * from orders", k="select sum(amount) from v")
    assert found == {"v": "traced amount", "k": "traced amount"}


def test_monitors_and_dashboards_inherit_from_what_they_show():
    found = impact(
        REMOVED,
        revenue="select sum(amount) from orders",
        volume="select count(*) from orders",
        monitor=["revenue"],
        board=["volume", "revenue"],
        safe_board=["volume"],
    )
    assert [found[name] for name in ("monitor", "board", "safe_board")] == ["traced amount"] * 2 + ["traced"]


def test_each_item_names_only_the_changed_columns_that_it_uses():
    found = impact(Change(removed=["id", "amount"]), a="select id from orders", b="select * from orders")
    assert found == {"a": "traced id", "b": "traced amount id"}


def test_a_widened_column_is_not_a_changed_one():
    widened = {"name": "id", "from": "integer", "to": "decimal", "kind": "widened"}
    assert impact(Change(removed=["amount"], retyped=[widened]), a="select id + 1 from orders") == {
        "a": "traced"
    }


def test_what_is_built_on_an_untraceable_view_is_known_no_better():
    found = impact(
        REMOVED,
        present={"wild": ["id"], "odd": ["id"]},
        wild="select columns('a.*') from orders",
        odd="select id, lost from orders",
        over_wild="select count(*) from wild",
        over_odd="select id from odd",
        sure="select amount from orders join wild using (id)",
        board=["over_wild"],
    )
    assert found == {
        "wild": "text_match amount",
        "odd": "text_match",
        "over_wild": "text_match amount",
        "over_odd": "text_match",
        "sure": "traced amount",
        "board": "text_match amount",
    }


def test_code_that_is_not_sql_is_matched_under_the_name_that_a_view_gave_the_column():
    def step(column):
        return Code(language="python", text=f"inputs['v'].select('{column}')", inputs={"v": "v"})

    found = impact(RETYPED, v="select id, amount as paid from orders", a=step("paid"), b=step("id"))
    assert (found["a"], found["b"]) == ("text_match amount", "text_match")


def test_a_table_goes_by_the_name_that_the_code_has_for_it():
    code = Code(language="sql", text="select amount from old_name", inputs={"Old_Name": "orders"})
    assert impact(REMOVED, v=code) == {"v": "traced amount"}


def test_an_old_edge_that_makes_a_cycle_is_ignored():
    found = impact(REMOVED, old_edges={"a": ["b"]}, b="select amount from a", a="select * from orders")
    assert found == {"a": "traced amount", "b": "traced amount"}


def test_a_column_is_followed_through_two_hundred_views_of_five_thousand_columns():
    chain = {f"v{n}": f"select * from {f'v{n - 1}' if n else 'orders'} where c{n} > 0" for n in range(200)}
    columns = ["amount", *(f"c{n}" for n in range(4999))]
    found = impact(REMOVED, columns=columns, a="select amount from v199", b="select c7 from v199", **chain)
    assert (found["a"], found["b"], len(found)) == ("traced amount", "traced", 202)


def test_sql_that_is_too_complex_to_trace_is_matched_by_its_text():
    code = Code(language="sql", text="select amount from orders", inputs={"orders": "orders"})

    [use] = assess(
        Downstream("orders", {"v": ["orders"]}, {"v": code}, {}, may_parse=False), ["amount"], REMOVED
    )

    assert (use.evidence, use.columns) == ("text_match", ["amount"])


@pytest.mark.parametrize(
    ("sql", "if_moved", "if_added"),
    [
        ("select * from other union all select * from orders", True, False),
        ("select sum(debit) from (select * from v union all select * from other)", True, False),
        ("select * from other union all by name select * from orders", False, False),
        ("select * from other union all select id, debit, credit from orders", False, False),
        ("select * from orders union all select * from v", False, False),
        ("select sum(b) from orders t(a, b)", True, False),
        ("select sum(#2) from orders", True, False),
        ("select * from orders order by 2 limit 1", True, False),
        ("select * from orders order by 2", False, False),
        ("select count(*) from orders natural join rates", False, True),
        ("select debit - credit as rate from orders where rate > 0", False, True),
        ("select sum(rate) from (select * from orders join rates using (id))", False, True),
        ("select sum(debit), count(*) from v", False, False),
        ("select sum(columns(*)) from orders", False, False),
    ],
)
def test_a_moved_or_new_column_changes_the_meaning_only_of_sql_that_counts_on_places(sql, if_moved, if_added):
    before = ["id", "debit", "credit"]
    readers = downstream({"other": before, "rates": ["id", "rate"]}, v="select * from orders", k=sql)

    assert changes_meaning(readers, before, ["id", "credit", "debit"]) == if_moved
    assert changes_meaning(readers, before, [*before, "rate"]) == if_added
