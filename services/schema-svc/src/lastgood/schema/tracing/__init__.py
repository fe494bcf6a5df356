"""Follows changed columns through parsed SQL, by the rules that DuckDB binds names with."""
