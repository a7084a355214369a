"""A race among candidates that code answers and candidates that pay."""

import random

import pytest

from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate
from strategy_search.selection import state
from strategy_search.selection.race import Race
from strategy_search.selection.selector import Result, Schedule

ITEMS = [f"t{number}" for number in range(50)], [f"d{number}" for number in range(50)]


def luck(*key):
    return random.Random(repr(key)).random()


def model(accuracy, name="model"):
    return lambda item, seed: Result(float(luck(name, item, seed) < accuracy), 0.04, answer=item)


def learner(accuracy, is_telling=True):
    """Its errors lie among the items of which it is least sure."""

    def episode(item, seed):
        sureness = luck("sureness", item, seed)
        right = luck("learner", accuracy, item, seed) > (1 - sureness) ** (accuracy / (1 - accuracy))
        return Result(float(right), by_code=True, confidence=0.5 + sureness / 2 if is_telling else 0.9, answer=item)

    return episode


class Search:
    """The `first` candidates enter in round 1. Others pay, and are as good as the baseline."""

    def __init__(self, baseline, seed=0, accuracy=None, decided=(), late=(), **first):
        self.episodes, self.results, self.decided, self.late = first, {}, [], list(late)
        search = state.SearchState(Race(Schedule(*ITEMS, seed=seed, accuracy=accuracy)), 4, decided)
        while not isinstance(action := search.next(), state.Done):
            if isinstance(action, state.Combine):
                self.late = [(self.candidate("cascade", origin="cascade", round=search.round), action.cascade)]
                search.combined(self.late[0][0])
                continue
            self.decided.append(wave := action.wave)
            for trial in wave.trials:
                self.results[trial] = self.episode(trial.candidate, baseline)(trial.item, seed)
            if isinstance(action, state.Score):
                search.tell({trial: self.results[trial] for trial in wave.trials})
                continue
            names = [*(first if wave.round == 1 else ()), *(f"paid-{wave.round}-{place}" for place in range(5))][:5]
            entrants = [*map(self.candidate, names), *(one for one, _ in late if one.round == wave.round)]
            answering = [name for name in names if self.episode(name, baseline)("t0", 0).by_code]
            search.tell(state.Proposed(entrants, answering=answering))
        self.winner, self.rounds = action.winner, search.round
        self.standings = {one.name: one for one in search.selector.standings()}
        self.paid = sum(not result.by_code for result in self.results.values())

    def candidate(self, name, **fields):
        return Candidate(strategy=Strategy(name=name), **fields)

    def episode(self, name, baseline):
        if name != "cascade":
            return self.episodes.get(name, baseline)
        ((_, pair),) = self.late
        cheap, dear = (self.episode(name, baseline) for name in (pair.cheap, pair.dear))
        return lambda *at: cheap(*at) if cheap(*at).confidence >= pair.threshold else dear(*at)


@pytest.mark.parametrize("seed", range(3))
def test_code_that_wins_by_far_is_scored_on_everything_and_ends_the_search(seed):
    search = Search(model(0.4), seed, good=learner(0.9), poor=learner(0.5))
    assert (search.winner, search.rounds) == ("good", 1)
    assert search.standings["good"].episodes == search.standings["poor"].episodes == 100
    assert search.paid <= 40


def test_code_that_leaves_much_to_gain_does_not_end_it_but_spares_most_episodes():
    search = Search(model(0.05), weak=learner(0.6))
    assert (search.winner, search.rounds) == ("weak", 4)
    assert search.paid <= 100


def test_a_better_candidate_that_pays_still_wins():
    assert Search(model(0.3), code=learner(0.6, is_telling=False), mine=model(0.97, "mine")).winner == "mine"


def test_an_opening_that_only_sometimes_answers_is_not_run_on_everything():
    def sometimes(item, seed):
        return (learner(0.3) if item == "t0" or luck(item) < 0.5 else model(0.3))(item, seed)

    assert Search(model(0.8), half=sometimes).standings["half"].episodes < 30


def test_a_rival_that_only_repeats_the_codes_answers_does_not_use_up_the_race():
    def repeating(item, seed):
        guess = learner(0.72)(item, seed)
        return guess if guess.confidence >= 0.8 else Result(guess.merit, 0.04, answer=item)

    searches = [Search(model(0.3), seed, code=learner(0.72), hinted=repeating) for seed in range(8)]
    assert all(search.winner == "code" and search.paid < 200 for search in searches)


def test_code_that_the_check_did_not_see_answer_is_scored_on_everything_once_it_has():
    def shy(item, seed):
        return (model(0.3) if (item, seed) == ("t0", 0) else learner(0.6))(item, seed)

    search = Search(model(0.3), seed=1, shy=shy)
    first_round = {trial.item for wave in search.decided if wave.round == 1 for trial in wave.trials if "shy" in trial}
    assert len(first_round) == 100


def test_with_a_wanted_accuracy_the_one_that_knows_when_it_is_sure_wins():
    rivals = {"blind": learner(0.91, is_telling=False), "telling": learner(0.84)}
    assert Search(model(0.3), **rivals).winner == "blind"
    assert Search(model(0.3), accuracy=0.96, **rivals).winner == "telling"


def test_a_leader_that_pays_is_run_on_everything_before_its_threshold_is_set():
    search = Search(model(0.3), accuracy=0.9, mine=model(1))
    assert (search.winner, search.standings["mine"].episodes) == ("mine", 100)


def test_a_cascade_keeps_the_models_accuracy_for_a_fifth_of_its_calls():
    searches = [Search(model(0.95), seed, code=learner(0.88)) for seed in range(6)]
    assert sum(search.winner == "cascade" and search.late[0][1].deferred <= 0.2 for search in searches) >= 4


def test_a_search_resumed_after_its_cascade_entered_takes_the_same_course():
    whole = Search(model(0.95), code=learner(0.88))
    entered = next(at for at, wave in enumerate(whole.decided) if any(t.candidate == "cascade" for t in wave.trials))
    for done in (entered, entered + 1):
        resumed = Search(model(0.95), code=learner(0.88), decided=whole.decided[:done], late=whole.late)
        assert (resumed.decided, resumed.standings) == (whole.decided, whole.standings)
