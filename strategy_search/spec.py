"""All that a run was asked to do, stored with it so that any process can carry it on."""

from pathlib import Path

from strategy_search.config import Config
from strategy_search.executors.calls import Model, Role
from strategy_search.executors.framing import Setup
from strategy_search.kernel.frozen import Frozen

MAX_SAMPLES = 100


class TaskOrigin(Frozen):
    """Enough to load the task again and see whether it has changed."""

    name_or_path: str
    data: Path | None = None
    hints: bool = False


class MetricFacts(Frozen):
    """What reports need of the metric, so that reading a run never imports a user's function."""

    name: str
    higher_is_better: bool
    is_share: bool
    uses_judge: bool
    instruction: str

    def show(self, score: float) -> str:
        return f"{score:.1%}" if self.is_share else f"{score:.2f}"

    def show_gain(self, gain: float) -> str:
        return f"{100 * gain:+.1f}" if self.is_share else f"{gain:+.2f}"


class RunSpec(Frozen):
    config: Config
    seed: int = 0
    metric: MetricFacts
    origin: TaskOrigin | None = None
    """None for items that were given in memory or uploaded."""
    task_fingerprint: str
    licence: str | None = None
    non_commercial: bool = False
    split: str = "test"
    seeds: int = 1
    samples: int = 1

    @property
    def setup(self) -> Setup:
        return self.config.setup(self.metric.instruction)

    def models(self, kind: str) -> dict[Role, Model]:
        return self.config.models(proposing=kind == "search", judging=self.metric.uses_judge)

    @property
    def draws(self) -> list[list[int]]:
        """For each seed, the sample numbers of an item's episodes. More seeds or samples keep the earlier numbers."""
        return [[seed * MAX_SAMPLES + sample for sample in range(self.samples)] for seed in range(self.seeds)]
