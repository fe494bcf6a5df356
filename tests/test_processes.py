"""How `make cluster` keeps PostgreSQL and Kafka up until the services have stopped."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

CLUSTER = """
import contextlib, subprocess, time
from tools.processes import sheltered_group

cleanup = contextlib.ExitStack()
database = subprocess.Popen(["sleep", "60"], process_group=sheltered_group(cleanup))
try:
    print("ready", flush=True)
    time.sleep(60)
finally:
    with contextlib.suppress(subprocess.TimeoutExpired):
        database.wait(0.2)
    print("up" if database.poll() is None else "down")
"""


@pytest.mark.parametrize(("ending", "last_words"), [(signal.SIGINT, "up\n"), (signal.SIGKILL, "")])
def test_the_database_outlasts_ctrl_c_but_not_whoever_started_it(ending, last_words):
    # A shell starts background jobs with SIGINT ignored.
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){CLUSTER}"
    cluster = subprocess.Popen(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    assert cluster.stdout.readline() == "ready\n"

    os.killpg(cluster.pid, ending)

    # The database holds the same pipe, so this returns only once it has ended too.
    assert cluster.communicate(timeout=20)[0] == last_words
