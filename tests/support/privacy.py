"""Reads a store by reflection, independently of the table definitions that erasure and export use."""

from sqlalchemy import MetaData, select


def read_tables(database):
    """Return the rows of every table in the database, by table name."""
    reflected = MetaData()
    with database.connect() as connection:
        reflected.reflect(connection)
        return {name: connection.execute(select(table)).all() for name, table in reflected.tables.items()}


def find_tables_containing(database, text):
    return {name for name, rows in read_tables(database).items() if text in repr([tuple(row) for row in rows])}
