"""Correcting kept-aside rows, and landing them as a new version."""
