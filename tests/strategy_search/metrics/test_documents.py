"""Amounts, dates and codes as documents print them, in a reply, in a field and as a final answer."""

import json

import pytest

from strategy_search.kernel.item import Item
from strategy_search.metrics import matches, metric_for, metric_named
from strategy_search.metrics.dates import date_order
from strategy_search.metrics.fields import field_scores
from tests.support.grading import grade

SPELLINGS = {
    "4.2": (["4,2", "4,20", "4.20", "4,2 kg"], ["42", "4,2,1", ".42"]),
    "12.50": (
        [
            "12,50 €",
            "€12.50",
            "€ 12,5",
            "RM12.50",
            "Rs. 12.50",
            "USD12.50",
            "12.50 EUR",
            "R$ 12,50",
            "12,50 zł",
            "S$12.50",
        ],
        ["12.50-", "(12.50)", "($12.50)", "-€12.50", "€-12.50", "12,50- €", "RM12.50-", "1250", "12.50-13.00"],
    ),
    "-12.50": (["12.50-", "(12.50)", "(12,50 €)", "$(12.50)", "-RM12.50", "\u221212,50", "12.50 -"], ["12.50"]),
    "(1,250.00)": (["-1250", "1.250,00-", "(1,250)"], ["1250"]),
    "1234.56": (["1.234,56", "1,234.56", "1 234,56", "1\u202f234,56 €", "CHF 1\u2019234.56", "1234,56"], ["1.23456"]),
    "1.234,56": (["1234.56", "1.234,56", "1,234.56"], ["1.23"]),
    "125000": (["₹1,25,000", "Rs 1,25,000/-", "Rp125.000", "Rp. 125.000,-", "125,000円", "125.000 €"], ["$125.000"]),
    "125.000": (["125", "Rp 125.000"], ["125000", "Rp 124.000"]),
    "1234567": (["1.234.567", "12,34,567", "1'234'567"], ["1,2345,67"]),
    "0.125": (["0,125", ".125"], ["125"]),
    "3": (["3,-", "3.00"], ["3-", "(3.00)"]),
    "$12.50": (
        ["12.5", "$12.50", "USD 12.50", "US$12.50", "12.50 dollars"],
        ["€12.50", "£12.50", "RM12.50", "12.50 euros"],
    ),
    "€5": (["5", "5,00 EUR", "5 euros"], ["$5", "5 GBP"]),
    "12 dollars": (["$12", "12"], ["€12"]),
    "RM7.95": (["7.95", "MYR 7.95", "RM 7.95"], ["$7.95", "7.59"]),
    "5 Mar 2024": (
        ["5 March 2024", "05 Mar 2024", "March 5th, 2024", "2024-03-05", "05/03/2024", "5-MAR-24", "Tue, 5 Mar. 2024"],
        ["6 March 2024", "5 May 2024", "March 2024", "5 March", "2024-05-03", "03.05.2024", "5", "5 March 2023"],
    ),
    "2018-01-12": (
        [
            "12 January 2018",
            "2018/1/12",
            "12.01.2018",
            "12. Januar 2018",
            "12 de enero de 2018",
            "2018年1月12日",
            "20180112",
        ],
        ["2018-12-01", "1 December 2018", "12 or 13 January 2018", "not 12 January 2018", "before 12 January 2018"],
    ),
    "03/04/2024": (["3/4/24", "03-04-2024", "3 April 2024"], ["04/03/2024", "03/04/2023"]),
    "25/12/2018": (["2018-12-25", "12/25/2018", "25 décembre 2018"], ["24/12/2018"]),
    "March 2024": (["Mar 2024", "2024-03", "03/2024"], ["1 March 2024"]),
    "3:45 PM": (["3:45pm", "03:45 p.m.", "15:45", "15:45:00", "3.45 pm"], ["3:45 AM", "3:45", "3:46 PM"]),
    "2024-03-05 15:45": (["5 March 2024, 3:45 pm", "2024-03-05T15:45:00"], ["2024-03-05"]),
    "garbage_bin": (["garbage bin", "Garbage-bin", "a garbage bin"], ["garbage", "bin"]),
    "A 1234 BC": (["a 1234 bc", "A1234BC", "A-1234-BC"], ["1234 BC", "A 1234 BD"]),
    "AN 4821": (["AN4821", "AN-4821"], ["4821", "A 4821"]),
    "4821 XY": (["4821XY"], ["AN 4821 XY", "4821"]),
    "A BC 123": (["A-BC 123", "ABC123"], ["BC 123", "AB C 123"]),
    "RM 1234": (["RM1234"], ["1234"]),
    "MAR 1234": (["MAR1234"], ["1234 MAR"]),
    "PI 25995": (["PI 25995", "PI25995"], ["25995"]),
    "73TJR6": (["73-TJR-6"], ["736"]),
    "皖A12345": (["皖A·12345"], ["A12345"]),
    "0.45 MPa": (["0.45", "0,45 MPa"], ["0.45 bar"]),
    "Boeing 747": (["a Boeing 747"], ["747"]),
    "0042": (["0042"], ["42"]),
}


def scores(gold, said):
    """Its score in answer tags, as a final answer, and as a field."""
    tagged = f"<answer>{said}</answer>"
    in_a_field = grade("fields", json.dumps({"x": said}), json.dumps({"x": gold}))
    return {grade("exact", tagged, gold).score, grade("exact", tagged, gold, is_final=True).score, in_a_field.score}


@pytest.mark.parametrize("gold", SPELLINGS)
def test_a_value_is_the_same_however_it_is_spelled(gold):
    right, wrong = SPELLINGS[gold]
    assert [said for said in [gold, *right] if scores(gold, said) != {1}] == []
    assert [said for said in wrong if scores(gold, said) != {0}] == []


@pytest.mark.parametrize(
    ("reply", "gold", "score"),
    [
        ("The total is 1.234,56 €.", "1234.56", 1),
        ("The total comes to RM7.95.", "7.95", 1),
        ("The balance is 12.50-.", "12.50", 0),
        ("The total is €12.50.", "$12.50", 0),
        ("It comes to $5$.", "€5", 1),
        ("The receipt is dated March 5, 2024.", "5 Mar 2024", 1),
        ("It was stamped at 3:45pm.", "15:45", 1),
        ("It is 5 March 2024 or 6 March 2024.", "5 Mar 2024", 0),
        ("The plate reads AN 4821.", "AN-4821", 1),
    ],
)
def test_in_a_sentence(reply, gold, score):
    assert grade("exact", reply, gold).score == score


@pytest.mark.parametrize(
    ("others", "right"),
    [
        (["25/12/2024"], ["2024-04-03"]),
        (["12-25-24"], ["2024-03-04"]),
        (["25/12/24", "12/25/24"], ["2024-04-03", "2024-03-04"]),
    ],
)
def test_the_tasks_other_dates_say_whether_the_day_comes_first(others, right):
    details, replies = date_order(["03/04/2024", *others]), ["2024-04-03", "2024-03-04", "04/03/2024"]
    assert [said for said in replies if grade("exact", said, "03/04/2024", details=details).score] == right
    item = Item(id="1", question="?", answer='{"date": "03/04/2024"}', details=details)
    assert [said for said in replies if matches(said, item, "date")] == right
    scores = {said: field_scores(json.dumps({"date": said}), item.answer, 0, **details) for said in replies}
    assert [said for said in replies if scores[said]["date"]] == right


def test_a_gold_that_the_tasks_decimal_commas_make_ambiguous_is_refused():
    items = [Item(id=gold, question="?", answer=gold) for gold in ("3,5", "12,50 €", "1,250")]
    metric = metric_for(items)
    assert (metric.name, [bool(metric.gold_fault(item)) for item in items]) == ("number", [False, False, True])
    assert metric_for(items[2:]).gold_fault(items[2]) is None


@pytest.mark.parametrize(
    ("metric", "value", "gold", "score", "fields"),
    [
        ("number", "TOTAL 12.50", "12.5", 0, {}),
        ("number", "None", "0", 0, {}),
        ("number", "1e-05", "0.00001", 1, {}),
        ("exact", "The car is red", "red", 0, {}),
        ("exact", "the answer is <think> TERMINATE", "The answer is <think> TERMINATE", 1, {}),
        ("exact", "true", "yes", 1, {}),
        ("choice", "A", "B", 1, {"choices": ("B2", "A")}),
        ("choice", "B", "blue", 1, {"choices": ("red", "blue")}),
        ("choice", "It is blue", "blue", 0, {"choices": ("red", "blue")}),
        ("choice", "2.0", "2", 1, {"choices": ("1", "2")}),
        ("label", "not red, so blue", "blue", 0, {"details": {"labels": ["red", "blue"]}}),
        ("operator:eq", r"\boxed{x}", r"\boxed{x}", 1, {}),
        ("fields", '{"note": "</answer>"}', '{"note": "</answer>"}', 1, {}),
    ],
)
def test_a_final_answer_is_scored_as_it_stands(metric, value, gold, score, fields):
    assert grade(metric, f"<answer>{value}</answer>", gold, is_final=True, **fields).score == score
    assert matches(value, Item(id="1", question="?", answer=gold, **fields), metric=metric_named(metric)) == score


def test_each_field_has_a_score_and_can_be_matched_alone():
    gold = json.dumps({"total": 12.5, "date": "2024-03-05", "tags": ["food", "cash"], "tip": None})
    said = {"Total": "12,50 €", "date": "6 March 2024", "tags": ["food"], "tip": "N/A", "note": "long " * 900}
    answer = grade("fields", json.dumps(said), gold).answer
    assert field_scores(answer, gold) == {"total": 1, "date": 0, "tags": 0.5, "tip": 1}
    assert set(field_scores(None, gold).values()) == {0}
    item = Item(id="1", question="?", answer=gold)
    assert [name for name in ("total", "date", "tags", "other") if matches("RM12.50", item, name)] == ["total"]


@pytest.mark.parametrize(("said", "score"), [("4.3", 1), ("4,1 bar", 1), ("4.4 bar", 0), ("4.2 psi", 0), ("high", 0)])
def test_a_tolerance_holds_for_a_gold_with_a_unit(said, score):
    item = Item(id="1", question="What does the dial read?", answer="4.2 bar")
    number = metric_for([item], tolerance=0.1)
    assert number.name == "number" and number.gold_fault(item) is None
    assert grade(number, f"<answer>{said}</answer>", item.answer).score == score
    assert grade(number, said, item.answer, is_final=True).score == score
    assert field_scores(json.dumps({"dial": said}), '{"dial": "4.2 bar"}', tolerance=0.1) == {"dial": score}


@pytest.mark.parametrize(
    ("said", "gold", "score"),
    [
        ([{"name": "Tea", "count": 2}], {"name": "Tea", "count": 2}, 1),
        ([{"name": "Tea"}, {"name": "Pie"}], {"name": "Tea"}, 0),
        (None, "N/A", 1),
        (0, "N/A", 0),
        (None, 0, 0),
    ],
)
def test_a_lone_entry_and_a_blank_may_be_written_either_way(said, gold, score):
    assert grade("fields", json.dumps({"menu": said}), json.dumps({"menu": gold})).score == score
