"""Which views the keyless search tries, and which it keeps."""

import asyncio
from types import SimpleNamespace

import pytest

from strategy_search.kernel.item import Item
from strategy_search.kernel.learnt import HeldOutGuess
from strategy_search.proposers.views import Traits
from strategy_search.running import learning_ideas
from strategy_search.running.fitting import Fit

PARTS = ["bad" if at % 10 == 0 else "good" for at in range(200)]
KINDS = ["abcde"[at % 5] for at in range(200)]
COUNTS = [str(at % 5) for at in range(200)]


@pytest.fixture
def climb(monkeypatch):
    def climb(labels, errors_of, size=(600, 600), accuracy=None, so_far=0):
        """Gives the winner's opening, and each fit's name and number of items."""
        fits = []

        async def fit(strategy, most=None):
            fits.append((strategy.name, count := min(most or 200, 200)))
            wrong = errors_of(strategy.name) * count / 200
            guesses = [
                HeldOutGuess(item=str(at), label=label, guess="", confidence=0.9, is_right=at >= wrong)
                for at, label in enumerate(labels[:count])
            ]
            return Fit(held_out=[guesses], fields=[""])

        is_count = labels[0].isdigit()
        traits = Traits(("slow", "quick"), 1, size, is_count, is_count, True)
        monkeypatch.setattr(learning_ideas, "_traits", lambda *_: traits)
        monkeypatch.setattr(learning_ideas, "pin", lambda strategy, _: strategy)
        config = SimpleNamespace(search=SimpleNamespace(learn=200, accuracy=accuracy))
        spec = SimpleNamespace(config=config, setup=SimpleNamespace(toolkits=["learn"]))
        run = SimpleNamespace(spec=spec, metric=None, scorer=SimpleNamespace(fitter=SimpleNamespace(fit=fit)))
        items = [Item(id=str(at), question="Which?", answer=label) for at, label in enumerate(labels)]
        found = asyncio.run(learning_ideas.by_learning(run, items, so_far))
        return found.ideas[0].candidate.strategy.opening, set(fits)

    return climb


def test_nothing_dear_is_tried_near_the_ceiling_unless_a_higher_accuracy_is_wanted(climb):
    opening, fits = climb(KINDS, lambda name: 12 + (name == "recognise-by-slow"))
    assert opening.startswith("guess = recognise(image_1, encoders=['slow'])")
    assert {name for name, _ in fits} == {"recognise-by-slow", "recognise-by-slow+quick", "recognise-flaws-by-quick"}
    assert ("recognise-flaws-by-quick-448", 80) in climb(KINDS, lambda _: 12, accuracy=0.98)[1]


@pytest.mark.parametrize(
    ("size", "view"), [((600, 600), "image_1"), ((500, 1200), "tiles(image_1, 2, 1, 0.05)"), ((1600, 250), "tiles(")]
)
def test_rare_flaws_get_a_closer_look_though_few_answers_are_wrong(climb, size, view):
    opening, _ = climb(PARTS, lambda name: 1 if "448" in name or "tiled" in name else 9, size)
    assert opening.startswith(f"guess = recognise({view}") and "flaws=True" in opening


def test_a_dear_view_that_gains_nothing_on_a_sample_sees_no_more_items(climb):
    _, fits = climb(KINDS, lambda _: 60)
    assert {count for name, count in fits if "448" in name or "evened" in name} == {80}
    assert {name for name, _ in fits if "evened" in name} == {"recognise-evened-by-quick"}


def test_no_encoder_runs_once_a_measurement_has_the_answer(climb):
    opening, fits = climb(COUNTS, lambda _: 5)
    assert opening.startswith("guess = recognise(measure_spots(image_1))") and fits == {("recognise-spots", 200)}


def test_no_further_view_is_tried_where_another_idea_leaves_little(climb):
    assert {name for name, _ in climb(KINDS, lambda _: 150, so_far=0.98)[1]} == {"recognise-by-slow"}
    assert len(climb(KINDS, lambda _: 150, so_far=0.98, accuracy=0.99)[1]) > 5


@pytest.mark.parametrize(("fields", "is_right"), [(["subtotal", "total"], False), (["", ""], True)])
def test_a_later_guess_replaces_an_earlier_one_only_for_the_same_field(fields, is_right):
    wrong = HeldOutGuess(item="a", label="9.00", guess="8.00", confidence=0.5, is_right=False)
    right = wrong.model_copy(update={"guess": "9.00", "is_right": True})
    assert [one.is_right for one in Fit(held_out=[[wrong], [right]], fields=fields).guesses] == [is_right]
