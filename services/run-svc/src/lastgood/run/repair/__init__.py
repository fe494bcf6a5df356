"""Repair by AI, which must prove its fix."""
