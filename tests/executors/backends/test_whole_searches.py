import pytest

from tests.support.provider import ALL_WIRES, Provider
from tests.support.runs import config_for, search
from tests.support.scenario import TINY, WINNER, respond


@pytest.mark.parametrize("wire", [wire for wire in ALL_WIRES if wire != "openai"])
def test_a_search_finds_the_winner_and_records_what_the_provider_billed(store, tmp_path, monkeypatch, wire):
    """The tests of the search itself use `openai`. Claude works with Gemini's generator."""
    with Provider(respond, prefix_cache=True) as provider:
        run = search(store, config_for(provider, tmp_path, monkeypatch, wire, TINY))
    assert (run.status, run.winner.name) == ("finished", WINNER)
    assert run.spent_usd == provider.spent > 0
    assert all(call.delivered for call in provider.calls)
    assert any(call.wants_picture for call in provider.calls)
