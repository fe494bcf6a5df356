import asyncio
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from lastgood.chassis.errors import Problem
from lastgood.run.code import CodeFailed, Language
from lastgood.tables.sql.inputs import TableInput
from tests.support.running import running_steps, step

SAME_ROWS = {Language.SQL: "FROM orders", Language.PYTHON: step("return inputs['orders']")}
ONE_ROW = "return pl.DataFrame({'a': [1]})"
MAX_BYTES = 2_000_000


@pytest.fixture(scope="module")
async def steps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    async with running_steps(folder, python_memory_mb=512, max_file_bytes=MAX_BYTES) as steps:
        yield steps


@pytest.mark.parametrize("language", Language)
async def test_values_come_back_exact(steps, language):
    orders = pl.DataFrame(
        {
            "amount": [Decimal("12345678901234567890.12"), None],
            "day": [date(1, 1, 1), date(2026, 2, 28)],
            "at": [datetime(2026, 10, 25, 2, 30, 0, 123456, ZoneInfo("Europe/Oslo"), fold=1), None],
            "id": [2**63 - 1, -1],
            'a "name"': ["007", "Ø\n"],
        }
    )
    path = steps.path()
    table = steps.table("orders", orders[:1], orders[1:])
    written = await steps.runner.run(language, SAME_ROWS[language], [table], path)
    assert written.row_count == 2
    assert [each.type for each in written.columns] == ["decimal", "date", "timestamp", "integer", "text"]
    in_utc = orders.with_columns(pl.col("at").dt.convert_time_zone("UTC"))
    assert pl.read_parquet(path).to_dicts() == in_utc.to_dicts()
    assert in_utc["at"][0] == datetime(2026, 10, 25, 1, 30, 0, 123456, UTC)


async def test_types_that_only_polars_has_are_stored(steps):
    code = step("""
        import datetime
        return pl.select(
            wide=pl.lit(5, pl.Int128), kind=pl.lit("a", pl.Categorical), level=pl.lit("b", pl.Enum(["b"])),
            nothing=None, wait=datetime.timedelta(days=9), half=pl.lit(0.5, pl.Float16), many=pl.lit([1, 2]),
        )""")
    assert (await steps.result(code)).rows() == [(5, "a", "b", None, "216:00:00", 0.5, [1, 2])]


async def test_a_step_can_use_the_standard_library_and_its_own_folder(steps):
    code = step("""
        import dataclasses, decimal, hashlib, sqlite3, statistics, tempfile, uuid, zoneinfo
        from concurrent.futures import ThreadPoolExecutor
        zoneinfo.ZoneInfo("Asia/Tokyo")
        with tempfile.TemporaryDirectory() as folder:
            inputs["t"].sink_csv(folder + "/t.csv")
            frame = pl.read_csv(folder + "/t.csv")
        total = ThreadPoolExecutor().submit(sum, frame["a"]).result()
        return frame.select(pl.col("a").map_elements(lambda a: a * total, pl.Int64)).sort("a")""")
    assert (await steps.result(code, steps.table("t", {"a": [2, 1]})))["a"].to_list() == [3, 6]


async def test_nothing_is_left_for_the_next_step(steps):
    await steps.result(step(f"pl.left = 1; open('left', 'w').close(); {ONE_ROW}"))
    result = await steps.result(step("return pl.select(a=hasattr(pl, 'left'), b=os.path.exists('left'))"))
    assert result.row(0) == (False, False)


@pytest.mark.parametrize(
    ("code", "expected", "message", "line"),
    [
        (step("x = 1\nreturn x / 0"), "python_failed", "ZeroDivisionError: division by zero", 4),
        (step("return )"), "python_failed", "SyntaxError: unmatched ')'", 3),
        (step(r"raise ValueError('a\0\ud800' + 'é' * 9000)"), "python_failed", "ValueError: a�?é", 3),
        (step("return pl.LazyFrame({'a': [1]}).select('b')"), "python_failed", "ColumnNotFoundError: ", None),
        (step("input()"), "python_failed", "EOFError: ", 3),
        (step(r"return pl.DataFrame({'a\0b': [1]})"), "unstorable_result", "The column name", None),
        (
            step(f"""
                import tempfile
                deleted = [tempfile.TemporaryFile(buffering=0) for _ in range(5)]
                for file in deleted: file.write(bytes({MAX_BYTES // 2}))
                while True: pass"""),
            "result_too_large",
            "The step wrote",
            None,
        ),
        ("run = 1", "no_run_function", "The code must define", None),
        (step("return [1]"), "not_a_frame", "run returned a value of type list.", None),
        (step("raise SystemExit(0)"), "step_exited", "The step exited", 3),
        (step("os._exit(0)"), "step_exited", "The step exited", None),
        (step("os.abort()"), "step_crashed", "The step's process ended early", None),
        (step("return pl.DataFrame()"), "unstorable_result", "The result has no columns.", None),
        (step("return pl.DataFrame({'a': [object()]})"), "unstorable_result", "The column a holds", None),
        (step("bytearray(2**30)"), "memory_limit", "The step needs more than the memory limit of 512", None),
        (step("pl.int_range(2**28, eager=True)"), "memory_limit", "The step needs more", None),
        (step("return pl.select(pl.int_range(10**6).hash())"), "result_too_large", "The step wrote", None),
        (
            step(f"for n in range(5): open(str(n), 'w').write('x' * {MAX_BYTES // 2})\nwhile True: pass"),
            "result_too_large",
            "The step wrote",
            None,
        ),
    ],
)
async def test_a_python_failure_says_what_happened(steps, code, expected, message, line):
    failure = await steps.failure(code)
    assert (failure.code, failure.line, failure.temporary) == (expected, line, False)
    assert failure.message.startswith(message) and len(failure.message) <= 2000


@pytest.mark.parametrize(
    ("sql", "expected", "message", "temporary"),
    [
        ("SELECT busy FROM t", "sql_failed", 'Binder Error: Referenced column "busy"', False),
        ("SELECT a::INT FROM t", "sql_failed", "Conversion Error: ", False),
        ("SELECT strptime(a, '%Y') FROM t", "sql_failed", "Invalid Input Error: ", False),
        ("SELECT error('connection reset') FROM t", "sql_failed", "Invalid Input Error: connection", True),
        ("SELECT (", "invalid_sql", "The SQL has a syntax error", False),
        ("DROP TABLE t", "sql_not_allowed", "Only a query that reads", False),
        ("SELECT hash(range) FROM range(1000000)", "result_too_large", "The result is over", False),
    ],
)
async def test_a_sql_failure_says_what_happened(steps, sql, expected, message, temporary):
    failure = await steps.failure(sql, steps.table("t", {"a": ["server is busy"]}), language=Language.SQL)
    assert (failure.code, failure.temporary) == (expected, temporary)
    assert failure.message.startswith(message)


@pytest.mark.parametrize(
    "body", ["raise TimeoutError", "raise RuntimeError('database is locked')", "os.kill(os.getpid(), 9)"]
)
async def test_a_python_failure_can_look_temporary(steps, body):
    assert (await steps.failure(step(body))).temporary


async def test_a_killed_sql_process_is_a_temporary_crash(tmp_path, monkeypatch):
    async with running_steps(tmp_path) as steps:
        await steps.result("SELECT 1", language=Language.SQL)
        child = steps.runner.engine.children._idle[-1]
        monkeypatch.setattr(child.stdin, "write", lambda request: child.kill())
        failure = await steps.failure("SELECT 1", language=Language.SQL)
    assert (failure.code, failure.temporary) == ("step_crashed", True)


@pytest.mark.parametrize("language", Language)
async def test_a_missing_file_is_not_the_codes_fault(steps, language):
    with pytest.raises(Problem) as caught:
        await steps.result(
            SAME_ROWS[language], TableInput("orders", (steps.path(),), None), language=language
        )
    assert caught.value.code == "storage_failed" and not isinstance(caught.value, CodeFailed)


async def test_a_step_that_never_ends_is_stopped_and_its_output_goes_nowhere(tmp_path, capfd):
    printing = step(
        "import sys\nwhile True: print('x' * 999); print('y', file=sys.stderr); os.write(2, bytes(999))"
    )
    async with running_steps(tmp_path, step_seconds=0.3) as steps:
        failures = await asyncio.gather(
            steps.failure(step("while True: pass")),
            steps.failure(printing),
            steps.failure("SELECT sum(hash(range)) FROM range(1e15::BIGINT)", language=Language.SQL),
        )
    assert [(each.code, each.temporary) for each in failures] == [("time_limit", False)] * 3
    assert capfd.readouterr() == ("", "")
    assert [each.name for each in (tmp_path / "sandboxes").iterdir()] == ["lock"]


def test_the_service_loads_no_table_library():
    code = (
        "import sys, lastgood.run.runner; print({'polars', 'duckdb', 'pyarrow', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
