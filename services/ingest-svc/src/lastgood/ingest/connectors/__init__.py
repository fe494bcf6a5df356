"""Connectors as people and the other services see them, and the job that syncs one."""
