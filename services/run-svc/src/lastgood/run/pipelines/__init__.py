"""Pipelines: graphs of nodes that check rows, quarantine those that fail, and write tables."""
