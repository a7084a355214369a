"""Golds that are more than one text: accepted answers, objects and boxes."""

import json

import pytest
from PIL import Image

from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.metrics import metric_for, metric_from_function, metric_named
from tests.support.grading import grade

RECEIPT = {"shop": "Acme Ltd.", "total": 12.5, "paid": True, "till": "007"}


def items(*answers):
    return [Item(id=answer, question="?", answer=answer) for answer in answers]


@pytest.mark.parametrize(
    ("metric", "golds", "reply", "score"),
    [
        ("exact", ["sofa", "couch"], "It is a couch.", 1),
        ("exact", ["sofa", "couch"], "sofa or bed", 0),
        ("exact", ["a pair", "2"], "two", 1),
        ("number", ["3", "4"], "4", 1),
        ("number", ["3", "4"], "5", 0),
        ("smape", ["8", "12"], "12", 0),
        ("choice", ["A", "C"], "C", 1),
        ("judge", ["sofa", "couch"], "Couch.", 1),
        ("mira", ["3", "4"], "4", 1),
        ("iou", ["[0, 0, 5, 5]", "[10, 10, 20, 20]"], "[10, 10, 20, 20]", 1),
        ("operator:eq", ["sofa", "couch"], "couch", 1),
    ],
)
def test_any_accepted_answer_counts(metric, golds, reply, score):
    assert grade(metric, reply, golds[0], details={"also_accepted": golds[1:]}).score == score


def test_the_judge_sees_every_accepted_answer_in_one_call():
    prompts = []

    async def judge(prompt):
        prompts.append(prompt)
        return "incorrect"

    grade("judge", "bed", "sofa", details={"also_accepted": ["couch"]}, judge=judge)
    assert [('"sofa"\n' in prompt, '"couch"\n' in prompt) for prompt in prompts] == [(True, True)]


def test_every_accepted_answer_must_suit_the_metric():
    item = Item(id="1", question="?", answer="3", details={"also_accepted": ["a few"]})
    assert metric_for([item]).name == "exact"
    assert "'a few' is not a number" in metric_named("number").gold_fault(item)


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        (json.dumps(RECEIPT), 1),
        ('Here:\n```json\n{"Shop": "ACME LTD", "total": "$12.50", "paid": "yes", "till": "007", "x": 1}\n```', 1),
        (f"<answer>{RECEIPT}</answer>", 1),
        (json.dumps({"answer": RECEIPT}), 1),
        (json.dumps(RECEIPT | {"till": 7}), 0.75),
        (json.dumps(RECEIPT | {"shop": "Acme Ltd. Northern branch"}), 0.75),
        (json.dumps(RECEIPT | {"total": [12.5, 13]}), 0.75),
        ('{"total": 12.5}', 0.25),
        ('{"other": 1}', 0),
    ],
)
def test_fields_scores_the_share_that_is_right(reply, score):
    assert grade("fields", reply, json.dumps(RECEIPT)).score == score


@pytest.mark.parametrize("reply", ["", "Acme, 12.5", '{"shop": "Acme Ltd.", "total": 1'])
def test_fields_without_a_whole_object_is_unparsed(reply):
    assert grade("fields", reply, json.dumps(RECEIPT)).answer is None


def test_fields_goes_into_objects_and_lists_and_says_what_is_wrong():
    gold = json.dumps({"car": {"make": "Fiat", "year": 1999}, "tags": ["red"], "note": None})
    result = grade("fields", '{"car": {"make": "Ford"}, "tags": ["red", "old"]}', gold)
    assert result.score == 2 / 5
    assert result.feedback == "car.make is 'Ford', not 'Fiat'; car.year is missing; tags.1 is one too many"


def test_fields_takes_a_tolerance():
    assert [grade(metric_named("fields", 0.1), f'{{"kg": {kg}}}', '{"kg": 2}').score for kg in (2.1, 2.2)] == [1, 0]


def test_objects_choose_fields_and_the_model_is_told_only_the_keys_that_all_share():
    metric = metric_for(items('{"make": "Fiat", "dented": true}', '{"make": "Ford"}'))
    assert (metric.name, metric.instruction) == ("fields", 'Answer with one JSON object that has the keys "make".')


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("[20, 10, 60, 50]", 1),
        ("The 1st dog is at (20, 10) to (60, 50).", 1),
        ("<|box_start|>(20,10),(60,50)<|box_end|>", 1),
        ('```json\n[{"bbox_2d": [20, 10, 60, 50], "label": "dog"}]\n```', 1),
        ('{"y": 10, "x": 20, "width": 40, "height": 40}', 1),
        ("x_min=20, y_min=10, x_max=60, y_max=50", 1),
        ("[0.1, 0.1, 0.3, 0.5]", 1),
        ("First I tried [0, 0, 9, 9]. Answer: [20, 10, 40, 50]", 0.5),
        ("[40, 10, 80, 50]", 1 / 3),
        ("[70, 60, 90, 90]", 0),
    ],
)
def test_iou(reply, score):
    picture = Picture.from_image(Image.new("RGB", (200, 100)))
    result = grade("iou", reply, "[20, 10, 60, 50]", images=(picture,))
    assert (result.score, result.answer is None) == (pytest.approx(score), False)


@pytest.mark.parametrize(
    "reply",
    ["", "[20, 10, 60]", "[60, 50, 20, 10]", "[20, 10, 60, 50] or [1, 1, 5, 5]", "[[1, 1, 5, 5], [2, 2, 6, 6]]"],
)
def test_iou_without_one_box_is_unparsed(reply):
    assert grade("iou", reply, "[20, 10, 60, 50]").answer is None


def test_the_model_is_told_the_units_of_the_gold_boxes():
    told = [metric_named("iou").fitted_to(items(box)).instruction for box in ("[0, 0, 0.5, 1]", "[0, 0, 50, 100]")]
    assert ["fractions" in instruction for instruction in told] == [True, False]


@pytest.mark.parametrize(("metric", "gold"), [("fields", "{}"), ("fields", "cat"), ("iou", "[50, 50, 10, 10]")])
def test_a_gold_of_the_wrong_form_is_refused(metric, gold):
    assert gold in metric_named(metric).gold_fault(*items(gold))


def test_a_function_gets_the_whole_answer_and_the_other_columns():
    seen = []

    def remember(answer, gold, columns):
        seen.append((answer, columns))
        return True

    whole = '{\n  "answer": "dent",\n  "note": "it\u2019s  deep"\n}'
    for reply in (whole, f"Look. <answer>{whole}</answer>", f"<think>Hm.</think>```json\n{whole}\n```"):
        grade(metric_from_function(remember), reply, "dent", details={"columns": {"depth": 3}})
    grade(metric_from_function(remember), r"So \boxed{dent}.", "dent")
    assert seen == [(whole, {"depth": 3})] * 3 + [("dent", {})]


@pytest.mark.parametrize(
    ("gold", "name"),
    [
        ("[20, 10, 60, 50]", "iou"),
        ('{"x": 0.1, "y": 0.1, "w": 0.5, "h": 0.2}', "iou"),
        ('{"x": 10, "y": 10, "w": 50, "h": 20, "label": "dog"}', "fields"),
        ("(10,20,110,53)", "iou"),
        ("[1, 3, 4, 6]", "exact"),
        ("[60, 50, 20, 10]", "exact"),
    ],
)
def test_boxes_choose_iou(gold, name):
    assert metric_for(items(gold)).name == name
