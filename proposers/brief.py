"""What a proposer is told, and what it hands back."""

from collections.abc import Awaitable, Callable, Collection
from decimal import Decimal
from itertools import count
from typing import Self

from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.episode import Asked, Episode, Step
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate as Candidate
from strategy_search.proposers.ideas import Screening


class Trace(Frozen):
    """An episode on a train item. Never an errored one."""

    strategy: str
    item: Item
    episode: Episode
    success: bool
    others: dict[str, Episode] = {}
    """The same strategy and item on other reasoners, by their names."""


class Preview(Frozen):
    """What an opening did on a train item."""

    item: str
    text: str = ""
    """What it printed, and its traceback if it raised."""
    images: tuple[Picture, ...] = ()
    raised: bool = False
    asked: tuple[Asked, ...] = ()
    answer: str | None = None
    """What it gave to `final_answer`."""
    confidence: float | None = None
    score: float | None = None
    cost_usd: Decimal = Decimal(0)

    @classmethod
    def of(cls, item: str, episode: Episode) -> Self:
        step = next((step for step in episode.steps if step.opening), Step())
        shown = cls(item=item, text=step.observation, images=step.images, asked=step.asked, cost_usd=step.cost_usd)
        if not (episode.is_final and len(episode.steps) == 1):
            return shown.model_copy(update={"raised": episode.opening_crashed})
        answer = episode.reply.removeprefix("<answer>").removesuffix("</answer>")
        return shown.model_copy(update={"answer": answer, "confidence": episode.confidence, "score": episode.score})


class Counts(Frozen):
    """Over all of a candidate's episodes in the search."""

    episodes: int
    mean_score: float
    unparsed: int
    crashed: int
    by_code: int = 0
    """How many were answered with no model."""


class OnOther(Frozen):
    """A candidate's episodes on another reasoner."""

    counts: Counts
    shared: int
    """The items that the first reasoner ran it on too."""
    better: int
    worse: int
    """On how many of those this reasoner scored better than the first, and worse."""


class Tried(Candidate):
    """A candidate with what is known of it so far."""

    merit: float
    """The selector's estimate, from 0 to 1 whatever the metric, with its 95% interval in `low` and `high`."""
    low: float
    high: float
    episodes: int
    cost_usd: float
    dropped: bool = False
    barred: str = ""
    """Why it may not win, if so: `cost` or `harm`."""
    counts: Counts | None = None
    others: dict[str, OnOther] = {}
    """By the reasoner's name."""
    given: dict[str, int] = {}
    """How often it gave each answer on train items."""
    preview: Preview | None = None


class Experiment(Frozen):
    """An opening to run on train items, by itself."""

    strategy: Strategy
    items: tuple[str, ...]


class ExperimentResult(Frozen):
    experiment: Experiment
    previews: tuple[Preview, ...] = ()
    problem: str = ""
    """Why it could not be run."""
    learning: str = ""


class Exchange(Frozen):
    """An earlier reply of this round, and what came of it."""

    said: str
    results: tuple[ExperimentResult, ...]
    objections: tuple[str, ...]
    kept: tuple[Candidate, ...]
    """All that this round has kept so far."""


class Brief(Frozen):
    """All that a proposer knows. Nothing in it comes from a dev or test item, apart from counts of episodes."""

    run: str = ""
    task: str = ""
    setup: Setup
    other_setups: dict[str, Setup] = {}
    """Those of the other reasoners, by their names."""
    model: Model
    """The proposer's own."""
    metric: str
    higher_is_better: bool = True
    is_share: bool = True
    accuracy: float | None = None
    """Where it is set, candidates rank by the share of items that they accept at this accuracy."""
    round: int
    rounds: int
    wanted: int
    seed: int = 0
    traces: tuple[Trace, ...]
    tried: tuple[Tried, ...]
    """Best first, the baseline among them."""
    screening: Screening | None = None
    """What the free ideas reached, where they were tried."""
    golds: dict[str, int] = {}
    """How often each answer is the right one on train items."""
    questions: int = 1
    """How many different questions the train items ask."""
    usual_questions: dict[str, int] = {}
    """Those that recur, with how often."""
    hints: tuple[str, ...] = ()
    diagnoses: dict[int, str] = {}
    """By round."""
    objections: tuple[str, ...] = ()
    """Why candidates of the round before were turned back."""
    experiments: int = 0
    """How many replies of this round may ask for experiments."""
    exchanges: tuple[Exchange, ...] = ()
    train: tuple[Item, ...] = ()
    """For the keyless proposer: learning items, answers included, to try openings on."""

    @property
    def text(self) -> str:
        """The brief as Markdown, with a mark where each picture belongs."""
        from strategy_search.proposers.brief_text import brief_files  # It imports this module.

        return brief_files(self)["brief.md"].decode()


class Proposal(Frozen):
    diagnosis: str = ""
    candidates: tuple[Candidate, ...] = ()
    """There may be fewer than were wanted."""
    read: tuple[str, ...] = ()
    """The items of `Brief.train` that were looked at. They can no longer rank candidates."""
    said: str | None = None
    """A model's reply. A proposer that gives it is asked again, until it has handed in enough candidates."""
    experiments: tuple[Experiment, ...] = ()
    problems: tuple[str, ...] = ()
    """What could not be read."""
    finish: bool = False
    """Asks for no more rounds."""


Proposer = Callable[[Workbench, Brief], Awaitable[Proposal]]


def renamed_apart(strategy: Strategy, taken: Collection[str]) -> Strategy:
    stem = " ".join(strategy.name.split())[:90] or "unnamed"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return strategy.model_copy(update={"name": next(name for name in names if name not in taken)})
