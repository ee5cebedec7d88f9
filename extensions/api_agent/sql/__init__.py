"""Responses become DuckDB tables, which SQL can read."""
