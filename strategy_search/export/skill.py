"""A strategy as an Agent Skill, with a script that runs its code where strategy-search is not installed."""

import ast
import json
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec
from pathlib import Path

from strategy_search.executors.toolkits.catalogue import PROGRAM_TOOLKIT, TOOLKITS, toolkits_of
from strategy_search.executors.toolkits.own import imported_by
from strategy_search.export.prompt import fill, purpose
from strategy_search.export.provenance import Provenance
from strategy_search.kernel.strategy import Strategy

_PACKAGE = "strategy_search"
_RUNNER = f"{_PACKAGE}.export.standalone"
_NETWORK = f"{_PACKAGE}.executors.learning.network"
"""It is imported only when a picture is encoded."""
_LIBRARIES = {name: name for name in ("matplotlib", "numpy", "pydantic", "scipy")} | {
    "cv2": "opencv-python-headless",
    "PIL": "pillow",
    "pi_heif": "pi-heif",
}
_NAME_LENGTH = 50


def skill_files(strategy: Strategy, provenance: Provenance, recipe: Mapping[str, bytes]) -> dict[str, bytes]:
    """`recipe` is the strategy file and its pictures. The skill has its own copy, so that it can be moved alone."""
    words = re.findall(r"[a-z0-9]+", provenance.task.lower()[:_NAME_LENGTH])
    name = "-".join([*(words or ["visual"]), "strategy"])
    toolkits = toolkits_of(strategy).values()
    modules = [toolkit.module for toolkit in toolkits if toolkit.module]
    hosts = [PROGRAM_TOOLKIT.services.__module__, *([TOOLKITS["learn"].services.__module__] * strategy.learns)]
    hosts += [TOOLKITS["read"].services.__module__] * ("read" in (strategy.toolkits or ()))
    imported = _imports(strategy).union(*(toolkit.libraries for toolkit in toolkits))
    ours = [module for module in imported if module.startswith(f"{_PACKAGE}.")]
    description = f"{purpose(provenance)} Use it before answering a question of that kind about an image."
    metadata = {"run": provenance.run, "strategy": strategy.name, "standing": provenance.standing}
    values = {
        "name": name,
        "description": _yaml(description),
        "licence": (strategy.examples or strategy.learnt)
        and provenance.licence
        and _yaml(f"The examples' data: {provenance.licence}"),
        "metadata": {key: _yaml(value) for key, value in metadata.items()},
        "modules": modules,
        "hosts": hosts,
        "requirements": list(map(_pinned, _distributions(imported))),
    }
    texts = {"SKILL.md": "skill.md.jinja", "scripts/run.py": "run.py.jinja"}
    if strategy.examples:
        texts["examples.md"] = "examples.md.jinja"
    files = {
        **recipe,
        **{path: fill(template, strategy, provenance, **values).encode() for path, template in texts.items()},
        **{
            f"scripts/{path}": source
            for path, source in _sources([_RUNNER, *modules, *hosts, *[_NETWORK] * strategy.learns, *ours]).items()
        },
    }
    return {f"skills/{name}/{path}": content for path, content in files.items()}


def _yaml(text: str) -> str:
    # Readers of SKILL.md take `---` for the end of the front matter even inside quotes.
    quoted = json.dumps(re.sub(r"-{3,}", "-", "".join(filter(str.isprintable, text))), ensure_ascii=False)
    # A viewer that knows no front matter reads it as Markdown.
    return re.sub(r"[<\[`]", lambda mark: f"\\u{ord(mark[0]):04x}", quoted)


def _imports(strategy: Strategy) -> set[str]:
    """What the opening and the user's own toolkits import, with the packages on the way."""
    assert strategy.framing, "strategies are pinned before they are exported"
    blocks = [strategy.opening, *strategy.framing.own_toolkits.values()]
    names = {name for block in blocks for name in imported_by(ast.parse(block))}
    return names | {name.rpartition(".")[0] for name in names if "." in name}


def _distributions(imported: Iterable[str]) -> list[str]:
    """Only what is installed here is named, since a name that a model made up could be anyone's package."""
    further = {module.partition(".")[0] for module in imported} - {_PACKAGE, *_LIBRARIES, *sys.stdlib_module_names}
    providers = packages_distributions() if further else {}
    return sorted({*_LIBRARIES.values(), *(name for module in further for name in providers.get(module, ()))})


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
        waiting += _ours_imported_by(files[path])
    return dict(sorted(files.items()))


@cache
def _ours_imported_by(source: bytes) -> tuple[str, ...]:
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith(f"{_PACKAGE}."):
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return tuple(names)


def _source(module: str) -> Path | None:
    """None for a name that is not a module's, such as a function's."""
    # Looking inside a module would import it, and some bring PyTorch along.
    if (parent := module.rpartition(".")[0]) and getattr(_source(parent), "name", "") != "__init__.py":
        return None
    spec = find_spec(module)
    return Path(spec.origin) if spec and spec.origin else None
