"""Users' own toolkits. Each is the text of one Python file, which is only parsed here and runs only in a sandbox.

As text it travels wherever the config or a pinned strategy does: to other nodes, into a resume, and in an export.
"""

import ast
import logging
import os
import re
import warnings
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.machinery import PathFinder
from importlib.metadata import entry_points
from importlib.util import decode_source, find_spec
from pathlib import Path

from strategy_search.executors.sandbox.installation import is_installed
from strategy_search.executors.toolkits.toolkit import Tool, Toolkit
from strategy_search.kernel.errors import BadInput

ENTRY_POINTS = "strategy_search.toolkits"
MAX_BYTES = 2**18


@dataclass(frozen=True)
class OwnToolkit(Toolkit):
    source: str = ""
    parsed_tools: tuple[Tool, ...] = ()
    needs: tuple[str, ...] = ()
    """The modules that it imports whatever happens, so that it cannot load without them."""

    @cached_property
    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.parsed_tools}

    @property
    def missing(self) -> list[str]:
        return [name for name in self.needs if name != "strategy_search" and not is_installed(name)]


@lru_cache(maxsize=64)
def parse_toolkit(name: str, source: str) -> OwnToolkit:
    try:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", name):
            raise BadInput("its name must be up to 50 letters, digits, - and _")
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, name)
            compile(tree, name, "exec")
        if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(tree)):
            raise BadInput("it runs as a file of its own, so import by the package's full name and not with a dot")
        summary = " ".join((ast.get_docstring(tree) or f"The {name} tools.").partition("\n\n")[0].split())
        tools = tuple(map(_tool, _offered(tree)))
        direct = ast.Module([node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)], [])
        needs = tuple(sorted({module.partition(".")[0] for module in imported_by(direct)}))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"the toolkit {name!r} is not valid Python: {error}") from error
    except BadInput as error:
        raise BadInput(f"the toolkit {name!r} cannot be used: {error}") from error
    return OwnToolkit(summary, source=source, parsed_tools=tools, needs=needs)


def imported_by(tree: ast.AST) -> set[str]:
    """The dotted names that code imports. One that follows `from` may turn out to be a function's."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {f"{package}{alias.name}" for alias in node.names}
    return names


def read_toolkits(paths: object, folder: Path) -> dict[str, str]:
    """A config's [toolkits], with each file's text in place of its path, which starts at `folder`."""
    if not isinstance(paths, Mapping) or not all(isinstance(path, str) for path in paths.values()):
        raise BadInput('[toolkits] gives each toolkit a name and a Python file, as in: gauges = "gauges.py"')
    # Path's own expanduser raises for an unknown user.
    return {name: _read(folder / os.path.expanduser(path)) for name, path in paths.items()}  # noqa: PTH111


def installed_toolkits(taken: Container[str]) -> dict[str, str]:
    """The text of the toolkits that packages offer. A faulty one is left out, or it would stop every command."""
    sources = {}
    for entry in sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name):
        try:
            if entry.name not in taken:
                sources[entry.name] = parse_toolkit(entry.name, _read(_locate(entry.module))).source
        except BadInput as error:
            logging.getLogger(__name__).warning("The installed toolkit %r is left out: %s", entry.name, error)
    return sources


def _locate(module: str) -> Path:
    """`find_spec` alone would import, and so run, the packages on the way to a dotted name."""
    package, *parts = module.split(".")
    spec = find_spec(package)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not (spec and spec.origin):
        raise BadInput(f"there is no module {module}")
    return Path(spec.origin)


def _read(path: Path) -> str:
    try:
        if not path.is_file():
            raise BadInput(f"there is no toolkit file {path}")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_BYTES >> 10} KiB for a toolkit")
        return decode_source(path.read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput(f"{path} cannot be read as Python, which expects UTF-8: {error}") from error


def _offered(tree: ast.Module) -> list[ast.FunctionDef]:
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    names = [name for name in functions if not name.startswith("_")]
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name("__all__")], listed) | ast.AnnAssign(ast.Name("__all__"), value=listed):
                if not isinstance(listed, ast.List | ast.Tuple):
                    raise BadInput("`__all__` must be a plain list of names")
                names = [str(one.value) if isinstance(one, ast.Constant) else ast.unparse(one) for one in listed.elts]
    if not names:
        raise BadInput("it defines no function to offer as a tool")
    for name in names:
        if name not in functions:
            raise BadInput(f"`__all__` names {name}, which is not a function that this file defines with `def`")
        if not ast.get_docstring(functions[name]):
            raise BadInput(
                f"{name} needs a docstring, which is all that a model knows of it, or a leading _ to hide it"
            )
    return [functions[name] for name in names]


def _tool(function: ast.FunctionDef) -> Tool:
    given = function.args
    for node in ast.walk(given):
        if isinstance(node, ast.arg):
            node.annotation = None
    positional = [*given.posonlyargs, *given.args]
    required = positional[: len(positional) - len(given.defaults)]
    required += [one for one, default in zip(given.kwonlyargs, given.kw_defaults, strict=True) if default is None]
    doc = ast.get_docstring(function) or ""
    return Tool(function.name, f"({ast.unparse(given)})", doc, tuple(one.arg for one in required))
