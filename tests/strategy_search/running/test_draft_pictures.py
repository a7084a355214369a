"""Draft pictures and the cap on the winner's cost, through a whole run."""

import json
from decimal import Decimal

import pytest

from strategy_search.config import load_config
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import DRAFT
from strategy_search.running.preparing import prepare_search
from strategy_search.storage import calls, trial_costs
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.runs import paid_twice, resume, search
from tests.support.scenario import SMALL, TINY, WINNER, Cli, dot_items, write_items

REAL_MODEL, DRAFT_MODEL = "gemini-3-pro-image", "gemini-nano-banana-2.1"
MODELS = {"generator": {"model": REAL_MODEL}, "draft_generator": {"model": DRAFT_MODEL}}


def pictures(provider, model):
    return sum(call.model == model for call in provider.calls)


def extending(tmp_path, text):
    (path := tmp_path / "mine.toml").write_text(text)
    return load_config(path)


@pytest.mark.slow
def test_through_the_command_drafts_screen_and_the_books_equal_the_meter(provider, tmp_path):
    config = provider.write_config(tmp_path / "config.toml", "gemini", search=SMALL, **MODELS)
    arguments = "search", "--task", write_items(tmp_path / "items"), "--config", config, "--budget", 50
    run = Cli(tmp_path, provider.env).json(*arguments, "--max-item-usd", "0.4")
    assert (run["winner"]["name"], run["test"]["verdict"]) == (WINNER, "better")
    assert run["spent_usd"] == pytest.approx(float(provider.spent), abs=1e-9)

    drafts = run["drafts"]
    assert drafts["model"] == DRAFT_MODEL
    assert 0 < drafts["episodes"] <= pictures(provider, DRAFT_MODEL)
    assert drafts["episodes"] + drafts["real_episodes"] == run["episodes"]["search"]
    assert 0 < drafts["spent_usd"] < drafts["spent_usd"] + drafts["real_spent_usd"] < run["spent_usd"]
    assert pictures(provider, REAL_MODEL) >= run["test"]["items"] + 4
    assert run["leaderboard"][0]["cost_per_item_usd"] > 0.13
    provenance = json.loads(tmp_path.joinpath(run["winner"]["file"]).read_text())["provenance"]
    assert provenance["models"]["generator"]["model"] == REAL_MODEL


@pytest.mark.slow
def test_a_stopped_search_keeps_its_drafts_and_pays_for_nothing_twice(store, provider, configure):
    provider.fault = lambda call: "no_credit" if call.model == REAL_MODEL else None
    stopped = search(store, configure(wire="gemini", search={"test": 2}, **MODELS))
    assert (stopped.status, stopped.drafts.episodes > 0) == ("stopped", True)
    # Its cost is what it would be with real pictures, though it has had none.
    assert next(line for line in stopped.leaderboard if line.name == WINNER).cost_per_item_usd > Decimal("0.13")

    provider.fault = lambda call: None
    other_draft = MODELS | {"draft_generator": {"model": DRAFT_MODEL, "image_size": "2K"}}
    with pytest.raises(BadInput, match="draft_generator"):
        resume(store, stopped, config=configure(wire="gemini", search={"test": 2}, **other_draft))
    run = resume(store, stopped, config=configure(wire="gemini", search={"test": 2}, generator={"model": REAL_MODEL}))
    assert (run.winner.name, run.drafts.model, paid_twice(provider)) == (WINNER, DRAFT_MODEL, [])
    episodes, drawn = Journal(store, run.run).episodes(), trial_costs.pictures_drawn(store, run.run)
    assert {row.phase for trial, row in episodes.items() if trial.condition == DRAFT} == {"search"}
    assert {trial.candidate for trial in drawn if trial.condition == DRAFT} == {WINNER}
    assert calls.has_reply(store, run.run, "generator")


@pytest.mark.slow
def test_a_cap_passes_over_the_dear_winner_and_says_so(store, provider, configure):
    config = configure(wire="gemini", generator={"model": REAL_MODEL}, search=TINY)
    run = search(store, config.with_options(max_item_usd="0.05"))
    assert run.winner.name != WINNER
    assert next(line for line in run.leaderboard if line.name == WINNER).barred == "cost"
    assert any(f"but cost more than $0.05 an item: {WINNER}." in note for note in run.notes)
    assert any("costs more than $0.05 an item" in call.text for call in provider.calls)


@pytest.mark.slow
def test_candidates_that_send_the_same_request_share_its_result(store, provider, one_turn):
    twins = [Strategy(name=f"twin-{number}", guidance="Look.", max_turns=number) for number in (2, 3)]
    run = search(store, one_turn(search={"rounds": 1}), strategies=twins)
    episodes = Journal(store, run.run).episodes("search")
    first, second = ({t.item: row.reply for t, row in episodes.items() if t.candidate == one.name} for one in twins)
    assert len(shared := first.keys() & second.keys()) >= 2
    assert all(first[item] == second[item] for item in shared)
    assert (paid_twice(provider), run.saved_usd > 0) == ([], True)


def test_the_plan_prices_drafts_and_the_papers_schedule_ignores_them(tmp_path):
    def plan(text):
        return prepare_search(task_from_items(dot_items(160)), extending(tmp_path, text)).plan

    race, drafts = (
        '\n[search]\nselection = "race"',
        'extends = "paper"\n[draft_generator]\nmodel = "gemini-nano-banana-2.1"',
    )
    paper, drafted, real = plan(drafts), plan(drafts + race), plan('extends = "paper"' + race)
    assert paper.estimates.draft_episode is real.estimates.draft_episode is None
    assert drafted.forecast.search(drafted.search_episodes) < real.forecast.search(real.search_episodes) / 2
    assert plan(drafts + race + "\neffort = 2").search_episodes >= 2 * drafted.search_episodes


def test_a_draft_inherits_from_the_generator_and_goes_with_it(tmp_path):
    (base := tmp_path / "drafts.toml").write_text('extends = "openai"\n[draft_generator]\nquality = "low"')
    config = load_config(base)
    assert config.draft == config.generator.model_copy(update={"quality": "low"})
    assert "draft_generator" not in config.all_models(proposing=False)
    assert extending(tmp_path, 'extends = "drafts.toml"\n[generator]\ntimeout = 9').draft.timeout == 9
    for change in ("generator = false", "draft_generator = false", '[generator]\nquality = "low"'):
        assert extending(tmp_path, f'extends = "drafts.toml"\n{change}').draft is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('extends = "openai"\n[draft_generator]\nquality = "high"', "no cheaper"),
        ('extends = "openai"\n[draft_generator]\nmodel = "sketcher"', r"line to \[draft_generator\]"),
        ('extends = "anthropic"\n[draft_generator]\nprovider = "gemini"', "there is none"),
        ('extends = "openai"\n[search]\nmax_item_usd = 0', "max_item_usd"),
    ],
)
def test_a_useless_draft_or_cap_is_refused(tmp_path, text, complaint):
    with pytest.raises(BadInput, match=complaint):
        extending(tmp_path, text)
