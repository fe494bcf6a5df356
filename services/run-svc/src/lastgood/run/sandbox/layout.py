"""What the service and a step's process agree on."""

from dataclasses import dataclass
from pathlib import Path

READY = "ready"
NOT_CONFINED = "not confined: "
LONGEST_MESSAGE = 2000


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def inputs(self) -> Path:
        """The step can only read here. These are hard links to stored files."""
        return self.root / "inputs"

    @property
    def work(self) -> Path:
        """The step can write here, so nothing in it is to be trusted."""
        return self.root / "work"

    @property
    def result(self) -> Path:
        return self.work / ".result.parquet"

    @property
    def answer(self) -> Path:
        return self.work / ".answer.json"


@dataclass(frozen=True)
class Terms:
    """The first line that the process is sent. The second holds the code and the names of its inputs."""

    root: str
    memory_bytes: int
    disk_bytes: int
    hidden: list[str]
    """Folders that stay out of reach even if they lie among Python's own."""
    may_be_unconfined: bool
