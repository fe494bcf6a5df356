"""A check as it is stored, and the result of running it."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from lastgood.api.checks import Check, CheckState
from lastgood.assets.schemas import Reliance
from lastgood.chassis.schemas import Shape

MOST_HASHES = 100


class Result(Shape):
    tried_at: datetime
    rows: int = 0
    """Those that fail."""
    digest: str | None = None
    hashes: list[int] = []
    """Of each failing row, unless there are more than `MOST_HASHES`."""
    error: str | None = None
    """Why it could not be run, as a clause to follow "because". It quotes no cell and names no other table."""
    example: str | None = None
    """A sentence with values."""
    is_released: bool = False
    read: dict[str, int] = {}
    """The version of each other table, by id."""
    is_outdated: bool = False
    """One of those has changed since."""

    @property
    def state(self) -> CheckState:
        return CheckState.ERROR if self.error else CheckState.FAILED if self.rows else CheckState.PASSED

    def was_released_in(self, earlier: "Result | None") -> bool:
        """Whether every row that fails is one that a person has let through."""
        if not (earlier and earlier.is_released and self.state is earlier.state is CheckState.FAILED):
            return False
        is_same = (self.rows, self.digest) == (earlier.rows, earlier.digest)
        return is_same or (bool(self.hashes) and Counter(self.hashes) <= Counter(earlier.hashes))


class SavedCheck(Shape):
    id: str
    definition: Check
    author_id: str
    """It reads other tables with this person's rights."""
    own_name: str
    """What it calls its own table. Names are fixed when it is saved, so a rename changes nothing."""
    others: dict[str, str] = {}
    """The ids of the other tables that it reads, by name."""
    reliances: list[Reliance] = []
    """Its author's access to them. With less, it could pass for rows that it no longer sees."""
    result: Result | None = None
    """On the current version."""

    @property
    def digest(self) -> str:
        return digest_of(self.definition)

    def with_result(self, result: Result | None) -> "SavedCheck":
        return self.model_copy(update={"result": result})

    def tried_again(self, result: Result) -> "SavedCheck":
        """On the same version, so what was released stays so."""
        return self.with_result(
            result.model_copy(update={"is_released": result.was_released_in(self.result)})
        )

    def handed_to(self, user_id: str) -> "SavedCheck":
        """It needs as much access of them as its author had."""
        reliances = [each.model_copy(update={"user_id": user_id}) for each in self.reliances]
        return self.outdated().model_copy(update={"author_id": user_id, "reliances": reliances})

    def outdated(self) -> "SavedCheck":
        return self.with_result(self.result and self.result.model_copy(update={"is_outdated": True}))

    def is_due(self, versions: Mapping[str, int]) -> bool:
        """Whether its result may no longer be true, given the other tables' versions as far as they are known."""
        if self.result is None or self.result.is_outdated:
            return True
        return any(
            versions[id_] != self.result.read.get(id_) for id_ in self.others.values() if id_ in versions
        )

    @property
    def state(self) -> CheckState:
        return self.result.state if self.result and not self.result.is_outdated else CheckState.UNTRIED


def digest_of(check: Check) -> str:
    """The same for the same rule, whatever its name, its severity and its table."""
    rule = check.model_dump_json(exclude={"name", "severity"}, exclude_defaults=True)
    return hashlib.sha256(rule.encode()).hexdigest()[:20]
