"""One round's proposal: ask the proposer, run its experiments, pass its candidates through the gate, and keep them."""

from collections.abc import Mapping, Sequence

from strategy_search.executors.framing import unpin
from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.workbench import WorkerLost, all_settled
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.trial import Candidate, Trial
from strategy_search.proposers import proposer_named
from strategy_search.proposers.brief import Brief, Exchange, Experiment, ExperimentResult, Proposal
from strategy_search.proposers.function import ask_function
from strategy_search.proposers.ideas import ENOUGH, Reached, Screening
from strategy_search.proposers.screening.samples import FIRST_SAMPLES
from strategy_search.running.briefing import bases, basis_of, brief_of, items_to_try
from strategy_search.running.experiments import check_opening, first_preview, how_it_learns, previews, recorded
from strategy_search.running.free_ideas import free_ideas, learning_items, wants_free_ideas, with_pictures
from strategy_search.running.gate import admit, given_away
from strategy_search.running.run import Run
from strategy_search.running.seen import seen_by_latecomer
from strategy_search.selection.selector import Standing
from strategy_search.selection.state import Proposed

MAX_SUBMISSIONS = 3
"""How often in a round a proposer that can be answered may hand in candidates."""
EXTERNAL_NOTE = (
    "Candidates came from an external proposer, and strategy-search cannot check what it read. The held-out result "
    "holds only if it saw nothing but the briefs and what `try` showed."
)
_ATTEMPTS = 3


class Round:
    """The candidates of one round, as they come through the gate."""

    def __init__(self, run: Run, number: int) -> None:
        self._run, self._number, journal = run, number, run.journal
        self._earlier = [journal.candidate(row) for row in journal.candidates().values()]
        self._items = items_to_try(journal)
        self.kept: list[Candidate] = []
        self.objections: list[str] = []

    async def check_starting_points(self) -> None:
        """They compete whatever happens here, but the user and the proposer should hear of a crash early."""
        run = self._run
        for name, strategy in ((one.name, one.strategy) for one in self._earlier):
            if not first_preview(run.journal, run.spec, strategy) and (
                crash := await check_opening(run, strategy, self._items)
            ):
                run.note(f"The opening of {name} raised on a train item: {crash.text.strip().splitlines()[-1]}")

    async def submit(self, candidate: Candidate) -> None:
        """Raises `BadInput` with the objection."""
        seen = seen_by_latecomer(self._run.journal, candidate.strategy)
        provenance = {"seen": sorted(seen.marks)} if seen.marks else None
        strategy = unpin(candidate.strategy).model_copy(update={"provenance": provenance})
        fields = {"strategy": strategy, "origin": "proposer", "round": self._number}
        candidate = admit(candidate.model_copy(update=fields), self._run.spec.setup, [*self._earlier, *self.kept])
        if crash := await check_opening(self._run, candidate.strategy, self._items):
            raise BadInput(f"its opening raised on the train item {crash.item}:\n{crash.text}")
        self.kept.append(candidate)
        for warning in seen.warnings:
            self._run.note(warning)

    async def submit_all(self, candidates: Sequence[Candidate], most: int) -> list[str]:
        """Returns the objections."""
        objections = []
        for candidate in candidates:
            try:
                if len(self.kept) < most:
                    await self.submit(candidate)
            except BadInput as error:
                objections.append(f"{candidate.name!r} was turned back: {error}")
        self.objections += objections
        return objections

    def record(self, diagnosis: str, read: Sequence[str] = (), is_external: bool = False) -> None:
        run, journal = self._run, self._run.journal
        seen, items = [*read, *(trial.item for trial in journal.episodes("experiment"))], journal.items()
        for candidate in [*self.kept, *(one for one in self._earlier if one.round == self._number)]:
            if held := given_away(candidate.strategy, items):
                seen += held
                run.note(
                    f"{candidate.name} holds the answers of {len(held)} train items, or what tells them apart. That "
                    "cannot help on new items, and those items no longer rank candidates."
                )
        if is_external:
            run.note(EXTERNAL_NOTE)
        journal.record_proposal(self._number, diagnosis, self.kept, seen, self.objections)


def proposed_in(run: Run, number: int) -> Proposed | None:
    journal = run.journal
    if not (row := journal.rounds().get(number)) or row.diagnosis is None:
        return None
    candidates = [journal.candidate(one) for one in journal.candidates().values() if one.round == number]
    basis, train = bases(journal)[number], {item.id for item in journal.items_of("train")}
    read = [*basis.items, *basis.offered, *(basis.screening.read if basis.screening else ()), *row.read]
    checks = {one.name: recorded(journal, run.spec, one.strategy) for one in candidates if one.strategy.opening}
    answering = [name for name, rows in checks.items() if any(row.is_final for row in rows.values())]
    return Proposed(candidates, [item for item in read if item in train], answering)


async def open_round(run: Run, number: int, merits: Mapping[Trial, float], standings: Sequence[Standing]) -> None:
    """Stores what its brief will rest on, and with the first round the free ideas that enter it."""
    if number in run.journal.rounds():
        return
    round_, screening = Round(run, number), None
    if number == 1 and wants_free_ideas(run):
        found, entered = await free_ideas(run), {}
        for idea in found.ideas:
            if not await round_.submit_all([idea.candidate], most=len(found.ideas)):
                entered[round_.kept[-1].name] = Reached(**idea.model_dump(exclude={"candidate"}))
        screening = Screening(entered=entered, notes=found.notes, read=found.read)
    basis = await basis_of(run, merits, standings, screening, round_.kept)
    run.journal.open_round(number, basis.model_dump(mode="json"), round_.kept)


def needs_no_proposal(run: Run, number: int) -> bool:
    """Where a free idea leaves little to gain, for as long as the race bears that out.

    An external proposer costs the run nothing, so it still has its turn.
    """
    config, every = run.spec.config, bases(run.journal)
    if not (screening := every[1].screening) or config.proposer.kind == "external" or run.callables.proposer:
        return False
    leader = screening.best if number == 1 else every[number].standings[0].name
    if leader not in screening.entered or not screening.entered[leader].leaves_little(config.search.accuracy):
        return False
    raced = every[number].counts.get(leader)
    return not (raced and run.metric.is_share and raced.mean_score < max(ENOUGH, config.search.accuracy or 0))


def without_proposal(run: Run, number: int) -> Proposed | None:
    """The round with only the free ideas and the user's starting points, if it has any."""
    if not any(row.round == number for row in run.journal.candidates().values()):
        return None
    Round(run, number).record(diagnosis="")
    return proposed_in(run, number)


async def propose(run: Run, number: int, meanwhile: Sequence[Trial]) -> Proposed | None:
    """None when the proposer wants no more rounds."""
    kind, function, round_ = run.spec.config.proposer.kind, run.callables.proposer, Round(run, number)
    await round_.check_starting_points()
    if needs_no_proposal(run, number):
        return without_proposal(run, number)
    if run.spec.last_round is not None and number > run.spec.last_round:
        return None
    if kind == "external" and not function:
        wanted = f"round {number} of {run.plan.rounds} is waiting for up to {run.plan.candidates} candidates"
        raise RunStopped(wanted, "awaiting_candidates")
    run.scorer.start(meanwhile, "search")
    brief = brief_of(run.journal, number)
    if kind == "optuna":
        items = with_pictures(run.journal, learning_items(run.journal, run.spec.seed)[:FIRST_SAMPLES])
        brief = brief.model_copy(update={"train": tuple(items)})

    diagnosis, submissions = "", 0
    read: list[str] = []
    while True:
        proposal = await _ask(run, brief)
        if proposal.finish:
            return None
        diagnosis, read = proposal.diagnosis or diagnosis, [*read, *proposal.read]
        objections = [*proposal.problems, *await round_.submit_all(proposal.candidates, brief.wanted)]
        submissions += not proposal.experiments
        if proposal.said is None or len(round_.kept) == brief.wanted or submissions == MAX_SUBMISSIONS:
            break
        results = await all_settled(*(_result_of(run, experiment) for experiment in proposal.experiments))
        exchange = Exchange(said=proposal.said, results=results, objections=objections, kept=round_.kept)
        brief = brief.model_copy(update={"exchanges": (*brief.exchanges, exchange)})

    if not round_.kept and len(brief.tried) <= 1 and (objections or proposal.said is not None):
        cause = " ".join(" ".join(objections[:1]).split()) or "The list was empty."
        raise RunStopped(f"the proposer wrote no usable candidate ({cause})", "proposer")
    if len(round_.kept) < brief.wanted and (objections or proposal.said is not None):
        run.note(f"In round {number} the proposer gave {len(round_.kept)} usable candidates of {brief.wanted}.")
    round_.record(diagnosis, read, is_external=bool(function))
    return proposed_in(run, number)


async def _result_of(run: Run, experiment: Experiment) -> ExperimentResult:
    try:
        shown = await previews(run, experiment.strategy, experiment.items)
    except BadInput as error:
        return ExperimentResult(experiment=experiment, problem=str(error))
    return ExperimentResult(
        experiment=experiment, previews=shown, learning=await how_it_learns(run, experiment.strategy)
    )


async def _ask(run: Run, brief: Brief) -> Proposal:
    for _ in range(_ATTEMPTS):
        try:
            if run.callables.proposer:
                return await ask_function(run.callables.proposer, brief)
            return await run.executor.run(proposer_named(run.spec.config.proposer.kind), brief)
        except (CallFailed, WorkerLost) as error:
            stop = RunStopped(f"the proposer kept failing: {error}", "proposer")
        except RunStopped:
            raise
        except Exception as error:
            cause = getattr(error, "cause", error)
            raise RunStopped(f"the proposer failed ({type(cause).__name__}: {cause})", "proposer") from error
    raise stop
