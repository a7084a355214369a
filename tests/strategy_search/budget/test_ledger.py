import asyncio
import random
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace

import pytest
from PIL import Image

from strategy_search.budget.ledger import RunLedger
from strategy_search.executors import backends, prices
from strategy_search.executors.calls import Message, Model, Request
from strategy_search.executors.gateway import CallFailed, Gateway, Record
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.pictures import Picture
from strategy_search.storage import runs
from strategy_search.storage.calls import Cap
from strategy_search.storage.costs import total_spend
from strategy_search.storage.tables import RunRow
from tests.support.provider import ALL_WIRES, KEY, MODEL_FAULTS, PASSING_FAULTS, Provider

FAULTS_WITHIN_BOUNDS = (*PASSING_FAULTS, *MODEL_FAULTS, "no_usage", "thinking_beside", "extra_pictures")
RED, BLUE = (Picture.from_image(Image.new("RGB", (32, 32), colour)) for colour in ("red", "blue"))


def new_run(store):
    with store.writing() as session:
        session.add(run := RunRow(id=runs.new_id(), kind="apply", task="test", spec={}))
    return run.id


def request(provider, text="Hello", wire="openai", role="reasoner", picture=RED, sample=0, **settings):
    model = Model(**provider.section(wire, role, **settings))
    return Request(role=role, model=model, messages=(Message(role="user", parts=(text, picture)),), sample=sample)


def connect(model, role):
    return backends.connect(model, role, KEY)


async def call_all(gateway, requests, concurrency=100):
    slots = asyncio.Semaphore(concurrency)

    async def call(number, request):
        async with slots:
            try:
                return await gateway.call(request, f"episode {number}")
            except (CallFailed, RunStopped) as error:
                return error

    return await asyncio.gather(*(call(*numbered) for numbered in enumerate(requests)))


def run_calls(store, requests, budget=100, run_id=None, concurrency=100):
    run_id = run_id or new_run(store)

    async def main():
        gateway = Gateway(RunLedger(store, run_id, [Cap(Decimal(budget))]), connect)
        outcomes = await call_all(gateway, requests, concurrency)
        await gateway.close()
        return outcomes

    # A run that nobody has claimed counts as dead once a call waits long, and its calls are written off.
    with runs.claim(store, run_id):
        return SimpleNamespace(outcomes=asyncio.run(main()), spend=total_spend(store, run_id), id=run_id)


@pytest.mark.slow
def test_the_meter_never_passes_the_cap_in_200_random_mixes(store):
    endings = Counter()

    async def mixes(provider):
        connected = {}

        def shared(model, role):
            return connected.get((model, role)) or connected.setdefault((model, role), connect(model, role))

        for seed in range(200):
            rng = random.Random(seed)
            # A stall costs a whole second, so only a few mixes have it.
            faults = [fault for fault in FAULTS_WITHIN_BOUNDS if fault != "stall" or seed % 40 == 0]
            kinds, rate = rng.sample(faults, 4), rng.choice([0, 0.1, 0.3, 0.6])
            provider.fault = lambda call, rng=rng, kinds=kinds, rate=rate: (
                rng.choice(kinds) if rng.random() < rate else None
            )
            provider.latency = lambda call, rng=rng: rng.uniform(0, 0.01)
            # Replies that use nearly their whole cap leave the bounds no slack to hide behind.
            provider.thinking_tokens = rng.choice([0, 280, 280])
            provider.lacks, provider.context = rng.choice([(), ("logprobs",)]), rng.choice([2048, 4096])
            wire, roles = rng.choice(ALL_WIRES), rng.choices(["reasoner", "judge", "generator"], [6, 2, 1], k=12)
            requests = [
                request(provider, f"{seed} {rng.randrange(10)}", wire, role, max_output_tokens=300, timeout=1)
                for role in roles
            ]
            requests[1] = requests[1].model_copy(update={"choices": ("A", "B")})
            if wire == "openai-compatible":
                requests[-1] = request(provider, f"{seed} " * 4000, wire, max_output_tokens=300, timeout=1)
            if "extra_pictures" in kinds:
                requests[0] = request(provider, str(seed), "gemini", "generator", model="gemini-3-pro-image", timeout=1)
            budget = (sum(map(prices.reservation, requests)) * Decimal(rng.uniform(0.02, 0.9))).quantize(
                Decimal("1e-6")
            )

            run_id, before = new_run(store), provider.spent
            gateway = Gateway(RunLedger(store, run_id, [Cap(budget)]), shared)
            with runs.claim(store, run_id):
                outcomes = await call_all(gateway, requests, rng.choice([1, 2, 5, 12]))
            spend = total_spend(store, run_id)
            assert provider.spent - before <= spend.spent_usd <= budget, f"seed {seed}"
            assert spend.reserved_usd == 0
            endings["stopped"] += any(isinstance(outcome, RunStopped) for outcome in outcomes)
            endings["near the cap"] += provider.spent - before > budget * Decimal("0.7")
        for backend in connected.values():
            await backend.close()

    with Provider(retry_after=0.001) as provider:
        asyncio.run(mixes(provider))
    assert 50 < endings["stopped"] < 200
    assert endings["near the cap"] > 10


@pytest.mark.parametrize("first_latency", [0.02, 0.7])
def test_a_call_that_cannot_reserve_waits_for_the_others_to_settle(store, first_latency):
    with Provider(latency=lambda call: first_latency if call.number < 2 else 0.02) as provider:
        provider.hold = lambda call: provider.peak_in_flight < 2
        requests = [request(provider, str(number)) for number in range(10)]
        run = run_calls(store, requests, budget=prices.bound(requests[0]) * Decimal("2.5"))
    assert all(isinstance(outcome, Record) for outcome in run.outcomes)
    assert provider.peak_in_flight == 2
    assert run.spend.spent_usd == provider.spent


def test_a_call_of_unknown_fate_keeps_its_reservation_and_a_refused_one_is_free(store):
    with Provider(fault=lambda call: {0: "disconnect", 1: "throttle", 2: "server_error"}.get(call.number)) as provider:
        run = run_calls(store, [asked := request(provider)])
    assert run.spend.unconfirmed_usd == prices.bound(asked)
    assert run.spend.spent_usd == prices.bound(asked) + provider.calls[3].billed
    assert (run.spend.calls, run.spend.failed_calls) == (4, 3)


@pytest.mark.parametrize(
    ("wire", "fault", "calls"),
    [
        ("openai-compatible", "thinking_beside", 1),
        ("openai-compatible", "reasoning_only", 1),
        ("openai-compatible", "throttle_in_200", 2),
        ("openai", "server_error_in_200", 2),
        ("anthropic", "overloaded", 2),
        ("gemini", "stumble", 2),
    ],
)
def test_an_odd_reply_ends_in_an_answer_and_a_true_bill(store, wire, fault, calls):
    with Provider(fault=lambda call: None if call.number else fault, thinking_tokens=3000) as provider:
        run = run_calls(store, [request(provider, wire=wire)])
    assert (run.outcomes[0].reply.text, len(provider.calls)) == ("<answer>A</answer>", calls)
    assert (run.spend.spent_usd, run.spend.unconfirmed_usd) == (provider.spent, 0)


def test_pictures_that_nobody_asked_for_stay_within_the_budget(store):
    with Provider(fault=lambda call: "extra_pictures", latency=0.02) as provider:
        requests = [request(provider, str(n), "gemini", "generator", model="gemini-3-pro-image") for n in range(5)]
        run = run_calls(store, requests, budget=3)
    assert 2 < run.spend.spent_usd == provider.spent <= 3


def test_a_bill_above_the_bound_is_recorded_in_full_and_raises_the_bound_for_good(store):
    with Provider(fault=lambda call: "overbill") as provider:
        requests = [request(provider, str(number)) for number in range(5)]
        run = run_calls(store, requests, budget="0.6", concurrency=1)
        assert run.spend.spent_usd == provider.spent > 10 * prices.bound(requests[0])
        assert len(provider.calls) == 2
        resumed = run_calls(store, requests, budget="0.6", run_id=run.id)
    assert resumed.spend.spent_usd == provider.spent <= Decimal("0.6")
    assert "above its upper bound" in runs.get(store, run.id).notes[0]


def test_identical_calls_in_flight_are_one_call_and_later_runs_reuse_it(store):
    with Provider(latency=0.05) as provider:
        first = run_calls(store, [request(provider)] * 5)
        second = run_calls(store, [request(provider)], budget=0)
    assert len(provider.calls) == 1
    assert (first.spend.spent_usd, first.spend.saved_usd) == (provider.spent, 4 * provider.spent)
    assert (second.spend.spent_usd, second.spend.saved_usd) == (0, provider.spent)
    assert second.outcomes[0].reply == first.outcomes[0].reply


def test_two_runs_merge_a_call_in_flight_and_share_a_daily_cap(store):
    async def side_by_side(batches, cap):
        run_ids = [new_run(store), new_run(store)]
        gateways = [Gateway(RunLedger(store, run_id, [cap]), connect) for run_id in run_ids]
        with runs.claim(store, run_ids[0]), runs.claim(store, run_ids[1]):
            await asyncio.gather(*map(call_all, gateways, batches))
        for gateway in gateways:
            await gateway.close()

    with Provider(latency=0.05, thinking_tokens=3000) as provider:
        asyncio.run(side_by_side([[request(provider)]] * 2, Cap(Decimal(1), "day")))
        assert len(provider.calls) == 1
        batches = [[request(provider, f"{run} {number}") for number in range(10)] for run in "ab"]
        asyncio.run(side_by_side(batches, Cap(Decimal("0.1"), "day")))
    assert Decimal("0.05") < provider.spent <= Decimal("0.1")


@pytest.mark.parametrize(
    "change", [{"sample": 1}, {"picture": BLUE}, {"text": "Hi"}, {"effort": "low"}, {"model": "gpt-6.2-sol"}]
)
def test_calls_that_differ_in_anything_that_shapes_a_reply_are_both_made(store, change):
    with Provider() as provider:
        run_calls(store, [request(provider), request(provider, **change)])
    assert len(provider.calls) == 2


def test_the_same_call_to_another_server_is_not_reused(store):
    with Provider() as one, Provider() as other:
        run_calls(store, [request(one), request(other)])
    assert len(one.calls) == len(other.calls) == 1


def test_a_server_whose_calls_share_one_context_is_sent_fewer_at_once(store):
    with Provider(latency=0.02, fault=lambda call: "shared_context" if provider.in_flight > 2 else None) as provider:
        run = run_calls(store, [request(provider, str(number), "openai-compatible") for number in range(24)])
    assert all(isinstance(outcome, Record) for outcome in run.outcomes)
    assert run.spend.spent_usd == provider.spent


def test_a_throttle_pauses_every_call_to_that_model_and_narrows_the_lane(store):
    with Provider(
        latency=0.05, retry_after=0.4, fault=lambda call: "throttle" if call.number < 8 else None
    ) as provider:
        run = run_calls(store, [request(provider, str(number)) for number in range(24)], concurrency=8)
    assert all(isinstance(outcome, Record) for outcome in run.outcomes)
    assert provider.calls[8].started >= provider.calls[0].ended + 0.4
    first_reply = min(call.ended for call in provider.calls[8:])
    assert sum(call.started < first_reply for call in provider.calls[8:]) < 8


@pytest.mark.parametrize("fault", ["bad_key", "unknown_model", "no_credit"])
def test_a_fatal_fault_stops_all_calls_at_once(store, fault):
    with Provider(fault=lambda call: fault) as provider:
        run = run_calls(store, [request(provider, str(number)) for number in range(10)], concurrency=2)
    assert all(isinstance(outcome, RunStopped) for outcome in run.outcomes)
    assert len(provider.calls) <= 2
    assert run.spend.spent_usd == 0


def test_no_call_is_sent_without_room_to_record_it(store, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
    with Provider() as provider:
        (outcome,) = run_calls(store, [request(provider)]).outcomes
    assert "is full" in str(outcome)
    assert not provider.calls


def test_a_request_that_was_turned_away_unbilled_is_asked_again_by_a_later_run(store):
    with Provider(fault=lambda call: None if call.number else "overflow") as provider:
        first, second = (run_calls(store, [request(provider)]).outcomes[0].reply for _ in range(2))
    assert (first.finish, second.finish) == ("refused", "complete")
