"""What an append target does with a run's rows, and when a rolled-back one can be replayed into."""

from hashlib import sha256
from types import SimpleNamespace

import pytest

from lastgood.chassis.errors import Problem
from lastgood.run.pipelines.appending import joins, rules, upserts
from lastgood.run.pipelines.appending.history import write_ledger
from lastgood.run.pipelines.appending.ledger import Ledger, Portion
from lastgood.run.pipelines.appending.queries import Varies, picks_by_clock, varying_columns
from lastgood.run.pipelines.appending.rules import Input, Step
from lastgood.run.pipelines.definition.ir import Ir
from lastgood.run.pipelines.flows import Flow, Overlap
from lastgood.run.pipelines.models import Batch, Definition, RunRecord
from lastgood.run.pipelines.quarantine.replay_rules import refusal
from lastgood.run.targets.models import StepRead
from lastgood.tables.provenance import Flaw
from tests.support.pipelines import ir, source, target, usual

EQUAL, MORE, FEWER = Overlap(shared=5), Overlap(shared=5, only_new=1), Overlap(shared=4, only_old=1)
CHANGED, OTHER = Overlap(shared=4, only_old=1, only_new=1), Overlap(only_old=5, only_new=5)
REVALUED = OTHER.model_copy(update={"looks_revalued": True})
NEXT_DAY = REVALUED.model_copy(update={"has_new_days": True})

FILE, TWO = {"orders": "a"}, {"orders": "a", "rates": "x"}
SYNCED, LATER = {"orders": "rows:1"}, {"orders": "rows:2"}
ORDERS, UNCLEAR = {"main": ["orders"]}, "append_unclear"


def decide(before, loads, overlap, *, main=None, is_mixed=False, **edited):
    ledger = Ledger(portions=[Portion(loads=each, is_mixed=is_mixed) for each in before])
    new = Input(Portion(loads=loads, main=main or list(loads), **edited))
    related = rules.related_portions(ledger, new)
    try:
        return rules.step_for(new, related, overlap, overlap)[0] if related else "in full"
    except Problem as problem:
        return problem.code


@pytest.mark.parametrize(
    ("before", "loads", "overlap", "more", "expected"),
    [
        ([FILE], {"orders": "b"}, EQUAL, {}, "in full"),
        ([FILE, {"orders": "b"}], FILE, EQUAL, {}, Step.SAME),
        ([FILE], {"copy": "a"}, EQUAL, {}, Step.SAME),
        ([FILE], {"other sheet": "a"}, EQUAL, {"readings": "new"}, "in full"),
        ([{"orders": "9:crc:one"}], {"orders": "9:crc:another"}, EQUAL, {}, "in full"),
        ([{"orders": "9:crc:"}], {"orders": "9:crc:one"}, EQUAL, {}, Step.SAME),
        ([FILE], FILE, MORE, {"readings": "new"}, Step.ADD),
        ([FILE], FILE, CHANGED, {"readings": "new"}, Step.REPLACE),
        ([FILE], FILE, FEWER, {"values": "new"}, Step.REPLACE),
        ([FILE], FILE, OTHER, {"values": "new"}, Step.REPLACE),
        ([FILE], FILE, OTHER, {"picks": "new"}, Step.ADD),
        ([FILE], FILE, FEWER, {"picks": "new"}, Step.WITHIN),
        ([FILE], FILE, OTHER, {"picks": "new", "values": "new"}, UNCLEAR),
        ([FILE, FILE], FILE, OTHER, {"values": "new"}, UNCLEAR),
        ([FILE], FILE, OTHER, {"views": "new"}, UNCLEAR),
        ([FILE], FILE, FEWER, {"is_mixed": True, "values": "new"}, Step.WITHIN),
        ([FILE], FILE, CHANGED, {"is_mixed": True, "values": "new"}, UNCLEAR),
        ([FILE], FILE, NEXT_DAY, {"is_mixed": True, "period": "today"}, Step.ADD),
        ([FILE], FILE, OTHER, {"is_mixed": True, "period": "today", "values": "new"}, UNCLEAR),
        ([SYNCED], SYNCED, OTHER, {"values": "new"}, Step.REPLACE),
        ([SYNCED], LATER, MORE, {}, Step.ADD),
        ([SYNCED], LATER, FEWER, {}, Step.WITHIN),
        ([SYNCED], LATER, OTHER, {}, Step.ADD),
        ([SYNCED], LATER, NEXT_DAY, {}, Step.ADD),
        ([SYNCED], LATER, REVALUED, {}, UNCLEAR),
        ([SYNCED], LATER, REVALUED, {"period": "today"}, Step.ADD),
        ([SYNCED], LATER, CHANGED, {}, UNCLEAR),
        ([SYNCED], LATER, OTHER, {"values": "new"}, UNCLEAR),
        ([SYNCED, LATER], {"orders": "rows:3"}, OTHER, {"values": "new"}, Step.ADD),
        ([TWO | SYNCED], TWO | SYNCED | {"rates": "y"}, OTHER, ORDERS, UNCLEAR),
        ([TWO | SYNCED], TWO | LATER | {"rates": "y"}, OTHER, ORDERS, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, EQUAL, ORDERS, "in full"),
        ([TWO], TWO | {"rates": "y"}, EQUAL, ORDERS, Step.SAME),
        ([TWO], TWO | {"rates": "y"}, MORE, ORDERS, Step.ADD),
        ([TWO], TWO | {"rates": "y"}, OTHER, ORDERS, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, OTHER, {}, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, NEXT_DAY, {}, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, Overlap(only_new=5), {}, Step.ADD),
        ([TWO], {"orders": "b", "rates": "y"}, EQUAL, {}, "in full"),
        ([SYNCED | {"rates": "rows:1"}], LATER | {"rates": "rows:2"}, OTHER, {}, UNCLEAR),
        ([TWO | SYNCED], TWO | LATER | {"rates": "y"}, NEXT_DAY, ORDERS, UNCLEAR),
        ([FILE], FILE, EQUAL, {"unread": "new"}, Step.SAME),
        ([FILE], FILE, OTHER, {"unread": "new"}, UNCLEAR),
        ([FILE], {"orders": "b"}, OTHER, {"unread": "new"}, "in full"),
        ([SYNCED], LATER, MORE, {"unread": "new"}, Step.ADD),
        ([SYNCED], LATER, OTHER, {"unread": "new"}, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, Overlap(only_old=1, only_new=1), {}, UNCLEAR),
        ([FILE], {"gathered": "rows:1"}, MORE, {}, Step.ADD),
        ([TWO], TWO | {"orders": "b"}, MORE, {}, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, FEWER, {}, UNCLEAR),
        ([TWO], TWO | {"orders": "b"}, REVALUED, {}, UNCLEAR),
        ([TWO], TWO | {"rates": "y"}, OTHER, {}, UNCLEAR),
    ],
)
def test_rows_are_added_only_where_they_are_known_to_be_new(before, loads, overlap, more, expected):
    assert decide(before, loads, overlap, **more) == expected


@pytest.mark.parametrize(
    ("how", "left", "right", "joined", "main"),
    [
        ("inner", 100, 3, 100, ["a"]),
        ("inner", 100, 3, 40, ["a"]),
        ("inner", 3, 100, 100, ["b"]),
        ("inner", 3, 100, 90, ["b"]),
        ("inner", 3, 3, 3, ["a", "b"]),
        ("inner", 3, 100, 3, ["a", "b"]),
        ("inner", 100, 3, 3, ["a", "b"]),
        ("inner", 3, 100, 200, ["a", "b"]),
        ("semi", 3, 100, 2, ["a"]),
        ("inner", 3, 100, 2, ["a", "b"]),
        ("left", 3, 100, 3, ["a"]),
        ("left", 3, 100, 100, ["a", "b"]),
        ("right", 100, 3, 3, ["b"]),
        ("full", 100, 3, 100, ["a", "b"]),
    ],
)
def test_the_main_side_of_a_join_is_the_one_that_its_rows_follow(how, left, right, joined, main):
    join = {"id": "j", "kind": "join", "left": "a", "right": "b", "on": ["id"], "how": how}
    pipeline = Ir.model_validate(ir(source("a"), source("b"), join, target("j")))
    sql = f"with a as (from A) select * from a {how} join (from b) using (id) where id in (from c)"

    assert joins.main_sources(pipeline, "out", {"a": left, "b": right, "j": joined}, {}) == main
    assert joins.main_tables(sql, {"a": left, "b": right, "c": joined}, joined) == main


@pytest.mark.parametrize(
    ("last", "now", "picks", "main"),
    [
        (["orders"], ["orders", "rates"], "", ["orders"]),
        (["orders", "rates"], ["orders"], "", ["orders"]),
        (["orders"], ["rates"], "", ["orders", "rates"]),
        (["orders"], ["rates"], "edited", ["rates"]),
    ],
)
def test_a_join_keeps_the_roles_that_its_last_run_showed(last, now, picks, main):
    ledger = Ledger(portions=[Portion(loads=TWO, main=last)])

    assert rules.with_known_roles(Portion(loads=TWO, main=now, picks=picks), ledger).main == main


@pytest.mark.parametrize(
    ("sql", "main"), [("from Tidy left join rates using (region)", ["src_1"]), (None, ["src_2", "src_1"])]
)
def test_the_table_that_brings_a_steps_rows_is_found_through_the_steps_above(sql, main):
    steps = [
        StepRead(name="tidy", sql="from orders", tables={"orders": "src_1"}, after={}, rows=5),
        StepRead(name="priced", sql=sql, tables={"rates": "src_2"}, after={"Tidy": "tidy"}, rows=5),
    ]

    assert joins.main_inputs(steps, {"src_1": 5, "src_2": 9}) == main


@pytest.mark.parametrize(
    ("cell", "varies"),
    [
        ("amount", None),
        ("age(due, paid)", None),
        ("current_date", Varies.BY_PERIOD),
        ("today() - 1", Varies.BY_PERIOD),
        ("now()::date", Varies.BY_PERIOD),
        ("date_trunc('month', now())", Varies.BY_PERIOD),
        ("strftime(now(), '%Y-%m-%d')", Varies.BY_PERIOD),
        ("now()", Varies.BY_MOMENT),
        ("date_trunc('second', current_timestamp)", Varies.BY_MOMENT),
        ("strftime(now(), '%F %H:%M')", Varies.BY_MOMENT),
        ("uuid()", Varies.OTHERWISE),
        ("random()", Varies.OTHERWISE),
        ("current_date - due", Varies.OTHERWISE),
    ],
)
def test_a_column_from_the_clock_or_from_chance_is_known_through_renames(cell, varies):
    first = f"with a as (select *, {cell} as x from t), b as (select x as y from a) select y as Z from b"

    assert varying_columns([first, "select z as out from v"], ["out", "id"]).get("out") == varies
    assert picks_by_clock([first, "from v where z is not null"]) == bool(varies)
    assert not picks_by_clock([first, "from v where id > 0"])


@pytest.mark.parametrize(
    "sql",
    [
        "from (select a, uuid() from t) u(a, x)",
        "with c(a, x) as (select a, uuid() from t) from c",
        "select a, b as x from t union all select a, uuid() from t",
    ],
)
def test_a_column_from_chance_is_known_where_its_place_names_it(sql):
    assert varying_columns([sql], ["a", "x"]) == {"x": Varies.OTHERWISE}


@pytest.mark.parametrize(
    ("before", "loads", "expected"),
    [
        (TWO, TWO | {"rates": "y"}, True),
        (TWO, {"orders": "b", "rates": "y"}, False),
        (TWO | SYNCED, LATER | {"rates": "y"}, True),
        (FILE | {"rates": "rows:1"}, FILE | {"rates": "rows:2"}, True),
        (TWO, TWO, False),
    ],
)
def test_a_joins_first_table_may_be_a_lookup_table_unless_the_other_is_a_new_file(before, loads, expected):
    new = Input(Portion(loads=loads, main=["rates"]), goes_by_order=True)

    assert rules.may_be_lookup(new, Portion(loads=before)) is expected


@pytest.mark.parametrize(
    ("keys", "records", "has_same_rows", "ends"),
    [
        (MORE, 6, True, True),
        (MORE, 6, False, False),
        (EQUAL, 6, False, True),
        (EQUAL, 5, True, False),
        (CHANGED, 9, False, False),
        (Overlap(only_new=6), 6, True, False),
        (Overlap(shared=50, only_new=9), 59, False, True),
    ],
)
def test_an_upserts_note_ends_with_a_file_that_restates_its_input(keys, records, has_same_rows, ends):
    new, earlier = (
        Input(Portion(loads={"orders": "b"}, main=["orders"], records=records)),
        Portion(loads=FILE, records=6),
    )

    assert not upserts.is_same_input(new, earlier) and not upserts.follows_on(new, earlier, keys)
    assert upserts.restates(new, earlier, keys, has_same_rows=has_same_rows) is ends


def test_a_snapshot_of_another_day_is_another_input():
    ledger = Ledger(portions=[Portion(loads=FILE, period="monday")])
    monday, tuesday = (
        Input(Portion(loads=FILE, main=["orders"], period=day)) for day in ("monday", "tuesday")
    )

    assert rules.repeats(monday, *rules.related_portions(ledger, monday))
    assert rules.related_portions(ledger, tuesday) == []


def test_a_ledger_follows_its_rows_through_replays_and_replacements():
    def short(rows):
        return [Flaw(asset_id="tgt", code="rows_quarantined", rows=rows)]

    a, b = Portion(loads=FILE, flaws=short(2)), Portion(loads={"orders": "b"}, flaws=short(1))
    ledger = Ledger().adding(a, 10).adding(b, 5)
    ledger = ledger.adding(a, 0, ledger.portions[:1]).after_replays(17, short(1))
    assert [(each.spans, each.flaws) for each in ledger.portions] == [
        ([(10, 5)], short(1)),
        ([(0, 10), (15, 2)], []),
    ]

    ledger = ledger.without(ledger.portions[1]).adding(a, 7)
    assert ([each.spans for each in ledger.portions], ledger.flaws) == ([[(0, 5)], [(5, 7)]], short(3))


def test_a_ledger_of_thousands_of_runs_is_small(tmp_path):
    portions = [
        Portion(
            loads={"src": f"{run}:{sha256(bytes(run)).hexdigest()}"},
            readings=f"{run**40:016x}"[:16],
            spans=[(run * 97, 97)],
        )
        for run in range(5000)
    ]

    write_ledger(Ledger(portions=portions), tmp_path / "ledger")

    assert (tmp_path / "ledger").stat().st_size < 400_000


@pytest.mark.parametrize(
    ("details", "replays", "is_refused"),
    [
        ({"runId": "run"}, 1, False),
        ({"runId": "run", "restoredFrom": 1}, 0, False),
        ({"runId": "run", "restoredFrom": 1}, 1, True),
        ({"runId": "earlier", "restoredFrom": 1}, 0, True),
    ],
)
def test_a_rolled_back_target_takes_no_replay_that_it_may_be_older_than(details, replays, is_refused):
    pipeline = {"document": ir(*usual()), "ir_version": 1, "targets": {"out": "tgt"}}
    waiting = Batch.model_construct(flow=Flow(keys=[], rows=2, columns=[]))
    record = RunRecord(**pipeline, quarantine={"v": [waiting]}, replays=replays)

    reason = refusal(
        "run", record, Definition(**pipeline), {"tgt": SimpleNamespace(details=details, version=3)}
    )

    assert ("has been rolled back" in reason) if is_refused else reason is None
