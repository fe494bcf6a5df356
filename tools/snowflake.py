"""The Snowflake emulator on loopback, for the destinations' tests."""

import os
from pathlib import Path

from tools import provision
from tools.processes import Process, free_port, is_listening


class Snowflake:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        # Isolated, or this file would be found in place of Snowflake's own package.
        launcher = Path(__file__).with_name("snowflake_emulator.py")
        command = [provision.snowflake_emulator(), "-I", launcher, str(self.port)]
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
        self.process = Process("The Snowflake emulator", command, folder / "log", env=env)

    def url(self, database: str, schema: str) -> str:
        endpoint = f"http://127.0.0.1:{self.port}"
        return (
            f"snowflake://lastgood:dummy@emulator/{database}/{schema}?warehouse=loading&endpoint={endpoint}"
        )

    def start(self) -> None:
        self.process.start()
        self.process.wait_until(lambda: is_listening(self.port))
