"""A strategy as an Agent Skill, with a script that runs its code where strategy-search is not installed."""

import ast
import json
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from strategy_search.executors.toolkits.catalogue import TOOLKITS
from strategy_search.export.prompt import fill
from strategy_search.export.provenance import Provenance
from strategy_search.kernel.strategy import Strategy

_PACKAGE = "strategy_search"
_RUNNER = f"{_PACKAGE}.export.standalone"
_LIBRARIES = ("matplotlib", "numpy", "opencv-python-headless", "pillow", "pydantic", "scipy")
_NAME_LENGTH = 50
_TASK_LENGTH = 200


def skill_files(strategy: Strategy, provenance: Provenance, recipe: Mapping[str, bytes]) -> dict[str, bytes]:
    """`recipe` is the strategy file and its pictures. The skill has its own copy, so that it can be moved alone."""
    words = re.findall(r"[a-z0-9]+", provenance.task.lower()[:_NAME_LENGTH])
    name = "-".join([*(words or ["visual"]), "strategy"])
    modules = [TOOLKITS[toolkit].module for toolkit in strategy.toolkits or ()]
    description = (
        f"A way of working on the picture for {provenance.task[:_TASK_LENGTH]} questions. "
        "Use it before answering a question of that kind about an image."
    )
    metadata = {"run": provenance.run, "strategy": strategy.name, "standing": provenance.standing}
    values = {
        "name": name,
        "description": _yaml(description),
        "licence": strategy.examples and provenance.licence and _yaml(f"The examples' data: {provenance.licence}"),
        "metadata": {key: _yaml(value) for key, value in metadata.items()},
        "modules": modules,
        "requirements": list(map(_pinned, _LIBRARIES)),
    }
    texts = {"SKILL.md": "skill.md.jinja", "scripts/run.py": "run.py.jinja"}
    if strategy.examples:
        texts["examples.md"] = "examples.md.jinja"
    files = {
        **recipe,
        **{path: fill(template, strategy, provenance, **values).encode() for path, template in texts.items()},
        **{f"scripts/{path}": source for path, source in _sources([_RUNNER, *modules]).items()},
    }
    return {f"skills/{name}/{path}": content for path, content in files.items()}


def _yaml(text: str) -> str:
    # Readers of SKILL.md take `---` for the end of the front matter even inside quotes.
    return json.dumps(re.sub(r"-{3,}", "-", "".join(filter(str.isprintable, text))), ensure_ascii=False)


def _pinned(library: str) -> str:
    """Another release of a library may move a pixel."""
    try:
        return f"{library}=={version(library).partition('+')[0]}"
    except PackageNotFoundError:
        return library


def _sources(modules: Iterable[str]) -> dict[str, bytes]:
    """These modules and all of ours that they import, by path. Packages on the way to them are left empty."""
    files: dict[str, bytes] = {}
    waiting, seen = list(modules), set()
    while waiting:
        module = waiting.pop()
        if module in seen or (source := _source(module)) is None:
            continue
        seen.add(module)
        parts = module.split(".")
        for depth in range(1, len(parts)):
            files.setdefault("/".join([*parts[:depth], "__init__.py"]), b"")
        path = "/".join(parts) + ("/__init__.py" if source.name == "__init__.py" else ".py")
        files[path] = source.read_bytes()
        for node in ast.parse(files[path]).body:
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith(f"{_PACKAGE}."):
                waiting += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return dict(sorted(files.items()))


def _source(module: str) -> Path | None:
    """None for a name that is not a module's, such as a function's."""
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        return None
    return Path(spec.origin) if spec and spec.origin else None
