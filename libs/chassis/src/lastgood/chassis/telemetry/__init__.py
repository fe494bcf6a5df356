"""Metrics, logs and traces. They leave the installation, so none holds a row, a secret or a user's text."""
