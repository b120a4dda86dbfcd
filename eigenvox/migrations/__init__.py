"""Alembic revisions of the store. The service applies them itself, as it starts."""
