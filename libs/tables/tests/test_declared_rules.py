"""What each kind of declared check fails, which failures hold, and what is suggested."""

from datetime import UTC, datetime

import duckdb
import pytest
from pydantic import TypeAdapter, ValidationError

from lastgood.api.checks import Check
from lastgood.api.guards import Guard, WholeGuard
from lastgood.chassis.errors import Problem
from lastgood.reader.columns import Column, ColumnType
from lastgood.tables.declared import queries, wording
from lastgood.tables.declared.models import MOST_HASHES, Result, SavedCheck
from lastgood.tables.declared.suggesting import proposals
from lastgood.tables.outlines import Habit
from lastgood.tables.provenance import Accepted
from lastgood.tables.publishing.causes import accepted_above
from lastgood.tables.publishing.checks.declared import holds
from lastgood.tables.publishing.guards import learned, merged, with_known_columns
from lastgood.tables.publishing.models import Input
from lastgood.tables.sql import results, tasks
from lastgood.tables.sql.inputs import SqlTask, TableInput
from lastgood.tables.versions import Manifest

NOW = datetime(2026, 10, 22, tzinfo=UTC)
ENGINE = duckdb.connect()


def check(kind, **fields):
    return TypeAdapter(Check).validate_python({"kind": kind, **fields})


def saved(declared, result=None, id="chk_1"):
    return SavedCheck(id=id, definition=declared, author_id="usr_1", own_name="t", result=result)


def table(name, rows, columns="a, b"):
    columns = ", ".join(columns.split(", ")[: len(ENGINE.sql(f"VALUES {rows}").columns)])
    ENGINE.execute(f'CREATE OR REPLACE TABLE "{name}" AS FROM (VALUES {rows}) AS given({columns})')
    return results.columns_of(ENGINE.sql(f'FROM "{name}"'))


async def failing(declared, rows, columns="a, b", **others):
    known = {name: table(name, each, "id") for name, each in others.items()}
    return ENGINE.sql(await queries.failing(declared, "t", table("t", rows, columns), known)).fetchall()


@pytest.mark.parametrize(
    ("declared", "rows", "count"),
    [
        (check("unique", columns=["a"]), "(1), (2), (1)", 2),
        (check("unique", columns=["A"]), "(1), (NULL), (NULL)", 0),
        (check("unique", columns=["a", "b"]), "(1, 1), (1, 2), (NULL, NULL), (NULL, NULL)", 0),
        (check("unique", columns=["a", "b"]), "(1, NULL), (1, NULL), (1, 1)", 2),
        (check("not_null", column="a"), "(''), (NULL)", 1),
        (check("accepted_values", column="a", values=["paid", "it's"]), "('paid'), ('it''s'), (NULL)", 0),
        (check("accepted_values", column="a", values=["paid"]), "('Paid'), ('paid '), ('paid')", 2),
        (check("accepted_values", column="a", values=["x') OR ('1'='1"]), "('x')", 1),
        (check("accepted_values", column="a", values=[1, True]), "('1'), ('true'), ('01')", 1),
        (check("accepted_values", column="a", values=[1, "1.5"]), "(1), (2)", 1),
        (check("accepted_values", column="a", values=[0.1, "2"]), "(0.10), (2.00), (0.11)", 1),
        (check("accepted_values", column="a", values=[True]), "(true), (false)", 1),
        (
            check("accepted_values", column="a", values=["2026-01-01"]),
            "(DATE '2026-01-01'), (DATE '2026-01-02')",
            1,
        ),
        (check("condition", sql="a >= 0 -- never a refund"), "(0), (-0.01), (NULL)", 1),
        (check("condition", sql="a > 0 or b > 0"), "(0, 1), (1, 0), (0, 0)", 1),
        (
            check("no_rows", sql="select a from t group by a having sum(b) <> 0;"),
            "(1, 5), (1, -5), (2, 5)",
            1,
        ),
        (check("relationship", column="b", table="T", toColumn="a"), "(1, NULL), (2, 1), (3, 9)", 1),
    ],
)
async def test_each_kind_fails_these_rows(declared, rows, count):
    assert len(await failing(declared, rows)) == count


@pytest.mark.parametrize(
    ("rows", "parents", "orphans"),
    [
        ("(1), (2), (NULL)", "(1), (1), (NULL)", [(2,)]),
        ("(1), (2)", "('1'), ('two')", [(2,)]),
        ("(1), (2)", "(1.00), (2.50)", [(2,)]),
    ],
)
async def test_a_relationship_passes_an_empty_cell_and_an_empty_parent_excuses_nothing(
    rows, parents, orphans
):
    declared = check("relationship", column="id", table="parents", toColumn="id")

    assert await failing(declared, rows, "id", parents=parents) == orphans


@pytest.mark.parametrize(
    ("before", "after", "fields", "moved"),
    [
        ("('N', 100), ('S', 100)", "('N', 120), ('S', 80)", {}, []),
        ("('N', 100), ('S', 100)", "('N', 121), ('S', 70)", {}, ["S", "N"]),
        ("('N', 0.35)", "('N', 0.10), ('N', 0.32)", {}, []),
        ("('N', 1000.00)", "('N', 1001.00)", {"maxChangePercent": 0.1}, []),
        ("('N', 1000.00)", "('N', 1001.01)", {"maxChangePercent": 0.1}, ["N"]),
        ("('N', -100)", "('N', -110)", {}, []),
        ("('N', -100)", "('N', 100)", {}, ["N"]),
        ("('N', 1), ('S', 1)", "('N', 1)", {}, ["S"]),
        ("('N', 1), ('S', 1)", "('N', 1)", {"maxChangePercent": 100}, []),
        ("('N', 1)", "('N', 1), ('S', 1)", {}, ["S"]),
        ("('N', 1)", "('N', 1), ('S', 1)", {"allowNewGroups": True}, []),
        (
            "('N', 0), ('S', 0)",
            "('N', 1), ('S', 0)",
            {"allowNewGroups": True, "maxChangePercent": 10**6},
            ["N"],
        ),
        ("(NULL, 100)", "(NULL, 100)", {}, []),
        ("('N', 100)", "('N', NULL::INT)", {}, ["N"]),
        ("('N', 0.3::DOUBLE)", "('N', 0.1::DOUBLE), ('N', 0.2)", {"maxChangePercent": 0}, []),
        ("('N', 'NaN'::DOUBLE)", "('N', 'NaN'::DOUBLE)", {}, ["N"]),
        ("('N', 100), ('S', 100)", "('N', 200)", {"by": []}, []),
        ("('N', 100)", "('N', 200)", {"by": []}, [100]),
    ],
)
async def test_a_total_may_move_by_exactly_its_share(before, after, fields, moved):
    table(queries.EARLIER, before)
    declared = check("totals", **{"measure": "b", "by": ["a"], "maxChangePercent": 20} | fields)

    assert [row[0] for row in await failing(declared, after)] == moved


@pytest.mark.parametrize(
    ("declared", "code"),
    [
        (check("not_null", column="gone"), "unknown_column"),
        (check("condition", sql="user is not null"), "unknown_column"),
        (check("relationship", column="a", table="t", toColumn="gone"), "unknown_column"),
        (check("condition", sql="a in (select id from secrets)"), "invalid_check"),
        (check("condition", sql="true) union all (from t"), "invalid_sql"),
        (check("condition", sql=""), "invalid_check"),
        (check("accepted_values", column="a", values=["1) OR (1"]), "invalid_check"),
        (check("totals", measure="b", maxChangePercent=1), "invalid_check"),
    ],
)
async def test_a_check_that_does_not_fit_the_columns_gives_no_query(declared, code):
    with pytest.raises(Problem) as refused:
        await failing(declared, "(1, 'x')")

    assert refused.value.code == code


@pytest.mark.parametrize(
    "declared",
    [
        [{"kind": "not_null", "column": "a"}] * 101,
        [{"kind": "no_rows", "sql": "x" * 10_001}],
        [{"kind": "accepted_values", "column": "a", "values": ["x" * 100] * 201}],
        [{"kind": "accepted_values", "column": "a", "values": []}],
        [{"kind": "unique", "columns": []}],
        [{"kind": "not_null", "column": "a", "severity": "error"}],
    ],
)
def test_checks_are_limited_in_number_and_size(declared):
    with pytest.raises(ValidationError):
        WholeGuard(checks=declared)


@pytest.fixture
def result_of(tmp_path):
    def tally(ids, **fields):
        path = tmp_path / "t.parquet"
        ENGINE.sql(f"SELECT unnest({list(ids)}::INT[]) AS id, 'x' AS hash").write_parquet(str(path))
        task = SqlTask("FROM t", (TableInput("t", (path,), None),), tmp_path, 64)
        return Result(tried_at=NOW, **tasks.tally((task, MOST_HASHES), None), **fields)

    return tally


@pytest.mark.parametrize("ending", ["; -- why", ";\n/* a; b */ ;\n", " -- why;", ";"])
def test_a_query_may_end_in_a_semicolon_and_a_comment(tmp_path, ending):
    task = SqlTask(f"select 'éé;' as \"日本;\"{ending}", (), tmp_path, 64, max_rows=1)

    assert (tasks.tally((task, 1), None)["rows"], tasks.query(task, None)["rows"]) == (1, [("éé;",)])


@pytest.mark.parametrize(
    ("released", "now", "is_held"),
    [
        ([1, 2], [2, 1], False),
        ([1, 2], [2], False),
        ([1, 2], [1, 3], True),
        ([1, 2], [1, 1], True),
        (range(500), range(500), False),
        (range(500), range(1, 501), True),
    ],
)
def test_only_the_very_rows_that_were_released_are_not_held_again(result_of, released, now, is_held):
    earlier = saved(check("not_null", column="a"), result_of(released, is_released=True))

    assert holds(earlier, result_of(now), Accepted()) is is_held


def test_a_failure_holds_unless_it_only_warns_or_a_person_let_it_through():
    rule, two = saved(check("not_null", column="a")), Result(tried_at=NOW, rows=2, digest="d")
    error, named = Result(tried_at=NOW, error="it broke"), saved(check("not_null", column="a", name="Filled"))

    def above(*released):
        return accepted_above(
            [Input(version=2, accepted=Accepted(checks=each), caused_by=None) for each in released]
        )

    assert not holds(rule, Result(tried_at=NOW), Accepted())
    assert holds(rule.with_result(two), two, Accepted())
    assert not holds(saved(check("not_null", column="a", severity="warn")), two, Accepted())
    assert not holds(rule, two, Accepted(is_rollback=True))
    assert not holds(named, two, above({rule.digest: 2}))
    assert holds(rule, two, above({rule.digest: 1}))
    assert holds(rule, two, above({rule.digest: 2}, {}))
    assert holds(saved(check("not_null", column="b")), two, above({rule.digest: 2}))
    assert holds(
        rule.with_result(error.model_copy(update={"is_released": True})), error, above({rule.digest: 2})
    )


@pytest.mark.parametrize(
    "declared",
    [
        check("accepted_values", column="a", values=["secret"]),
        check("relationship", column="a", table="secret", toColumn="secret_id"),
        check("condition", sql="a <> 'secret'"),
        check("no_rows", sql="from secret"),
    ],
)
def test_the_words_for_anyone_have_no_value_no_other_table_and_no_count(declared):
    result = Result(tried_at=NOW, rows=731, example="A secret moved.")
    public = wording.reason_for_anyone(declared, result) + wording.standing(
        saved(declared, result), is_hidden=True
    )

    assert "secret" not in public and "731" not in public
    assert wording.reason(declared, result).startswith("731 rows fail the check")
    assert "secret" in wording.rule(declared)


def test_two_people_who_save_at_once_keep_each_others_work():
    a, b, c, d = [saved(check("not_null", column=name), id=name) for name in "abcd"]

    assert merged(read=[a, b], now=[b, c], saved=[a, d], removed=["a", "b"]) == [c, d]
    with pytest.raises(Problem, match="at most 100"):
        merged([], [saved(check("not_null", column=str(n)), id=str(n)) for n in range(100)], [a], [])


TYPES = {"order_id": "integer", "day": "date", "status": "text", "note": "text", "amount": "decimal"}
COLUMNS = [Column(name, ColumnType(type_)) for name, type_ in TYPES.items()]


def test_suggestions_are_few_and_leave_out_what_is_true_by_chance():
    usual = Habit(is_filled=True, is_unique=True, is_never_negative=True, values=None)
    habits = dict.fromkeys(TYPES, usual) | {"status": usual.model_copy(update={"values": ["paid", "open"]})}

    def suggested(rows, key=()):
        return [
            wording.rule(each)
            for each in proposals(Manifest(columns=COLUMNS, row_count=rows, files=[]), habits, key)
        ]

    assert suggested(100) == [
        "order_id is unique",
        "order_id is never empty",
        "amount is never empty",
        "status is one of open, paid",
        '"amount" >= 0',
    ]
    assert suggested(100, ["day", "note"])[0] == "day, note are unique together"
    assert "status is one of open, paid" not in suggested(3)
    assert suggested(1) == []


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"date_column": "amount"}, "not_a_date"),
        ({"date_column": "nope"}, "unknown_column"),
        ({"key": ["order_id", "nope"]}, "unknown_column"),
        ({"exempt_columns": ["nope"]}, "unknown_column"),
    ],
)
def test_a_choice_for_the_automatic_checks_must_fit_the_columns(settings, code):
    with pytest.raises(Problem) as refused:
        with_known_columns(settings, Guard(), COLUMNS)

    assert refused.value.code == code


def test_a_choice_takes_the_tables_spelling_and_one_whose_column_has_gone_blocks_no_other():
    settings = {"date_column": "DAY", "key": ["Order_ID"], "exempt_columns": ["gone", "Note", "note"]}

    assert with_known_columns(settings, Guard(exempt_columns=["gone"]), COLUMNS) == {
        "date_column": "day",
        "key": ["order_id"],
        "exempt_columns": ["gone", "note"],
    }


def test_the_owners_choices_override_what_was_learned():
    profile = {"digest": "d", "loads": 3, "dateColumn": "day", "key": ["order_id"], "habits": {}}
    rows = Manifest(columns=COLUMNS, row_count=1, files=[], details={"profile": profile})

    def chosen(**guard):
        return tuple(learned(rows, Guard(**guard)).model_dump().values())

    assert chosen() == (3, "day", ["order_id"])
    assert chosen(date_column="", key=[]) == (3, None, [])
    assert chosen(date_column="paid_on", key=["note"]) == (3, "paid_on", ["note"])
    assert learned(rows.model_copy(update={"details": {}}), Guard()) is None
