"""The rules for a step's table: which step writes it, and when it is out of date."""

import pytest

from lastgood.chassis.errors import Problem
from lastgood.run.projects import step_tables, step_trust
from lastgood.run.projects.definition import Definition, StepDefinition
from lastgood.run.projects.naming import table_names
from lastgood.run.projects.schemas import NewStep
from lastgood.run.targets.models import TargetDefinition
from lastgood.tables.versions import Manifest

INPUTS = {"orders": "src_1", "stock": "src_2"}


def step(name, code, *, tables=(), after=(), table=None):
    after = {each: each for each in after}
    return StepDefinition(name=name, kind="sql", code=code, tables=list(tables), after=after, table=table)


def project(writer="total", **codes):
    steps = [
        step("tidy", codes.get("tidy", "from orders"), tables=["orders"]),
        step("total", codes.get("total", "from tidy"), after=["tidy"]),
        step("below", codes.get("below", "from total"), after=["total"]),
        step("aside", codes.get("aside", "from stock"), tables=["stock"]),
    ]
    return Definition(steps=steps, targets={writer: "tgt_1"})


def written_by(name):
    details = {
        "runId": "job_1",
        "step": name,
        "definition": step_trust.digests(project().steps, INPUTS)[name],
    }
    return {"tgt_1": Manifest(columns=[], row_count=0, files=[], details=details)}


@pytest.mark.parametrize(
    ("now", "inputs", "stopped", "trouble"),
    [
        (project(), {}, [], None),
        (project(), {}, ["total", "below"], "run_failed"),
        (project(), {}, ["aside", "below"], None),
        (project(total="from tidy limit 1"), {}, [], "code_changed"),
        (project(tidy="from orders limit 1"), {}, [], "code_changed"),
        (project(below="from total limit 1", aside="from stock limit 1"), {}, [], None),
        (project(), {"orders": "src_3"}, [], "code_changed"),
        (project(), {"stock": "src_3"}, [], None),
        (project(writer="aside"), {}, [], "code_changed"),
    ],
)
def test_a_table_is_stale_only_for_its_own_step_and_those_above(now, inputs, stopped, trouble):
    assert step_tables.troubles(now, INPUTS | inputs, stopped, written_by("total")) == {"tgt_1": trouble}


@pytest.mark.parametrize(
    ("current", "unwritten"),
    [({}, {"total"}), (written_by("aside"), {"total"}), (written_by("total"), set())],
)
def test_a_table_is_new_to_a_step_until_that_step_has_written_it(current, unwritten):
    assert step_tables.unwritten(project(), current) == unwritten


def new(name, kind="sql", **more):
    return NewStep(name=name, kind=kind, code="select 1", **more)


BEFORE = [step("a", "select 1", table="totals")]


@pytest.mark.parametrize(
    ("steps", "tables"),
    [
        ([new("a"), new("b")], {"a": "totals"}),
        ([new("a", table=None)], {}),
        ([new("a", table="sums")], {"a": "sums"}),
        ([new("a", table=None), new("b", table="totals")], {"b": "totals"}),
        ([new("a", "commentary", table=None)], {}),
        ([new("b")], {}),
    ],
)
def test_a_step_keeps_its_table_unless_it_says_otherwise(steps, tables):
    assert table_names(steps, BEFORE) == tables


@pytest.mark.parametrize(
    ("steps", "says"),
    [
        ([new("a"), new("b", table="TOTALS")], "a and b both write the table TOTALS"),
        ([new("b", "commentary", table="words")], "commentary, which can't have a table"),
        ([new("a", "commentary")], "commentary, which can't have a table"),
    ],
)
def test_a_table_has_one_step_which_is_not_commentary(steps, says):
    with pytest.raises(Problem, match=says):
        table_names(steps, BEFORE)


def test_a_target_is_stored_as_the_first_release_stored_it():
    stored = {"pipelineId": "pipe_1", "table": "clean"}
    definition = TargetDefinition.model_validate(stored)
    assert (definition.writer_id, definition.model_dump(mode="json")) == ("pipe_1", stored)
