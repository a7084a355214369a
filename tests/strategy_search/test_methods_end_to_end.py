"""The published methods through the command line, with tiny random specialists: once in their Ray actors."""

import json

import pytest

from strategy_search.running.driver import DriverOptions
from tests.support import methods, scenario, tiny_specialists
from tests.support.provider import Provider
from tests.support.scenario import Cli

ALWAYS = property(lambda driving: True, lambda driving, wanted: None)
pytestmark = [pytest.mark.slow, tiny_specialists.INSTALLED]


@pytest.fixture(scope="module")
def specialists(tmp_path_factory):
    return tiny_specialists.build(tmp_path_factory.mktemp("models")).model_dump() | {"segmenter": "", "encoders": {}}


def test_eval_puts_the_methods_in_one_table(tmp_path, specialists, embedded_ray, monkeypatch):
    monkeypatch.setattr(DriverOptions, "on_ray", ALWAYS)

    def respond(call):
        if "open_scene" in call.system:
            return methods.count_by_ignoring(call)
        if call.system and len(call.messages) == 1:
            drawing = "plan_drawing('turtle', [{'draw': 'a ring'}]).circle(50)\nend_step()"
            return methods.turn("A sketch.", "display(depth_map(image_1))" if "depth_map" in call.system else drawing)
        assert len(call.images) == 1 + bool(call.system), call.messages[-1].text
        return "<answer>1</answer>"

    names = ["no-tools", "sketchpad", "imagination", "vap"]
    with Provider(respond) as provider:
        cli = Cli(tmp_path, provider.env)
        config = provider.write_config(tmp_path / "config.toml", "openai-compatible", specialists=specialists)
        options = ["--task", "dense-count", "--items", 1, "--config", config, "--budget", 5]
        run = cli.json("eval", *options, *(f"--strategy={name}" for name in names))
    scores = {row["name"]: row["score"] for row in run["evaluation"]["strategies"]}
    assert scores == dict(zip(names, [0, 0, 1, 0], strict=True))
    assert run["spent_usd"] == pytest.approx(float(provider.spent))
    assert "specialist" in cli("costs").stdout


def test_a_search_that_mixes_toolkits_exports_what_apply_runs(tmp_path, specialists):
    mixed = {
        "name": "mixed",
        "extends": "imagination",
        "toolkits": ["edit", "specialists", "imagine"],
        "opening": "display(depth_map(image_1))\nopen_scene(trim(image_1).resize((200, 200)))",
    }

    def respond(call):
        if not scenario.is_proposer(call):
            return scenario.respond(call)
        for name in ("specialists", "imagine", "draw", "sketchpad", "imagination", "cursor-only", "sampling", "vap"):
            assert f'"{name}"' in call.system
        return json.dumps({"candidates": [{"name": "drawn", "extends": "vap", "toolkits": ["edit", "draw"]}, mixed]})

    items = scenario.write_items(tmp_path / "dots")
    with Provider(respond) as provider:
        cli = Cli(tmp_path, provider.env)
        search = scenario.SMALL | scenario.TINY | {"rounds": 1}
        config = provider.write_config(tmp_path / "config.toml", specialists=specialists, search=search)
        options = ["--config", config, "--budget", 20]
        winner = cli.json("search", "--task", items, *options)["winner"]
        applied = cli.json("apply", winner["file"], items.parent / "dot-2.png", "--question", "Colour?", *options)
    exported = json.loads((tmp_path / winner["file"]).read_text())
    assert (exported["name"], exported["toolkits"], exported["memory"]) == ("mixed", mixed["toolkits"], 1)
    assert (applied["answer"], len(applied["steps"][0]["images"])) == ("blue", 2)
