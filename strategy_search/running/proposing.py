"""One round's proposal: choose the traces, ask the proposer, and keep its answer."""

from collections.abc import Mapping
from dataclasses import asdict

from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.workbench import WorkerLost
from strategy_search.kernel.errors import RunStopped
from strategy_search.kernel.frozen import Frozen
from strategy_search.proposers import proposer_named
from strategy_search.proposers.brief import Brief, Proposal, Trace, Tried, renamed_apart
from strategy_search.proposers.traces import contrasting
from strategy_search.running.contest import Contest
from strategy_search.running.run import Run
from strategy_search.selection.selector import Standing, Trial
from strategy_search.storage.journal import Entry, EpisodeKey
from strategy_search.storage.tables import CandidateRow

_ATTEMPTS = 3


class _Evidence(Frozen):
    traces: list[tuple[str, str, bool]]
    """Candidate, item and success."""
    offered: list[str] = []
    """The items that the traces were picked from."""
    standings: list[Standing]

    @property
    def items(self) -> set[str]:
        return {item for _, item, _ in self.traces}


async def take_up_given_rounds(run: Run, contest: Contest) -> int:
    """After a change of budget, tell the selector all that was done under the old one. Returns the rounds done."""
    if not (given := run.plan.given) or not given.rounds:
        return 0
    rounds, candidates = run.journal.rounds(), run.journal.candidates()
    for number in range(1, given.rounds + 1):
        contest.selector.mark_read(_Evidence.model_validate(rounds[number].evidence).offered)
        contest.enter([row for row in candidates.values() if row.round == number])
    await contest.play([Trial(*key[:2]) for key, row in run.scorer.settled.items() if row.id <= given.last_episode])
    await contest.play_all(contest.selector.next_wave)
    return given.rounds


async def next_candidates(run: Run, contest: Contest, number: int, merits: Mapping[Trial, float]) -> list[CandidateRow]:
    journal = run.journal
    rounds = journal.rounds()
    if number in rounds:
        evidence = _Evidence.model_validate(rounds[number].evidence)
    else:
        contest.afford(run.plan.estimates.proposal)
        read = {item for row in rounds.values() for item in _Evidence.model_validate(row.evidence).items}
        traces = [(*trial, success) for trial, success in contrasting(merits, read, run.spec.seed).items()]
        evidence = _Evidence(traces=traces, offered=[trial.item for trial in merits], standings=contest.standings())
        journal.open_round(number, evidence.model_dump(mode="json"))
    contest.selector.mark_read(evidence.items)

    if number not in rounds or rounds[number].diagnosis is None:
        proposal = await _ask(run, _brief(run, number, evidence))
        taken, entries = set(journal.candidates()), []
        for candidate in proposal.candidates:
            strategy = renamed_apart(candidate.strategy, taken)
            taken.add(strategy.name)
            entries.append(
                Entry(strategy, "proposer", number, candidate.parent, candidate.rationale, candidate.parameters)
            )
        if len(entries) < run.plan.candidates:
            run.note(f"In round {number} the proposer gave {len(entries)} usable candidates of {run.plan.candidates}.")
        journal.record_proposal(number, proposal.diagnosis, entries)
    return [row for row in journal.candidates().values() if row.round == number]


def _brief(run: Run, number: int, evidence: _Evidence) -> Brief:
    journal, candidates = run.journal, run.journal.candidates()
    standings = {standing.name: standing for standing in evidence.standings}
    # The user's starting points have no standing yet, but must not be proposed again.
    standings |= {
        name: Standing(name, 0, 0, 1, 0, 0)
        for name, row in candidates.items()
        if name not in standings and row.origin != "plain"
    }
    tried = [
        Tried(
            strategy=journal.strategy(candidates[name]),
            parameters=candidates[name].parameters,
            **{field: value for field, value in asdict(standing).items() if field != "name"},
        )
        for name, standing in standings.items()
    ]
    traces = [
        Trace(
            strategy=name,
            item=journal.item(item),
            episode=journal.trace(run.scorer.settled[EpisodeKey(name, item)]),
            success=success,
        )
        for name, item, success in evidence.traces
    ]
    return Brief(
        setup=run.spec.setup,
        model=run.spec.config.model("proposer"),
        metric="the user's own function" if ":" in run.metric.name else run.metric.name,
        higher_is_better=run.metric.higher_is_better,
        round=number,
        rounds=run.plan.rounds,
        wanted=run.plan.candidates,
        seed=run.spec.seed,
        traces=tuple(traces),
        tried=tuple(tried),
        train=tuple(journal.item(row.id) for row in journal.items() if row.split == "train"),
    )


async def _ask(run: Run, brief: Brief) -> Proposal:
    propose = proposer_named(run.spec.config.proposer.kind)
    for _ in range(_ATTEMPTS):
        try:
            return await run.executor.run(propose, brief)
        except (CallFailed, WorkerLost) as error:
            problem = error
    raise RunStopped(f"the proposer kept failing: {problem}")
