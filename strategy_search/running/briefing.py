"""A round's brief, from the records alone. Only train items, and counts over the rest, can reach it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean

from strategy_search.budget.plan import Plan
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.trial import Trial, on_reasoner
from strategy_search.proposers.brief import Brief, Counts, OnOther, Trace, Tried
from strategy_search.proposers.traces import contrasting
from strategy_search.running.experiments import first_preview
from strategy_search.selection.selector import Standing
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.tables import EpisodeRow


class Evidence(Frozen):
    """What a round's brief rests on. It is kept before the proposer is asked, so that a resume asks the very same."""

    traces: list[tuple[str, str, bool]]
    """Candidate, item and success."""
    offered: list[str] = []
    """The items that the traces were picked from."""
    standings: list[Standing]
    counts: dict[str, Counts] = {}
    others: dict[str, dict[str, OnOther]] = {}
    """By candidate, and then by the name of another reasoner."""
    given: dict[str, dict[str, int]] = {}
    """How often each candidate gave each answer on train items."""

    @property
    def items(self) -> list[str]:
        return [item for _, item, _ in self.traces]


def open_round(
    journal: Journal, number: int, merits: Mapping[Trial, float], standings: Sequence[Standing], seed: int
) -> None:
    if number in (rounds := journal.rounds()):
        return
    shown = {item for row in rounds.values() for item in Evidence.model_validate(row.evidence).items}
    train = {item.id for item in journal.items_of("train")}
    given: dict[str, Counter[str]] = {}
    scored: dict[tuple[str, int], list[EpisodeRow]] = defaultdict(list)
    for trial, row in sorted(pair for pair in journal.episodes("search").items() if pair[1].score is not None):
        scored[trial.candidate, trial.reasoner].append(row)
        if trial.item in train and not trial.reasoner:
            given.setdefault(trial.candidate, Counter())[row.answer or "(unreadable)"] += 1
    spec = RunSpec.model_validate(runs.get(journal.store, journal.run_id).spec)
    others: dict[str, dict[str, OnOther]] = defaultdict(dict)
    for (name, reasoner), rows in scored.items():
        if reasoner:
            first = scored.get((name, 0), [])
            others[name][spec.reasoner_names[reasoner]] = _beside(rows, first, spec.metric.higher_is_better)
    evidence = Evidence(
        traces=[(trial.candidate, trial.item, success) for trial, success in contrasting(merits, shown, seed).items()],
        offered=[trial.item for trial in merits],
        standings=list(standings),
        counts={name: _counts(rows) for (name, reasoner), rows in scored.items() if not reasoner},
        others=others,
        given={name: dict(answers) for name, answers in given.items()},
    )
    journal.open_round(number, evidence.model_dump(mode="json"))


def _counts(rows: Sequence[EpisodeRow]) -> Counts:
    return Counts(
        episodes=len(rows),
        mean_score=fmean(row.score or 0 for row in rows),
        unparsed=sum(row.answer is None for row in rows),
        crashed=sum(row.opening_crashed for row in rows),
    )


def _beside(rows: Sequence[EpisodeRow], first: Sequence[EpisodeRow], higher_is_better: bool) -> OnOther:
    theirs, side = {row.item_id: row.score or 0 for row in reversed(first)}, 1 if higher_is_better else -1
    leads = [side * ((row.score or 0) - theirs[row.item_id]) for row in rows if row.item_id in theirs]
    better, worse = sum(lead > 0 for lead in leads), sum(lead < 0 for lead in leads)
    return OnOther(counts=_counts(rows), shared=len(leads), better=better, worse=worse)


def waiting_round(journal: Journal) -> int:
    """The round that wants candidates, or else `BadInput`."""
    row = runs.get(journal.store, journal.run_id)
    waiting = [number for number, round_ in journal.rounds().items() if round_.diagnosis is None]
    waves = journal.waves()
    if waiting and not row.winner and row.status not in ("queued", "running") and waves[-1].kind == "proposal":
        return waiting[0]
    stopped = f", for the reason `{row.stop_reason}`" if row.stop_reason else ""
    raise BadInput(f"run {row.id} is not waiting for candidates: it is {row.status}{stopped}")


def items_to_try(journal: Journal) -> list[str]:
    """The latest traces' items first, then those that were read before, since these no longer rank candidates."""
    rounds = reversed(journal.rounds().values())
    evidence = [Evidence.model_validate(row.evidence) for row in rounds]
    read = [item for one in evidence for item in (*one.items, *one.offered)]
    return list(dict.fromkeys([*read, *(item.id for item in reversed(journal.items_of("train")))]))


def brief_of(journal: Journal, number: int) -> Brief:
    row, rounds = runs.get(journal.store, journal.run_id), journal.rounds()
    spec, plan = RunSpec.model_validate(row.spec), Plan.model_validate(row.plan)
    evidence, episodes = Evidence.model_validate(rounds[number].evidence), journal.episodes("search")
    candidates = {name: journal.candidate(one) for name, one in journal.candidates().items() if one.origin != "plain"}
    standings = {standing.name: standing for standing in evidence.standings}
    # The user's starting points have no standing yet, but must not be proposed again.
    standings |= {name: Standing(name, 0, 0, 1, 0, 0) for name in candidates if name not in standings}
    tried = [
        Tried(
            **dict(candidates[name]),
            **{field: value for field, value in asdict(standing).items() if field != "name"},
            counts=evidence.counts.get(name),
            others=evidence.others.get(name, {}),
            given=evidence.given.get(name, {}),
            preview=first_preview(journal, spec, strategy) if (strategy := candidates[name].strategy).opening else None,
        )
        for name, standing in standings.items()
    ]
    conditions = {model: on_reasoner(reasoner) for reasoner, model in enumerate(spec.reasoner_names) if reasoner}
    traces = [
        Trace(
            strategy=name,
            item=journal.item(item),
            episode=journal.trace(episodes[Trial(name, item)]),
            success=success,
            others={
                model: journal.trace(other)
                for model, condition in conditions.items()
                if (other := episodes.get(Trial(name, item, condition))) and other.score is not None
            },
        )
        for name, item, success in evidence.traces
    ]
    train, earlier = journal.items_of("train"), [rounds[past] for past in range(1, number)]
    return Brief(
        run=row.id,
        task=row.task,
        setup=spec.setup,
        other_setups={model: spec.setup_under(condition) for model, condition in conditions.items()},
        model=spec.config.model("proposer"),
        metric="the user's own function" if ":" in spec.metric.name else spec.metric.name,
        higher_is_better=spec.metric.higher_is_better,
        is_share=spec.metric.is_share,
        round=number,
        rounds=plan.rounds,
        wanted=plan.candidates,
        seed=spec.seed,
        traces=tuple(traces),
        tried=tuple(tried),
        golds=dict(Counter(item.answer for item in train)),
        questions=len({item.prompt for item in train}),
        hints=(*spec.config.proposer.hints, *_cap_as_a_hint(spec)),
        experiments=spec.config.proposer.experiments,
        diagnoses={past.number: past.diagnosis for past in earlier if past.diagnosis},
        objections=tuple(earlier[-1].objections) if earlier else (),
    )


def _cap_as_a_hint(spec: RunSpec) -> list[str]:
    cap = spec.config.search.max_item_usd
    return [f"A strategy that costs more than ${cap:f} an item on average cannot win."] if cap else []
