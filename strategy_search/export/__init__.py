"""A run's recipe, written as a folder that works without the database."""

from strategy_search.export.files import check_destination, write_files
from strategy_search.export.folder import Export, build_export, default_folder, export_evaluation, export_run

__all__ = [
    "Export",
    "build_export",
    "check_destination",
    "default_folder",
    "export_evaluation",
    "export_run",
    "write_files",
]
