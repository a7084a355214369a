"""A recipe that stays loaded, and what an export remembers of its question."""

import asyncio
import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from PIL import Image

import strategy_search as ss
from strategy_search.export import export_run
from strategy_search.reports.costs import costs
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.using.recipe import Recipe
from tests.support.provider import Provider
from tests.support.runs import config_for

pytestmark = pytest.mark.slow

LISTED = "Which?\nThe answer is one of: b, e, G"


def shade(number):
    return Image.new("RGB", (8, 8), (number, 0, 0))


def remembering(**provenance):
    return ss.Strategy(name="kept", toolkits=(), provenance=provenance)


@pytest.fixture
def provider():
    with Provider(lambda call: f"<answer>{call.images[0].getpixel((0, 0))[0]}</answer>") as provider:
        yield provider


@pytest.fixture
def config(provider, tmp_path, monkeypatch):
    return config_for(provider, tmp_path, monkeypatch, "openai-compatible", generator=None)


def test_messages_are_the_first_request_that_was_scored(searched, elsewhere):
    export_run(searched.store, searched.run.run, Path("worked"), "by --- example")
    before = len(searched.provider.calls)
    with pytest.warns(match="max_output_tokens"):
        other = {"image_edge": 1536, "writes_code": False, "max_output_tokens": 900}
        runtime = ss.Runtime(
            "worked", searched.provider.write_config(Path("c.toml"), "openai-compatible", reasoner=other), 0
        )
    with runtime:
        messages = runtime.messages(searched.item("by --- example", "search")[0])
    assert json.dumps(messages) in [json.dumps(body["messages"]) for body in searched.scored]
    assert len(searched.provider.calls) == before


def test_threads_and_event_loops_each_get_their_own_answer_and_bill(provider, config, store):
    provider.hold = lambda call: provider.peak_in_flight < 2
    strategy = ss.Strategy(name="cropped", toolkits=("edit",), opening="display(image_1.crop((0, 0, 4, 4)))")

    async def several(numbers):
        return await asyncio.gather(*(runtime.answer_async(shade(number), "Red?") for number in numbers))

    with ss.Runtime(strategy, config, 5) as runtime, ThreadPoolExecutor(6) as threads:
        loops = threads.map(lambda numbers: asyncio.run(several(numbers)), [(0, 1, 1), (2, 3)])
        blocking = threads.map(lambda number: runtime.answer(shade(number), "Red?"), range(4, 8))
        answers = [answer for some in (*loops, blocking) for answer in some]
    assert "".join(answer.answer for answer in answers) == "011234567"
    assert sum(call.body["max_tokens"] > 1 for call in provider.calls) == 8 and provider.peak_in_flight > 1
    assert sum(answer.spent_usd for answer in answers) == runtime.spent_usd == provider.spent
    listed = costs(store).by_run[runtime.run]
    assert (listed.kind, listed.task, listed.spent_usd) == ("apply", "cropped", provider.spent)


def test_a_stop_refuses_one_question_and_not_the_next(provider, config, store):
    with ss.Runtime("no-tools", config, 5, store=store, caps=[Cap(Decimal("0.06"), "day")]) as runtime:
        provider.fault = lambda call: "no_credit"
        with pytest.raises(ss.RunStopped):
            runtime.answer(shade(0), "Red?")
        provider.fault = None
        with pytest.raises(ss.RunStopped) as stop:
            for number in range(250):
                assert runtime.answer(shade(number), "Red?").answer == str(number)
        assert stop.value.reason == "daily_cap" and 0 < provider.spent <= Decimal("0.06")
        assert runtime.answer(shade(0), "Red?").spent_usd == 0


def test_closing_waits_for_what_is_under_way(provider, config, store):
    provider.latency = 0.3

    async def ask():
        async with ss.Runtime("no-tools", config, 5) as runtime:
            pending = asyncio.create_task(runtime.answer_async(shade(7), "Red?"))
            while not provider.calls:
                await asyncio.sleep(0.01)
        return runtime, await pending

    runtime, answer = asyncio.run(ask())
    assert (answer.answer, runs.get(store, runtime.run).status) == ("7", "finished")
    with pytest.raises(ss.BadInput, match="closed"):
        runtime.answer(shade(7), "Red?")


def test_one_that_is_dropped_ends_and_one_in_a_fork_says_so(config, monkeypatch):
    runtime = ss.Runtime("no-tools", config, 5)
    with monkeypatch.context() as patch, pytest.raises(ss.BadInput, match="each worker process"):
        patch.setattr(os, "getpid", lambda: -1)
        runtime.answer(shade(0), "Red?")
    thread = runtime._host.thread
    del runtime
    gc.collect()
    thread.join(20)
    assert not thread.is_alive()


def test_it_needs_a_budget_and_a_question(config):
    with pytest.raises(ss.BadInput, match="`budget`"):
        ss.Runtime("no-tools", config)
    with ss.Runtime("no-tools", config, 0) as runtime, pytest.raises(ss.BadInput, match="remembers no question"):
        runtime.answer(shade(0))


@pytest.mark.parametrize(
    ("provenance", "asked", "reply", "sent", "answer"),
    [
        ({"question": "Pet?", "choices": ["cat", "dog"]}, {}, "B.", "Pet?\n(A) cat\n(B) dog\n", "dog"),
        ({"question": "Pet?", "choices": ["cat", "dog"]}, {"question": "Pet?"}, "A fish", "Pet?\n(A) cat", None),
        ({"question": "Pet?", "choices": ["cat", "dog"]}, {"question": "Age?"}, "Two.", "Age?\nPut", "Two"),
        ({"question": "Pet?", "choices": ["cat", "dog"]}, {"choices": ["x", "y"]}, "B.", "Pet?\n(A) x", "y"),
        ({"question": LISTED}, {}, "The letter is g.", LISTED, "G"),
        ({"question": LISTED}, {"question": "Which?", "choices": ["G", "b", "e"]}, "B", LISTED, "b"),
        ({"question": LISTED}, {"choices": ["x", "y"]}, "A", "Which?\n(A) x", "x"),
        ({"question": "How many?", "metric": "number"}, {}, "There are three.", "How many?\n", "3"),
        ({"question": "How many?", "metric": "number"}, {}, "Hard to say.", "How many?\n", None),
        ({"question": "Total?", "metric": "fields"}, {}, '<answer>{"total": 3</answer>', "Total?", None),
        ({"question": "Code?", "metric": "exact"}, {}, "<answer>None</answer>", "Code?", None),
        ({}, {"question": "Dents?", "choices": ["one", "none"]}, "None", "Dents?", "none"),
    ],
)
def test_an_export_is_asked_and_read_as_it_was_scored(provider, config, provenance, asked, reply, sent, answer):
    provider.respond = lambda call: reply
    with ss.Runtime(remembering(**provenance), config, 5) as runtime:
        result = runtime.answer(shade(0), **asked)
    assert sent in provider.calls[0].text
    assert (result.answer, bool(result.problem)) == (answer, answer is None)


@pytest.mark.parametrize("provenance", [{}, {"question": "Code?", "metric": "exact"}])
def test_where_the_form_is_unknown_none_is_given_but_not_accepted(provider, config, provenance):
    provider.respond = lambda call: "None"
    with ss.Runtime(remembering(**provenance), config, 5) as runtime:
        result = runtime.answer(shade(0), "Any dents?")
    assert (result.answer, result.accepted) == ("None", False) and "no answer" in result.problem


@pytest.mark.parametrize(
    ("strategy", "warns"),
    [
        (remembering(pictures=1), True),
        (remembering(pictures=3), False),
        (ss.Strategy(name="x", opening="display(image_1)"), True),
        (ss.Strategy(name="x", opening="display(image_1, image_2)"), False),
    ],
)
def test_several_pictures_for_a_recipe_of_one_point_to_predict(config, strategy, warns):
    recipe = Recipe(strategy, config)
    assert any("predict" in text for text in recipe.question([shade(0)] * 3, "Red?").warnings) == warns
    assert not recipe.question(shade(0), "Red?").warnings
