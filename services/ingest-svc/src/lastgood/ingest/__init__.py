"""Uploads, loads, kept-aside rows and the Data Audit."""
