import numpy as np
import optuna
import pytest

pytest.importorskip("gepa")

from benchmarks.selection import measure, report, rivals, worlds
from benchmarks.selection.search import search
from benchmarks.selection.worlds import SETTINGS, World
from strategy_search.kernel.trial import DRAFT, REAL
from strategy_search.selection.paper import Paper


@pytest.mark.parametrize("name", SETTINGS)
def test_true_accuracy_is_what_many_items_show(name, monkeypatch):
    monkeypatch.setattr(worlds, "TEST_ITEMS", 20_000)
    world = World(SETTINGS[name], seed=1, proposals=4)
    for parent in range(4):
        world.propose(parent)
    for condition, scores in world.scores.items():
        assert np.mean(scores, axis=1) == pytest.approx(world.accuracies(condition), abs=0.015)


@pytest.mark.parametrize("agreement", [0, 0.8])
def test_drafts_agree_as_far_as_they_are_meant_to(agreement):
    world = World(SETTINGS["medium"], seed=1, draft_agreement=agreement, proposals=1000)
    for _ in range(1000):
        world.propose(0)
    assert np.corrcoef(world.accuracies(), world.accuracies(DRAFT))[0, 1] == pytest.approx(agreement, abs=0.07)


def test_every_method_meets_the_same_proposals():
    met = [World(SETTINGS["medium"], 1, agreement) for agreement in (None, None, None, 0.8)]
    assert search(met[0], Paper).episodes == 1300
    assert search(met[1]).episodes <= 433
    assert rivals.run_gepa(met[2]).episodes >= 50 + 20 * 6
    assert 30 < search(met[3]).usd <= 35
    assert all(world.scores[REAL] == met[0].scores[REAL] for world in met)


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("seed", range(6))
def test_remembered_pruning_matches_a_real_study(seed):
    leader, scores = (np.random.default_rng(seed).random((2, 9)) < [[0.85], [0.35]]).astype(float).tolist()
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.WilcoxonPruner())
    study.add_trial(optuna.trial.create_trial(value=np.mean(leader), intermediate_values=dict(enumerate(leader))))
    trial = study.ask()
    for step, score in enumerate(scores):
        trial.report(score, step)
        if trial.should_prune():
            break
    assert rivals._steps_until_pruned(leader, scores) == step + 1


@pytest.mark.slow
def test_the_report_has_its_tables_and_a_plot(tmp_path, monkeypatch):
    # The pruner's exact tests take minutes.
    monkeypatch.setitem(measure.CHOICES, "WilcoxonPruner", measure.CHOICES["GEPA"])
    measurements = {
        world: {name: measure.Runs(*measure.measure(world, name, range(2))) for name in measure.methods_in(world)}
        for world in ("narrow", "transfer")
    }
    printed = report.tables(measurements)
    assert "| paper | 1300 | 9 | $226.92 ($226.92) |" in printed
    assert "| A trap | first reasoner alone | 0.0% |" in printed
    report.plot(measurements, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
