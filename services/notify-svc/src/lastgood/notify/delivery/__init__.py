"""Emails and webhooks: each is a row, retried until it is accepted or visibly given up."""
