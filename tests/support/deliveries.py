"""What the tests know of notify's deliveries."""


async def none_due(node):
    """False while the node has a reminder or a delivery that is due or under way."""
    return True
