"""Pipelines: nodes, quarantine, targets, the Error Inspector's answers, and who sees them."""

import pytest

from tests.support.notices import text_of
from tests.support.pipelines import (
    GOOD,
    ORDERS,
    Pipeline,
    counts,
    ir,
    source,
    target,
    transform,
    usual,
    validate,
)
from tests.support.visitor import signed_in


@pytest.fixture
async def orders(org):
    return await org.source("orders", ORDERS)


@pytest.mark.both_modes
async def test_failing_rows_are_stored_with_their_rule_and_the_rest_go_on(platform, org, orders):
    pipeline = await Pipeline.of(
        org, *usual(small="abs(amount) < 100", positive="amount > 0", known="nullif(id, 5) > 0")
    )

    run = await pipeline.run()
    kpi = await org.kpi("total", "select sum(amount) from clean")

    assert run["status"] == "completed_with_errors"
    assert counts(run) == {"src": (5, 5, 0), "tidy": (5, 5, 0), "v": (5, 2, 3), "out": (2, 2, 0)}
    assert all(node["seconds"] >= 0 for node in run["result"]["nodes"])
    assert await org.rows("from clean") == GOOD[:2]
    letters = await pipeline.dlq(run, limit=2)
    assert letters.keys() == {"runId", "nodeId", "quarantineTable", "count", "total", "rows"}
    assert (letters["quarantineTable"], letters["count"], letters["total"]) == ("dlq.orders", 2, 3)
    rows = letters["rows"] + (await pipeline.dlq(run, offset=2))["rows"]
    assert [(each["ruleId"], each["row"]) for each in rows] == [
        ("positive", {"id": 2, "amount": -20}),
        ("small", {"id": 4, "amount": -400}),
        ("known", {"id": 5, "amount": 50}),
    ]
    download = await org.send("GET", f"/pipeline-runs/{run['id']}/dlq.csv")
    assert download.text.splitlines()[:2] == ['"failed_rule","id","amount"', '"positive",2,-20']
    shown = await org.get(f"/kpis/{kpi}")
    assert (shown["value"], shown["trust"]["state"]) == (40, "short")
    assert [(each["code"], each["assetName"], each["rows"]) for each in shown["trust"]["causes"]] == [
        ("rows_quarantined", "clean", 3)
    ]

    await pipeline.put(*usual("abs(amount)"))
    assert (await pipeline.run())["status"] == "completed"
    await platform.settle()
    shown = await org.get(f"/kpis/{kpi}")
    assert (shown["value"], shown["trust"]["state"]) == (510, "current")


async def test_a_join_and_a_branch_account_for_every_row(org, orders):
    await org.source("regions", "region,head\nNorth,a\nSouth,b\n")
    routes = [{"id": "big", "when": "amount >= 30"}, {"id": "sale", "when": "amount > 0"}]
    pipeline = await Pipeline.of(
        org,
        source(),
        source("lookup", "regions"),
        {"id": "j", "kind": "join", "left": "src", "right": "lookup", "on": ["region"], "how": "left"},
        {"id": "b", "kind": "branch", "input": "j", "routes": routes},
        transform("t", "b.big", "select id, head from big order by id"),
        target("t", "big"),
        target("b.otherwise", "refunds", id="rest"),
    )

    run = await pipeline.run()

    assert (run["status"], counts(run)["j"], counts(run)["b"]) == ("completed", (7, 5, 0), (5, 5, 0))
    assert run["result"]["nodes"][3]["byRoute"] == {"big": 2, "sale": 1, "otherwise": 2}
    assert await org.rows("from big") == [[3, "a"], [5, None]]
    assert await pipeline.rows("refunds") == [[2, -20], [4, -400]]
    assert (
        'LEFT JOIN "lookup" USING ("region")'
        in (await org.get(f"{pipeline.path}/sql"))["statements"][2]["sql"]
    )


async def test_a_failed_run_changes_no_target_and_says_where_it_failed(org, orders):
    def with_a_copy(*nodes):
        return [nodes[0], target("src", "copy", id="first"), *nodes[1:]]

    pipeline = await Pipeline.of(org, *with_a_copy(*usual(limit=40)))
    await pipeline.run()
    await org.replace(orders, ORDERS + "6,East,-1\n")
    failing = [
        (usual(limit=40), "too_many_failed", "v", 3),
        (usual(quarantine=None), "rules_failed", "v", 0),
        (usual(odd="amount"), "not_a_condition", "v", 0),
        (usual("region::integer"), "bad_value", "tidy", 0),
    ]
    for nodes, code, node, stored in failing:
        await pipeline.put(*with_a_copy(*nodes))

        run, errors = await pipeline.run(), await pipeline.errors()

        assert (run["status"], run["error"]["code"]) == ("failed", code)
        assert (errors["runId"], errors["nodeId"], errors["total"]) == (run["id"], node, stored)
        assert errors["message"] == run["error"]["message"] and "North" not in errors["message"]
        assert (await pipeline.rows(), len(await pipeline.rows("copy"))) == (GOOD, 5)
        assert "wrote nothing" in await pipeline.refusal_of_replay(run)
    assert "North" in errors["detail"]
    table = await org.get(f"/targets/{await pipeline.target_id()}")
    assert table["trust"]["causes"][0]["code"] == "pipeline_failed"


async def test_append_and_upsert_change_no_value_to_make_it_fit(org, orders):
    nodes = [source(), target("src", "log", "append", id="log"), target("src", mode="upsert")]
    pipeline = await Pipeline.of(org, *nodes)
    await pipeline.run()

    await org.replace(orders, "id,region,amount,note\n5,East,0.25,x\n6,West,6,y\n")
    assert (await pipeline.run())["status"] == "completed"

    assert await org.rows("select count(*), sum(amount), count(note) from log") == [[7, "-323.75", 2]]
    assert (await pipeline.rows())[3:] == [[4, "-400.00"], [5, "0.25"], [6, "6.00"]]
    for rows, code in (
        ("7,a,1,x\n7,a,2,x", "repeated_key"),
        (",a,1,x\n8,a,1,x", "empty_key"),
        ("7,a,007,x", "columns_changed"),
    ):
        await org.replace(orders, f"id,region,amount,note\n{rows}\n")
        assert (await pipeline.run())["error"]["code"] == code
    assert (len(await pipeline.rows()), len(await pipeline.rows("log"))) == (6, 7)


async def test_errors_has_the_latest_troubled_run_read_against_its_own_ir(org):
    await org.source("orders", "id,amount\n" + "".join(f"{row},-{row}\n" for row in range(1, 13)))
    pipeline = await Pipeline.of(org, *usual())
    nothing = await pipeline.errors()
    assert (nothing["runId"], nothing["rows"], nothing["residual"]) == (
        None,
        [],
        "No run of this pipeline has failed or quarantined a row.",
    )
    run = await pipeline.run()
    await pipeline.put(source(), validate("other", "src", "dlq.other", any="true"), target("other"))
    await pipeline.run()

    errors = await pipeline.errors()

    assert (errors["runId"], errors["nodeId"], errors["irVersion"], errors["isLatestRun"]) == (
        run["id"],
        "v",
        1,
        False,
    )
    assert (errors["message"], errors["total"]) == ("12 rows failed the rules of v (positive: 12).", 12)
    assert [(each["rule"], each["row"]["id"]) for each in errors["rows"]] == [
        ("amount > 0", row) for row in range(1, 11)
    ]
    assert errors["prompt"].startswith(f"Pipeline: Clean\nNode: v\nError: {errors['message']}")
    assert errors["prompt"].count("- positive (amount > 0): ") == 5 and "change to the IR" in errors["prompt"]
    assert (await pipeline.dlq(run))["quarantineTable"] == "dlq.orders"
    assert [each["version"] for each in await org.items(f"{pipeline.path}/versions")] == [2, 1]


async def test_an_empty_answer_says_why_and_kept_aside_rows_show_under_the_source(platform, org):
    orders = await org.source("orders", "id,amount\n1,5\n2\n")
    pipeline = await Pipeline.of(org, *usual()[:3], validate("strict", "v", None), target("strict"))
    run = await pipeline.run()
    await org.replace(orders, "id,amount\n1,-5\n2,5\n")

    residuals = {node: (await pipeline.dlq(run, node))["residual"] for node in ("tidy", "v", "strict")}

    assert residuals["v"] == "No row has ever failed here."
    assert all(residuals[node].startswith("This node keeps no failed rows") for node in ("tidy", "strict"))
    [row] = (await pipeline.dlq(run, "src"))["rows"]
    assert (row["ruleId"], row["row"]["line"], row["row"]["raw"]) == ("wrong_column_count", 3, "2")
    await pipeline.run()
    assert (await pipeline.dlq(run))["residual"] == "No row failed here in this run."

    path, stranger = f"/pipeline-runs/{run['id']}/dlq", await platform.first_admin.organization()
    assert (await org.refused("GET", path, node="typo")).detail.endswith("It had src, tidy, v, strict, out.")
    for limit in (0, 1001, "ten"):
        assert "limit" in (await org.refused("GET", path, node="v", limit=limit)).detail
    assert await stranger.refused("GET", path, node="v") == await stranger.refused(
        "GET", "/pipeline-runs/nothing/dlq"
    )
    assert (await stranger.refused("GET", path)).status == 404
    await org.patch("/roles/admin", {"downloadTables": False})
    assert (await pipeline.dlq(run, "src"))["rows"] == []


async def test_without_whole_access_to_the_tables_a_person_sees_counts_only(org, orders):
    pipeline, mia = await Pipeline.of(org, *usual()), await org.person("Mia")
    run = await pipeline.run()
    await org.grant(pipeline.id, mia, "edit")
    assert (await mia.get(pipeline.path))["ir"] is None

    for row_filter in ("nothing granted", "region = 'South'"):
        if "=" in row_filter:
            await org.grant(orders, mia, row_filter=row_filter)
        letters, errors = await pipeline.dlq(run, person=mia), await pipeline.errors(mia)
        assert (letters["total"], letters["count"], errors["total"], errors["rows"]) == (2, 0, 2, [])
        assert "counts only" in letters["residual"] and '"amount"' not in errors["prompt"]
        assert (await mia.refused("GET", f"/pipeline-runs/{run['id']}/dlq.csv")).status == 403
        assert (
            await mia.refused("PUT", f"{pipeline.path}/ir", {"ir": ir(*usual("1"))})
        ).code == "inputs_not_whole"

    await org.grant(orders, mia)
    assert (await pipeline.dlq(run, person=mia))["count"] == 2


async def test_an_error_shows_a_reader_no_cell_and_no_name_of_a_table_closed_to_them(org, orders):
    pipeline, mia = await Pipeline.of(org, *usual("region::integer")), await org.person("Mia")
    await org.grant(pipeline.id, mia)

    async def told(secret):
        run = await pipeline.run()
        answers = (
            await pipeline.errors(mia),
            await mia.get(f"/jobs/{run['id']}"),
            await mia.get(pipeline.path),
        )
        return secret in (await pipeline.errors())["detail"], secret in str(answers)

    assert await told("North") == (True, False)
    await org.delete(f"/sources/{orders}")
    assert await told("orders") == (True, False)


async def test_a_pipeline_reads_with_its_owners_row_filter(org, orders):
    mia = await org.person("Mia")
    await org.grant(orders, mia, row_filter="id <= 3")
    pipeline = await Pipeline.of(mia, *usual())
    run = await pipeline.run()
    await pipeline.put(*usual("abs(amount)"))
    await pipeline.replay(run)
    assert await pipeline.rows() == [[1, 10], [2, 20], [3, 30]]

    await org.grant(orders, mia, row_filter="id = 1")

    assert (await mia.refused("POST", "/query", {"sql": "from clean"})).code == "rights_changed"
    assert "narrowed" in await pipeline.refusal_of_replay(run)


async def test_a_refused_ir_names_its_node_and_takes_no_name(org, orders):
    for nodes, status, node in (
        ([source(table="nowhere"), target("src")], 422, "src"),
        ([source(), target("nowhere")], 422, "out"),
        ([source(), target("src"), target("src", "orders", id="taken")], 409, "taken"),
    ):
        refusal = await org.refused("POST", "/pipelines", {"name": "Clean", "ir": ir(*nodes)})
        assert refusal.status == status and refusal.detail.startswith(f"Node {node}: ")

    pipeline = await Pipeline.of(org, *usual())
    await pipeline.run()
    view, feeder = await org.view("over", "from clean"), await org.view("feeder", "from orders")
    cycle = await org.refused("PUT", f"{pipeline.path}/ir", {"ir": ir(source(table="over"), target("src"))})
    assert cycle.detail.startswith("Node src: This would make a cycle")
    await pipeline.put(source(table="feeder"), target("src"))
    assert (await org.refused("PATCH", f"/views/{feeder}", {"sql": "from over"})).code == "cycle"
    assert (
        await org.refused("PUT", f"{pipeline.path}/ir", {"ir": ir(*usual()), "baseVersion": 1})
    ).code == "ir_changed"
    assert (await org.get(f"/views/{view}"))["rowCount"] == 3


async def test_targets_change_hands_with_their_pipeline_and_outlive_it(org):
    mia, leo = await org.person("Mia"), await org.person("Leo")
    await mia.source("orders", ORDERS)
    pipeline = await Pipeline.of(mia, *usual())
    await pipeline.run()
    path = f"/targets/{await pipeline.target_id()}"
    assert (await mia.refused("DELETE", path)).code == "target_in_use"

    await mia.patch(pipeline.path, {"ownerId": leo.id})
    await leo.delete(pipeline.path)

    assert (await mia.refused("GET", path)).status == 404
    table = await leo.get(path)
    assert (table["rowCount"], table["trust"]["causes"][0]["code"]) == (3, "no_longer_written")
    await leo.delete(path)


async def test_only_an_unattended_failure_files_a_notice(platform, org, orders, mailbox):
    pipeline = await Pipeline.of(org, *usual())
    await pipeline.run()
    await org.kpi("total", "select sum(amount) from clean")
    await pipeline.put(*usual("region::integer"))
    await (await signed_in(platform, org)).submit(f"{pipeline.path}/run")
    await platform.settle()
    assert ((await org.get(pipeline.path))["failing"], await org.items("/inbox")) == (True, [])

    schedule = await org.post("/schedules", {"assetId": pipeline.id, "everySeconds": 3600})
    for _ in range(3):
        await platform.advance(days=1)
    await org.delete(f"/schedules/{schedule['id']}")

    [card] = await org.items("/inbox")
    assert (card["kind"], [each["name"] for each in card["affected"]]) == (
        "pipeline_failed",
        ["clean", "total"],
    )
    assert mailbox.subjects(org) == ["Clean failed", "Still failing: Clean failed"]
    assert "North" not in card["body"] + text_of(mailbox.to(org)[0])
    await pipeline.put(*usual())
    await org.post(f"/inbox/{card['id']}/retry", wait=60)
    await platform.settle()
    assert await org.items("/inbox") == []


async def test_a_lost_column_is_traced_through_a_pipeline(platform, org, orders):
    pipeline = await Pipeline.of(org, source(), validate("v", "src"), target("v"), runOnChange=True)
    await pipeline.run()
    await org.view("regions", "select region from clean")
    await org.view("ids", "select id from clean")
    await platform.settle()

    await org.replace(orders, "id,amount\n1,5\n")
    await platform.settle()

    [card] = [each for each in await org.items("/inbox") if each["kind"] == "schema_change"]
    uses = {each["name"]: (each["usesChangedColumn"], each["evidence"]) for each in card["affected"]}
    assert (uses["regions"], uses["ids"], "Clean" in uses) == ((True, "traced"), (False, "traced"), True)
    await platform.advance(seconds=5)
    assert await org.rows("from ids") == [[1]]


async def test_a_check_finds_a_column_that_a_node_would_not_be_given(org):
    await org.source("orders", ORDERS)
    join = {"id": "j", "kind": "join", "left": "src", "right": "tidy", "on": ["region"], "how": "inner"}
    branch = {
        "id": "b",
        "kind": "branch",
        "input": "tidy",
        "routes": [{"id": "n", "when": "region = 'North'"}],
    }
    pivot = transform("tidy", "src", "pivot src on region using sum(amount)")
    cases = [
        (usual(), []),
        (usual("amuont"), [("/nodes/1/sql", "amuont")]),
        (
            usual(misspelt="di > 0", gone="region > ''"),
            [("/nodes/2/rules/0/check", "di"), ("/nodes/2/rules/1/check", "region")],
        ),
        ([*usual()[:2], join, target("j")], [("/nodes/2/on", "region")]),
        (
            [*usual()[:2], branch, target("b.n", mode="upsert") | {"key": ["nr"]}],
            [("/nodes/2/routes/0/when", "region"), ("/nodes/3/key/0", "nr")],
        ),
        ([source(), pivot, validate("v", "tidy", known="North > 0"), target("v")], []),
    ]
    for nodes, expected in cases:
        faults = (await org.post("/pipelines/check", {"ir": ir(*nodes)}))["faults"]

        assert [(each["path"], each["message"]) for each in faults] == [
            (path, f"It uses the column {name}, which its input doesn't have.") for path, name in expected
        ]
