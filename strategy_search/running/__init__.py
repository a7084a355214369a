"""Carries out runs: `drafts` prepares one without calling anything, and `driver` takes it to its end."""
