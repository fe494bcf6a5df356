from contextlib import suppress

import psutil

from tests.support.waiting import eventually


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


async def kill_and_restart(server, service):
    """Its child processes must end with it."""
    children = psutil.Process(server.process(service).pid).children()
    server.kill(service)
    await eventually(lambda: all(map(_has_ended, children)))
    await server.start()
