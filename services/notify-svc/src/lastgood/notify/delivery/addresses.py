"""Keeps webhooks off private networks. A name is resolved once, and only a checked address is dialled."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from ipaddress import ip_address

import httpcore

from lastgood.chassis.networks import Network, may_reach

Resolve = Callable[[str], Awaitable[Sequence[str]]]

# An address that drops packets must leave time for the host's others.
_SECONDS_PER_ADDRESS = 4.0


class PrivateAddress(Exception):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"{host} is on a private network. An operator can allow that with LASTGOOD_WEBHOOK_ALLOW_NETWORKS."
        )


async def system_resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class Guard(httpcore.AsyncNetworkBackend):
    """Stands where the socket is opened, so no request can get round it. TLS still checks the host's name."""

    def __init__(
        self, allowed: Sequence[Network], resolve: Resolve, dialer: httpcore.AsyncNetworkBackend
    ) -> None:
        self._allowed = allowed
        self._resolve = resolve
        self._dialer = dialer

    async def reachable(self, host: str) -> list[str]:
        try:
            found = [ip_address(host)]
        except ValueError:
            found = [ip_address(each) for each in dict.fromkeys(await self._resolve(host))]
        if checked := [str(each) for each in found if may_reach(each, self._allowed)]:
            return checked
        raise PrivateAddress(host)

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        *others, last = await self.reachable(host)
        for address in others:
            try:
                return await self._dialer.connect_tcp(address, port, _SECONDS_PER_ADDRESS)
            except (httpcore.ConnectError, httpcore.ConnectTimeout):
                continue
        return await self._dialer.connect_tcp(last, port, timeout)
