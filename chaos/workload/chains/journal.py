"""A source that files are appended to, whose days are closed and signed off. Its many small files get compacted."""

from dataclasses import asdict, dataclass
from datetime import date, timedelta
from functools import partial
from typing import Any

from chaos.client import Client
from chaos.workload.chains.keeper import Fate, Keeper
from chaos.workload.chains.links import Change, Desk, Kpi, Upload
from chaos.workload.readers import Read

FIRST_DAY = date(2010, 1, 1)
APPENDS = 9
"""In each deck. Compaction starts at eight files."""
STANDING_SIGN_OFFS = 3
"""Each is compared with every later load, so all but the first and the latest are withdrawn."""


@dataclass(frozen=True)
class File:
    number: int
    day: int
    rows: int
    total: int


class Journal(Upload):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self.total = 0
        self._contents: dict[File, str] = {}

    async def create(self, above: str) -> int:
        first = self.new_file(day=0)
        await self._create(self._contents[first])
        await self._owner.write("PUT", f"/sources/{self.id}/loading", {"mode": "append"})
        self._desk.recorder.add("journal", table=self.id, file=asdict(first))
        self.total = first.total
        return self.total

    def new_file(self, day: int) -> File:
        number, chance = len(self._contents), self._desk.chance
        amounts = [chance.randrange(1, 1000) for _ in range(chance.randrange(20, 60))]
        file = File(number, day, len(amounts), sum(amounts))
        lines = [
            f"{number},{line},{FIRST_DAY + timedelta(day)},{each}\n" for line, each in enumerate(amounts)
        ]
        self._contents[file] = "file,line,day,amount\n" + "".join(lines)
        return file

    def adding(self, file: File) -> Change:
        return Change(
            self.total + file.total, partial(self._send, self._contents[file]), {"adds": asdict(file)}
        )

    def sending_again(self, file: File) -> Change:
        return Change(self.total, partial(self._send, self._contents[file]))

    def taking_out(self, file: File, file_id: str) -> Change:
        send = partial(self._owner.start, "DELETE", f"/sources/{self.id}/files/{file_id}")
        return Change(self.total - file.total, send, {"takes_out": file.number})

    def reads(self) -> list[Read]:
        return [partial(self._query, each) for each in (self._owner, self._desk.guest)]

    async def _query(self, person: Client) -> None:
        sent = self._desk.recorder.now()
        answer = await person.query(f"select file, count(*), sum(amount) from {self.name} group by 1")
        self.saw(sent, sum(total for *_, total in answer["rows"]), answer, files=answer["rows"])


class Bookkeeper(Keeper):
    """What is held is a late file, and the taking out of a closed one."""

    _HAS_LIMIT = False

    def __init__(self, desk: Desk, journal: Journal, kpi: Kpi) -> None:
        super().__init__(desk, {journal: (), kpi: ()})
        self._journal = journal
        self._today = self._closed = 0
        self._added: dict[File, str] = {}
        self._signed: list[str] = []
        self._deck += [self._append] * APPENDS + [self._send_again, self._close, self._sign, self._take_out]
        self._deck += [partial(self._append_late, fate) for fate in (Fate.RELEASE, Fate.DISCARD)]

    async def set_up(self) -> None:
        await super().set_up()
        await self._append()
        await self._close()
        await self._sign()

    def reads(self) -> list[Read]:
        return [*super().reads(), self._read_first_sign_off]

    async def wind_down(self) -> None:
        await super().wind_down()
        await self._read_sign_offs()
        listed = await self._desk.owner.items("/sign-offs")
        self._desk.recorder.add("sign_offs", ids=[each["id"] for each in listed])

    async def _append(self) -> None:
        self._today += 1
        await self._add(self._journal.new_file(self._today), Fate.PASS)

    async def _append_late(self, fate: Fate) -> None:
        await self._add(self._journal.new_file(self._desk.chance.randint(0, self._closed)), fate)

    async def _add(self, file: File, fate: Fate) -> None:
        if job := await self._make(self._journal, self._journal.adding(file), fate):
            self._added[file] = job["result"]["added"]["fileId"]
            self._journal.total += file.total

    async def _send_again(self) -> None:
        await self._append()
        await self._make(self._journal, self._journal.sending_again([*self._added][-1]), Fate.PASS)

    async def _take_out(self) -> None:
        if closed := [each for each in self._added if each.day <= self._closed]:
            file = self._desk.chance.choice(closed)
            if await self._make(self._journal, self._journal.taking_out(file, self._added[file]), Fate.RACE):
                del self._added[file]
                self._journal.total -= file.total

    async def _close(self) -> None:
        if self._closed < self._today:
            self._closed = self._today
            closing = {"dateColumn": "day", "through": str(FIRST_DAY + timedelta(self._closed))}
            await self._desk.owner.write("POST", f"/sources/{self._journal.id}/closings", closing)
            self._desk.recorder.add("closing", table=self._journal.id, through=self._closed)

    async def _sign(self) -> None:
        await self._read_sign_offs()
        if len(self._signed) == STANDING_SIGN_OFFS:
            withdrawal = f"/sign-offs/{self._signed.pop(1)}/withdraw"
            await self._desk.admin.write("POST", withdrawal, {"note": "A later one stands."})
        kpi = await self._kpi.read()
        made = await self._desk.owner.write(
            "POST", "/sign-offs", {"assetId": self._kpi.id, "name": "As reported"}
        )
        self._signed.append(made["id"])
        signed = {"value": kpi["value"], "total": self._journal.total}
        self._desk.recorder.add("sign_off", id=made["id"], kpi=self._kpi.id, signed=signed)

    async def _read_first_sign_off(self) -> None:
        """Others may read only this one, since it is never withdrawn."""
        await self._read_sign_off(self._signed[0])

    async def _read_sign_offs(self) -> None:
        for id in self._signed:
            await self._read_sign_off(id)

    async def _read_sign_off(self, id: str) -> None:
        owner = self._desk.owner
        items: list[Any] = (await owner.get(f"/sign-offs/{id}"))["items"]
        [[total]] = (await owner.query(f"select sum(amount) from {self._journal.name}", signOffId=id))["rows"]
        saw = {"value": items[0]["value"] if items else None, "total": total}
        self._desk.recorder.add("signed", id=id, saw=saw)
