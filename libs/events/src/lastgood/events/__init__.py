"""Event contracts, the outbox, received events and the two transports."""
