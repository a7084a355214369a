"""Regret against episodes for each way of choosing a winner, in simulated worlds."""
