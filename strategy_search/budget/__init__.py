"""What a run may spend: the plan made beforehand, and the ledger that holds it to its cap."""
