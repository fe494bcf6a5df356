"""What a step costs beyond its own work: runs of steps that add 1 to three rows, through the API."""

import asyncio
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.installation import running
from benchmarks.measure import print_header, print_row
from tests.support.api import Api

RUNS = 7
CHAIN = 10
TARGET_MS = {"sql": 150, "python": 600}
CODE = {
    "sql": "SELECT n + 1 AS n FROM {input}",
    "python": "import polars as pl\ndef run(inputs):\n    return inputs['{input}'].select(pl.col('n') + 1)",
}


async def chain(api: Api, kind: str, length: int) -> str:
    """Each step reads the one before, so none can overlap another."""
    names = ["tiny", *(f"step_{number}" for number in range(1, length + 1))]
    steps = [
        {"name": name, "kind": kind, "code": CODE[kind].format(input=before)}
        | ({"inputs": [before]} if kind == "python" else {})
        for before, name in pairwise(names)
    ]
    return (await api.post("/projects", {"name": f"{kind}_{length}", "steps": steps}))["id"]


async def run_ms(api: Api, project_id: str, length: int) -> float:
    """From the request until the answer says that the run has ended."""
    started = time.perf_counter()
    job = await api.post(f"/projects/{project_id}/runs", wait=120)
    elapsed = time.perf_counter() - started
    last = await api.get(f"/projects/{project_id}/steps/step_{length}")
    if last["runId"] != job["id"] or sorted(last["rows"]) != [[n + length] for n in (1, 2, 3)]:
        raise RuntimeError(f"The run gave the wrong result: {job}")
    return elapsed * 1000


def spread_ms(figures: list[float]) -> str:
    return f"{median(figures):.0f} ({min(figures):.0f} to {max(figures):.0f})"


async def steps(api: Api, mode: str, kind: str) -> None:
    """Runs follow each other with no pause, so a Python step may wait for its process to start."""
    short, long = await chain(api, kind, 1), await chain(api, kind, CHAIN)
    first = await run_ms(api, short, 1)
    pairs = [(await run_ms(api, short, 1), await run_ms(api, long, CHAIN)) for _ in range(RUNS)]
    alone = [one for one, _ in pairs]
    further = [(many - one) / (CHAIN - 1) for one, many in pairs]
    name = f"{'SQL' if kind == 'sql' else 'Python'}, {mode}"
    print_row(name, spread_ms(alone), spread_ms(further), TARGET_MS[kind], f"{first:.0f}")


async def modes(folder: Path) -> None:
    print_header(
        "Step overhead",
        "A one-step run, ms (range)",
        "Each further step, ms (range)",
        "Target",
        "First run, ms",
    )
    for mode in ("embedded", "cluster"):
        async with running(mode, folder / mode) as server:
            await server.first_admin.source("tiny", "n\n1\n2\n3\n")
            for kind in CODE:
                await steps(server.first_admin, mode, kind)


def main() -> None:
    with TemporaryDirectory() as folder:
        asyncio.run(modes(Path(folder)))
