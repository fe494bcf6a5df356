"""The rules for which addresses a webhook or a connector may reach."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")

# Where clouds keep their metadata services outside the link-local ranges.
_METADATA = (IPv6Network("fd00:ec2::/32"), IPv6Network("fd20:ce::254/128"), IPv4Network("100.100.100.200/32"))


def may_reach(address: Address, allowed: Sequence[Network]) -> bool:
    """Public addresses, and the private ranges that are `allowed`."""
    address = _carried(address)
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address) and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast


def may_connect(address: Address, allowed: Sequence[Network] | None) -> bool:
    """Databases live on private networks, so with no list only what serves a machine's own credentials is barred."""
    if allowed is not None:
        return may_reach(address, allowed)
    address = _carried(address)
    return not (address.is_link_local or any(address in network for network in _METADATA))


def _carried(address: Address) -> Address:
    """Some IPv6 addresses are an IPv4 address in an envelope, and reach whatever that does."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address
