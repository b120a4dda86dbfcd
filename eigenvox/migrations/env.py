"""Runs the revisions inside the transaction of the connection that `upgrade_schema` passes."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
