"""The session's format: the current schema, and the migrations that lead to it."""

from importlib.resources import files

import duckdb

FORMAT = 3
SCHEMA = files("envlab.store").joinpath("schema.sql").read_text()
# By the format that each one leads to.
MIGRATIONS = {
    format: files("envlab.store").joinpath(f"migrations/{format}.sql").read_text()
    for format in range(2, FORMAT + 1)
}


def create(connection: duckdb.DuckDBPyConnection) -> None:
    """Give an empty database the current format."""
    connection.execute(SCHEMA)
    connection.execute("INSERT INTO meta VALUES ('format', ?)", [str(FORMAT)])


def migrate(connection: duckdb.DuckDBPyConnection, found: int) -> None:
    """Bring a database from an older format to the current one. The caller holds a transaction."""
    views = connection.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
    for (view,) in views:
        quoted = view.replace('"', '""')
        connection.execute(f'DROP VIEW "{quoted}"')
    for format in range(found + 1, FORMAT + 1):
        connection.execute(MIGRATIONS[format])
    for statement in connection.extract_statements(SCHEMA):
        if "CREATE VIEW" in statement.query:
            connection.execute(statement)
    connection.execute("UPDATE meta SET value = ? WHERE key = 'format'", [str(FORMAT)])
