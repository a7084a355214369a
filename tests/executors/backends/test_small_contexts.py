"""Servers that, like Ollama, drop the start of a prompt that does not fit."""

import pytest

from strategy_search.executors import prices
from strategy_search.executors.calls import Fault
from strategy_search.kernel.errors import RunStopped
from tests.support import provider_openai
from tests.support.provider import Provider
from tests.support.provider_client import assistant, picture, replies_to, request_to, send, send_all, user

PHOTO, SYSTEM = picture(size=(1536, 1152)), "Use the tools well. " * 300
TWO_TURNS = (user(PHOTO, "Which?"), assistant("Zoom."), user(PHOTO))


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.mark.parametrize(
    ("system", "messages"),
    [
        (SYSTEM, TWO_TURNS),
        ("", [user(picture(size=(2400, 2000)), "Which?")]),
        (SYSTEM, [user(picture(size=(400, 400)), "Long. " * 1650)]),
    ],
    ids=["an earlier turn's picture", "the only picture", "a small picture"],
)
def test_dropped_input_stops_the_run_with_the_cure_and_a_true_bill(provider, system, messages):
    provider.context = 4096
    request = request_to(provider.section("openai-compatible"), *messages, system=system)
    with pytest.raises(Fault, match="OLLAMA_CONTEXT_LENGTH") as caught:
        send(request)
    assert caught.value.kind == "fatal"
    assert prices.cost(request, caught.value.billed, 0) == provider.spent <= prices.bound(request)


def test_a_model_that_spends_few_tokens_on_pictures_is_checked_once_and_passes(provider, monkeypatch):
    monkeypatch.setattr(provider_openai, "tokens_seen", lambda call, image: 64)
    provider.context = 4096
    request = request_to(provider.section("openai-compatible"), *TWO_TURNS, system=SYSTEM)
    replies = send_all([request] * 5)
    assert len(provider.calls) == 6
    assert sum(prices.cost(request, reply.usage, 0) for reply in replies) == provider.spent


def test_longer_prompts_to_that_model_are_not_checked_again_unless_they_are_cut(store, provider, monkeypatch):
    monkeypatch.setattr(provider_openai, "tokens_seen", lambda call, image: 64)
    provider.context, section = 8192, provider.section("openai-compatible")
    growing = (
        request_to(section, user("Long. " * words), assistant("Zoom."), *TWO_TURNS, system=SYSTEM)
        for words in (100, 1000, 3000, 6000)
    )
    with pytest.raises(RunStopped, match="OLLAMA_CONTEXT_LENGTH"):
        replies_to(store, *growing)
    assert [call.body["max_tokens"] == 1 for call in provider.calls] == [False, True, False, False, False, True]


@pytest.mark.parametrize("tokens", [0, 2500, 9000, 10_000, 24_000])
def test_an_ordinary_count_needs_no_check(provider, tokens):
    *earlier, last = TWO_TURNS
    send(request_to(provider.section("openai-compatible"), *earlier, user(*last.parts, "So. " * tokens), system=SYSTEM))
    assert len(provider.calls) == 1
