"""One round's proposal: ask the proposer, run its experiments, pass its candidates through the gate, and keep them."""

from collections.abc import Iterator, Sequence

from strategy_search.executors.framing import unpin
from strategy_search.executors.gateway import CallFailed
from strategy_search.executors.workbench import WorkerLost, all_settled
from strategy_search.kernel.errors import BadInput, RunStopped
from strategy_search.kernel.item import Item
from strategy_search.kernel.trial import Candidate, Trial
from strategy_search.proposers import proposer_named
from strategy_search.proposers.brief import Brief, Exchange, Experiment, Finding, Proposal
from strategy_search.proposers.function import ask_function
from strategy_search.running.briefing import Evidence, brief_of, items_to_try
from strategy_search.running.experiments import check_opening, first_preview, previews
from strategy_search.running.gate import admit, given_away
from strategy_search.running.run import Run
from strategy_search.running.seen import seen_by_latecomer
from strategy_search.selection.state import Proposed

MAX_SUBMISSIONS = 3
"""How often in a round a proposer that can be answered may hand in candidates."""
EXTERNAL_NOTE = (
    "Candidates came from an external proposer, and strategy-search cannot check what it read. The held-out result "
    "holds only if it saw nothing but the briefs and what `try` showed."
)
_ATTEMPTS = 3
_MOST_TRAIN_BYTES = 2**27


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
        digests = {row.id: row.digests for row in journal.items()}
        seen, train = [*read, *(trial.item for trial in journal.episodes("experiment"))], journal.items_of("train")
        for candidate in [*self.kept, *(one for one in self._earlier if one.round == self._number)]:
            if held := given_away(candidate.strategy, train, digests):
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
    return Proposed(candidates, [*Evidence.model_validate(row.evidence).items, *row.read])


async def propose(run: Run, number: int, meanwhile: Sequence[Trial]) -> Proposed | None:
    """None when the proposer wants no more rounds."""
    kind, function, round_ = run.spec.config.proposer.kind, run.callables.proposer, Round(run, number)
    await round_.check_starting_points()
    if kind == "external" and not function:
        wanted = f"round {number} of {run.plan.rounds} is waiting for up to {run.plan.candidates} candidates"
        raise RunStopped(wanted, "awaiting_candidates")
    run.scorer.start(meanwhile, "search")
    brief = brief_of(run.journal, number)
    if kind == "optuna":
        brief = brief.model_copy(update={"train": tuple(_train_items(run))})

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
        findings = await all_settled(*(_finding(run, experiment) for experiment in proposal.experiments))
        exchange = Exchange(said=proposal.said, findings=findings, objections=objections, kept=round_.kept)
        brief = brief.model_copy(update={"exchanges": (*brief.exchanges, exchange)})

    if not round_.kept and len(brief.tried) <= 1 and (objections or proposal.said is not None):
        cause = " ".join(" ".join(objections[:1]).split()) or "The list was empty."
        raise RunStopped(f"the proposer wrote no usable candidate ({cause})", "proposer")
    if len(round_.kept) < brief.wanted and (objections or proposal.said is not None):
        run.note(f"In round {number} the proposer gave {len(round_.kept)} usable candidates of {brief.wanted}.")
    round_.record(diagnosis, read, is_external=bool(function))
    return proposed_in(run, number)


async def _finding(run: Run, experiment: Experiment) -> Finding:
    try:
        return Finding(experiment=experiment, previews=await previews(run, experiment.strategy, experiment.items))
    except BadInput as error:
        return Finding(experiment=experiment, problem=str(error))


def _train_items(run: Run) -> Iterator[Item]:
    """As many as can travel to a worker."""
    room = _MOST_TRAIN_BYTES
    for item in (run.journal.item(bare.id) for bare in run.journal.items_of("train")):
        yield item
        if (room := room - sum(len(picture.data) for picture in item.images)) < 0:
            return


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
