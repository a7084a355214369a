"""The package as users get it, away from the checkout and its links."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.provider import Provider
from tests.support.scenario import SMALL, TINY, WINNER, respond, write_items

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
SOURCES = ("strategy_search", "executors", "proposers", "storage", "configs")


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def installs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    clone = folder / "clone"
    for name in SOURCES:
        shutil.copytree(ROOT / name, clone / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, clone)
    run("git", "init", "--quiet", cwd=clone)
    run("git", "add", "--all", cwd=clone)
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=clone)
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)
    (wheel,) = folder.glob("*.whl")
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile", "--target")
    run(*pip, folder / "wheel", wheel)
    run(*pip, folder / "git", f"git+{clone.as_uri()}")
    return folder


def files(package):
    found = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in found if "__pycache__" not in path.parts}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_holds_every_file_under_one_name(installs, way):
    assert files(installs / way / "strategy_search") == files(installs / "clone" / "strategy_search")
    assert {path.name for path in (installs / way).iterdir() if path.suffix != ".dist-info"} == {
        "strategy_search",
        "bin",
    }


def test_an_install_searches_beside_the_users_own_modules_of_the_same_names(installs, tmp_path):
    installed = installs / "wheel"
    for name in SOURCES[1:]:
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')")
    with Provider(respond) as provider:
        env = os.environ | provider.env | {"PYTHONPATH": f"{installed}{os.pathsep}{tmp_path}"}
        where = run(
            sys.executable, "-c", "import strategy_search.storage as s; print(s.__file__)", env=env, cwd=tmp_path
        )
        one_turn = {"generator": None, "reasoner": {"writes_code": False}}
        config = provider.write_config(tmp_path / "config.toml", "openai", search=SMALL | TINY, **one_turn)
        arguments = ("search", "--task", write_items(tmp_path / "dots"), "--config", config, "--budget", 20, "--json")
        summary = json.loads(run(installed / "bin" / "strategy-search", *arguments, env=env, cwd=tmp_path))
    assert Path(where.strip()).is_relative_to(installed)
    assert summary["winner"]["name"] == WINNER
