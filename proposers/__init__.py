"""Traces -> candidates."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from strategy_search.proposers.brief import Proposer

ProposerKind = Literal["reflect", "optuna", "external"]
# By name, so that `--help` imports none, and a search only the one that it uses.
_PROPOSERS = {"reflect": "reflect:propose", "optuna": "tpe:propose"}


def proposer_named(kind: str) -> "Proposer":
    proposer: Proposer = resolve_name(f"{__name__}.{_PROPOSERS[kind]}")
    return proposer
