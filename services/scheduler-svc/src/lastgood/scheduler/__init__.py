"""Schedules, their ticks, and the rule of three failures."""
