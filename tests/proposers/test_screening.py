import asyncio
import random
import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.executors.specialists import Specialists
from strategy_search.executors.toolkits import edit
from strategy_search.executors.workbench import Workbench
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.proposers.reading import answering, by_own_tools, by_reading
from strategy_search.proposers.screening import printed
from strategy_search.proposers.screening.choosing import measured_readouts, readouts
from strategy_search.proposers.screening.measurements import Measurement
from strategy_search.proposers.screening.probes import specialist_probes
from strategy_search.proposers.screening.rules import RuleFinder
from strategy_search.proposers.screening.samples import samples_of, wording
from strategy_search.proposers.screening.separation import separation

DOT = Picture.from_image(Image.new("RGB", (2, 2)))


def item(number, answer, image=None, question="What?", **fields):
    picture = Picture.from_image(image) if image else DOT
    fields.setdefault("group", str(number))
    return Item(id=str(number), question=question, answer=str(answer), images=(picture,), **fields)


def golds(answers, **options):
    return samples_of([item(number, answer) for number, answer in enumerate(answers)], **options)


def blocks(red, blue, size=120):
    image = Image.new("RGB", (120, 120), "white")
    for row, (colour, count) in enumerate((("red", red), ("blue", blue))):
        for column in range(count):
            left, top = 20 + 14 * column, 30 + 40 * row
            ImageDraw.Draw(image).rectangle((left, top, left + 7, top + 7), colour)
    return image.resize((size, size), Image.Resampling.NEAREST)


def counts(number=16):
    chance = random.Random(0)
    return [(at, chance.randint(1, 6), chance.randint(1, 6)) for at in range(number)]


def final(candidate, image, question="What?"):
    """What its opening gives to `final_answer`."""
    given = []
    names = {"image_1": image, "images": [image], "question": question, "np": np}
    exec(candidate.strategy.opening, vars(edit) | names | {"final_answer": lambda *told: given.append(told)})
    return given[0] if given else (None, None)


def said(candidate, image, question="What?"):
    return final(candidate, image, question)[0]


def best(items):
    samples = samples_of(items)
    return answering(measured_readouts(samples)[0][0], samples).candidate


@pytest.mark.parametrize(
    ("value_of", "gold_of", "new"),
    [
        (lambda n: n + 1, lambda n: n, 40),
        (lambda n: 2 * n - 1, lambda n: n, 40),
        (lambda n: n * 0.0371 + 0.2, lambda n: 5 * n, 40),
        (lambda n: (30.5 * n + 200) % 360, lambda n: 10 * n, 10),
        (lambda n: n / 7, lambda n: "few" if n < 5 else "many", 40),
        (lambda n: "square" if n % 2 else "circle", lambda n: "Yes" if n % 2 else "No", 41),
        (lambda n: f"Lot 7\nAB {n}-0{n}\n12 kg", lambda n: f"{n}-0{n}", 40),
        (lambda n: f"Tel 55\nXK{n:02} 9Z\nend", lambda n: f"XK{n:02}9Z", 40),
    ],
)
def test_a_rule_carries_over_to_a_value_that_it_has_not_seen(value_of, gold_of, new):
    numbers = [*range(1, 10)] * 2
    fit = RuleFinder(golds(map(gold_of, numbers))).checked([value_of(number) for number in numbers])
    assert fit.agreement == 1
    assert str(eval(fit.rule, {"value": value_of(new), "re": re})) == str(gold_of(new))


@pytest.mark.parametrize("kinds", [2, 5])
def test_the_best_of_many_useless_measurements_seldom_convinces(kinds):
    chance, alarms = np.random.default_rng(0), 0
    for _ in range(10):
        samples = golds(chance.permutation(np.arange(12) % kinds))
        noise = [*chance.random((100, 12)).tolist(), *chance.integers(0, kinds, (100, 12)).tolist()]
        alarms += bool(readouts({Measurement("", "", at): row for at, row in enumerate(noise, 1)}, samples))
    assert alarms <= 1
    assert readouts({Measurement("", "", 5): [int(one.gold) + 1 for one in samples]}, samples)


def test_near_duplicates_do_not_vouch_for_each_other():
    values = {Measurement("", "", 1): [at // 6 + 0.5 for at in range(24)]}
    for grouped in (True, False):
        items = [item(at, "ab"[at // 12], group=str(at // 6 if grouped else at)) for at in range(24)]
        assert bool(readouts(values, samples_of(items))) != grouped


def test_a_rough_count_is_worth_having_only_under_a_graded_metric():
    truth = np.arange(20, 220, 10) + np.arange(20) % 3
    values = {Measurement("", "", 1): (truth * np.resize([0.85, 1.15, 1.12, 0.88], 20)).tolist()}
    assert readouts(values, golds(truth, is_graded=True))
    assert not any(found.agreement > 0.5 for found in readouts(values, golds(truth)))


def test_values_of_mixed_types_are_just_poor():
    values = ["a 1", 2, None, 3.5, "", True] * 3
    assert not readouts({Measurement("", "", 1): values}, golds([1, 2, 3] * 6))


def test_a_reading_follows_the_colour_that_each_question_names_and_scales_large_pictures():
    asked = ("How many red?", "How many blue?")
    items = [item(at, pair[at % 2], blocks(*pair, 120 if at else 700), asked[at % 2]) for at, *pair in counts()]
    candidate = best(items)
    assert [said(candidate, blocks(7, 2, 1400), question) for question in asked] == ["7", "2"]


def test_a_reading_names_the_option_and_is_silent_where_it_cannot_measure():
    options = ("more blue", "more red")
    unequal = [(at, red, blue) for at, red, blue in counts(24) if red != blue]
    candidate = best([item(at, "AB"[red > blue], blocks(red, blue), choices=options) for at, red, blue in unequal])
    assert said(candidate, blocks(6, 1)) == "more red"

    samples = golds(range(9))
    (reading,) = readouts({Measurement("x", 'value = components(image)[0]["x"]', 1): [*range(9)]}, samples)
    assert said(answering(reading, samples).candidate, blocks(0, 0)) is None


@pytest.mark.slow
def test_each_number_of_a_gold_and_each_kind_of_question_has_its_own_reading():
    assert said(best([item(at, f"{a}:0{b}", blocks(a, b)) for at, a, b in counts()]), blocks(7, 3)) == "7:03"

    asked = ("Count the upper row.", "Count the lower row.")
    candidate = best([item(at, pair[at % 2], blocks(*pair), asked[at % 2]) for at, *pair in counts(20)])
    assert [said(candidate, blocks(7, 2), question) for question in asked] == ["7", "2"]


def test_a_reading_is_as_sure_as_it_was_right_where_it_answered():
    values = [None] * 4 + [99] * 2 + [*range(6, 20)]
    (readout,) = readouts({Measurement("seven", "value = 7", 1): values}, samples := golds(range(20)))
    idea = answering(readout, samples)
    assert (idea.score, idea.items, sorted(idea.missed)) == (0.7, 20, list("012345"))
    assert final(idea.candidate, DOT.open()) == ("7", round(15 / 18, 2))


def test_a_count_is_unsure_of_a_blank_page_and_of_another_kind_of_picture():
    candidate = best([item(at, red, blocks(red, blue)) for at, red, blue in counts()])
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (120, 120, 3), np.uint8))
    assert final(candidate, blocks(7, 7)) == ("7", 0.94)
    assert [final(candidate, stranger)[1] for stranger in (blocks(0, 0), noise)] == [0.05, 0.05]


def test_the_sizes_that_count_are_fitted_to_the_labels():
    chance = np.random.default_rng(0)
    counts = chance.integers(0, 5, 40)
    spans = ((0, 3), (4, 6), (7, 9))
    values = [
        tuple(np.concatenate([chance.uniform(*span, n) for span, n in zip(spans, (9, count, at % 3), strict=True)]))
        for at, count in enumerate(counts)
    ]
    fit = RuleFinder(golds(counts)).checked(values)
    assert fit.agreement >= 0.9
    assert eval(fit.rule, {"value": (1, 2.5, 4.5, 5, 5.5, 8)}) == 3


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ([3, 9, 4], "a whole number, usually from 3 to 9"),
        (["up", "down"] * 3, "one of these: down, up"),
        (["0123", "0456"], "a run of digits"),
        (["pear", "fig"], "a single word."),
    ],
)
def test_the_wording_gives_the_form_and_no_single_answer(answers, words):
    assert words in wording(golds(answers))


def test_an_edit_that_removes_what_does_not_matter_separates_the_golds():
    samples = samples_of([item(at, at % 2, blocks(1 + at % 2, blue)) for at, _, blue in counts()])
    whole = [one.pictures[0] for one in samples]
    assert separation([edit.isolate_colour(one, "red") for one in whole], samples) > separation(whole, samples) + 0.1


@pytest.mark.parametrize(
    ("view", "question", "answer"),
    [
        ("right-of-label", "What is the total?", "9.50"),
        ("under-tallest-bar", "Which is highest?", "fig"),
        ("named-bar", "What is the value of pear?", 5),
        ("tallest-bar", "What is the highest value?", 15),
    ],
)
def test_printed_text_is_found_by_its_place(view, question, answer):
    image = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(image).rectangle((60, 140, 80, 159), "blue")
    ImageDraw.Draw(image).rectangle((120, 100, 140, 159), "blue")
    places = {"Total": (20, 20), "9.50": (150, 21), "Tax": (20, 40), "1.20": (150, 41), "pear": (70, 170)}
    places |= {"fig": (130, 170), "0": (30, 160), "10": (30, 120), "20": (30, 80)}
    result = [{"text": text, "box": np.array([x - 9, y - 5, x + 9, y + 5]) / 200} for text, (x, y) in places.items()]
    names = vars(edit) | {"image": image, "result": result, "question": question, "re": re, "np": np}
    exec(printed.VIEWS[view], names)
    assert names["value"] == (answer if isinstance(answer, str) else pytest.approx(answer, abs=0.3))


def test_a_specialist_is_tried_only_on_photos_with_a_reason_and_a_model_that_is_there(brief_of, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))

    def tried(image, question, folder=tmp_path):
        models = Specialists(detector=str(tmp_path), phrase_detector=str(folder), depth=str(folder))
        setup = brief_of([]).setup.model_copy(update={"specialists": models})
        return [probe.name for probe in specialist_probes(setup, samples_of([item(0, 1, image, question)]))]

    assert tried(photo, "How many cups are in front?") == ["detect", "depth"]
    assert not tried(photo, "How many cups are in front?", tmp_path / "gone")
    assert not tried(photo, "Which breed is it?")
    assert not tried(blocks(1, 1), "How many cups are in front?")


def screened(source, brief, items, **own_toolkits):
    async def run():
        bench = Workbench(None, SandboxSettings())
        try:
            return await source(bench, brief.setup.model_copy(update={"own_toolkits": own_toolkits}), samples_of(items))
        finally:
            await bench.sandboxes.close()

    return asyncio.run(run()).ideas[0]


@pytest.mark.slow
def test_the_users_own_tools_are_screened_and_a_broken_one_does_no_harm(brief_of):
    source = '''
def broken(image):
    """Fails."""
    raise RuntimeError

def decode(image):
    """Reads the corner."""
    return {"unit": "cm", "depth": image.getpixel((0, 0))[0] * 7 % 10}
'''
    items = [item(at, at * 7 % 10, Image.new("RGB", (20, 20), (at, 0, 0))) for at in range(12)]
    first = screened(by_own_tools, brief_of([]), items, gauge=source).candidate
    assert (first.name, first.strategy.toolkits) == ("decode", ("edit", "gauge"))
    assert "result['depth']" in first.strategy.opening


@pytest.mark.slow
def test_codes_are_read_by_ocr_in_the_first_round(brief_of):
    def label(code):
        image = Image.new("RGB", (320, 120), "white")
        ImageDraw.Draw(image).text((20, 20), f"Serial {code}\nMade in 2020", "black", ImageFont.load_default(28))
        return image

    codes = [str(random.Random(at).randrange(10**6, 10**7)) for at in range(6)]
    items = [item(at, code, label(code)) for at, code in enumerate(codes)]
    first = screened(by_reading, brief_of([]), items).candidate
    assert (first.name, first.parameters["agreement"]) == ("ocr-text", 1)
    assert not any(code in first.strategy.opening for code in codes)
