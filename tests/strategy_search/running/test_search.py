import json
import random
from decimal import Decimal

import pytest

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Example, Strategy
from strategy_search.running.preparing import prepare_evaluation, prepare_search
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.provider import PASSING_FAULTS
from tests.support.runs import paid_twice, resume, search
from tests.support.scenario import COLOURS, TINY, WINNER, dot_items, is_proposer, respond

pytestmark = pytest.mark.slow


def test_the_proposer_reads_only_train_items_and_the_test_comes_last(store, provider, configure):
    items = [item | {"question": f"{item['question']} [{item['id']}]"} for item in dot_items()]
    run = search(store, configure(), task=task_from_items(items))
    assert (run.status, run.winner.name, run.test.verdict) == ("finished", WINNER, "better")
    assert run.spent_usd == provider.spent

    split = {row.id: row.split for row in Journal(store, run.run).items()}
    seen = [{split[item] for item in split if f"[{item}]" in call.text} for call in provider.calls]
    assert [splits for call, splits in zip(provider.calls, seen, strict=True) if is_proposer(call)] == [{"train"}] * 2
    assert all(splits <= {"test"} for splits in seen[seen.index({"test"}) :])


def test_a_second_search_reuses_every_call_and_counts_the_earlier_look(store, provider, configure):
    first = search(store, configure(search=TINY))
    calls = len(provider.calls)
    second = search(store, configure(search=TINY))
    assert len(provider.calls) == calls
    assert (second.spent_usd, second.saved_usd) == (0, first.spent_usd + first.saved_usd)
    assert (first.test.earlier_looks, second.test.earlier_looks) == (0, 1)
    assert resume(store, second) == second


@pytest.mark.parametrize("selection", ["race", "paper"])
def test_with_30_percent_of_calls_refused_the_standings_are_the_same(tmp_path, store, provider, configure, selection):
    calm = search(store, configure(search=TINY | {"test": 8, "selection": selection}))
    rng, faults = random.Random(0), [fault for fault in PASSING_FAULTS if fault != "stall"]
    provider.fault = lambda call: rng.choice([*faults, "throttle"]) if rng.random() < 0.3 else None
    calls = len(provider.calls)
    stormy = search(type(store)(tmp_path / "other"), configure(search=TINY | {"test": 8, "selection": selection}))
    assert sum(bool(call.fault) for call in provider.calls) > 0.2 * (len(provider.calls) - calls)
    assert stormy.winner.name == calm.winner.name == WINNER
    lines = [[line.model_dump(exclude={"seconds_per_item"}) for line in run.leaderboard] for run in (stormy, calm)]
    assert (lines[0], stormy.test, stormy.episodes) == (lines[1], calm.test, calm.episodes)


def test_when_nothing_helps_the_baseline_wins_and_no_gain_is_claimed(store, provider, configure):
    provider.respond = lambda call: respond(call) if is_proposer(call) else "<answer>red</answer>"
    run = search(store, configure(generator=None, search={"rounds": 1}))
    assert (run.winner.name, run.test.verdict, run.test.interval) == ("baseline", "unproven", (0, 0))
    assert run.conclusion.startswith("No gain was shown")
    assert not any("generate_image" in call.text or "image model" in call.text for call in provider.calls)


def test_a_users_starting_point_competes_and_a_crashing_opening_is_dropped_early(store, configure):
    starts = [Strategy(name="mine", opening="display(trim(image_1))"), Strategy(name="broken", opening="1 / 0")]
    run = search(store, configure(search={"rounds": 1, "dev": 16, "test": 4}), strategies=starts)
    lines = {line.name: line for line in run.leaderboard}
    assert run.winner.name == "mine"
    assert lines["broken"].dropped
    assert lines["broken"].episodes < lines["mine"].episodes


def test_lower_is_better_all_the_way_to_the_verdict(store, provider, one_turn):
    sizes = dict(zip(COLOURS, (10, 30, 90, 270), strict=True))

    def count(call):
        reply = respond(call)
        for colour, size in sizes.items() if isinstance(reply, str) else ():
            reply = reply.replace(f"<answer>{colour}<", f"<answer>{size}<")
        return reply

    provider.respond = count
    task = task_from_items([item | {"answer": str(sizes[item["answer"]])} for item in dot_items()], metric="smape")
    run = search(store, one_turn(), task=task)
    assert (run.winner.name, run.test.winner, run.test.verdict) == (WINNER, 0, "better")
    assert run.test.gain == pytest.approx(run.test.baseline)


def test_a_run_out_of_money_stops_untested_and_goes_on_with_a_higher_cap(store, provider, configure):
    stopped = search(store, configure(), budget="0.1")
    assert (stopped.status, stopped.test, stopped.winner.final) == ("stopped", None, False)
    assert stopped.stop_reason == "budget"
    assert 0 < stopped.spent_usd == provider.spent <= Decimal("0.1")
    with pytest.raises(BadInput, match="already spent"):
        resume(store, stopped, budget="0.0001")

    finished = resume(store, stopped, budget=50)
    assert (finished.status, finished.winner.name, finished.notes[1:]) == ("finished", WINNER, [])
    assert not paid_twice(provider)


def test_when_episodes_cost_more_than_estimated_the_test_is_still_paid_for(store, provider, configure):
    provider.thinking_tokens = 3900
    run = search(store, configure(generator=None, search={"rounds": 4, "selection": "paper"}), budget="3.6")
    assert (run.status, run.test.items) == ("finished", 14)
    assert any("keep money for the held-out test" in note for note in run.notes)
    assert provider.spent <= Decimal("3.6")


@pytest.mark.parametrize(("fault", "cure"), [("no_credit", "credit"), ("unavailable", "503")])
def test_an_outage_stops_the_run_and_resume_goes_on_with_the_same_candidates(store, provider, configure, fault, cure):
    def after_the_first_proposal(call):
        return fault if any(is_proposer(earlier) for earlier in provider.calls[: call.number]) else None

    provider.fault = after_the_first_proposal
    stopped = search(store, configure(search={"test": 2}))
    assert (stopped.status, stopped.candidates) == ("stopped", 2)
    assert cure in stopped.message

    provider.fault = None
    finished = resume(store, stopped)
    assert (finished.winner.name, finished.candidates, finished.episodes.errored) == (WINNER, 4, 0)
    assert not paid_twice(provider)


def test_an_item_that_always_errors_has_no_score_and_never_reaches_the_proposer(store, provider, configure):
    items = dot_items()
    items[0] |= {"question": "The cursed one", "split": "train"}
    items[1] |= {"question": "The cursed other", "split": "test"}
    provider.fault = lambda call: "server_error" if "cursed" in call.text else None
    run = search(store, configure(search={"selection": "paper", "test": 40}), task=task_from_items(items))
    assert (run.status, run.winner.name, run.test.items) == ("finished", WINNER, run.plan.test - 1)
    assert run.episodes.errored == 6
    assert any("kept erroring" in note for note in run.notes)
    assert not any("cursed" in call.text for call in provider.calls if is_proposer(call))


def test_a_wrong_model_name_is_mended_on_resume_but_a_model_that_answered_is_frozen(store, provider, configure):
    unknown = {"model": "open-reasonr"}
    stopped = search(store, configure(wire="openai-compatible", reasoner=unknown), budget="0.15")
    assert "open-reasonr" in stopped.message
    stopped = resume(store, stopped, config=configure(wire="openai-compatible"))
    assert stopped.spent_usd > 0
    with pytest.raises(BadInput, match=r"\[reasoner\] is not the one"):
        resume(store, stopped, config=configure(wire="openai-compatible", reasoner=unknown))


def test_a_proposer_that_writes_nothing_usable_stops_the_run_until_it_is_mended(store, provider, one_turn):
    provider.respond = lambda call: "I would zoom in." if is_proposer(call) else respond(call)
    stopped = search(store, one_turn(search=TINY))
    assert (stopped.status, stopped.candidates, stopped.test) == ("stopped", 0, None)
    assert "not valid JSON" in stopped.message
    mended = one_turn(proposer={"kind": "optuna"}, search=TINY | {"max_episode_usd": 5})
    finished = resume(store, stopped, config=mended)
    assert (finished.status, finished.stage, finished.candidates) == ("finished", "", 4)
    assert finished.notes[-1] == "These [search] settings stay as they were when the run began: max_episode_usd."
    with pytest.raises(BadInput, match="has finished"):
        resume(store, finished, budget=200)


def test_a_later_round_with_no_usable_candidate_is_noted(store, provider, one_turn):
    provider.respond = lambda call: json.dumps({"candidates": []}) if "round 2 of" in call.text else respond(call)
    run = search(store, one_turn(search=TINY))
    assert (run.status, run.candidates) == ("finished", 2)
    assert any("0 usable candidates" in note for note in run.notes)


def test_an_item_whose_first_call_would_pass_the_episode_cap_is_refused_before_the_run(configure):
    config = configure(generator=None, search={"max_episode_usd": 0.05})
    prepare_search(task_from_items(dot_items()), config)
    with pytest.raises(BadInput, match=r"for baseline on item dot-\d+, can cost .* max_episode_usd"):
        prepare_search(task_from_items([item | {"images": item["images"] * 8} for item in dot_items()]), config)


def test_the_keyless_proposer_finds_the_gain_without_a_call_of_its_own(store, provider, one_turn):
    run = search(store, one_turn(proposer={"kind": "optuna"}))
    assert run.test.verdict == "better"
    assert not any(map(is_proposer, provider.calls))


def stop_at_the_third_proposal(provider, otherwise=lambda call: None):
    provider.fault = lambda call: "no_credit" if "round 3 of" in call.text else otherwise(call)


def test_a_lower_cap_on_resume_keeps_what_the_later_rounds_found(store, provider, configure):
    stop_at_the_third_proposal(provider)
    stopped = search(store, configure(generator=None, search={"rounds": 4}))
    assert (stopped.status, stopped.winner.name) == ("stopped", WINNER)
    provider.fault = None
    finished = resume(store, stopped, budget=stopped.spent_usd + Decimal("0.15"))
    assert (finished.status, finished.winner.name) == ("finished", WINNER)
    assert not paid_twice(provider)


def test_an_item_that_always_errors_is_not_tried_again_on_resume(store, provider, one_turn):
    items = dot_items()
    items[0] |= {"question": "The cursed one", "split": "dev"}
    stop_at_the_third_proposal(provider, cursed := lambda call: "server_error" if "cursed" in call.text else None)
    config = one_turn(search=TINY | {"dev": 8, "rounds": 3, "selection": "paper"})
    stopped = search(store, config, task=task_from_items(items))
    provider.fault, calls = cursed, len(provider.calls)
    assert resume(store, stopped).status == "finished"
    assert is_proposer(provider.calls[calls])


def test_half_an_emoji_from_any_model_does_no_harm(store, provider, configure):
    def broken(call):
        reply = respond(call)
        if is_proposer(call):
            return reply.replace("Look harder", r"Look \ud83d").replace("too few", r"\ud83d")
        return "\ud83d \0" + reply

    provider.respond = broken
    run = search(store, configure(generator=None, search=TINY))
    assert (run.status, run.winner.name, run.episodes.errored, run.unconfirmed_usd) == ("finished", WINNER, 0, 0)


def test_no_strategy_is_scored_on_an_item_that_it_holds_as_an_example(configure):
    task = task_from_items(dot_items())
    (shown,) = task.load([list(prepare_search(task, configure()).chosen)[-1]])
    strategy = Strategy(name="x", examples=[Example(question=shown.prompt, images=shown.images, answer=shown.answer)])
    assert shown.id not in prepare_search(task, configure(), strategies=[strategy]).chosen
    evaluation = prepare_evaluation(task, configure(), [strategy], which="all")
    assert evaluation.chosen.keys() == {entry.id for entry in task.entries} - {shown.id}
    assert "worked examples" in evaluation.notes[-1]


def test_a_tasks_warnings_become_the_runs_notes(configure):
    items = dot_items()
    items[3]["images"] = []
    assert prepare_search(task_from_items(items), configure()).notes[0].startswith("1 of 40 items has no picture")


def test_how_the_reasoner_is_prompted_cannot_change_on_resume(store, configure):
    stopped = search(store, configure(), budget=0)
    with pytest.raises(BadInput, match="image_edge"):
        resume(store, stopped, config=configure(reasoner={"image_edge": 256}))
