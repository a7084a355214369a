"""One real call for each role of each hosted profile whose key is set. `make live` runs these, for at most $2 in all.

What the run records is held against the provider's raw reply, read and priced by genai-prices and not by our code.
"""

import asyncio
import os
from decimal import Decimal

import genai_prices
import pytest

from strategy_search.budget.ledger import RunLedger
from strategy_search.config import load_config
from strategy_search.executors import backends, prices
from strategy_search.executors.calls import Request
from strategy_search.executors.gateway import Gateway
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.errors import BadInput
from strategy_search.running.in_process import open_account
from strategy_search.storage.calls import Cap
from strategy_search.storage.store import Store
from tests.support.provider_client import picture, user

pytestmark = [
    pytest.mark.skipif(not os.environ.get("STRATEGY_SEARCH_LIVE"), reason="it spends money: run `make live`"),
    pytest.mark.timeout(1800),
]

CAP = Cap(Decimal(2))
# The table has no 2.6 yet. OpenAI lists it at the rates of 2.5.
LISTED_AS = {"gpt-image-2.6-sunburst": "gpt-image-2.5-sunburst"}


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """Makes a call and returns its record and the raw reply. All calls are of one run, and so share the cap."""
    store = Store(tmp_path_factory.mktemp("home"))

    async def call_within(run_id, request):
        bodies = []

        async def keep(response):
            await response.aread()
            bodies.append(response)

        def connect(model, role):
            backend = backends.connect(model, role, backends.api_key(model))
            backend.http.event_hooks["response"].append(keep)
            return backend

        gateway = Gateway(RunLedger(store, run_id, [CAP]), connect)
        try:
            return await gateway.call(request, "live"), bodies[-1].json()
        finally:
            await gateway.close()

    with asyncio.Runner() as runner:
        opening = open_account(store, "live", SandboxSettings(), CAP.usd)
        run_id = runner.run(opening.__aenter__()).run_id
        yield lambda request: runner.run(call_within(run_id, request))
        runner.run(opening.__aexit__(None, None, None))


def providers_own_usage(model, role, body):
    if backends.maker(model) != "openai":
        return genai_prices.extract_usage(body, provider_id=backends.maker(model)).usage
    if role != "generator":
        return genai_prices.extract_usage(body, provider_id="openai", api_flavor="responses").usage
    usage = body["usage"]
    return genai_prices.Usage(
        input_tokens=usage["input_tokens"],
        input_image_tokens=usage["input_tokens_details"]["image_tokens"],
        output_tokens=usage["output_tokens"],
    )


@pytest.mark.parametrize("role", ["reasoner", "judge", "proposer", "generator"])
@pytest.mark.parametrize("profile", ["gemini", "openai", "anthropic", "vertex", "azure"])
def test_a_call_is_answered_and_recorded_at_the_providers_own_usage(call, profile, role):
    if not (model := load_config(profile).models().get(role)):
        pytest.skip(f"the {profile} profile has no {role}")
    if profile == "vertex" and not model.project:
        pytest.skip("set GOOGLE_CLOUD_PROJECT, or a key for the Gemini API would be tried on Vertex AI")
    try:
        backends.api_key(model)
    except BadInput as missing:
        pytest.skip(str(missing))
    prompt = "Draw a blue circle on this." if role == "generator" else f"You are the {role}. What colour is this?"
    request = Request(role=role, model=model, messages=(user(picture("red", (1536, 1024)), prompt),))

    record, body = call(request)

    assert record.reply.pictures if role == "generator" else "red" in record.reply.text.lower()
    theirs, ours = providers_own_usage(model, role, body), record.reply.usage
    assert (ours.input_tokens, ours.output_tokens) == (theirs.input_tokens, theirs.output_tokens)
    listed = genai_prices.calc_price(
        theirs, LISTED_AS.get(model.model, model.model), provider_id=backends.price_list(model)
    )
    premium = 1 if model.location in (None, "global") else Decimal("1.1")
    assert 0 < record.cost_usd == listed.total_price * premium <= prices.bound(request)
