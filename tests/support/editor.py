"""A small pipeline with two rows that fail, for the tests of its pages and of MCP."""

import json

from tests.support import pipelines
from tests.support.pipelines import source, target, transform

REFUNDS = "id,region,amount\n1,North,10\n2,South,-20\n3,North,30\n4,South,0\n"
MENDING = "select id, region, abs(amount) as amount from src"


def ir(sql="select * from src", check="amount > 0", **validate):
    checks = pipelines.validate("v", "tidy", positive=check) | validate
    return pipelines.ir(source(), transform("tidy", "src", sql), checks, target("v", "clean_orders"))


def proposing(document):
    return json.dumps({"ir": json.dumps(document), "explanation": "Refunds arrive as negative amounts."})


async def has_run(person, document=None, name="Clean orders"):
    """Returns the ids of a new pipeline and of its first run."""
    made = await person.post("/pipelines", {"name": name, "ir": document or ir()})
    return made["id"], (await person.post(f"/pipelines/{made['id']}/run", wait=120))["id"]


def editor_of(pipeline_id):
    return f"/data/flow-pipelines/{pipeline_id}/edit"
