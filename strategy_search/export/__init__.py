"""A run's recipe, written as a folder that works without the database."""

from strategy_search.export.folder import check_destination, export_run

__all__ = ["check_destination", "export_run"]
