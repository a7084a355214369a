"""What the check of a task found reaches the run that is stored, and its scores."""

from decimal import Decimal

from PIL import Image

from strategy_search.config import load_config
from strategy_search.kernel.strategy import Strategy, load_strategy
from strategy_search.reports.results import results
from strategy_search.reports.summary import report
from strategy_search.running.driver import drive
from strategy_search.running.preparing import prepare_evaluation, prepare_search
from strategy_search.running.seen import seen_in_run
from strategy_search.storage.journal import Journal
from strategy_search.tasks import task_from_items
from tests.support.layouts import photo
from tests.support.provider import Provider
from tests.support.runs import config_for


def photos(size):
    items = [{"id": n, "question": "Which?", "answer": "ab"[n % 2], "image": photo(n).resize(size)} for n in range(24)]
    return task_from_items(items)


def items_of(prepared, *splits):
    return {item for item, split in prepared.chosen.items() if split in splits}


def test_an_export_is_not_tested_on_smaller_copies_of_what_it_saw(store):
    first = prepare_search(photos((320, 240)), config := load_config("local"))
    export = Strategy(name="export", provenance={"seen": seen_in_run(Journal(store, first.save(store)))})
    seen, smaller = items_of(first, "train", "dev"), photos((200, 150))
    assert items_of(prepare_search(smaller, config, seed=1), "test") & seen
    assert items_of(prepare_evaluation(smaller, config, [export], seed=1), "test") == items_of(first, "test")


def test_most_of_a_set_is_left_to_learn_from_in_a_search_and_in_an_evaluation():
    task, config = task_from_items([{"question": f"{n}?", "answer": n % 3} for n in range(360)]), load_config("gemini")
    search = prepare_search(task, config)
    assert [len(items_of(search, name)) for name in ("train", "dev", "learn", "test")] == [50, 50, 140, 120]
    evaluation = prepare_evaluation(
        task, config, [Strategy(name="x", toolkits=("learn",), opening="recognise({'a': 1})")]
    )
    assert items_of(evaluation, "learn") == items_of(search, "train", "dev", "learn")
    assert items_of(evaluation, "test") == items_of(search, "test")


def test_a_box_that_is_exact_in_the_picture_that_was_sent_scores_one(store, tmp_path, monkeypatch):
    def right_half(call):
        width, height = call.images[0].size
        return f"<answer>[{width / 2}, 0, {width}, {height}]</answer>"

    task = task_from_items(
        [{"question": "Where?", "image": Image.new("L", (3072, 900)), "answer": [1536, 0, 3072, 900]}]
    )
    with Provider(right_half) as provider:
        config = config_for(provider, tmp_path, monkeypatch)
        run = prepare_evaluation(task, config, [load_strategy("no-tools")], budget=Decimal(1), which="all").save(store)
        drive(store, run)
    assert provider.calls[0].images[0].width < 3072 and report(store, run).evaluation.strategies[0].score == 1


def test_each_fields_figure_follows_the_tasks_order_of_day_and_month(store, tmp_path, monkeypatch):
    task = task_from_items([{"question": date, "answer": {"date": date}} for date in ("03/04/2024", "25/12/2024")])
    with Provider(lambda call: '{"date": "4 March 2024"}') as provider:
        config = config_for(provider, tmp_path, monkeypatch)
        run = prepare_evaluation(task, config, [load_strategy("no-tools")], budget=Decimal(1), which="all").save(store)
        drive(store, run)
    assert (results(store, run).totals.score, results(store, run).by_field) == (0, {"date": 0})
