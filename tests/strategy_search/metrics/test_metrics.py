import sys

import pytest

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.metrics import Grade, MetricFailed, is_builtin, metric_from_function, metric_named
from tests.support.grading import grade

ITEM = Item(id="1", question="?", answer="7")


@pytest.mark.parametrize("name", ["choice", "exact", "number", "smape", "judge", "mira", "label", "sequence"])
def test_the_empty_reply_is_unparsed_and_worst_without_a_judge(name):
    metric = metric_named(name)
    result = grade(metric, "", "7")
    assert (metric.name, is_builtin(name), result.answer, metric.merit(ITEM, result.score)) == (name, True, None, 0)


def test_unknown_metric():
    with pytest.raises(BadInput, match=r"unknown metric 'f1'.*choice"):
        metric_named("f1")
    assert not is_builtin("os:system")


@pytest.mark.parametrize(("reply", "score"), [("1.0", 1), ("1.1", 1), ("0.9", 1), ("1.11", 0), ("-1", 0)])
def test_tolerance_is_absolute_and_includes_its_ends(reply, score):
    assert grade(metric_named("number", 0.1), reply, "1").score == score


@pytest.mark.parametrize(
    ("reply", "gold", "error"),
    [("8", "12", 20), ("12", "12", 0), ("0", "12", 100), ("no idea", "12", 100), ("0", "0", 0)],
)
def test_smape(reply, gold, error):
    assert grade("smape", reply, gold).score == error


def test_lower_smape_has_more_merit():
    smape = metric_named("smape")
    assert (smape.higher_is_better, smape.merit(ITEM, 0), smape.merit(ITEM, 25)) == (False, 1, 0.75)


def test_a_function_in_a_file_is_found_again_from_another_folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def near(answer, gold):\n    return len(answer) / len(gold)\n")
    monkeypatch.chdir(tmp_path)
    name = metric_named("mine.py:near").name
    monkeypatch.chdir("/")
    assert grade(name, "Well. <answer>ab</answer>", "abcd") == Grade(0.5, "ab")


def test_a_file_imports_what_is_beside_it_and_shadows_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    (tmp_path / "colorsys.py").write_text("raise SystemError")
    (tmp_path / "beside_early.py").write_text("from operator import eq")
    (tmp_path / "beside_late.py").write_text("tidy = str.lower")
    code = "import colorsys, beside_early\ndef f(a, g):\n    from beside_late import tidy\n"
    (tmp_path / "mine.py").write_text(code + "    return beside_early.eq(tidy(a), g)")
    assert grade(f"{tmp_path}/mine.py:f", "CAT", "cat").score == 1


def test_a_function_in_a_module():
    assert grade("operator:eq", "cat", "cat").score == 1


def test_a_function_may_be_async_and_take_the_item():
    async def in_question(answer, gold, item):
        return answer in item.question

    assert grade(metric_from_function(in_question), "cat", "x", question="cat or dog?").score == 1


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("absent.py:f", "FileNotFoundError"), ("operator:absent", "no function"), ("operator:neg", "should take")],
)
def test_an_unusable_function_is_refused_at_once(reference, cause):
    with pytest.raises(BadInput, match=cause):
        metric_named(reference)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, g: 1 / 0,
        *(lambda a, g, result=result: result for result in (7, None, float("nan"), (1, 2), (2, "why"), (1, "a", "b"))),
    ],
)
def test_a_faulty_function_stops_the_run_instead_of_scoring(function):
    with pytest.raises(MetricFailed, match="failed on the answer 'cat' to item 1"):
        grade(metric_from_function(function), "cat", "dog")


def test_a_function_may_give_feedback_of_a_bounded_length():
    assert grade(metric_from_function(lambda a, g: (0.5, "Half.")), "cat", "dog") == Grade(0.5, "cat", "Half.")
    assert grade(metric_from_function(lambda a, g: (True, None)), "cat", "dog") == Grade(1, "cat")
    assert len(grade(metric_from_function(lambda a, g: (0, "x" * 9999)), "cat", "dog").feedback) == 500
