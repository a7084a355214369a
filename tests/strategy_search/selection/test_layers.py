"""Drafts, other reasoners, parents, batches and the cap on cost, driven as the search loop drives them."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import DRAFT, REAL, Candidate, Trial
from strategy_search.selection import make_selector, state
from strategy_search.selection.ability import fit
from strategy_search.selection.prior import Prior
from strategy_search.selection.selector import Result, Schedule

both = pytest.mark.parametrize("kind", ["race", "paper"])
SECOND = "@1"


def luck(*key):
    return random.Random(repr(key)).random()


def episodes(accuracy, draws=lambda name: True, cost=lambda name: 0.2):
    """`accuracy` takes a name and a condition. A candidate that does not draw is the same with drafts."""

    def episode(trial):
        name, item, condition, _ = trial
        condition = REAL if condition == DRAFT and not draws(name) else condition
        price = cost(name) * (0.4 if condition == DRAFT else 1)
        return Result(float(luck(name, item, condition) < accuracy(name, condition)), price, drew=draws(name))

    return episode


class Search:
    def __init__(self, episode, kind="race", train=50, dev=50, decided=(), **options):
        schedule = Schedule([f"t{n}" for n in range(train)], [f"d{n}" for n in range(dev)], **options)
        self.selector = make_selector(kind, schedule)
        search = state.SearchState(self.selector, schedule.rounds, decided=decided)
        self.results, self.waves, self.waits, self.traces = {}, [], 0, []
        while not isinstance(action := search.next(), state.Done):
            self.waves.append(wave := action.wave)
            assert len(set(wave.trials)) == len(wave.trials)
            new = {trial: episode(trial) for trial in wave.trials if trial not in self.results}
            self.results |= new
            self.waits += bool(new)
            if isinstance(action, state.Score):
                search.tell({trial: self.results[trial] for trial in wave.trials})
                continue
            self.traces.append(action.traces)
            first, parent = search.round * schedule.candidates, self.selector.standings()[0].name
            names = [f"c{first + number}" for number in range(schedule.candidates)]
            written = [Candidate(strategy=Strategy(name=name), parent=parent) for name in names]
            search.tell(state.Proposed(written, [trial.item for trial in action.traces][:6]))
        self.winner, self.standings = action.winner, {one.name: one for one in self.selector.standings()}
        self.spent = sum(result.cost_usd for result in self.results.values())

    def count(self, condition, name=None):
        return sum(trial.condition == condition and name in (None, trial.candidate) for trial in self.results)


def spread(name, condition=REAL):
    return 0.1 + 0.8 * luck(name, condition)


def test_drafts_screen_and_real_pictures_decide():
    search = Search(episodes(lambda name, _: 0.85 if name == "c7" else spread(name) * 0.6), draft_price=0.4)
    assert search.winner == "c7"
    assert search.count(REAL, "c7") >= 8
    assert all(search.count(DRAFT, f"c{number}") >= 3 for number in range(5))
    assert search.spent <= search.selector.planned_episodes() * 0.08 + 1e-9
    assert {trial.condition for traces in search.traces for trial in traces} == {REAL}
    assert search.standings["c7"].cost_usd == pytest.approx(0.2)


def test_a_race_learns_that_drafts_mislead_and_turns_to_real_pictures():
    def searches(accuracy):
        return [Search(episodes(accuracy), draft_price=0.4, seed=seed) for seed in range(4)]

    true = searches(lambda name, _: spread(name))
    false = searches(lambda name, how: 1 - spread(name) if how else spread(name))
    learnt = [np.mean([search.selector.agreement()[DRAFT] for search in some]) for some in (false, true)]
    assert learnt[0] < 0.4 < 0.55 < learnt[1]
    assert sum(search.count(DRAFT) for search in false) < 0.7 * sum(search.count(DRAFT) for search in true)
    assert np.mean([spread(search.winner) for search in false]) > 0.65


def test_a_candidate_that_never_draws_is_measured_once_and_at_the_drafts_price():
    search = Search(episodes(lambda name, _: 0.4 + 0.1 * spread(name), draws=lambda name: False), draft_price=0.4)
    raced = Counter(trial[:2] for trial in {t for wave in search.waves if wave.kind != "traces" for t in wave.trials})
    assert set(raced.values()) == {1}
    assert sum(one.episodes for one in search.standings.values()) == len({trial[:2] for trial in search.results})
    assert len(search.results) > 0.95 * search.selector.planned_episodes()


def test_a_draft_episode_that_drew_nothing_is_not_counted_beside_the_real_one():
    def width(conditions):
        selector = make_selector("race", Schedule([], [f"d{n}" for n in range(21)], draft_price=0.4))
        selector.observe({Trial("baseline", "d20", DRAFT): Result(1, drew=True)})
        selector.observe({Trial("baseline", f"d{n}", how): Result(n % 2) for n in range(20) for how in conditions})
        (standing,) = selector.standings()
        return standing.high - standing.low

    assert width([REAL, DRAFT]) == pytest.approx(width([REAL]))


@both
def test_the_winner_has_the_best_mean_gain_among_those_that_harm_no_reasoner(kind):
    truth = {"baseline": (0.35, 0.45), "c2": (1, 0.15), "c4": (0.75, 0.3), "c6": (0.55, 0.65), "c7": (0.3, 0.6)}

    def episode(trial):
        accuracy = truth.get(trial.candidate, (0.3, 0.35))[trial.reasoner] - 0.07 * (trial.candidate == "c6")
        return Result(float(luck(trial.item) < accuracy))

    search = Search(episode, kind, reasoners=2, rounds=2)
    assert (search.winner, search.standings["c2"].barred) == ("c6", "harm")
    assert search.count(SECOND) > len(search.results) / 4


def test_a_race_learns_how_far_reasoners_agree_for_less_than_half_as_much_again():
    alike = Search(episodes(lambda name, _: spread(name)), reasoners=2)
    unlike = Search(episodes(spread), reasoners=2)
    assert unlike.selector.agreement()[SECOND] < 0.45 < 0.7 < alike.selector.agreement()[SECOND]
    assert unlike.selector.planned_episodes() <= 1.5 * 433


def test_a_shared_opening_is_paid_for_once():
    def episode(trial):
        return Result(float(luck(trial) < 0.5), 0.2, drew=True, opening_usd=0.15)

    search = Search(episode, reasoners=2, dollars=20)
    assert search.spent > 30
    assert 0.05 * len(search.results) + 0.15 * len({trial.item for trial in search.results}) <= 20


@both
@pytest.mark.parametrize(("cap", "winner"), [(None, "c3"), (0.2, "c8"), (0.07, "c9"), (0.01, "baseline")])
def test_the_winner_keeps_to_the_cap(kind, cap, winner):
    accuracy, cost = {"c3": 0.95, "c8": 0.7, "c9": 0.1}, {"c3": 0.5, "c8": 0.2, "c9": 0.05}
    episode = episodes(lambda name, _: accuracy.get(name, 0.3), cost=lambda name: cost.get(name, 0.1))
    search = Search(episode, kind, rounds=2, max_item_usd=cap)
    assert (search.winner, search.standings["c3"].barred) == (winner, "cost" if cap else "")
    if kind == "race" and cap:
        assert search.count(REAL, "c3") <= 8


def test_the_cap_is_on_the_cost_with_real_pictures():
    selector = make_selector("race", Schedule([], ["d"], draft_price=0.4, max_item_usd=0.1))
    selector.enter([Candidate(strategy=Strategy(name="painter"))])
    selector.observe(
        {Trial("painter", "d", DRAFT): Result(1, 0.08, drew=True), Trial("baseline", "d"): Result(0, 0.02)}
    )
    assert [(one.name, one.barred) for one in selector.standings()] == [("baseline", ""), ("painter", "cost")]


@pytest.mark.parametrize("options", [{}, {"draft_price": 0.4}, {"reasoners": 2}])
def test_batches_get_fewer_waves_and_their_traces_need_none(options):
    search = Search(episodes(lambda name, _: 0.3 + 0.3 * spread(name)), batch=True, **options)
    assert search.waits <= 1 + 2 * 4 + 3 + 1
    assert all(len(traces) >= 6 for traces in search.traces)
    assert len({trial.item for traces in search.traces for trial in traces}) >= 24


@pytest.mark.parametrize("inherits", [True, False])
def test_a_child_starts_from_its_parent_as_far_as_children_have_been_seen_to_inherit(inherits):
    rng = np.random.default_rng(0)
    parents = [None, 0, 0, *[1, 2] * 6, 1, 2]
    accuracy = np.array([0.5, 0.8, 0.2, *([0.8, 0.2] * 6 if inherits else [0.8, 0.2, 0.2, 0.8] * 3), 0, 0])
    merit = (rng.random((len(parents), 1, 30)) < accuracy[:, None, None]).astype(float)
    merit[-2:] = np.nan
    of_strong, of_weak = fit(merit, Prior.beforehand(parents)).ability[-2:, 0]
    assert of_strong - of_weak > 1.5 if inherits else abs(of_strong - of_weak) < 0.5


@pytest.mark.parametrize("options", [{"draft_price": 0.4, "reasoners": 2}, {"draft_price": 0.4, "batch": True}])
def test_a_resumed_search_takes_the_same_course(options):
    episode, small = episodes(spread, draws=lambda name: name[-1] in "0247"), {"train": 12, "dev": 24, "rounds": 2}
    whole = Search(episode, **small, **options)
    for done in range(2, len(whole.waves), 3):
        resumed = Search(episode, decided=whole.waves[:done], **small, **options)
        assert (resumed.waves, resumed.standings) == (whole.waves, whole.standings)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    kind=st.sampled_from(["race", "race", "paper"]),
    outcomes=st.lists(st.sampled_from([None, 0.0, 0.3, 1.0]), min_size=1, max_size=4),
    draws=st.sampled_from([0, 0.5, 1]),
    price=st.sampled_from([0, 0.1]),
    train=st.integers(0, 8),
    dev=st.integers(0, 8),
    rounds=st.integers(0, 3),
    candidates=st.integers(1, 4),
    reasoners=st.integers(1, 3),
    draft_price=st.sampled_from([None, 0, 0.4, 1]),
    batch=st.booleans(),
    dollars=st.sampled_from([None, 0.05, 2]),
    max_item_usd=st.sampled_from([None, 0.05]),
)
def test_any_search_ends_with_sound_standings(kind, outcomes, draws, price, **options):
    def episode(trial):
        return Result(outcomes[int(luck(trial) * len(outcomes))], price, drew=luck(trial[:2]) < draws)

    search = Search(episode, kind, **options)
    assert all(0 <= one.low <= one.merit <= one.high <= 1 for one in search.standings.values())
    assert search.winner == "baseline" or not search.standings[search.winner].barred
    assert kind == "paper" or len({trial[:2] for trial in search.results}) <= search.selector.planned_episodes()
