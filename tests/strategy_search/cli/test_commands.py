import json
import subprocess
import sys

import pytest

from strategy_search.configs import profiles
from tests.support import layouts
from tests.support.provider import KEY, Provider
from tests.support.scenario import TINY, WINNER, Cli, is_proposer, respond, write_items

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("wire", "selection"), [("gemini", "paper"), ("openai", "race")])
def test_a_full_search_with_a_generator_and_several_turns(tmp_path, wire, selection):
    def good_only_at_last(call):
        """The winner is held back until round 4, so that a race cannot end early."""
        if is_proposer(call):
            for turn in call.messages:
                swap = {"round 2 of": "round 5 of", "round 4 of": "round 2 of"}
                old = next((old for old in swap if old in turn.text), None)
                turn.parts = [p.replace(old, swap[old]) if old and isinstance(p, str) else p for p in turn.parts]
        return respond(call)

    with Provider(good_only_at_last) as provider:
        cli = Cli(tmp_path, provider.env)
        config = provider.write_config(
            tmp_path / "config.toml", wire, search=TINY | {"test": 14, "selection": selection}
        )
        run = cli.json("search", "--task", write_items(tmp_path / "dots"), "--config", config, "--budget", 50)
    assert (run["status"], run["candidates"], run["budget_usd"]) == ("finished", 20, 50)
    assert (run["winner"]["name"], run["test"]["winner"], run["test"]["verdict"]) == (WINNER, 1, "better")
    assert run["episodes"]["test"] == 3 * 14
    assert run["spent_usd"] == float(provider.spent)
    assert sum(map(is_proposer, provider.calls)) == 4
    later_turns = [turn for call in provider.calls for turn in call.messages if turn.role == "assistant"]
    assert later_turns
    assert all(turn.signed for turn in later_turns)

    exported = tmp_path / "strategies" / f"dots-{run['run']}" / "strategy.json"
    assert (run["winner"]["file"], json.loads(exported.read_text())["name"]) == (str(exported), WINNER)
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]

    assert cli.json("show", run["run"]) == run
    assert cli.json("runs")[0].items() <= run.items()
    costs = cli.json("costs")
    assert costs["by_role"].keys() == {"reasoner", "generator", "proposer"}
    assert costs["by_run"][run["run"]]["spent_usd"] == costs["spent_usd"] == run["spent_usd"]
    assert "The winner is better" in cli("resume", run["run"]).stdout


def test_mmsi_from_a_local_copy_and_a_row_of_the_papers_table(tmp_path):
    def guess(call):
        if call.wants_picture:
            return call.images[0]
        if is_proposer(call):
            return respond(call)
        if "floor plan seen from above" in call.system and len(call.messages) == 1:
            return "```python\ndisplay(generate_image('Draw a floor plan.', image_1))\n```"
        return "<answer>A</answer>"

    task = ["--task", "mmsi", "--data", layouts.mmsi_parquet(tmp_path, 16), "--budget", 25]
    with Provider(guess) as provider:
        cli = Cli(tmp_path, {name: provider.env[name] for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL")})
        searched = cli("search", *task, "--out", "found")
        assert "the profile is openai" in searched.stderr
        assert "No gain was shown" in searched.stdout
        named = [part for name in ("no-tools", "no-strategy", "written-mmsi", "found") for part in ("--strategy", name)]
        searching = len(provider.calls)
        table = cli("eval", *task, *named, "--noop", "written-mmsi", "--seeds", 2).stdout
    evaluation, search = cli.json("runs")
    assert cli.json("costs")["spent_usd"] == float(provider.spent)
    assert min(evaluation["spent_usd"], search["spent_usd"]) > 0
    # Only the written strategy draws, and its twin with the no-op generator must not.
    drawn = [call for call in provider.calls[searching:] if call.wants_picture]
    assert len(drawn) == 2 * cli.json("show", search["run"])["test"]["items"]
    assert "written-mmsi (no-op generator)" in table
    assert "s.d. over seeds" in table


@pytest.mark.parametrize("profile", profiles())
def test_every_profile_passes_a_dry_run_without_a_key(tmp_path, profile):
    cli = Cli(tmp_path)
    plan = cli.json("search", "--task", write_items(tmp_path / "dots"), "--config", profile, "--dry-run")
    assert (plan["estimated_usd"] > 0) == (profile not in ("local", "open-weights"))
    assert 0 < plan["smallest_gain"] <= 1
    assert not cli.home.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search --task dots --config gemini", "--budget"),
        ("search --task dots --config gemini --budget 5", "GEMINI_API_KEY"),
        ("search --task dots --config local --strategy written-mmsi", "needs a [generator]"),
        ("search --task dots --config ~nobody-at-all/x", "neither a config file"),
        (f"search --task dots --config local --strategy {'x' * 300}", "neither a strategy file"),
        ("search --tusk dots", "--tusk"),
        ("show r404", "there is no run 'r404'"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(tmp_path, arguments, cause):
    write_items(tmp_path / "dots")
    result = Cli(tmp_path)(*arguments.split(), "--json", code=2)
    assert cause in result.stderr
    assert json.loads(result.stdout)["error"]
    assert "Traceback" not in result.stderr


def test_doctor_calls_each_role_once_and_reports_the_one_that_fails(tmp_path):
    with Provider(fault=lambda call: "unknown_model" if call.wants_picture else None) as provider:
        config = provider.write_config(tmp_path / "config.toml", "openai")
        checks = Cli(tmp_path, provider.env).json("doctor", "--config", config, "--live", code=1)["checks"]
    assert [check["name"] for check in checks if not check["ok"]] == ["generator, live"]
    assert {"config", "sandbox", "ray", "disk", "proposer, live"} < {check["name"] for check in checks}
    assert len(provider.calls) == 4


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "strategy_search", "search", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    roots = {line.rpartition("|")[2].strip().partition(".")[0] for line in imported.splitlines()}
    assert "typer" in roots
    assert not roots & {"numpy", "ray", "sqlalchemy", "torch", "PIL", "fastapi"}
