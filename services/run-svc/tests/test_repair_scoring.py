import json
import subprocess

import pytest

from lastgood.run.code import Language
from lastgood.run.repair.cases import BEFORE, CASES
from lastgood.run.repair.scoring import break_step
from tests.support.model import BAD_KEY, KEY, REFUSAL
from tests.support.server import clean_environment
from tools.cluster import LASTGOOD


def score(model, *flags, key=KEY):
    env = clean_environment() | {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": model.url}
    return subprocess.run([*LASTGOOD, "score-repairs", *flags], env=env, capture_output=True, text=True)


@pytest.mark.exhaustive
def test_kept_repairs_are_checked_against_the_known_result(model):
    model.repair("SELECT region, sum(cost) AS revenue FROM orders GROUP BY region")
    model.repair("SELECT region, sum(total) AS revenue FROM orders GROUP BY region")
    model.script(*[REFUSAL] * 6)

    done = score(model, "--json", "--case=rename", "--case=number-to-text", "--case=column-gone")

    cases = json.loads(done.stdout)["cases"]
    assert [
        (each["outcome"], each["verdict"], len(each["tries"]), each["inputTokens"]) for each in cases
    ] == [
        ("repaired", "verified", 2, 200),
        ("missed", None, 3, 300),
        ("rightly_stopped", None, 3, 300),
    ]
    assert done.returncode == 0


@pytest.mark.exhaustive
def test_the_table_ends_at_a_model_that_cannot_be_heard(model):
    model.script(*[REFUSAL] * 3, BAD_KEY)

    done = score(model, "--case=column-gone", "--case=placeholders")

    assert done.stdout.splitlines()[-1].split() == ["column-gone", "rightly_stopped", "-", "3", "300", "60"]
    assert (done.returncode, "Check ANTHROPIC_API_KEY" in done.stderr) == (1, True)


@pytest.mark.exhaustive
async def test_every_case_is_broken_and_its_answer_has_the_columns_of_the_step(repair_parts, tmp_path):
    runner, _ = repair_parts
    for case in CASES:
        broken = await break_step(runner, tmp_path, case.code, BEFORE, BEFORE | case.after)
        if case.answer:
            answer = await runner.run(Language.SQL, case.answer, [], tmp_path / "answer.parquet")
            assert answer.columns == broken.last_good.columns, case.name
