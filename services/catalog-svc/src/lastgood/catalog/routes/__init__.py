"""Catalog's HTTP API."""
