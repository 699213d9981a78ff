"""The session file: one DuckDB database that holds a whole experiment."""
