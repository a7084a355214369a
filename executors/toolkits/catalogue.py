"""The toolkits that a strategy can name."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec

from strategy_search.executors.methods import table as methods
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits import (
    generate_host,
    learn_host,
    program_host,
    read_host,
    specialists_host,
)
from strategy_search.executors.toolkits.environment import Environment
from strategy_search.executors.toolkits.own import OwnToolkit, installed_toolkits, parse_toolkit
from strategy_search.executors.toolkits.toolkit import Toolkit
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy

_HERE = "strategy_search.executors.toolkits"
_MODULES_OF_EXTRA = {"local": ("transformers", "sklearn"), "read": ("onnxruntime", "rapidocr", "zxingcpp")}

TOOLKITS = {
    "edit": Toolkit("Exact, free edits. Each returns a new picture.", f"{_HERE}.edit"),
    "generate": Toolkit(
        "An image model that follows instructions.", f"{_HERE}.generate", generate_host.services, needs_generator=True
    ),
    "specialists": Toolkit(
        "Free vision models, trained on photos.",
        f"{_HERE}.specialists",
        specialists_host.services,
        extra="local",
        stock_strategies=("sketchpad",),
    ),
    "read": Toolkit(
        "Free readers of text and barcodes.",
        f"{_HERE}.read",
        read_host.services,
        extra="read",
        libraries=(*_MODULES_OF_EXTRA["read"], "diskcache", "platformdirs"),
    ),
    "learn": Toolkit(
        "Guesses that are learnt from all the labelled items, with no model call. For openings.",
        f"{_HERE}.learn",
        learn_host.services,
        for_openings_only=True,
        extra="local",
        libraries=("diskcache", "huggingface_hub", "platformdirs", "rapidfuzz", "torch", "transformers"),
    ),
    **methods.TOOLKITS,
}
DEFAULT_TOOLKITS = ("edit", "generate")
PROGRAM_TOOLKIT = Toolkit("Answering, and asking the reasoner.", f"{_HERE}.program", program_host.services)
"""No strategy names it: every opening has it."""
ENVIRONMENT_TOOLKIT = methods.ENVIRONMENT_TOOLKIT


def all_toolkits(own: Mapping[str, str]) -> dict[str, Toolkit]:
    """Ours, then the user's, which are given as each one's name and text."""
    return TOOLKITS | {name: parse_toolkit(name, source) for name, source in sorted(own.items())}


def with_installed(own: Mapping[str, str]) -> dict[str, str]:
    """The toolkits that a config names, checked, and those that installed packages offer."""
    for name in own:
        if name in TOOLKITS:
            raise BadInput(f"[toolkits] {name} is the name of a built-in toolkit: choose another")
        require_toolkit(name, False, all_toolkits(own))
    return installed_toolkits(taken={*TOOLKITS, *own}) | dict(own)


def toolkits_of(strategy: Strategy) -> dict[str, Toolkit]:
    """Of a pinned strategy, which carries its user's own."""
    assert strategy.framing, "only a pinned strategy knows its toolkits"
    known = all_toolkits(strategy.framing.own_toolkits)
    return {name: known[name] for name in strategy.toolkits or ()}


def open_environment(item: Item, strategy: Strategy | None = None) -> Environment | None:
    if item.environment is None:
        return None
    if item.environment not in methods.ENVIRONMENTS:
        raise BadInput(f"there is no environment {item.environment!r}; choose from {', '.join(methods.ENVIRONMENTS)}")
    offered = toolkits_of(strategy).values() if strategy and strategy.framing and strategy.framing.tools_offered else ()
    return methods.ENVIRONMENTS[item.environment](item, any(toolkit.moves_by_pointing for toolkit in offered))


def toolkit_notes(strategies: Iterable[Strategy], specialists: Specialists) -> list[str]:
    named = {name for strategy in strategies for name in strategy.toolkits or ()}
    return [note for name, toolkit in TOOLKITS.items() if name in named for note in toolkit.notes(specialists)]


def available_toolkits(has_generator: bool, known: Mapping[str, Toolkit] = TOOLKITS) -> list[str]:
    return [name for name, toolkit in known.items() if _obstacle(toolkit, has_generator) is None]


def require_toolkit(name: str, has_generator: bool, known: Mapping[str, Toolkit] = TOOLKITS) -> Toolkit:
    if name not in known:
        others = ", ".join(available_toolkits(has_generator, known))
        raise BadInput(f"there is no toolkit {name!r}; choose from {others}, or add it to the config's [toolkits]")
    if obstacle := _obstacle(known[name], has_generator):
        raise BadInput(f"the toolkit {name!r} {obstacle}")
    return known[name]


def _obstacle(toolkit: Toolkit, has_generator: bool) -> str | None:
    if toolkit.needs_generator and not has_generator:
        return "needs a [generator] in the config"
    if toolkit.extra and not all(map(find_spec, _MODULES_OF_EXTRA[toolkit.extra])):
        return f"needs an extra: run `pip install '.[{toolkit.extra}]'` in a clone of strategy-search"
    if isinstance(toolkit, OwnToolkit) and (missing := toolkit.missing):
        return f"imports {', '.join(missing)}, which must be installed in site-packages, and not as editable"
    return None
