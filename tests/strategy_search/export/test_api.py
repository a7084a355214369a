import asyncio
import inspect
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import strategy_search as ss
from strategy_search import api
from strategy_search.reports.summary import newest
from strategy_search.tasks import TaskSettings
from tests.support import scenario
from tests.support.manual import DOCS, example
from tests.support.runs import hold_until_a_run_stops


def test_importing_the_package_imports_nothing_else():
    code = "import sys; before = set(sys.modules); import strategy_search; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names] == ["strategy_search"]


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "using.md").read_text()
    for name in ss.__all__:
        assert getattr(ss, name).__name__ == name
        assert f"`{name}" in page
    assert not inspect.iscoroutinefunction(ss.search)
    assert inspect.signature(ss.search) == inspect.signature(ss.search_async)


def test_the_manuals_examples_inside_a_running_loop(searched, elsewhere, colour, capsys):
    shutil.copytree(searched.folder / "dots", "dots")
    names = {}

    async def notebook():
        exec(example("using.md", "search"), names)

    asyncio.run(notebook())
    conclusion, answer, _ = capsys.readouterr().out.splitlines()
    assert conclusion.startswith("The winner is better")
    assert answer == colour
    plain, winner = names["both"].evaluation.strategies
    assert plain.score < winner.score == 1

    with pytest.warns() as caught:
        exec(example("using.md", "resume"), names)
    assert any("budget" in str(warning.message) for warning in caught)
    assert capsys.readouterr().out == "finished\n"
    assert ss.load_strategy(names["run"].winner.file).provenance["standing"] == "winner"


def test_a_cancelled_run_with_a_lambda_resumes_and_pays_nothing_twice(searched, elsewhere, store, monkeypatch):
    hold_until_a_run_stops(searched.provider, monkeypatch)
    before = len(searched.provider.calls)

    async def cancel_midway():
        options = {"config": "config.toml", "budget": 0.1, "split": "all"}
        items = scenario.dot_items(10, seed=5)
        task = asyncio.create_task(ss.evaluate_async(items, ["no-tools"], lambda answer, gold: 0.25, **options))
        while len(searched.provider.calls) == before and not task.done():
            await asyncio.sleep(0.02)
        task.cancel()
        await task

    with pytest.warns(match="was interrupted"), pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())
    (run,) = newest(store)
    assert (run.status, run.unconfirmed_usd) == ("stopped", 0)

    with pytest.raises(ss.BadInput, match="pass it again as `metric`"):
        ss.resume(run.run)
    assert ss.resume(run.run, lambda answer, gold: 0.25, budget=5).evaluation.strategies[0].score == 0.25
    assert len(searched.provider.calls) - before == 10


def test_ctrl_c_stops_a_blocking_call(searched, elsewhere, store, monkeypatch):
    hold_until_a_run_stops(searched.provider, monkeypatch)
    seen = []

    def press_ctrl_c(run):
        seen.append(run.run)
        if len(seen) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.warns(match="was interrupted"), pytest.raises(KeyboardInterrupt):
        ss.search(scenario.dot_items(seed=6), config="config.toml", budget=10, on_progress=press_ctrl_c)
    assert [(run.run, run.status) for run in newest(store)] == [(seen[0], "stopped")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": None}, "`budget`"),
        ({"out": "out"}, "holds the export of run"),
        ({"metric": lambda answer: 1}, r"\(answer, gold\)"),
        ({"items": [{"question": "q"}]}, "answer"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_starts_no_run(elsewhere, store, options, cause):
    with pytest.raises(ss.BadInput, match=cause):
        ss.search(**{"items": scenario.dot_items(), "config": "config.toml", "budget": 1} | options)
    assert newest(store) == []


def test_the_configs_columns_apply_to_a_list_of_items():
    config = SimpleNamespace(task=TaskSettings(columns={"question": "Frage", "answer": "Antwort"}))
    for item in ({"Frage": "?", "Antwort": "rot"}, {"question": "?", "answer": "rot"}):
        assert api._task([item], None, config, 0).entries[0].answer == "rot"
    with pytest.raises(ss.BadInput, match="maps `answer` to 'antwort', but no item"):
        api._task([{"Frage": "?", "Lösung": "rot"}], None, config, 0)


def test_a_mapping_is_a_strategys_fields():
    fields = {"$schema": "strategy.schema.json", "name": "x", "guidance": "Look twice."}
    assert api._strategies(fields) == api._strategies([fields]) == [ss.Strategy(name="x", guidance="Look twice.")]
    for given, cause in (({"name": "x", "guidence": ""}, "guidence"), (None, "not None")):
        with pytest.raises(ss.BadInput, match=cause):
            ss.apply(given, question="?")


def test_a_tasks_warnings_come_before_the_run(tmp_path):
    items = [*scenario.dot_items(), {"question": "?", "answer": "red"}]
    config = tmp_path / "paid.toml"
    config.write_text(
        '[reasoner]\nprovider = "openai-compatible"\nbase_url = "http://127.0.0.1:1/v1"\nmodel = "m"\n'
        "price = { input = 2, output = 12 }\n"
    )
    with pytest.warns(match="has no picture"), pytest.raises(ss.BadInput, match="`budget`"):
        ss.search(items, config=config)


def test_a_function_gets_a_files_list_cell_whole(searched, elsewhere):
    shutil.copytree(searched.folder / "dots", "dots")
    picture = next(Path("dots").rglob("*.png"))
    Path("lists.csv").write_text(f"question,image,answer\nWhich colours?,{picture},\"['red', 'blue']\"\n")
    golds = []
    options = {"config": "config.toml", "budget": 0.1, "split": "all"}
    ss.evaluate("lists.csv", ["no-tools"], lambda answer, gold: golds.append(gold) or 0, **options)
    assert golds == ["['red', 'blue']"]
