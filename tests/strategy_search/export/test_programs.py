"""Recipes whose code answers, or asks the model about parts, through every way of using one."""

import asyncio
import csv
import json
import shutil
from pathlib import Path

import pytest
from mcp import Client
from PIL import Image

import strategy_search as ss
from strategy_search.config import load_config
from strategy_search.executors import backends
from strategy_search.kernel.acceptance import Acceptance
from strategy_search.tasks import load_task
from strategy_search.using.applier import open_applier
from strategy_search.using.mcp_server import build_server
from strategy_search.using.recipe import Recipe
from tests.strategy_search.export.test_skill import run_script, skill_of
from tests.support import scenario
from tests.support.provider import Provider
from tests.support.runs import config_for

TILES = """
tiles = [image_1.crop((8 * at, 0, 8 * at + 8, 8)) for at in range(3)]
final_answer(sum(said == "yes" for said in ask_each("Is it red?", tiles, choices=["yes", "no"])))
"""
SURE_IF_RED = """
red = image_1.getpixel((0, 0))[0] / 255
if red > 0.3:
    final_answer("red", red)
"""
ASKED = {"question": "Colour?", "choices": ["blue", "red"], "metric": "choice"}


def rows(path="answers.csv"):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_reds(*reds):
    Path("photos").mkdir(exist_ok=True)
    for red in reds:
        Image.new("RGB", (8, 8), (red, 0, 0)).save(f"photos/{red:03}.png")


@pytest.fixture
def provider(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Provider(lambda call: "yes" if call.images[0].getpixel((0, 0))[0] > 127 else "no") as provider:
        config_for(provider, tmp_path, monkeypatch, "openai-compatible", generator=None)
        yield provider


@pytest.mark.slow
def test_asking_about_tiles_scores_and_sends_the_same_every_way(searched, provider, tmp_path, monkeypatch):
    golds = {f"{count}.png": str(count) for count in range(4)}
    for count, name in enumerate(golds):
        strip = Image.new("RGB", (24, 8))
        for at in range(3):
            strip.paste((255 * (at < count), count, at), (8 * at, 0, 8 * at + 8, 8))
        strip.save(name)
    # One right answer is wrong, so that a score cannot be the same by being full.
    labels = golds | {"3.png": "2"}
    Path("items.csv").write_text("image,question,answer\n" + "".join(f"{n},How many?,{a}\n" for n, a in labels.items()))
    skill = skill_of(searched, tmp_path / "out", opening=TILES, toolkits=())
    paid = ("--config", "config.toml", "--budget", 5)
    sent = {}

    def afresh(way):
        """In a home of its own, where no call is on record."""
        shutil.rmtree(tmp_path / "home", ignore_errors=True)
        sent[way] = len(provider.calls)

    def done(way):
        sent[way] = sorted(json.dumps(call.body, sort_keys=True) for call in provider.calls[sent[way] :])

    command = scenario.Cli(tmp_path, provider.env)
    afresh("eval")
    run = command.json("eval", "--task", "items.csv", "--split", "all", "--strategy", skill, *paid)
    done("eval")
    assert run["evaluation"]["strategies"][0]["score"] == 0.75

    afresh("predict")
    assert command.json("predict", skill, "items.csv", "--out", "answers.csv", *paid)["prediction"]["score"] == 0.75
    done("predict")
    assert [(row["answer"], row["answered_by"]) for row in rows()] == [(gold, "model") for gold in golds.values()]

    afresh("Runtime")
    with ss.Runtime(skill, "config.toml", 5) as runtime:
        assert {name: runtime.answer(name, "How many?").answer for name in golds} == golds
    done("Runtime")
    assert sent["eval"] == sent["predict"] == sent["Runtime"] and len(sent["eval"]) == 12

    recorded = {json.dumps(call.body["messages"]): provider.respond(call) for call in provider.calls}
    replies, chat = [], (tmp_path / "2.png", "--chat", "How many?")
    while isinstance(printed := json.loads(run_script(skill, *chat, stdin=json.dumps(replies)).stdout), list):
        replies.append(recorded[json.dumps(printed)])
    assert (printed["answer"], replies) == ("2", ["yes", "yes", "no"])

    questions = json.loads(run_script(skill, tmp_path / "1.png", "--out", tmp_path, code=3).stdout)["questions"]
    assert [Image.open(one["images"][0]).getpixel((0, 0)) for one in questions] == [(255, 1, 0), (0, 1, 1), (0, 1, 2)]
    said = ("--said", "Yes.", "--said", "no", "--said", "no")
    assert json.loads(run_script(skill, tmp_path / "1.png", *said).stdout)["answer"] == "1"


@pytest.mark.parametrize("config", ["gemini", "local"])
@pytest.mark.parametrize("record", [{}, {"test": {"code_share": 1, "verdict": "better"}}])
def test_a_recipe_that_code_answers_needs_no_model_key_or_budget(tmp_path, monkeypatch, config, record):
    monkeypatch.chdir(tmp_path)
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(backends, "connect", lambda *_: pytest.fail("a model was loaded"))
    monkeypatch.setattr("strategy_search.running.driver.fetch_weights", lambda *_: pytest.fail("weights were fetched"))
    write_reds(255)
    recipe = ss.Strategy(name="coded", opening=SURE_IF_RED, toolkits=(), provenance=ASKED | record)

    answer = ss.apply(recipe, "photos/255.png", config=config)
    assert (answer.answer, answer.choice, answer.answered_by, answer.accepted) == ("red", "B", "code", True)
    with ss.Runtime(recipe, config) as runtime:
        assert runtime.messages("photos/255.png") == [{"role": "assistant", "content": "<answer>red</answer>"}]
    run = ss.predict(recipe, "photos", out="answers.csv", config=config)
    assert (run.status, run.plan.estimated_usd, rows()[0]["answered_by"]) == ("finished", 0, "code")

    async def over_mcp():
        loaded, given = Recipe(recipe, load_config(config)), {"images": [str(tmp_path / "photos/255.png")]}
        async with (
            open_applier([loaded], None, "--budget") as applier,
            Client(build_server({"x": loaded}, applier)) as client,
        ):
            return await client.call_tool("answer", given), await client.call_tool("run_opening", given)

    answered, opened = asyncio.run(over_mcp())
    assert answered.structured_content["answered_by"] == "code"
    assert opened.content[0].text.endswith("<answer>red</answer>")


def test_without_a_budget_nothing_is_paid_for_what_the_code_leaves_to_the_model(provider):
    recipe = ss.Strategy(name="coded", opening=SURE_IF_RED, provenance=ASKED)
    write_reds(0, 255)
    with ss.Runtime(recipe, "config.toml") as runtime:
        with pytest.raises(ss.BadInput, match="`budget`"):
            runtime.answer("photos/000.png")
        assert runtime.answer("photos/255.png").answer == "red"
    with pytest.raises(ss.BadInput, match="`budget`"):
        ss.predict(recipe, "photos", out="answers.csv", config="config.toml")
    with pytest.warns(match="budget"):
        run = ss.predict(recipe, ["photos/255.png", "photos"], out="answers.csv", config="config.toml")
    assert (run.stop_reason, provider.calls) == ("budget", [])


def test_only_what_reaches_the_threshold_is_accepted(provider):
    acceptance = Acceptance(wanted=0.9, threshold=0.9, curves={"code": ((0, 0), (1, 0.95))}, by_answer={"A": 0.92})
    recipe = ss.Strategy(name="coded", opening=SURE_IF_RED, provenance=ASKED, acceptance=acceptance)
    write_reds(0, 102, 255)
    provider.respond = lambda call: "<answer>A</answer>"
    run = ss.predict(recipe, "photos", out="answers.csv", config="config.toml", budget=1)
    assert [[row[name] for name in ("answer", "confidence", "accepted", "answered_by")] for row in rows()] == [
        ["blue", "0.92", "true", "model"],
        ["red", "0.38", "false", "code"],
        ["red", "0.95", "true", "code"],
    ]
    assert (run.prediction.answered, run.prediction.accepted) == (3, 2)


def test_an_object_has_a_column_for_each_field(provider):
    opening = "final_answer({'=shop': '@Ann', 'total': image_1.getpixel((0, 0))[0], 'lines': [1, 2]})"
    recipe = ss.Strategy(name="x", opening=opening, provenance={"question": "Read it.", "metric": "fields"})
    write_reds(7)
    ss.predict(recipe, "photos", out="answers.csv", config="config.toml")
    assert list(rows()[0].items())[-3:] == [
        ("answer.=shop", "'@Ann"),
        ("answer.total", "7"),
        ("answer.lines", "[1, 2]"),
    ]
    assert ss.apply(recipe, "photos/007.png", config="config.toml").fields["total"] == 7


def test_a_corrected_row_keeps_its_group(provider):
    write_reds(7, 8)
    Path("new.csv").write_text("image,question,group\nphotos/007.png,Red?,batch-1\nphotos/008.png,Red?,\n")
    ss.predict({"name": "x", "opening": "final_answer(1)"}, "new.csv", out="answers.csv", config="config.toml")
    Path("answers.csv").write_text(Path("answers.csv").read_text().replace(",code,,", ",code,x,"))
    assert [entry.group for entry in load_task("answers.csv").entries] == ["batch-1", None]


def test_predict_scores_with_the_tolerance_that_the_export_was_scored_with(provider):
    write_reds(7)
    Path("new.csv").write_text("image,answer\nphotos/007.png,100\n")
    scored = {"question": "Reading?", "metric": "number", "tolerance": 2}
    recipe = ss.Strategy(name="x", opening="final_answer(101)", provenance=scored)
    assert ss.predict(recipe, "new.csv", out="answers.csv", config="config.toml").prediction.score == 1


def test_messages_never_carry_a_traceback(provider):
    with ss.Runtime({"name": "x", "opening": "1 / 0"}, "config.toml", 1) as runtime:
        with pytest.raises(ss.RunStopped, match="ZeroDivisionError"):
            runtime.messages(Image.new("RGB", (8, 8)), "Red?")
        answer = runtime.answer(Image.new("RGB", (8, 8)), "Red?")
    assert (answer.answer, answer.accepted) == ("no", False) and "ZeroDivisionError" in answer.problem


def test_a_runtime_outlasts_a_bad_moment_as_a_search_does(provider, monkeypatch):
    monkeypatch.setattr("strategy_search.executors.gateway.MAX_FAULTS", {"transient": 1})
    provider.fault = lambda call: "server_error" if len(provider.calls) == 2 else None
    with ss.Runtime("no-tools", "config.toml", 1) as runtime:
        assert [runtime.answer(Image.new("RGB", (8, 8), c), "Red?").answer for c in ("blue", "red")] == ["no", "yes"]
    assert len(provider.calls) == 3


def test_large_pictures_are_sent_alike_whether_or_not_they_are_kept(provider):
    noise = Image.merge("RGB", [Image.effect_noise((1100, 1000), spread) for spread in (10, 30, 50)])
    strategy = ss.Strategy(name="x", opening="display(image_1, Image.new('RGB', (1100, 1000), 'teal'))")

    async def messages(keeps_pictures):
        recipe = Recipe(strategy, load_config("config.toml"), keeps_pictures)
        async with open_applier([recipe], None, "budget") as applier:
            return await applier.messages(recipe.question(noise, "Red?"))

    assert asyncio.run(messages(True)) == asyncio.run(messages(False))


@pytest.mark.parametrize(("again", "problem"), [('{"total": 3}', False), ('{"total": ', True)])
def test_an_object_that_is_not_whole_is_asked_for_again_under_its_schema(provider, again, problem):
    items = [
        {"question": "Total?", "answer": '{"total": 3}', "images": [Image.new("RGB", (8, 8), c)]}
        for c in ("red", "blue")
    ]

    def respond(call):
        is_whole = call.images[0].getpixel((0, 0))[0]
        return again if call.body.get("response_format") else '<answer>{"total": 3' + "}" * bool(is_whole) + "</answer>"

    provider.respond = respond
    run = ss.evaluate(items, ["no-tools"], config="config.toml", budget=1, split="all")
    assert (run.evaluation.strategies[0].score, len(provider.calls)) == (0.5 if problem else 1, 3)
    (form,) = [call.body["response_format"] for call in provider.calls if "response_format" in call.body]
    assert form["json_schema"]["schema"]["required"] == ["total"]
