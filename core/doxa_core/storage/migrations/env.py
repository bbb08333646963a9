"""Alembic's entry point. It runs in the transaction passed to `upgrade_schema`."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    version_table="doxa_schema",
    render_as_batch=True,
)
context.run_migrations()
