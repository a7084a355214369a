"""Other tools' ways of listing items. Each module rewrites its tool's rows as rows with our fields."""
