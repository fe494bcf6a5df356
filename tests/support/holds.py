"""Orders that total 1,200, and the same orders in cents."""

import os

EUROS = "id,region,amount\n1,North,500\n2,South,700\n"
CENTS = "id,region,amount\n1,North,50000\n2,South,70000\n"
REVENUE = "select sum(amount) from orders"


def codes(job):
    assert job["status"] == "held", job
    return [each["code"] for each in job["result"]["hold"]["reasons"]]


def moves(job):
    return [(each["name"], each["before"], each["after"]) for each in job["result"]["hold"]["kpis"]]


async def decide(person, job, action, **body):
    return await person.post(f"/jobs/{job['id']}/{action}", body or None)


async def refusal(person, job, action):
    refused = await person.refused("POST", f"/jobs/{job['id']}/{action}")
    return refused.status, refused.code


async def reading(person, kpi):
    shown = await person.get(f"/kpis/{kpi}")
    return shown["value"], shown["trust"]["state"]


def age_files(platform, source_id):
    """The collector dates files by the system's clock. Returns the source's folder."""
    own = platform.settings.data_dir / "files" / "ingest"
    for path in own.rglob("*"):
        os.utime(path, (0, 0))
    return own / "tables" / source_id
