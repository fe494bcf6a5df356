"""The rules of `lastgood import-dbt`, on manifests that are written here. tests/e2e compares with real dbt."""

import json
import re

import duckdb
import pytest

from lastgood.cli.dbt.project import Named, read_project
from lastgood.cli.dbt.report import report
from lastgood.cli.dbt.translation import translate
from lastgood.cli.definitions.models import View
from lastgood.cli.definitions.reading import read_folder
from lastgood.cli.main import main

V12 = "https://schemas.getdbt.com/dbt/manifest/v12.json"
ORDERS = '"shop"."main"."orders"'


def node(kind, name, sql=None, *, schema="main", reads=(), macros=(), **more):
    table = more.get("alias") or more.get("identifier") or name
    return {
        "unique_id": f"{kind}.shop.{name}",
        "resource_type": kind,
        "name": name,
        "package_name": "shop",
        "original_file_path": f"{name}.csv",
        "database": "shop",
        "schema": schema,
        "relation_name": f'"shop"."{schema}"."{table}"',
        "compiled_code": sql,
        "compiled_path": f"target/compiled/{name}.sql",
        "depends_on": {"nodes": [*reads], "macros": [*macros]},
    } | more


def model(name, sql, materialized="view", config=(), **more):
    return node("model", name, sql, config={"materialized": materialized, **dict(config)}, **more)


def generic(kind, sql, config=(), **kwargs):
    metadata = {"name": kind, "kwargs": kwargs}
    return node("test", kind, sql, reads=["seed.shop.orders"], test_metadata=metadata, config=dict(config))


@pytest.fixture
def project(tmp_path):
    """Every project has the seed `orders`."""

    def write(
        *nodes, orders="id,status\n1,paid\n2,\n3,\n", seed=(), adapter="duckdb", version=V12, macros=()
    ):
        every = [node("seed", "orders", config=dict(seed)), *nodes]
        manifest = {
            "metadata": {"dbt_schema_version": version, "adapter_type": adapter, "project_name": "shop"},
            "nodes": {each["unique_id"]: each for each in every if each["resource_type"] != "source"},
            "sources": {each["unique_id"]: each for each in every if each["resource_type"] == "source"},
            "macros": dict(macros),
        }
        (tmp_path / "shop/target").mkdir(parents=True, exist_ok=True)
        (tmp_path / "shop/target/manifest.json").write_text(json.dumps(manifest))
        (tmp_path / "shop/orders.csv").write_text(orders)
        return tmp_path / "shop"

    return write


@pytest.fixture
def imported(project, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    return lambda *nodes, **more: translate(read_project(project(*nodes, **more)), scratch)


def rows(made, sql):
    connection = duckdb.connect()
    for name, seed in made.seeds.items():
        connection.execute(f'create table "{name}" as {seed.loaded}')
    for name, view in made.views.items():
        connection.execute(f'create table "{name}" as {view}')
    return connection.sql(sql).fetchall()


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"select '{ORDERS}' /* {ORDERS} */ from {ORDERS} limit 1; -- end", ORDERS),
        (f"select max({ORDERS}.id + main.orders.id + orders.id) from {ORDERS}", 9),
        (f"with orders as (select 10 as id) select max(orders.id) from {ORDERS}", 3),
        (f"with Orders as (select 10 as id) select max(o.id + orders.id) from {ORDERS} o, orders", 13),
        (f"with recursive orders as (from {ORDERS} union from orders) select count(*) from orders", 3),
        (f"select 'é😀' || max(id) from {ORDERS}", "é😀3"),
        ("select max(id) from MAIN.Orders", 3),
        (f"select (date '2024-01-01' + max(id))::text from {ORDERS}", "2024-01-04"),
        (f"select typeof(max(id)) from {ORDERS}", "INTEGER"),
    ],
)
def test_a_view_reads_what_its_model_read(imported, sql, expected):
    assert rows(imported(model("one", sql)), "from one") == [(expected,)]


def test_a_source_keeps_its_name_and_rivals_get_their_schemas(imported):
    sources = [
        node("source", "raw.orders", schema="raw", identifier="orders"),
        node("source", "eu.people", schema="eu", identifier="people"),
        node("source", "us.people", schema="us", identifier="People"),
    ]
    sql = f'from {ORDERS}, "shop"."raw"."orders" a, "shop"."eu"."people" b, "shop"."us"."People" c'
    made = imported(
        *sources,
        model("every", sql, reads=[each["unique_id"] for each in sources]),
        model("late_orders", "select 1", schema="late", alias="orders"),
        model("odd", "select 1", alias="two\n lines"),
    )

    assert made.views["every"] == 'from "main_orders", "orders" a, "eu_people" b, "us_People" c'
    assert sorted(made.views) == ["every", "late_orders", "two lines"]
    assert (list(made.seeds), made.sources) == (["main_orders"], ["eu_people", "orders", "us_People"])


@pytest.mark.parametrize(
    ("cells", "seed", "expected"),
    [
        (["007", "1.0", "NULL"], {}, ("BIGINT", ["7", "1", None])),
        (["0.1", "2"], {}, ("DOUBLE", ["0.1", "2.0"])),
        (["1", "n/a"], {}, ("VARCHAR", ["1", "n/a"])),
        (["yes", "no"], {}, ("VARCHAR", ["yes", "no"])),
        (["01/02/2024"], {}, ("VARCHAR", ["01/02/2024"])),
        (["2024-01-02", "2024-01-02 10:00:00"], {}, ("VARCHAR", ["2024-01-02", "2024-01-02 10:00:00"])),
        (['"1,000"', "-$5"], {"fast": False}, ("BIGINT", ["1000", "-5"])),
        (["007"], {"column_types": {"cell": "varchar(3)"}}, ("VARCHAR", ["007"])),
        (["1.005"], {"column_types": {"cell": "numeric(5, 2)"}}, ("DECIMAL(38,2)", ["1.01"])),
        (["[1]"], {"column_types": {"cell": "int[]"}}, ("INTEGER[]", ["[1]"])),
    ],
)
def test_a_seed_has_dbts_types_and_values(imported, cells, seed, expected):
    made = imported(orders="name,cell\n" + "".join(f"x,{each}\n" for each in cells), seed=seed)

    assert rows(made, "select any_value(typeof(cell)), list(cell::text) from orders") == [expected]


@pytest.mark.parametrize("orders", ['id,cell\n1,"1,000"\n', 'id,cell\n1,"=""007"""\n', "id\n1,2\n", ""])
def test_a_seed_that_would_differ_is_left_out_with_its_readers(imported, orders):
    made = imported(model("one", f"from {ORDERS}"), orders=orders)

    assert (made.seeds, made.views, list(made.left_out)) == ({}, {}, ["seed.shop.orders", "model.shop.one"])


@pytest.mark.first_cases(4)
@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"materialized": "incremental"}, "incremental"),
        ({"materialized": "lake"}, "materialized as lake"),
        ({"materialized": "external", "config": {"location": "out/one.csv"}}, "types are guessed"),
        ({"materialized": "external", "config": {"options": {"partition_by": "id"}}}, "types are guessed"),
        ({"language": "python"}, "Python"),
        ({"config": {"post-hook": [{"sql": "delete from {{ this }}"}]}}, "hook"),
        ({"config": {"pre-hook": [{"sql": "analyze; {{ purge() }}"}]}}, "hook"),
        ({"config": {"sql_header": "set TimeZone = 'CET';"}}, "sql_header"),
        ({"raw_code": "{{ modules.datetime.date.today() }}"}, "date.today"),
        ({"raw_code": "{{ kinds() }}", "macros": ["macro.shop.kinds"]}, "runs a query"),
        ({"raw_code": "{{ adapter.get_columns_in_relation(this) }}"}, "dbt build"),
        ({"compiled_code": "from read_text('orders.csv')"}, "read_text"),
        ({"compiled_code": "from read_csv('gone.csv')"}, "It reads file gone.csv, which is left out."),
        ({"compiled_code": f"select sum(id) << 70 from {ORDERS}"}, "Lastgood can't build it"),
        ({"compiled_code": f"select rowid from {ORDERS}"}, "Lastgood can't build it"),
        ({"compiled_code": "from other.orders"}, "doesn't declare"),
        ({"compiled_code": f"select a_macro(id) from {ORDERS}"}, "a_macro"),
    ],
)
def test_a_model_that_could_differ_is_left_out_with_its_readers(imported, more, reason):
    macros = {"macro.shop.kinds": {"name": "kinds", "macro_sql": "{% set found = run_query(sql) %}"}}
    reader = model("two", 'from "shop"."main"."one"')

    made = imported(model("one", f"from {ORDERS}", **more), reader, macros=macros)

    assert (made.views, made.left_out["model.shop.two"]) == ({}, "It reads model one, which is left out.")
    assert reason in made.left_out["model.shop.one"]


def test_a_table_that_a_hook_elsewhere_changes_is_left_out(imported):
    made = imported(
        node("operation", "end", f"delete from {ORDERS} where id = 1"),
        model("one", "select 1"),
        model("two", "select 2", config={"post-hook": [{"sql": "insert into {{ ref('one') }} values (2)"}]}),
        model("three", "select 3"),
        model("four", "select 4", alias="fourth"),
        node("operation", "start", "create or replace table {{ ref('four') }} as select 5"),
    )

    assert (list(made.seeds), list(made.views)) == ([], ["three"])


def test_a_seed_keeps_the_padding_of_its_names(imported):
    assert rows(imported(orders="id , n\n1,2\n"), 'select "id ", " n" from orders') == [(1, 2)]


def test_a_model_is_carried_over_where_its_result_is_known_to_be_the_same(imported, project):
    ran = project() / "target/run/starred.sql"
    ran.parent.mkdir()
    ran.write_text(f"create view starred as (\n  select id from {ORDERS}\n)")
    hooks = ["alter table main.keyed add primary key (id)", "copy {{ this }} to 'keyed.csv'"]

    made = imported(
        model("refreshed", f"from {ORDERS}", "incremental", {"full_refresh": True}),
        model("starred", f"select id from {ORDERS}", raw_code="{{ adapter.get_columns_in_relation(this) }}"),
        model("keyed", "select 1 as id", config={"post-hook": [{"sql": each} for each in hooks]}),
        model(
            "worded", "select 1 as invocation_id", raw_code="select 1 as invocation_id {# run_started_at #}"
        ),
    )

    assert (len(made.views), made.left_out) == (4, {})


def test_a_view_has_dbts_types_where_a_stored_one_would_give_other_values(imported):
    made = imported(
        model("packed", f"select to_json([id, 7]) as pair, id from {ORDERS}"),
        model("second", 'select pair[1]::text as cell from "shop"."main"."packed" where id = 1'),
        model("filed", f"select sum(id) as total from {ORDERS}", "external"),
    )
    made.views["packed"] = f"select pair::text as pair, id from ({made.views['packed']})"

    assert rows(made, "select cell, total::text from second, filed") == [("7", "6.0")]
    assert made.differing == []


def test_the_report_names_a_view_that_differs_and_not_its_readers(project, tmp_path):
    read = read_project(
        project(
            model("fine", f"select coalesce(null::decimal(38, 0), id * 0.25) as n from {ORDERS}"),
            model("zoned", "select timestamp '2024-01-01' at time zone 'CET' as n"),
            model("dated", "select now() as n"),
            model("reader", 'select n::int as n from "shop"."main"."fine"'),
        )
    )

    said = report(read, translate(read, tmp_path))

    assert re.findall(r"- model (\w+): (On the seeds|It reads the clock)", said) == [
        ("dated", "It reads the clock"),
        ("fine", "On the seeds"),
    ]


@pytest.mark.parametrize(("part", "before", "after"), [("day", 2, 9), ("week", 0, 1)])
def test_a_date_spine_grows_with_its_bounds(imported, part, before, after):
    sql = f"""
        with rawdata as (select unnest([1, 2]) as generated_number),
        all_periods as (
            select (date '2024-01-02' + (row_number() over (order by 1) - 1) * interval 1 {part}) as date_{part}
            from rawdata
        ),
        filtered as (
            select * from all_periods where date_{part} <= (select date '2024-01-01' + max(id)::int from {ORDERS})
        )
        select * from filtered
    """
    macros = {
        "macro.dbt.date_spine": {"name": "date_spine", "macro_sql": "{% call statement('periods') %}"},
        "macro.dbt_duckdb.duckdb__datediff": {"name": "duckdb__datediff", "macro_sql": "date_part('dow', x)"},
    }
    made = imported(model("spine", sql, raw_code="{{ dbt.date_spine() }}", macros=[*macros]), macros=macros)
    later = f"with orders as (select 10 as id) select count(*) from ({made.views['spine']})"

    assert rows(made, f"select count(*), ({later}) from spine") == [(before, after)]


def test_a_file_of_the_project_becomes_a_seed_as_dbt_reads_it(imported, project, tmp_path):
    (project() / "prices.csv").write_text("price\n1.50\n")
    (tmp_path / "private.csv").write_text("price\n9\n")
    as_text, outside = "read_csv('prices.csv', all_varchar = (true))", "'../private.csv'"
    sources = [
        node("source", "raw.tags", identifier="tags", relation_name=as_text),
        node("source", "raw.private", identifier="private", relation_name=outside),
    ]

    made = imported(
        *sources,
        model("prices", f"select a.price::text, b.price, 'prices.csv' from 'prices.csv' a, {as_text} b"),
        model("wide", f"from {outside}", reads=[each["unique_id"] for each in sources]),
    )

    assert (sorted(made.seeds), made.sources) == (["orders", "prices_file", "tags"], ["private"])
    assert made.views.pop("wide") == 'from "private"'
    assert rows(made, "from prices") == [("1.5", "1.50", "prices.csv")]


def test_a_source_that_is_a_file_is_not_the_seed_of_its_name(imported, project):
    (project() / "late.csv").write_text("id\n9\n")
    source = node("source", "raw.orders", identifier="orders", relation_name="'late.csv'")
    sql = f"select max(a.id), max(b.id) from 'late.csv' a, {ORDERS} b"

    assert rows(imported(source, model("one", sql, reads=[source["unique_id"]])), "from one") == [(9, 3)]


def test_a_file_that_a_model_writes_is_not_frozen_as_a_seed(imported, project):
    duckdb.sql("select 1").write_parquet(str(project() / "one.parquet"))

    made = imported(model("one", "select 1", "external"), model("two", "from './one.parquet'"))

    assert (list(made.seeds), list(made.views)) == (["orders"], ["one"])
    assert "written by model one" in made.left_out["file.1.one.parquet"]


def test_the_report_says_what_would_fill_a_source(project, tmp_path):
    sources = [
        node("source", "raw.people", identifier="people"),
        node("source", "raw.far", identifier="far", relation_name="'../far.csv'"),
    ]
    read = read_project(
        project(*sources, model("one", "select 1", reads=[each["unique_id"] for each in sources]))
    )
    read.manifest.disabled = {"people": [Named(**node("seed", "people"))]}

    said = report(read, translate(read, tmp_path))

    assert "- far: for source raw.far, which dbt reads from '../far.csv'\n" in said
    assert "- people: for source raw.people. To fill it from the seed people, enable that" in said


def test_the_manifest_is_read_from_the_projects_target_path(project):
    folder = project(version=V12.replace("12", "11"))
    (folder / "target").rename(folder / "built")
    (folder / "dbt_project.yml").write_text("target-path: built")

    assert list(read_project(folder).manifest.nodes) == ["seed.shop.orders"]


def test_of_another_warehouse_no_sql_is_carried_over(project, tmp_path):
    test = generic("not_null", f"select id from {ORDERS} where id is null", column_name="id")
    read = read_project(project(model("one", f"select id / 2 from {ORDERS}"), test, adapter="postgres"))

    made = translate(read, tmp_path)

    assert report(read, made).startswith("Imported 1 seed, 0 views and 1 check.")
    assert "- model one: Its SQL is for postgres" in report(read, made)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, {"hold": True}),
        ({"severity": "WARN", "error_if": ">1"}, {"warn": True}),
        ({"error_if": ">1"}, {"hold": True, "warn": True}),
        ({"error_if": ">2", "warn_if": ">1"}, {"hold": False, "warn": True}),
        ({"error_if": ">1", "warn_if": ">1", "limit": 1}, {"hold": False}),
        ({"fail_calc": "sum(id)", "error_if": "> 4", "warn_if": "> 5"}, {"hold": True, "warn": False}),
    ],
)
def test_a_check_fails_where_its_test_would(imported, config, expected):
    made = imported(node("test", "filled", f"from {ORDERS} where status is null", config=config))

    assert {each.severity: bool(rows(made, each.sql)) for each in made.checks["orders"]} == expected


def test_only_dbts_own_test_on_a_plain_column_becomes_our_own_kind(imported):
    def kind(sql, column):
        return [each.kind for each in imported(generic("not_null", sql, column_name=column)).checks["orders"]]

    assert kind(f'select "id"\nfrom {ORDERS}\nwhere "id" is null', '"id"') == ["not_null"]
    assert kind(f"select id + 1 from {ORDERS} where id + 1 is null", "id + 1") == ["no_rows"]
    assert kind(f"select id from {ORDERS} where id is null or id = 0", "id") == ["no_rows"]


def test_a_test_of_two_tables_guards_the_one_that_is_built_on_the_other_and_only_once(imported):
    sql = f'from {ORDERS} except from "shop"."main"."copy"'
    made = imported(
        model("copy", f"from {ORDERS}"),
        node("test", "a", sql, attached_node="seed.shop.orders", config={"severity": "warn"}),
        node("test", "b", sql, attached_node="seed.shop.orders"),
        node("test", "c", "select 1"),
    )

    assert {name: [each.name for each in own] for name, own in made.checks.items()} == {"copy": ["b"]}
    assert "reads no table" in made.left_out["test.shop.c"]


@pytest.mark.parametrize(
    ("nodes", "more", "damage", "cause"),
    [
        ([], {}, ("target/manifest.json", None), "Run `dbt compile`"),
        ([], {}, ("target/manifest.json", '{"metadata": '), "is damaged"),
        ([], {}, ("target/manifest.json", "[]"), "isn't dbt's manifest"),
        ([], {}, ("orders.csv", None), "The file of seed orders is missing"),
        ([], {"version": V12.replace("12", "20")}, None, "of version 20"),
        ([], {}, ("target/run_results.json", '{"args": {"empty": true}}'), "ran with --empty"),
        ([], {}, ("target/run_results.json", '{"args": {"sample": "3 days"}}'), "ran with --sample"),
        ([model("one", None)], {}, None, "isn't compiled"),
        (
            [model("one", None), model("two", "select 1")],
            {},
            None,
            "only in part: it has no SQL for model one.",
        ),
        ([model("one", 7)], {}, None, "damaged at nodes › model.shop.one › compiled_code"),
        ([model("one", "from two"), model("two", "from one")], {}, None, "read each other"),
    ],
)
def test_a_project_that_cannot_be_read_is_refused_and_nothing_is_written(
    project, tmp_path, nodes, more, damage, cause
):
    folder = project(*nodes, **more)
    if damage:
        path, text = damage
        (folder / path).write_text(text) if text else (folder / path).unlink()

    with pytest.raises(SystemExit, match=cause):
        main(["import-dbt", str(folder), "--out", str(tmp_path / "out")])

    assert not (tmp_path / "out").exists()


def test_an_import_replaces_an_earlier_one_and_nothing_that_a_person_wrote(project, tmp_path):
    out = tmp_path / "out"

    def views_after(*names):
        main(["import-dbt", str(project(*(model(each, "select 1") for each in names))), "--out", str(out)])
        return [each.name for each in read_folder(out).all(View)]

    assert views_after("a/b", "old") == ["a/b", "old"]
    assert views_after("new") == ["new"]
    (out / "views/new.sql").write_text("select 2")
    with pytest.raises(SystemExit, match=r"new\.sql isn't as an import left it"):
        views_after("new", "newer")
    assert [(each.name, each.sql) for each in read_folder(out).all(View)] == [("new", "select 2")]
