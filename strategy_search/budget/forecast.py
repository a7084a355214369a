"""What work will cost. The dry run, the pacing of a search and the dashboard all ask here."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from statistics import mean
from typing import Self

from strategy_search.budget.experience import Experience
from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.calls import Message, Model, Request, Role
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.trial import BASELINE, REAL
from strategy_search.proposers.traces import TRACES_A_ROUND
from strategy_search.selection.allowance import drafts_an_episode
from strategy_search.storage import tallies
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.store import Store, home_if_any
from strategy_search.tasks.task import Task

# A typical call's text, in tokens. With one picture these give the paper's $0.04 of reasoning an episode.
_TOOL_PROMPT, _QUESTION, _TURN, _TURNS = 1300, 150, 1100, 2
_PROPOSER_READS, _PROPOSER_WRITES, _EXPERIMENT_WRITES = 9000, 6000, 1500


class Estimates(Frozen):
    """Dollars for one typical piece of work, before any has been done."""

    episode: Dollars
    """With one generated picture where there is a generator."""
    plain_episode: Dollars
    """One turn without tools."""
    proposal: Dollars
    other_episodes: tuple[Dollars, ...] = ()
    """An episode of each of `[[other_reasoners]]`."""
    draft_episode: Dollars | None = None
    """An episode with a draft picture, where the search has drafts."""
    reply_tokens: int = _TURN
    """What the reasoner writes in one reply, thinking included."""
    is_learnt: bool = False
    """Whether the reasoner's tokens are those of earlier runs in this home, and not assumed."""
    paid_share: Dollars = Decimal(1)
    """Episodes are recorded at the full price. A run that uses batches pays about this much for each such dollar."""

    @property
    def draft_price(self) -> float | None:
        """As a share of a real episode's. Where both are free, a draft is taken to save half the time."""
        if self.draft_episode is None:
            return None
        return float(self.draft_episode / self.episode) if self.episode else 0.5


@dataclass(frozen=True)
class Forecast:
    """Dollars for the next piece of work of each kind, grading included."""

    estimates: Estimates
    plain_items: int
    """The most test items that the model is also asked without tools."""
    episode: Decimal
    leader: Decimal
    """Of an episode that it pays for: the test gives a winner the more items, the more of them code answers."""
    baseline: Decimal
    plain: Decimal

    @classmethod
    def beforehand(cls, estimates: Estimates, plain_items: int) -> Self:
        episode = estimates.episode
        return cls(estimates, plain_items, episode, episode, episode, estimates.plain_episode)

    def corrected(self, store: Store, run_id: str) -> Self:
        """By the run's own episodes."""
        tally = tallies.by_candidate(store, run_id, "search", REAL)
        if not tally:
            return self
        # What code answers says nothing of what the next paid episode will cost.
        paying = {name: counts for name, counts in tally.items() if counts.paid}
        rivals = [counts for name, counts in paying.items() if name != BASELINE] or paying.values()
        spends = spend_by(store, "role", runs=[run_id])
        reasoner, judge = (spends.get((role,), Spend()) for role in ("reasoner", "judge"))
        graded = tallies.episode_counts(store, [run_id])[run_id]
        grading = (judge.spent_usd + judge.saved_usd) / (graded["search"] + graded["test"])
        one_turn = (reasoner.spent_usd + reasoner.saved_usd) / max(reasoner.calls + reasoner.reused_calls, 1)
        paid = sum(counts.paid for counts in rivals)
        episode = sum((counts.cost_usd for counts in rivals), Decimal(0)) / paid if paid else self.episode

        def price(name: str | None) -> Decimal:
            usual = tally[name].cost_usd / max(tally[name].paid, 1) if name in tally else episode
            return grading + self.estimates.paid_share * usual

        known = replace(self, baseline=price(BASELINE), plain=one_turn + grading)
        if tally.keys() == {BASELINE}:
            # Candidates may draw pictures where the baseline does not, so it can only raise what they are put at.
            least = max(self.episode, known.baseline)
            return replace(known, episode=least, leader=least)
        return replace(known, episode=price(None), leader=price(tallies.leaders(store, [run_id]).get(run_id)))

    def search(self, episodes: int, rounds: int = 0) -> Decimal:
        """The episodes are spread over the reasoners. With drafts they are counted in drafts, as a race counts them."""
        others, drafts = self.estimates.other_episodes, drafts_an_episode(self.estimates.draft_price)
        episode = (self.episode + sum(others)) / (1 + len(others)) / Decimal(drafts)
        return episodes * episode + rounds * self.estimates.proposal

    def test(self, items: int) -> Decimal:
        """At most: a test may stop early, but money is kept for one that does not."""
        others = sum(self.estimates.other_episodes)
        return items * (self.leader + self.baseline + 2 * others) + min(items, self.plain_items) * self.plain


def estimate(config: Config, task: Task) -> Estimates:
    with home_if_any() as store:
        priced = partial(_estimate, task, Experience(store, task.name))
        first, *others = (priced(config, reasoner) for reasoner in range(len(config.reasoners)))
        more: dict[str, object] = {"other_episodes": tuple(other.episode for other in others)}
        if config.search.batch and first.episode:
            more["paid_share"] = first.episode / priced(with_batches(config, False)).episode
        if config.draft:
            more["draft_episode"] = priced(config.model_copy(update={"generator": config.draft})).episode
    return first.model_copy(update=more)


def with_batches(config: Config, batch: bool) -> Config:
    return config.model_copy(update={"search": config.search.model_copy(update={"batch": batch})})


def _estimate(task: Task, experience: Experience, config: Config, reasoner: int = 0) -> Estimates:
    setup = config.setup(reasoner=reasoner)
    pictures = math.ceil(mean(len(entry.images) for entry in task.entries))
    typical = partial(prices.estimate, picture_size=_picture_size(task, setup.image_edge), batch=config.search.batch)

    def call(model: Model, role: Role, reads: int, writes: int, seen: int) -> Decimal:
        learnt = experience.written(model, role)
        written = min(writes if learnt is None else learnt, model.max_output_tokens)
        return typical(model, role, input_tokens=reads, output_tokens=written, pictures_in=seen)

    judging = call(config.judge, "judge", 400, 200, 0) if task.metric.uses_judge else Decimal(0)
    plain = episode = call(setup.reasoner, "reasoner", _QUESTION, _TURN, pictures) + judging
    if setup.writes_code:
        episode, turns = judging, Decimal(f"{experience.turns(setup.reasoner) or _TURNS:.1f}")
        for turn in range(math.ceil(turns)):
            reads = _TOOL_PROMPT + (1 + 2 * turn) * _QUESTION
            episode += min(turns - turn, Decimal(1)) * call(setup.reasoner, "reasoner", reads, _TURN, pictures + turn)
    if setup.generator:
        episode += call(setup.generator, "generator", 60, 0, pictures)
    proposal = Decimal(0)
    if model := config.models().get("proposer"):
        # A typical round takes one step of experiments before it submits.
        for writes in (_PROPOSER_WRITES, _EXPERIMENT_WRITES)[: 1 + bool(config.proposer.experiments)]:
            proposal += call(model, "proposer", _PROPOSER_READS, writes, TRACES_A_ROUND * (pictures + 1))
    written = experience.written(setup.reasoner, "reasoner")
    learnt = {} if written is None else {"is_learnt": True, "reply_tokens": written}
    return Estimates(episode=episode, plain_episode=plain, proposal=proposal, **learnt)


def measured_items(task: Task) -> list[str]:
    """The few whose pictures a forecast looks at."""
    return [entry.id for entry in task.entries[:: math.ceil(len(task.entries) / 3)]]


def _picture_size(task: Task, edge: int) -> tuple[int, int]:
    """That of the largest in a few items, as it is sent."""
    few = task.load(measured_items(task))
    sizes = [(picture.width, picture.height) for item in few for picture in item.images]
    width, height = max(sizes, key=math.prod, default=(1, 1))
    scale = min(edge / max(width, height), 1)
    return round(width * scale), round(height * scale)


def least_bound(reasoner: Model) -> Decimal:
    """What even the shortest call has to reserve."""
    return prices.bound(Request(role="reasoner", model=reasoner, messages=(Message(role="user", parts=("",)),)))
