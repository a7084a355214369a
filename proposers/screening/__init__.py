"""Tries the keyless proposer's ideas on train items, which costs no model call."""
