"""A BigQuery emulator on loopback, for the destination's tests."""

from pathlib import Path

from tools import provision
from tools.processes import Process, free_port, is_listening


class BigQuery:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"bigquery://lastgood-tests/unused?endpoint=http://127.0.0.1:{self.port}"
        launcher = Path(__file__).with_name("bigquery_emulator.py")
        command = [provision.bigquery_emulator(), "-I", launcher, str(self.port)]
        env = {"HOME": str(folder), "TMPDIR": str(folder)}
        self.process = Process("The BigQuery emulator", command, folder / "log", env=env, cwd=folder)

    def start(self) -> None:
        self.process.start()
        self.process.wait_until(lambda: is_listening(self.port))
