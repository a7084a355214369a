"""Alembic's entry point. `Store` hands it an open connection."""

from alembic import context

from strategy_search.storage.tables import Table

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Table.metadata, render_as_batch=True
)
context.run_migrations()
