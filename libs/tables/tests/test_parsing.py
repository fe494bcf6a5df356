"""Someone's SQL is parsed only where it can be killed."""

import asyncio

import pytest

from lastgood.chassis.errors import Problem
from lastgood.chassis.processes.parsers import in_parser
from lastgood.tables.sql.parsing import columns_in, parse_query, query_tables, tables_in


async def test_parsing_on_the_event_loop_or_in_a_thread_is_a_bug():
    with pytest.raises(RuntimeError, match="in_parser"):
        parse_query("select 1")
    with pytest.raises(RuntimeError, match="in_parser"):
        await asyncio.to_thread(parse_query, "select 1")


@pytest.mark.parametrize("call", ["date", "time", "char", "json", "list", "struct_pack", "abs"])
async def test_deeply_nested_calls_are_read(call):
    assert await tables_in(f"select {f'{call}(' * 60}day{')' * 60} from orders") == ["orders"]


async def test_a_refusal_comes_back_as_it_was_raised_each_time():
    for _ in range(2):
        with pytest.raises(Problem) as refusal:
            await columns_in("sum(amount) > 1")

        assert (refusal.value.code, refusal.value.status) == ("invalid_row_filter", 422)


async def test_a_parser_is_killed_at_its_time_limit_and_the_next_one_works():
    with pytest.raises(Problem) as refusal:
        await in_parser(query_tables, f"select {'1,' * 49_000}1", seconds=0.01)

    assert (refusal.value.code, await tables_in("from after_it")) == ("sql_too_complex", ["after_it"])


@pytest.mark.parametrize(
    "sql",
    [
        "select current_setting('temp_directory')",
        "select \"Current_Setting\"('secret' || '_directory')",
        "select system.main.current_setting('allowed_directories')",
        "select 'temp_directory'.current_setting()",
        "select json_serialize_plan('select 1', optimize := true)",
        "from range(1), lateral duckdb_settings()",
        "from range(1) cross join lateral system.main.duckdb_temporary_files()",
        "from pg_catalog.pg_settings",
    ],
)
async def test_sql_cannot_ask_for_the_servers_paths(sql):
    with pytest.raises(Problem) as refusal:
        await tables_in(sql)

    assert refusal.value.code == "sql_not_allowed"


async def test_nor_can_a_condition_but_the_time_zone_and_generated_rows_are_open():
    with pytest.raises(Problem, match="server's settings"):
        await columns_in("current_setting('temp_directory') like '/a%'")
    lateral = "lateral unnest(t.a), lateral range(t.b), lateral json_each(t.c), lateral (select t.d)"

    assert await tables_in(f"select current_setting('TimeZone') from t, {lateral}") == ["t"]
