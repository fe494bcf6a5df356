"""One step's process, seen from the service. It is started ahead of need, used once, and thrown away."""

import asyncio
import json
import logging
import os
import re
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from lastgood.chassis.errors import Problem
from lastgood.chassis.settings import MIB, Settings
from lastgood.run.sandbox import folders, outcomes
from lastgood.run.sandbox.layout import NOT_CONFINED, READY, Terms

log = logging.getLogger(__name__)

_START_SECONDS = 60
_WATCH_SECONDS = 0.1
_PIPE_BYTES = 64 * 1024
# Each of Polars' threads reserves memory that counts against the limit.
_MB_PER_THREAD = 256


class NotConfined(Problem):
    def __init__(self) -> None:
        super().__init__(
            "python_not_confined",
            "Python steps can't run here, because this system can't confine them: that takes Linux with "
            "Landlock and libseccomp. An operator who trusts every author can set LASTGOOD_ALLOW_UNCONFINED_PYTHON.",
        )


class Sandbox:
    def __init__(
        self, settings: Settings, folder: folders.Folder, process: asyncio.subprocess.Process, errors: int
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._process = process
        self._errors = errors
        self._said = b""
        self.layout = folder.layout

    @classmethod
    async def spawn(cls, settings: Settings, parent: Path) -> Self:
        folder = folders.Folder(parent)
        errors, their_end = os.pipe()
        os.set_blocking(errors, False)
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-B", "-X", "utf8", "-m", "lastgood.run.sandbox.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=their_end,
                env=_environment(settings),
                start_new_session=True,
            )
        except BaseException:
            os.close(errors)
            folder.remove()
            raise
        finally:
            os.close(their_end)
        sandbox = cls(settings, folder, process, errors)
        sandbox._send(asdict(_terms(settings, folder.layout.root)))
        return sandbox

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def ready(self) -> None:
        """The greeting can be believed, since it comes before the process has anyone's code."""
        assert self._process.stdout
        greeting = ""
        with suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                greeting = (await self._process.stdout.readline()).decode().strip()
        if greeting.startswith(NOT_CONFINED):
            log.warning("Python steps are refused, as they are %s", greeting)
            raise NotConfined
        if greeting != READY:
            log.error("A Python step's process didn't start: %s", self._last_words().decode(errors="replace"))
            message = "The process for the Python step didn't start. The server's log has the cause."
            raise Problem("python_not_started", message, status=503)

    async def run(self, code: str, inputs: dict[str, list[str]]) -> Path:
        """Returns a plain file that the step says is Parquet."""
        self._send({"code": code, "inputs": inputs})
        try:
            async with asyncio.timeout(self._settings.step_seconds):
                status = await self._watch()
        except TimeoutError:
            raise outcomes.out_of_time(self._settings) from None
        await asyncio.to_thread(self._check_limits)
        return outcomes.result_of(self.layout, status, self._last_words(), self._settings)

    async def close(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        # A second cancellation must not leave the folder behind.
        await asyncio.shield(self._clear_away())

    async def _clear_away(self) -> None:
        await self._process.wait()
        os.close(self._errors)
        await asyncio.to_thread(self._folder.remove)

    async def _watch(self) -> int:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WATCH_SECONDS):
                    return await self._process.wait()
            self._last_words()
            await asyncio.to_thread(self._check_limits)

    def _check_limits(self) -> None:
        """RLIMIT_FSIZE is for each file, and RLIMIT_DATA misses some of Polars' largest allocations."""
        settings, pid = self._settings, self._process.pid
        if folders.is_overfull(self.layout.work, pid, settings.max_file_bytes):
            raise outcomes.out_of_room(settings)
        if _resident_bytes(pid) > settings.python_memory_mb * MIB:
            raise outcomes.out_of_memory(settings)

    def _send(self, message: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(message).encode() + b"\n")

    def _last_words(self) -> bytes:
        """The pipe is read only now and then, so a step that floods it waits, and costs us nothing."""
        with suppress(BlockingIOError):
            self._said = (self._said + os.read(self._errors, _PIPE_BYTES))[-_PIPE_BYTES:]
        return self._said


def _terms(settings: Settings, root: Path) -> Terms:
    hidden = (settings.data_dir, Path(tempfile.gettempdir()), *settings.connector_roots)
    return Terms(
        root=str(root),
        memory_bytes=settings.python_memory_mb * MIB,
        disk_bytes=settings.max_file_bytes,
        hidden=[str(each.resolve()) for each in hidden],
        may_be_unconfined=settings.allow_unconfined_python,
    )


def _environment(settings: Settings) -> dict[str, str]:
    threads = str(min(os.cpu_count() or 1, settings.python_memory_mb // _MB_PER_THREAD))
    inherited = {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}
    return inherited | {"TZ": "UTC", "POLARS_MAX_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}


def _resident_bytes(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(
            rb"^RssAnon:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_bytes(), re.MULTILINE
        ):
            return int(found[1]) * 1024
    return 0
