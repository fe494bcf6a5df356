"""Incidents, reminders, the Inbox, email and webhooks."""
