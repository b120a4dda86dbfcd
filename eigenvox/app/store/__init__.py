"""The SQL layer, on SQLite or PostgreSQL: connections, tables and repositories."""
