"""Runs, traces and costs in SQLite, and pictures stored once by content hash."""
