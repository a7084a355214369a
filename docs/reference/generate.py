"""Writes the pages in this folder, and the strategy file's schema, from the code: `make reference`."""

import importlib
import inspect
import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_json
from typer import Context
from typer.main import get_command

from strategy_search import cli, config
from strategy_search.executors.calls import Model
from strategy_search.executors.toolkits import catalogue
from strategy_search.kernel import errors
from strategy_search.kernel.scene import Camera
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.summary import Report
from strategy_search.service.app import create_app
from strategy_search.service.settings import Settings
from strategy_search.storage.store import Store

FOLDER = Path(__file__).parent
_METHODS = "executors.methods"
_TOPICS = {
    "The sandbox": ["executors.sandbox.settings"],
    "Environments": ["executors.toolkits.environment", f"{_METHODS}.jigsaw", f"{_METHODS}.placement"],
    "Gaussian scenes": [f"{_METHODS}.scenes{part}" for part in (".formats", ".lifting", ".raster", ".library")],
}


def pages() -> dict[str, str]:
    notice = "<!-- Written by `make reference` from the code's help texts and docstrings. Edit those. -->"
    writers = {"commands": commands, "json": run_json, "config": config_keys, "tools": tools, "routes": routes}
    texts = {f"{name}.md": "\n\n".join([notice, *filter(None, write())]) + "\n" for name, write in writers.items()}
    return texts | {"../strategy.schema.json": strategy_schema()}


def strategy_schema() -> str:
    schema = Strategy.model_json_schema()
    schema["properties"]["$schema"] = {"type": "string", "description": "For editors. It is ignored."}
    for name in ("guidance", "opening", "examples"):
        schema["properties"][name]["type"] = [schema["properties"][name]["type"], "null"]
    return json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **schema}, indent=2) + "\n"


def commands() -> Iterator[str]:
    root = get_command(cli.app)
    yield from ("# Commands", _prose(root.help), _prose(root.epilog))
    for name, command in _leaves(root):
        shown = [one for one in command.params if not getattr(one, "hidden", False)]
        arguments = [one.metavar or one.name.upper() for one in shown if one.param_type_name == "argument"]
        yield from (f"## {name}", f"`{' '.join(['strategy-search', name, *arguments])}`", _prose(command.help))
        helps = (one.get_help_record(Context(command)) for one in shown)
        yield _table(["Option", "Meaning"], ([f"`{usage}`", meaning] for usage, meaning in helps))


def run_json() -> Iterator[str]:
    yield from ("# A run as JSON", _doc(inspect.getmodule(Report)))
    yield "Later releases may add fields. `runs` leaves out `leaderboard` and what follows. Bad input gives `error`."
    yield from ("## Stop reasons", _details(errors))
    for model in _reached_from(Report):
        yield from (f"## {model.__name__}", _doc(model))
        rows = ([f"`{name}`", _type(one.annotation), one.description] for name, one in model.model_fields.items())
        yield _table(["Field", "Type", "Meaning"], rows)


def config_keys() -> Iterator[str]:
    yield from ("# Config", _details(config), "## Any model", _doc(Model), _keys(Model))
    for name, field in config.Config.model_fields.items():
        section = next(_models_in(field.annotation), None)
        heading = f"[[{name}]]" if get_origin(field.annotation) is tuple else f"[{name}]"
        yield from (f"## `{heading}`", _prose(field.description))
        if section and get_origin(field.annotation) is not tuple:
            yield _keys(section, without=Model.model_fields if issubclass(section, Model) else ())


def tools() -> Iterator[str]:
    yield "# Tools"
    yield "Models learn each tool from the same words. Positions and boxes are fractions of the picture, from 0 to 1."
    always = {"Every opening": catalogue.PROGRAM_TOOLKIT}
    named = {f"`{name}`": toolkit for name, toolkit in catalogue.TOOLKITS.items()}
    for heading, toolkit in (always | named | {"Items with an environment": catalogue.ENVIRONMENT_TOOLKIT}).items():
        needs = f" It needs the `{toolkit.extra}` extra." if toolkit.extra else ""
        stock = ", ".join(f"`{name}`" for name in toolkit.stock_strategies)
        yield from (f"## {heading}", toolkit.summary + needs + (stock and f" Stock strategies: {stock}."))
        yield _details(importlib.import_module(toolkit.module))
        yield _table(["Tool", "Does"], ([f"`{one.name}{one.signature}`", one.doc] for one in toolkit.tools.values()))
    for heading, modules in _TOPICS.items():
        yield f"## {heading}"
        yield from (_details(importlib.import_module(f"strategy_search.{module}")) for module in modules)
    yield from ("### A scene's `camera`", _doc(Camera), _keys(Camera))


def routes() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home, closing(Store(Path(home))) as store:
        schema = create_app(store, Settings({"local": config.load_config("local")}, "a-token")).openapi()
    yield "# Routes"
    yield "`/openapi.json` has every body's schema. See [the service](../service.md) for tokens and examples."
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield from (f"## `{method.upper()} {path}`", _prose(route.get("description")))
            given = [(one["name"], one["in"], one) for one in route.get("parameters", ()) if one["in"] != "path"]
            if name := re.search(r"#/components/schemas/(\w+)", str(route.get("requestBody"))):
                body = schema["components"]["schemas"][name[1]]
                given += [(key, "body", one) for key, one in body.get("properties", {}).items()]
            rows = ([f"`{key}`", place, one.get("description")] for key, place, one in given)
            yield _table(["Parameter", "In", "Meaning"], rows)


def _leaves(group, prefix=""):
    for name, command in group.commands.items():
        yield from _leaves(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def _keys(model, without=()):
    fields = {name: field for name, field in model.model_fields.items() if name not in without}
    defaults = model.model_construct()
    rows = (
        [f"`{name}`", _toml(getattr(defaults, name, ...)), _bounds(field), field.description]
        for name, field in fields.items()
    )
    return _table(["Key", "Default", "Range", "Meaning"], rows)


def _toml(value):
    if value in (..., None, "", (), {}):
        return "required" if value is ... else ""
    return f"`{value if isinstance(value, Decimal) else to_json(value).decode()}`"


def _bounds(field):
    signs = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
    return ", ".join(
        f"{signs[key]} {getattr(one, key)}" for one in field.metadata for key in signs if hasattr(one, key)
    )


def _models_in(annotation):
    if inspect.isclass(annotation) and not get_args(annotation) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from _models_in(part)


def _reached_from(model):
    models = [model]
    for known in models:
        for field in known.model_fields.values():
            models += [one for one in dict.fromkeys(_models_in(field.annotation)) if one not in models]
    return models


def _type(annotation):
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return ", ".join(f"`{to_json(part).decode()}`" for part in parts)
    if origin in (list, tuple, dict):
        return f"{'object' if origin is dict else 'list'} of {_type(parts[-1 if origin is dict else 0])}"
    if hasattr(annotation, "__metadata__"):
        return _type(parts[0])
    if parts:
        return " or ".join(map(_type, parts))
    name = getattr(annotation, "__name__", "JSON")
    names = {"str": "text", "float": "number", "Decimal": "number", "int": "integer", "NoneType": "null"}
    return f"[{name}](#{name.lower()})" if next(_models_in(annotation), None) else names.get(name, name)


def _doc(thing):
    return _prose(inspect.cleandoc(vars(thing).get("__doc__") or ""))


def _details(module):
    """A module's first line is for those who read the code, and the rest for those who use it."""
    return _doc(module).partition("\n\n")[2]


def _prose(text):
    """Markdown in which a tag such as <task> stays text."""
    parts = re.split(r"(```.*?```|`[^`]*`)", (text or "").strip(), flags=re.DOTALL)
    return "".join(part if part.startswith("`") else part.replace("<", "&lt;") for part in parts)


def _table(headings, rows):
    lines = [" | ".join(" ".join(_prose(cell).split()).replace("|", r"\|") for cell in row) for row in rows]
    head = [" | ".join(headings), " | ".join(["---"] * len(headings))]
    return "\n".join(f"| {line} |" for line in head + lines) if lines else ""


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
