"""What work will cost. The dry run, the pacing of a search and the dashboard all ask here."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from statistics import mean
from typing import Self

from strategy_search.config import Config
from strategy_search.executors import prices
from strategy_search.executors.calls import Message, Model, Request
from strategy_search.kernel.frozen import Dollars, Frozen
from strategy_search.kernel.trial import BASELINE, REAL
from strategy_search.proposers.traces import TRACES_A_ROUND
from strategy_search.selection.purse import drafts_an_episode
from strategy_search.storage import tallies
from strategy_search.storage.costs import Spend, spend_by
from strategy_search.storage.store import Store
from strategy_search.tasks.task import Task

# A typical call's text, in tokens. With one picture these give the paper's $0.04 of reasoning an episode.
_TOOL_PROMPT, _QUESTION, _TURN = 1300, 150, 1100
_PROPOSER_READS, _PROPOSER_WRITES, _EXPERIMENT_WRITES = 9000, 6000, 1500


class Estimates(Frozen):
    """Dollars for one typical piece of work, before any has been done."""

    episode: Dollars
    """Two turns, and one generated picture where there is a generator."""
    plain_episode: Dollars
    """One turn without tools."""
    proposal: Dollars
    other_episodes: tuple[Dollars, ...] = ()
    """An episode of each of `[[other_reasoners]]`."""
    draft_episode: Dollars | None = None
    """An episode with a draft picture, where the search has drafts."""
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

    episode: Decimal
    leader: Decimal
    baseline: Decimal
    plain: Decimal
    proposal: Decimal
    others: Decimal = Decimal(0)
    """One episode of every other reasoner."""
    plain_items: int = 0
    """The most test items that the model is also asked without tools."""
    paid_share: Decimal = Decimal(1)
    reasoners: int = 1
    drafts_an_episode: float = 1

    @classmethod
    def beforehand(cls, estimates: Estimates, plain_items: int) -> Self:
        episode, others = estimates.episode, sum(estimates.other_episodes, Decimal(0))
        return cls(
            episode,
            episode,
            episode,
            estimates.plain_episode,
            estimates.proposal,
            others,
            plain_items,
            estimates.paid_share,
            1 + len(estimates.other_episodes),
            drafts_an_episode(estimates.draft_price),
        )

    def corrected(self, store: Store, run_id: str) -> Self:
        """By the run's own episodes. The baseline alone says little about candidates that draw pictures."""
        tally = tallies.by_candidate(store, run_id, "search", REAL)
        if not (rivals := [counts for name, counts in tally.items() if name != BASELINE]):
            return self
        spends = spend_by(store, "role", runs=[run_id])
        reasoner, judge = (spends.get((role,), Spend()) for role in ("reasoner", "judge"))
        graded = tallies.episode_counts(store, [run_id])[run_id]
        grading = (judge.spent_usd + judge.saved_usd) / (graded["search"] + graded["test"])
        one_turn = (reasoner.spent_usd + reasoner.saved_usd) / max(reasoner.calls + reasoner.reused_calls, 1)
        episode = sum((counts.cost_usd for counts in rivals), Decimal(0)) / sum(counts.episodes for counts in rivals)

        def price(name: str | None) -> Decimal:
            return grading + self.paid_share * (
                tally[name].cost_usd / tally[name].episodes if name in tally else episode
            )

        return replace(
            self,
            episode=price(None),
            leader=price(tallies.leaders(store, [run_id]).get(run_id)),
            baseline=price(BASELINE),
            plain=one_turn + grading,
        )

    def search(self, episodes: int, rounds: int = 0) -> Decimal:
        """The episodes are spread over the reasoners. With drafts they are counted in drafts, as a race counts them."""
        episode = (self.episode + self.others) / self.reasoners / Decimal(self.drafts_an_episode)
        return episodes * episode + rounds * self.proposal

    def test(self, items: int) -> Decimal:
        """At most: a test may stop early, but money is kept for one that does not."""
        return items * (self.leader + self.baseline + 2 * self.others) + min(items, self.plain_items) * self.plain


def estimate(config: Config, task: Task) -> Estimates:
    first, *others = (_estimate(config, task, reasoner) for reasoner in range(len(config.reasoners)))
    if config.search.batch and first.episode:
        direct = config.model_copy(update={"search": config.search.model_copy(update={"batch": False})})
        first = first.model_copy(update={"paid_share": first.episode / _estimate(direct, task, 0).episode})
    if config.draft:
        drafting = config.model_copy(update={"generator": config.draft})
        first = first.model_copy(update={"draft_episode": _estimate(drafting, task, 0).episode})
    return first.model_copy(update={"other_episodes": tuple(other.episode for other in others)})


def _estimate(config: Config, task: Task, reasoner: int) -> Estimates:
    setup = config.setup(reasoner=reasoner)
    pictures = math.ceil(mean(len(entry.images) for entry in task.entries))
    typical = partial(prices.estimate, batch=config.search.batch)

    def turn(tokens: int, seen: int) -> Decimal:
        written = min(_TURN, setup.reasoner.max_output_tokens)
        return typical(setup.reasoner, "reasoner", input_tokens=tokens, output_tokens=written, pictures_in=seen)

    judging = Decimal(0)
    if task.metric.uses_judge:
        judging = typical(config.judge, "judge", input_tokens=400, output_tokens=200, pictures_in=0)
    plain = episode = turn(_QUESTION, pictures) + judging
    if setup.writes_code:
        episode = turn(_TOOL_PROMPT + _QUESTION, pictures) + turn(_TOOL_PROMPT + 3 * _QUESTION, pictures + 1) + judging
    if setup.generator:
        episode += typical(setup.generator, "generator", input_tokens=60, output_tokens=0, pictures_in=pictures)
    proposal = Decimal(0)
    if model := config.models().get("proposer"):
        seen = TRACES_A_ROUND * (pictures + 1)
        # A typical round takes one step of experiments before it submits.
        for writes in (_PROPOSER_WRITES, _EXPERIMENT_WRITES)[: 1 + bool(config.proposer.experiments)]:
            written = min(writes, model.max_output_tokens)
            proposal += typical(
                model, "proposer", input_tokens=_PROPOSER_READS, output_tokens=written, pictures_in=seen
            )
    return Estimates(episode=episode, plain_episode=plain, proposal=proposal)


def least_bound(reasoner: Model) -> Decimal:
    """What even the shortest call has to reserve."""
    return prices.bound(Request(role="reasoner", model=reasoner, messages=(Message(role="user", parts=("",)),)))
