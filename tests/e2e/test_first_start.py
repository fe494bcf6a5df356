"""`lastgood up` with nothing set, as a newcomer starts it."""

import asyncio
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.api import FIRST_EMAIL, Api
from tests.support.files import ORDERS
from tools.cluster import LASTGOOD
from tools.processes import free_port


@pytest.mark.only_in("embedded")
async def test_the_first_start_shows_a_sign_in_once_and_keeps_its_folder_to_itself(new_server):
    async with new_server(admin_password=None, admin_token=None, secret_key=None) as server:
        password, token = re.findall(r"(\S+) +\(shown only this once\)", server.log.read_text())
        admin = Api(server.http, token)
        await admin.source("orders", ORDERS)

        second = await asyncio.to_thread(
            subprocess.run,
            [*LASTGOOD, "up", f"--port={free_port()}"],
            env=server.env,
            capture_output=True,
            text=True,
        )
        assert (second.returncode, "already using" in second.stderr) == (1, True)

        await asyncio.to_thread(server.process("web").stop)
        await server.start()

        assert await admin.rows("select count(*) from orders") == [[9]]
        assert await admin.post("/tokens", {"email": FIRST_EMAIL, "password": password})
        log = server.log.read_text()
        assert (log.count(password), "Traceback" in log) == (1, False)
        stored = b"".join(
            path.read_bytes() for path in Path(server.settings["LASTGOOD_DATA_DIR"]).glob("catalog.*")
        )
        assert (b"$argon2id$" in stored, password.encode() in stored, token.encode() in stored) == (
            True,
            False,
            False,
        )
