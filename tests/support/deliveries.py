"""What the tests know of notify's deliveries."""

from lastgood.chassis.errors import Unavailable
from lastgood.notify.delivery.queue import DeliveryQueue
from lastgood.notify.reminders import Reminders
from lastgood.notify.storage import deliveries


async def none_due(node):
    """False while the node has a reminder or a delivery that is due or under way.

    What waits for a service that is down doesn't count.
    """
    parts = node.app.state.parts
    # Reminders first: one that is settled between the two looks has become a delivery.
    async with node.context.db.read() as db:
        needs = {notice.asset.kind.service for notice in await parts[Reminders].due(db)}
        due = await db.all(deliveries.select().where(parts[DeliveryQueue].due()))
    needs |= {"catalog" if row.channel == "email" else None for row in due}
    return not any([service is None or await _is_up(node, service) for service in needs])


async def _is_up(node, service):
    try:
        await node.context.peers.call(service, "GET", "/internal/openapi.json")
    except Unavailable:
        return False
    return True
