"""Traces -> candidates."""

from pkgutil import resolve_name

from strategy_search.proposers.brief import Proposer

# By name, so that a search imports only the one that it uses.
_PROPOSERS = {"reflect": "reflect:propose", "optuna": "tpe:propose"}


def proposer_named(kind: str) -> Proposer:
    proposer: Proposer = resolve_name(f"{__name__}.{_PROPOSERS[kind]}")
    return proposer
