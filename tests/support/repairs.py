"""Broken steps for the real Repairer, with no service around it. Tables are given as SQL."""

import pytest

from lastgood.chassis.settings import Settings
from lastgood.run.ai import Model
from lastgood.run.repair.repairer import Repairer
from lastgood.run.repair.scoring import break_step
from lastgood.run.runner import Runner
from tests.support.model import KEY

ORDERS = """FROM (VALUES (1, 'North', 10.50, 4.00), (2, 'South', 20.00, 7.25), (3, 'North', 30.25, 9.00))
    AS t(id, region, amount, cost)""".replace(
    "FROM", "SELECT id, region, COLUMNS('amount|cost')::DECIMAL(18,2) FROM"
)
REVENUE = "SELECT region, sum(amount) AS revenue FROM orders GROUP BY region"


def changed(columns):
    return f"SELECT {columns} FROM ({ORDERS})"


def python(value):
    return (
        "import polars as pl\n\ndef run(inputs):\n"
        f"    return inputs['orders'].group_by('region').agg({value}.sum().alias('revenue'))\n"
    )


class Steps:
    def __init__(self, runner, repairer, model, folder):
        self.runner, self.repairer, self.model, self.folder = runner, repairer, model, folder
        self.used = []

    async def broken(self, code, new, old=ORDERS, **others):
        return await break_step(
            self.runner, self.folder, code, {"orders": old} | others, {"orders": new} | others
        )

    async def repair(self, broken, *codes):
        for code in codes:
            self.model.repair(code)
        return await self.repairer.repair(broken, self.folder / "repair", self._meter)

    async def judge(self, old_code, new, code, old=ORDERS):
        repair = await self.repair(await self.broken(old_code, new, old), code)
        [only] = repair.tries
        assert (repair.fix is None) == (only.verdict == "refused")
        return only.verdict, only.code

    async def _meter(self, usage):
        self.used.append(usage)


@pytest.fixture(scope="session")
async def repair_parts(model_server, tmp_path_factory):
    settings = Settings(
        data_dir=tmp_path_factory.mktemp("data"), anthropic_api_key=KEY, anthropic_base_url=model_server.url
    )
    runner, model = Runner(settings), Model(settings)
    repairer = Repairer(settings, model, runner)
    await runner.start()
    yield runner, repairer
    for each in (model, runner):
        await each.close()


@pytest.fixture
def broken_steps(repair_parts, model, tmp_path):
    return Steps(*repair_parts, model, tmp_path)
