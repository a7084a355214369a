"""The heads, on features that are made up so that the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from strategy_search.executors.learning import bank, options, recognising
from strategy_search.executors.learning.calls import Shown
from strategy_search.executors.learning.describing import described
from strategy_search.executors.learning.labelled import Labelled, under
from strategy_search.executors.learning.teaching import fit_head, held_out_guesses
from strategy_search.kernel.learnt import ArrayFile, Head

ITEMS = 150


def labelled(labels, shown, tolerance=None):
    def matches(at, text):
        return text == labels[at] if tolerance is None else abs(float(text) - float(labels[at])) <= tolerance

    return Labelled([f"i{at}" for at in range(len(labels))], labels, np.arange(len(labels)) % 5, shown, matches)


def picture(signal, draw, function="recognise"):
    rows = draw.normal(size=(13, 24)) + 2 * np.eye(24)[signal] + 4 * np.eye(24)[-1]
    return Shown(Head(function=function, site=0), blocks={"0 any": rows.astype(np.float16)}, example=b"picture")


def numbers(**values):
    return Shown(Head(function="recognise", site=0), numbers={k: v for k, v in values.items() if v is not None})


def accuracy(data):
    return np.mean([guess.is_right for guess in held_out_guesses(data, fit_head(data))])


def guess(fitted, shown, choices=()):
    return recognising.guess(fitted.head, under("shared", fitted.arrays), under("all", fitted.arrays), shown, choices)


def test_classes_are_learnt_and_a_wrong_label_stands_out_beside_its_neighbours():
    draw = np.random.default_rng(0)
    labels = ["abc"[at % 3] for at in range(ITEMS)]
    shown = [picture(at % 3, draw) for at in range(ITEMS)]
    labels[0] = "b"
    fitted = fit_head(data := labelled(labels, shown))
    assert [one.item for one in held_out_guesses(data, fitted) if one.neighbours] == ["i0"]
    assert guess(fitted, picture(2, draw)).answer == "c"
    assert guess(fitted, picture(2, draw), choices=("a", "b")).scores.keys() == {"a", "b"}
    assert ArrayFile.of(fit_head(data).arrays) == ArrayFile.of(fitted.arrays)


def test_shuffled_labels_stay_at_chance_and_the_guesses_say_so():
    rates, confidences = [], []
    for seed in range(6):
        draw = np.random.default_rng(seed)
        data = labelled(list(draw.permutation(["a", "b"] * 75)), [picture(at % 3, draw) for at in range(ITEMS)])
        guesses = held_out_guesses(data, fit_head(data))
        rates += [one.is_right for one in guesses]
        confidences += [one.confidence for one in guesses]
    assert np.mean(rates) < 0.54 and np.mean(confidences) < 0.6


def test_a_view_unlike_the_labelled_ones_is_unfamiliar():
    draw = np.random.default_rng(1)
    views = bank.build(labelled(["a"] * ITEMS, [picture(at % 3, draw) for at in range(ITEMS)]), with_examples=False)
    assert np.mean([bank.is_unfamiliar(views, picture(at % 3, draw), None) for at in range(100)]) <= 0.05
    stranger = Shown(Head(function="recognise", site=0), blocks={"0 any": -picture(0, draw).blocks["0 any"]})
    assert bank.is_unfamiliar(views, stranger, None)
    blank = picture(0, draw)
    blank.blocks["0 any"][1:] = -2
    assert bank.is_unfamiliar(views, blank, None)
    assert not {"ids", "labels", "examples"} & views.keys()


def test_an_item_never_retrieves_its_own_fold():
    draw = np.random.default_rng(2)
    data = labelled(["a"] * 20, [picture(0, draw, "similar") for _ in range(20)])
    views = bank.build(data, with_examples=True)
    assert bank.nearest(views, data.shown[7], None, 1)[0] == [7]
    assert sorted(bank.nearest(views, data.shown[7], 2, 20)[0]) == [at for at in range(20) if at % 5 != 2]


def test_the_one_measurement_that_counts_is_found_among_many_with_gaps():
    draw = np.random.default_rng(3)
    counts = draw.integers(0, 60, ITEMS)
    noise = [{f"n{k}": draw.normal() if draw.random() < 0.8 else None for k in range(20)} for _ in counts]
    shown = [numbers(lines=count + 1, **other) for count, other in zip(counts, noise, strict=True)]
    fitted = fit_head(labelled(list(map(str, counts)), shown))
    assert guess(fitted, numbers(lines=91)).answer == "90"


def test_an_amount_that_wraps_round_is_read_from_an_angle():
    draw = np.random.default_rng(4)
    values = draw.uniform(0, 10, ITEMS).round(1)
    shown = [numbers(angle=(225 + 27 * value + draw.normal()) % 360) for value in values]
    assert accuracy(labelled([f"{value:.1f}" for value in values], shown, tolerance=0.21)) > 0.95


def test_thresholds_on_two_measurements_are_fitted_together():
    points = np.random.default_rng(5).uniform(size=(ITEMS, 2))
    labels = ["bad" if (x > 0.3) != (y > 0.6) else "good" for x, y in points]
    assert accuracy(labelled(labels, [numbers(x=x, y=y) for x, y in points])) > 0.88


def receipt(draw, with_total=True):
    prices = [f"{price:.2f}" for price in draw.uniform(1, 90, 6)]
    words = draw.permutation(["Tea", "Soap", "TAX", "CASH", "Change", "TOTAL" if with_total else "Bread"]).tolist()
    pieces = []
    for line, (word, price) in enumerate(zip(words, prices, strict=True)):
        top, bottom = line / 7, (line + 0.8) / 7
        pieces += [{"text": word, "box": [0.1, top, 0.3, bottom]}, {"text": price, "box": [0.7, top, 0.9, bottom]}]
    return dict(zip(words, prices, strict=True)).get("TOTAL", "0"), Shown(
        Head(function="choose", site=0), options=described(pieces)
    )


@pytest.mark.parametrize("has_total", [True, False])
def test_a_piece_is_chosen_by_the_word_beside_it_and_surely_only_if_there_is_one(has_total):
    draw = np.random.default_rng(6)
    fitted = fit_head(labelled(*zip(*(receipt(draw, at % 8 > 0) for at in range(80)), strict=True)))
    total, shown = receipt(draw, has_total)
    guessed = options.guess(fitted.head, under("shared", fitted.arrays), under("all", fitted.arrays), shown.options)
    assert (guessed.answer == total, guessed.confidence > 0.6) == (has_total, has_total)


def page(pieces, question=""):
    return Shown(Head(function="choose", site=0), options=described(pieces, question))


def chosen(fitted, shown, fit="all"):
    return options.guess(fitted.head, under("shared", fitted.arrays), under(fit, fitted.arrays), shown.options)


def test_the_entry_that_the_question_names_is_chosen_under_labels_never_seen():
    draw = np.random.default_rng(9)

    def form():
        labels = ["".join(draw.choice(list("bcdfgklmpz"), 9)) for _ in range(6)]
        values, at = list(map(str, draw.integers(100, 999, 6))), draw.integers(6)
        misread = [f"{label[:-1]}x:" for label in labels]
        pieces = [{"text": value, "before": label} for label, value in zip(misread, values, strict=True)]
        return values[at], page(pieces, f"What is the {labels[at]}?")

    fitted = fit_head(labelled(*zip(*(form() for _ in range(40)), strict=True)))
    assert all(chosen(fitted, shown).answer == value for value, shown in (form() for _ in range(20)))


def test_a_misread_is_mended_to_an_answer_that_recurs_but_never_to_one_that_only_its_own_fold_has():
    shops = ["CEDAR MARKET", "LOTUS BAKERY", "UNION GARAGE"] * 20
    shops[0] = shops[5] = shops[10] = "LONELY KIOSK"

    def heading(shop):
        return page([{"text": "Welcome"}, {"text": shop.replace("E", "F", 1)}, {"text": "Thank you"}])

    data = labelled(shops, list(map(heading, shops)))
    assert {data.folds[at] for at in (0, 5, 10)} == {0}
    fitted = fit_head(data)
    assert [guess == shop for (guess, _), shop in zip(fitted.guesses, shops, strict=True)] == [
        shop != "LONELY KIOSK" for shop in shops
    ]
    assert fitted.arrays["all/recurring"].tolist() == ["CEDAR MARKET", "LOTUS BAKERY", "UNION GARAGE"]
    assert chosen(fitted, heading("LOTUS BAKERY")).answer == "LOTUS BAKERY"
    assert "LOTUS BAKERY" not in chosen(fitted, heading("SUMMIT CAFE")).scores
    assert chosen(fitted, page([])).answer == ""

    # The kiosk recurs for other folds only through fold 0, whose own fit must not learn of that.
    shops[1] = shops[2] = "LONELY KIOSK"
    shown = list(map(heading, shops))
    relabelled = ["SOMEWHERE ELSE" if at % 5 == 0 else shop for at, shop in enumerate(shops)]
    one, other = (fit_head(labelled(labels, shown)).arrays for labels in (shops, relabelled))
    assert (one["0/weights"] == other["0/weights"]).all() and (one["1/weights"] != other["1/weights"]).any()


def test_a_label_is_doubted_where_it_is_another_piece_of_the_page_and_not_where_it_was_misread():
    draw = np.random.default_rng(11)
    totals, shown = map(list, zip(*(receipt(draw, True) for _ in range(80)), strict=True))
    totals[3], totals[4] = f"{totals[3]}1", next(text for text in shown[4].options.texts[::-1] if text != totals[4])
    guesses = held_out_guesses(data := labelled(totals, shown), fit_head(data))
    assert [(one.item, one.is_doubted) for one in guesses if not one.is_right] == [("i3", False), ("i4", True)]


def test_the_one_rival_among_hundreds_of_options_is_learnt_against_and_the_metric_sees_few():
    draw, asked = np.random.default_rng(10), []

    def long_receipt():
        total, subtotal = map(str, draw.choice(np.arange(100, 999), 2, replace=False))
        pieces = [{"text": "item", "before": "some"}] * 300
        pieces += [{"text": total, "before": "total"}, {"text": subtotal, "before": "sub total", "bold": 1}]
        return total, page([pieces[at] for at in draw.permutation(len(pieces))])

    data = labelled(*zip(*(long_receipt() for _ in range(15)), strict=True))
    fitted = fit_head(replace(data, matches=lambda at, text: asked.append(text) or data.matches(at, text)))
    guesses, confidences = zip(*fitted.guesses, strict=True)
    assert guesses == data.labels and np.mean(confidences) > 0.85
    assert len(asked) == 30


def test_half_of_a_set_of_classes_stays_classes_though_only_numbers_are_left():
    draw = np.random.default_rng(7)
    data = labelled(["1", "2"] * 20 + ["5+"], [picture(at % 2, draw) for at in range(41)])
    data.class_names["any"] = np.eye(24, dtype=np.float32)[:3]
    assert fit_head(data.only(range(40))).head.decimals is None


def test_measurements_unlike_the_labelled_ones_are_unfamiliar():
    draw = np.random.default_rng(8)

    def found(count, size):
        sizes = {"0 finds": draw.normal(size, 1, (count, 1))}
        return Shown(Head(function="recognise", site=0), {}, {"0 length": count}, sizes, {"0 finds": ["size"]})

    views = bank.build(labelled(["a"] * ITEMS, [found(at % 6, 5) for at in range(ITEMS)]), with_examples=False)
    assert np.mean([bank.is_unfamiliar(views, found(at % 6, 5), None) for at in range(100)]) <= 0.05
    assert bank.is_unfamiliar(views, found(3, 20), None) and bank.is_unfamiliar(views, found(60, 5), None)
    assert bank.is_unfamiliar(views, numbers(), None)
