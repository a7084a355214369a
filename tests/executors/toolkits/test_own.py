"""A user's own toolkit, from its file or entry point to the sandbox and the export."""

import asyncio
from types import SimpleNamespace

import pytest

from strategy_search.config import Config, load_config
from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.framing import pin, unpin
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy
from tests.support.manual import example

GAUGES = '''"""Reads dials.

Not for a prompt."""

from __future__ import annotations

from dataclasses import dataclass
from math import tau


@dataclass
class Dial:
    turns: float


def needle(turns: float, *, digits: int = 2) -> float:
    """The needle's angle, in radians × 1."""
    return round(_angle(Dial(turns)), digits)


def _angle(dial):
    return dial.turns * tau
'''  # noqa: RUF001
REASONER = '[reasoner]\nprovider = "local"\nmodel = "any"\nwrites_code = true\n'
NEEDLE = Strategy(name="x", toolkits=("edit", "gauges"), opening="print(needle(0.5))")


def opening_of(strategy, setup, sandboxes):
    job = Job(setup=setup, strategy=pin(strategy, setup), item=Item(id="", question="", answer=""), opening_only=True)
    return asyncio.run(run_episode(SimpleNamespace(sandboxes=sandboxes), job)).steps[0]


@pytest.fixture
def configured(tmp_path):
    def configure(source=GAUGES, table='gauges = "gauges.py"', encoding="utf-8"):
        (tmp_path / "gauges.py").write_text(source, encoding)
        (tmp_path / "config.toml").write_text(f"{REASONER}[toolkits]\n{table}")
        return load_config(tmp_path / "config.toml")

    return configure


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_its_docstrings_reach_the_prompt(configured, encoding, newline):
    setup = configured(GAUGES.replace("\n", newline), encoding=encoding).setup()
    (tool,) = setup.catalogue["gauges"].tools.values()
    assert (tool.name, tool.required) == ("needle", ("turns",))
    assert f"Reads dials.\n- needle(turns, *, digits=2): {tool.doc}\n" in pin(NEEDLE, setup).framing.system
    assert pin(Strategy(name="x"), setup).framing.own_toolkits == {}


def test_a_stored_config_and_a_pinned_strategy_each_carry_it(configured, tmp_path, shared_sandboxes):
    stored = configured().model_dump_json()
    bare = configured(table="").setup()
    (tmp_path / "gauges.py").unlink()
    exported = Strategy.model_validate_json(pin(NEEDLE, Config.model_validate_json(stored).setup()).model_dump_json())
    assert opening_of(exported, bare, shared_sandboxes).observation == "3.14"
    with pytest.raises(BadInput, match=r"no toolkit 'gauges'.*\[toolkits\]"):
        pin(unpin(exported), bare)


def test_the_manuals_toolkit_works(configured, shared_sandboxes):
    strategy = Strategy(name="x", toolkits=("gauges",), opening="unroll(Image.new('RGB', (50, 50))).size")
    setup = configured(example("tools.md", "own toolkit")).setup()
    assert opening_of(strategy, setup, shared_sandboxes).observation == "(200, 720)"


def test_even_its_top_level_runs_only_confined(configured, tmp_path, shared_sandboxes):
    setup = configured(f"{GAUGES}\nopen({str(tmp_path / 'ran')!r}, 'w')").setup()
    with pytest.raises(BadInput, match="'gauges' does not load in the sandbox: PermissionError"):
        opening_of(NEEDLE, setup, shared_sandboxes)
    assert not (tmp_path / "ran").exists()


def test_an_entry_point_is_found_without_importing_its_package(configured, tmp_path, monkeypatch, caplog):
    for path, text in {
        "plant/__init__.py": "raise SystemExit('imported outside the sandbox')",
        "plant/dials.py": GAUGES,
        "plant-1.dist-info/METADATA": "Name: plant\nVersion: 1",
        "plant-1.dist-info/entry_points.txt": "[strategy_search.toolkits]\ndials = plant.dials\nlost = plant.gone",
    }.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert configured(table="").toolkits == {"dials": GAUGES}
    assert "'lost' is left out: there is no module plant.gone" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"source": "def f(:"}, "not valid Python.*line 1"),
        ({"source": "x = 1"}, "defines no function"),
        ({"source": "def f(): pass"}, "f needs a docstring"),
        ({"source": "from math import sin\n__all__ = ['sin']"}, "names sin"),
        ({"source": f"{GAUGES}from . import x"}, "full name"),
        ({"source": f"{GAUGES}import no_such_library.part"}, "imports no_such_library,"),
        ({"source": "#" * 2**19}, "over the limit"),
        ({"encoding": "utf-16"}, "expects UTF-8"),
        ({"table": 'gauges = "other.py"'}, "no toolkit file"),
        ({"table": "gauges = 1"}, "a name and a Python file"),
        ({"table": 'edit = "gauges.py"'}, "built-in"),
        ({"table": '"../x" = "gauges.py"'}, "its name must"),
    ],
)
def test_a_faulty_toolkit_is_refused_with_the_config(configured, changes, cause):
    with pytest.raises(BadInput, match=cause):
        configured(**changes)
