"""What users read about runs, worked out from the database alone."""
