"""The config's [sandbox] table, and what one sandbox starts with."""

from pydantic import Field

from strategy_search.kernel.frozen import Frozen

OPT_OUT = "To run model-written code with all your own rights instead, set `[sandbox] unconfined = true` in the config."


class SandboxSettings(Frozen):
    cell_seconds: float = Field(default=30, gt=0, le=86_400)
    """Processor time for one block of code. Waiting for a model or for a free core does not count."""
    memory_mib: int = Field(default=4096, ge=64, le=2**24)
    """What one episode's code may allocate, its input pictures included."""
    unconfined: bool = False
    """Leave files, network and subprocesses open to the code. The other limits stay."""


class Start(Frozen):
    """All that decides what an episode's code finds, apart from the input pictures."""

    modules: tuple[str, ...]
    sources: dict[str, str]
    """Users' own toolkits, by name. Unlike `modules`, they are run only once the sandbox is confined."""
    seed: int
    question: str
    choices: tuple[str, ...]
    revision: int
