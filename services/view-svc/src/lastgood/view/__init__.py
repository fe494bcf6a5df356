"""Queries, previews and downloads."""
