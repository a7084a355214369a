"""Where an exported strategy comes from, with nothing in it that belongs to one machine."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Literal, TypeVar

from pydantic import JsonValue

from strategy_search.config import Config
from strategy_search.executors.calls import Model
from strategy_search.export.files import STRATEGY
from strategy_search.kernel.frozen import Dollars, Frozen, fingerprint
from strategy_search.kernel.strategy import REVISION, Strategy
from strategy_search.kernel.trial import BASELINE, on_reasoner
from strategy_search.metrics import Form, is_builtin
from strategy_search.reports.held_out import HeldOut
from strategy_search.reports.summary import LeaderboardLine, Report
from strategy_search.reports.transfer import Transfer
from strategy_search.running.seen import seen_in_run
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.journal import Journal

T = TypeVar("T")
Standing = Literal["winner", "runner-up", "best so far", "unfinished"]

# A path that starts a word, up to its last separator. A folder's name may have spaces in it, and a fraction has none.
_FOLDERS = re.compile(r"(?<![^\s:='\"(\[])(?:~|\.\.?|[A-Za-z]:)?[/\\](?:[^\s/\\][^/\\\n]*[/\\])+")
_URL = re.compile(r"\b[a-z][a-z0-9+.-]{1,20}://\S+")


class SearchScore(Frozen):
    """What the selector made of it. The best of many such estimates flatters, so only the test shows a gain."""

    merit: float | None
    interval: tuple[float, float] | None
    episodes: int


class Provenance(Frozen):
    run: str
    status: str
    standing: Standing
    summary: str
    """What has and has not been shown of this strategy."""
    task: str
    metric: str
    tolerance: float = 0
    seed: int
    models: dict[str, dict[str, JsonValue]]
    search: SearchScore | None
    test: HeldOut | None
    """Only the winner is tested."""
    transfer: tuple[Transfer, ...] = ()
    """The winner's test on `reasoner_2` of `models`, and so on."""
    framed_for: tuple[str, ...] = ("reasoner",)
    """Those of `models` that were sent what this file says. Each of the other reasoners has a file of its own."""
    cost_per_item_usd: Dollars | None
    spent_usd: Dollars
    max_episode_usd: Dollars
    licence: str | None
    """Of the task's data, from which any examples come."""
    non_commercial: bool
    fingerprint: str
    """Of the strategy as it was scored."""
    created_at: datetime
    release: str
    question: str | None = None
    """Where all the items had the same one, like `choices`."""
    choices: tuple[str, ...] = ()
    sample_question: str | None = None
    """A train item's, to show what kind of question the task asks."""
    pictures: int | None = None
    """How many pictures an item had, where all had as many."""
    form: Form | None = None
    """What the right answers are like, so that one which is not can be told where there is no gold."""
    seen: tuple[str, ...] = ()
    """Fingerprints of the items that it was chosen on, and of their groups. Later runs never test it on those."""

    @property
    def is_proven(self) -> bool:
        return self.test is not None and self.test.is_proven


def provenance_of(strategy: Strategy, run: Report, journal: Journal, reasoner: int) -> Provenance:
    """`strategy` is as it was framed for that reasoner."""
    spec, items = RunSpec.model_validate(runs.get(journal.store, run.run).spec), journal.items()
    line = next((line for line in run.leaderboard if line.name == strategy.name), None)
    standing = _standing(run, strategy.name)
    test = run.test if standing == "winner" else None
    framings = framed_for_each(journal, strategy.name)
    return Provenance(
        run=run.run,
        status=run.status,
        standing=standing,
        summary=_summary(run, standing),
        task=without_places(run.task),
        metric=without_places(run.metric.name),
        tolerance=spec.config.task.tolerance,
        seed=spec.seed,
        models=_models(strategy, spec.config, spec.models(run.kind)),
        search=line and SearchScore(merit=line.merit, interval=line.interval, episodes=line.episodes),
        test=test,
        transfer=run.transfer if test else (),
        framed_for=[seat(number) for number, one in enumerate(framings) if one == framings[reasoner]],
        cost_per_item_usd=test.cost_per_item_usd["winner"] if test else line and line.cost_per_item_usd,
        spent_usd=run.spent_usd,
        max_episode_usd=spec.config.search.max_episode_usd,
        licence=spec.licence,
        non_commercial=spec.non_commercial,
        fingerprint=_fingerprint(strategy),
        created_at=run.created_at,
        release=version("strategy-search"),
        question=_shared(row.item["question"] for row in items),
        choices=_shared(tuple(row.item["choices"]) for row in items) or (),
        sample_question=next((row.item["question"] for row in items if row.split == "train"), None),
        pictures=_shared(len(row.item["images"]) for row in items),
        form=_form(spec, [row.item["answer"] for row in items if row.split != "test"]),
        seen=seen_in_run(journal),
    )


def _form(spec: RunSpec, golds: Sequence[str]) -> Form:
    """The gold of a judge or of a user's function may be a rubric or a range, which an answer does not look like."""
    form = Form.of(spec.metric.name, golds)
    return form if is_builtin(spec.metric.name) and not spec.metric.uses_judge else Form(may_be_blank=form.may_be_blank)


def seat(reasoner: int) -> str:
    """Its key in `models`."""
    return f"reasoner_{reasoner + 1}" if reasoner else "reasoner"


def file_for(seat: str) -> str:
    return STRATEGY if seat == "reasoner" else f"strategy.{seat}.json"


def framed_for_each(journal: Journal, name: str) -> list[Strategy]:
    """A candidate as each of the run's reasoners was given it."""
    spec = RunSpec.model_validate(runs.get(journal.store, journal.run_id).spec)
    pinned = journal.strategy(journal.candidate_row(name))
    return [spec.strategy_under(pinned, on_reasoner(number)) for number in range(len(spec.config.reasoners))]


def _shared(values: Iterable[T]) -> T | None:
    return distinct.pop() if len(distinct := set(values)) == 1 else None


def _models(strategy: Strategy, config: Config, called: Mapping[str, Model]) -> dict[str, dict[str, JsonValue]]:
    models: dict[str, dict[str, JsonValue]] = {role: _portable(model) for role, model in called.items()}
    if {"specialists", "imagine"}.intersection(strategy.toolkits or ()):
        models["specialists"] = {job: without_places(str(name)) for job, name in config.specialists}
    return models


def _portable(model: Model) -> dict[str, JsonValue]:
    """No address: its host may be private, and some gateways put a token in its path."""
    settings = {key: value for key, value in model.settings.items() if key != "base_url"}
    return settings | {"model": without_places(model.model.rstrip("/"))}


def without_places(text: str) -> str:
    """Keeps a file's own name, and drops its folders and any URL."""
    return _FOLDERS.sub("", _URL.sub("(an address)", text))


def departures(strategy: Strategy, config: Config) -> Iterator[str]:
    """Each reason why the scores in a strategy's provenance may not hold for this use of it."""
    facts = strategy.provenance or {}
    if facts.get("fingerprint") not in (None, _fingerprint(strategy)):
        yield f"{strategy.name} has been edited since it was scored."
    if facts and strategy.framing and strategy.framing.revision < REVISION:
        yield (
            f"{strategy.name} was scored on an earlier release's tools, and runs on this one's: "
            "`strategy-search eval` measures it again."
        )
    if facts.get("standing") in ("best so far", "unfinished"):
        yield f"{strategy.name} comes from a run that had not finished, so no gain has been shown."
    found_on = models if isinstance(models := facts.get("models"), dict) else {}
    reasoner, others = _likest_reasoner(found_on, config), facts.get("transfer")
    tests = dict(enumerate([facts.get("test"), *(others if isinstance(others, list) else ())]))
    if isinstance(test := tests.get(reasoner), dict) and test.get("verdict") != "better" and strategy.name != BASELINE:
        yield f"{strategy.name} did not beat the baseline in its held-out test: the verdict was {test.get('verdict')}."
    if isinstance(framed_for := facts.get("framed_for"), list) and seat(reasoner) not in framed_for:
        yield f"This file frames {strategy.name} for another reasoner: use the export's {file_for(seat(reasoner))}."
    answering = {str(role): model for role, model in config.models(proposing=False, judging=False).items()}
    is_all_code = isinstance(test, dict) and test.get("code_share") == 1
    for role, now in _models(strategy, config, {} if is_all_code else answering).items():
        then = found_on.get(seat(reasoner) if role == "reasoner" else role)
        if not isinstance(then, dict) or (role == "generator" and "generate" not in (strategy.toolkits or ())):
            continue
        if then.get("model") != now.get("model"):
            yield (
                f"{strategy.name} was found on the {role} {then.get('model')}, and this config's is {now.get('model')}."
                " A gain may not carry over to another model: `strategy-search eval` measures it."
            )
        elif changed := [key for key in then | now if then.get(key) != now.get(key)]:
            settings = ", ".join(f"{key} = {then.get(key)} (now {now.get(key)})" for key in changed)
            yield f"{strategy.name} was scored with [{role}] {settings}."


def _likest_reasoner(found_on: Mapping[str, JsonValue], config: Config) -> int:
    """Which of a strategy's reasoners this config's is. The first, if none."""
    now = _portable(config.model("reasoner"))

    def likeness(reasoner: int) -> tuple[bool, bool]:
        then = found_on.get(seat(reasoner))
        return then == now, isinstance(then, dict) and then.get("model") == now["model"]

    return max(range(len(found_on) + 1), key=likeness)


def cheapest_within_noise(run: Report, leader: str) -> LeaderboardLine | None:
    """The cheapest candidate whose estimate lies in the leader's 95% interval, or above it."""
    best = next((line for line in run.leaderboard if line.name == leader), None)
    if best is None or best.interval is None:
        return best
    close = [line for line in run.leaderboard if not line.dropped and (line.merit or -1) >= best.interval[0]]
    return min([best, *close], key=lambda line: line.cost_per_item_usd or 0)


def _fingerprint(strategy: Strategy) -> str:
    # Without defaults, so that a field which a later release adds changes nothing.
    return fingerprint(strategy.model_dump(mode="json", exclude={"name", "provenance"}, exclude_defaults=True))


def _standing(run: Report, name: str) -> Standing:
    if run.status == "finished":
        return "winner" if name == run.leader else "runner-up"
    return "best so far" if name == run.leader else "unfinished"


def _summary(run: Report, standing: Standing) -> str:
    leader, untested = run.leader, "It has not been through the held-out test, so no gain has been shown."
    return {
        "winner": run.conclusion,
        "runner-up": f"This is a runner-up: only the winner, {leader}, was tested. No gain has been shown for it.",
        "best so far": f"This is only the best so far of a run that has not finished. {untested}",
        "unfinished": f"This is a candidate of a run that has not finished; the best so far is {leader}. {untested}",
    }[standing]
