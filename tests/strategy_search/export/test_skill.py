import ast
import json
import os
import re
import shutil
import site
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.utils import canonicalize_name
from PIL import Image
from skills_ref import validate

from strategy_search import Strategy
from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.toolkits.catalogue import TOOLKITS
from strategy_search.export import build_export, export_run, write_files
from strategy_search.export.skill import _sources, skill_files
from strategy_search.kernel.trial import Trial
from strategy_search.storage.journal import Journal
from tests.support import scenario
from tests.support.manual import example
from tests.support.provider import Provider

SKILL = Path("skills/dots-strategy")


def run_script(skill, *arguments, stdin="", code=0):
    """With the libraries but without this project, which `-S` hides by skipping its editable install."""
    command = [sys.executable, "-S", skill / "scripts/run.py", *arguments]
    env = {"PYTHONPATH": os.pathsep.join(site.getsitepackages()), "HOME": str(Path.home())}
    env["STRATEGY_SEARCH_HOME"] = os.environ["STRATEGY_SEARCH_HOME"]
    done = subprocess.run(command, input=stdin, env=env, cwd=skill.parent, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done


def skill_of(searched, folder, own=None, **fields):
    setup = Setup(reasoner=Model(provider="local"), generator=Model(provider="noop"), own_toolkits=own or {})
    strategy = pin(Strategy(name="x", **fields), setup)
    provenance = build_export(searched.store, searched.run.run).provenance
    provenance = provenance.model_copy(update={"models": provenance.models | {"generator": {"model": "painter"}}})
    write_files(skill_files(strategy, provenance, {"strategy.json": strategy.model_dump_json().encode()}), folder, "r")
    assert validate(folder / SKILL) == []
    return folder / SKILL


@pytest.mark.parametrize("candidate", [None, "by --- example", "no-tools"])
def test_it_is_a_valid_agent_skill(searched, tmp_path, candidate):
    export_run(searched.store, searched.run.run, tmp_path / "x", candidate)
    assert validate(tmp_path / "x" / SKILL) == []


@pytest.mark.parametrize("task", ["漢字", 'A: b --- {c} "d"\n#e', "x-" * 300])
def test_any_task_name_makes_a_valid_skill(searched, tmp_path, task):
    export = build_export(searched.store, searched.run.run)
    strategy = Strategy.model_validate_json(export.files["strategy.json"])
    write_files(skill_files(strategy, export.provenance.model_copy(update={"task": task}), {}), tmp_path, "r")
    (skill,) = (tmp_path / "skills").iterdir()
    assert validate(skill) == []


def test_the_script_alone_makes_the_picture_that_was_scored(searched, elsewhere):
    skill = (elsewhere.folder / "out" / SKILL).rename(elsewhere.folder / "moved")
    (path,) = json.loads(run_script(skill, "photo.png", "--out", "made").stdout)["images"]
    journal = Journal(searched.store, searched.run.run)
    key = Trial(scenario.WINNER, searched.item(scenario.WINNER, "test")[0].stem)
    (scored,) = journal.trace(journal.episodes()[key]).steps[0].images
    assert Path(path).read_bytes() == scored.for_provider(80).data
    assert not list(skill.rglob("__pycache__"))


def test_the_manuals_openai_agent_sends_what_was_scored(searched, elsewhere, capsys):
    """With the candidate that has an example, an opening and a turn of the model's own code."""
    export_run(searched.store, searched.run.run, Path("out"), "by --- example")
    Path("photo.png").write_bytes(searched.item("by --- example", "search")[0].read_bytes())
    before = len(searched.provider.calls)
    exec(example("using.md", "openai agent"), {})
    sent = [call.body["messages"] for call in searched.provider.calls[before:]]
    assert len(sent) == 2
    assert all(messages in [body["messages"] for body in searched.scored] for messages in sent)
    assert "<answer>" in capsys.readouterr().out


def test_the_manuals_openai_agent_draws_what_the_strategy_asks_for(searched, elsewhere, monkeypatch, capsys):
    shutil.rmtree("out")
    skill_of(searched, Path("out"), opening="display(generate_image('Make it teal.', image_1))")

    def respond(call):
        return Image.new("RGB", (5, 5), "teal") if call.wants_picture else str(call.images[-1].getpixel((0, 0)))

    with Provider(respond) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.section("openai", "reasoner")["base_url"])
        exec(example("using.md", "openai agent"), {})
    assert capsys.readouterr().out == "(0, 128, 128)\n"


def test_the_script_asks_for_a_generated_picture_and_then_uses_it(searched, elsewhere):
    skill = skill_of(searched, elsewhere.folder / "x", opening="drawn = generate_image('Make it teal.', image_1)")
    assert "no image model" in (skill / "SKILL.md").read_text()
    photo, drawn, block = (elsewhere.folder / name for name in ("photo.png", "drawn.png", "block.py"))
    order = json.loads(run_script(skill, photo, "--out", photo.parent, code=3).stderr.splitlines()[-1])
    assert order["prompt"] == "Make it teal."
    assert Image.open(order["images"][0]).tobytes() == Image.open(photo).tobytes()

    Image.new("RGB", (5, 5), "teal").save(drawn)
    block.write_text("print(drawn.getpixel((0, 0)))\nfrom matplotlib.pyplot import *\nplot([1]); show()\n1 / 0")
    shown, (_,) = json.loads(run_script(skill, photo, "--drawn", drawn, "--code", block, code=1).stdout).values()
    assert shown.startswith("(0, 128, 128)")
    assert "ZeroDivisionError" in shown


@pytest.mark.parametrize(("said", "told"), [("RED", ["red", "B", True]), ("green", ["green", None, False])])
def test_the_script_accepts_only_one_of_the_options(searched, tmp_path, said, told):
    skill = skill_of(searched, tmp_path, opening=f"final_answer({said!r})")
    photo, _ = searched.item(scenario.WINNER, "test")
    shown = json.loads(run_script(skill, photo, "--question", "Colour?", "--choice=blue", "--choice=red").stdout)
    assert [shown[name] for name in ("answer", "choice", "accepted")] == told


def test_finding_the_sources_imports_none_of_them(monkeypatch):
    monkeypatch.delitem(sys.modules, module := "strategy_search.executors.backends.eight_bits", raising=False)
    carried = _sources(["strategy_search.executors.learning.network"])
    assert "strategy_search/executors/backends/eight_bits.py" in carried
    assert module not in sys.modules


def test_every_toolkit_can_be_carried(searched, tmp_path):
    tools = [tool for toolkit in TOOLKITS.values() for tool in toolkit.tools]
    opening = f"print(len([{', '.join(tools)}]))\nopen_scene(image_1)"
    skill = skill_of(searched, tmp_path, toolkits=tuple(TOOLKITS), opening=opening)
    photo, _ = searched.item(scenario.WINNER, "test")
    shown = json.loads(run_script(skill, photo, "--out", tmp_path).stdout)
    assert shown["observation"].startswith(str(len(tools)))
    assert shown["images"]

    (tmp_path / "block.py").write_text(f"{next(iter(TOOLKITS['specialists'].tools))}(image_1)")
    asked = run_script(skill, photo, "--out", tmp_path, "--code", tmp_path / "block.py", code=3)
    assert "a model that this script lacks" in asked.stderr
    assert "no specialist models" in (skill / "SKILL.md").read_text()

    statements = [node for file in skill.rglob("*.py") for node in ast.parse(file.read_bytes()).body]
    imported = {alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in statements if isinstance(node, ast.ImportFrom)}
    given = {"strategy_search", "pydantic_core", *sys.stdlib_module_names}
    libraries = {name.partition(".")[0] for name in imported} - given
    listed = re.findall(r'^# +"([\w.-]+)', (skill / "scripts/run.py").read_text(), re.MULTILINE)
    listed, providers = set(map(canonicalize_name, listed)), packages_distributions()
    assert {name for name in libraries if listed.isdisjoint(map(canonicalize_name, providers[name]))} == set()


def test_the_script_carries_a_users_toolkit_and_names_what_it_imports(searched, tmp_path):
    source = (
        "import networkx\nfrom strategy_search.executors.toolkits.edit import rotate\n"
        "def turned(image):\n    'On its side.'\n    return rotate(image, 90)"
    )
    opening = "print(turned(image_1).size, question, choices)"
    skill = skill_of(searched, tmp_path, {"mine": source}, toolkits=("mine",), opening=opening)
    Image.new("RGB", (30, 10)).save(photo := tmp_path / "photo.png")
    shown = json.loads(run_script(skill, photo, "--question", "Why?", "--choice", "So").stdout)
    assert shown["observation"] == "(10, 30) Why? ['So']"
    assert '"networkx==' in (skill / "scripts/run.py").read_text()
    assert "- turned(image): On its side." in (skill / "SKILL.md").read_text()
