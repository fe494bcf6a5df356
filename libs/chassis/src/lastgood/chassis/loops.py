"""Background work that must outlive any outage."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from lastgood.chassis.signals import Signals, wait

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 5.0


@dataclass
class Loop:
    """Runs `step` whenever the signal called `name` is sent, and at least every `idle_seconds`.

    A step returns True when it knows of more work, and is then run again at once.
    """

    name: str
    step: Callable[[], Awaitable[bool | None]]
    idle_seconds: float = 1.0

    async def run(self, signals: Signals, on_failure: Callable[[], None] = lambda: None) -> None:
        failures = 0
        while True:
            signal = signals.next(self.name)
            try:
                more = await self.step()
            except Exception as error:
                log.warning(
                    "The %s loop failed and will try again: %r", self.name, error, exc_info=not failures
                )
                failures += 1
                on_failure()
                await asyncio.sleep(min(LONGEST_PAUSE_SECONDS, 0.1 * 2 ** min(failures, 10)))
            else:
                failures = 0
                if not more:
                    await wait(signal, self.idle_seconds)
