"""All that a run was asked to do, stored with it so that any process can carry it on."""

from pathlib import PurePath

from pydantic import JsonValue

from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup, reframed
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import DRAFT, NOOP, OPENING_ONLY, REAL, reasoner_and_rest
from strategy_search.metrics import Metric, is_builtin, metric_named
from strategy_search.tasks import Task, load_task
from strategy_search.tasks.inputs import Inputs
from strategy_search.tasks.task import TaskOrigin

MAX_SAMPLES = 100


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
    answer_schema: dict[str, JsonValue] | None = None
    """Where the right answers are objects with known keys."""
    origin: TaskOrigin | None = None
    """None for items that were given in memory or uploaded."""
    task_fingerprint: str
    licence: str | None = None
    non_commercial: bool = False
    split: str = "test"
    seeds: int = 1
    samples: int = 1
    seen: tuple[str, ...] = ()
    """Fingerprints of the items that the given strategies were chosen on."""
    inputs: Inputs | None = None
    """What a prediction is asked about."""
    last_round: int | None = None
    """Set when the user or the proposer wants no more rounds."""

    @property
    def setup(self) -> Setup:
        return self.setup_under()

    def setup_under(self, condition: str = REAL) -> Setup:
        """The paper's control, `noop`, has a `generate_image` that hands back its input.

        Openings that run alone, as a proposer's experiments do, get drafts where the search has them.
        """
        reasoner, rest = reasoner_and_rest(condition)
        setup = self.config.setup(self.metric.instruction, reasoner)
        generators = {NOOP: Model(provider="noop"), DRAFT: self.config.draft, OPENING_ONLY: self.config.draft}
        generator = generators.get(rest) or setup.generator
        return setup.model_copy(update={"generator": generator, "answer_schema": self.answer_schema})

    def strategy_under(self, strategy: Strategy, condition: str) -> Strategy:
        """A run pins its candidates to the first reasoner. Another may write no code, or take smaller pictures."""
        return reframed(strategy, self.setup, self.setup_under(condition))

    @property
    def reasoner_names(self) -> list[str]:
        """As reports call them: no folders, and a number where two share a model."""
        models = (reasoner.model for reasoner in self.config.reasoners)
        names = [PurePath(model).name if model.startswith(("/", ".", "~")) else model for model in models]
        return [f"{name} (reasoner {at + 1})" if name in names[:at] else name for at, name in enumerate(names)]

    def load_metric(self) -> Metric:
        return metric_named(self.metric.name, self.config.task.tolerance)

    def load_task(self) -> Task | None:
        """From where it came, as it is now."""
        if (origin := self.origin) is None:
            return None
        # Any answer suits `exact`, and the user's own function need not be imported to read the items.
        settings = self.config.task.model_copy(update={} if is_builtin(self.metric.name) else {"metric": "exact"})
        return load_task(
            origin.name_or_path, *origin.more, data=origin.data, settings=settings, seed=self.seed, hints=origin.hints
        )

    def models(self, kind: str) -> dict[str, Model]:
        return self.config.all_models(proposing=kind == "search", judging=self.metric.uses_judge)

    def is_paid(self, kind: str) -> bool:
        return not all(map(prices.is_free, self.models(kind).values()))

    @property
    def draws(self) -> list[list[int]]:
        """For each seed, the sample numbers of an item's episodes. More seeds or samples keep the earlier numbers."""
        return [[seed * MAX_SAMPLES + sample for sample in range(self.samples)] for seed in range(self.seeds)]
