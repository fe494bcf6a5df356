"""The front door: pages and the public API."""
