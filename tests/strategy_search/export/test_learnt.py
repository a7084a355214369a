"""The export of a recipe that has learnt, in other hands."""

import csv
import json
import warnings
from pathlib import Path

import pytest

import strategy_search as ss
from strategy_search.export import export_run
from tests.strategy_search.export.test_skill import run_script
from tests.strategy_search.running.test_learning import blotch, blotches, searched  # noqa: F401
from tests.support.scenario import COLOURS

pytestmark = pytest.mark.slow


def test_predict_and_the_skill_alone_give_the_tested_answers(searched, store, tmp_path, monkeypatch):  # noqa: F811
    items = [item for item in blotches(64) if item["answer"] != "blue"]
    run, journal, _, provider = searched("similar(image_1, 1)\nfinal_answer(recognise(image_1))", items)
    (warning,) = export_run(store, run.run, tmp_path / "out")
    assert "copies of your labelled" in warning
    tested = {trial.item: row for trial, row in journal.episodes("test").items() if trial.candidate == "learner"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STRATEGY_SEARCH_HOME", str(tmp_path / "fresh"))
    for folder in ("tested", "other"):
        Path(folder).mkdir()
    for name in tested:
        Path("tested", f"{name}.png").write_bytes(journal.item(name).images[0].data)
    calls = len(provider.calls)

    with warnings.catch_warnings(action="error", category=UserWarning):
        assert not ss.predict("out", "tested", out="a.csv", config="gemini").notes
    with Path("a.csv").open() as file:
        rows = {Path(row["id"]).stem: row for row in csv.DictReader(file)}
    assert {name: row["answer"] for name, row in rows.items()} == {name: row.answer for name, row in tested.items()}
    assert {row["answer"] for row in rows.values()} == set(COLOURS) - {"blue"} and len(provider.calls) == calls

    untested = ss.load_strategy("out").model_copy(update={"provenance": None})
    assert ss.predict(untested, "tested", out="b.csv", question="Colour?", config="gemini").plan.estimated_usd == 0

    (skill,), name = Path("out/skills").absolute().iterdir(), min(rows)
    printed = json.loads(run_script(skill, tmp_path / "tested" / f"{name}.png").stdout)
    assert (printed["answer"], printed["answered_by"]) == (rows[name]["answer"], "code")
    assert printed["confidence"] == pytest.approx(float(rows[name]["confidence"]), abs=1e-3)

    blotch("red", 999).save("other/red.png")
    for seed in range(2):
        blotch("blue", seed).save(f"other/{seed}.png")
    assert "2 of 3 inputs are unlike" in ss.predict("out", "other", out="a.csv", config="config.toml").notes[0]
