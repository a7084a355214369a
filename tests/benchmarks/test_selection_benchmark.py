import numpy as np
import optuna
import pytest

pytest.importorskip("gepa")

from benchmarks.selection import measure, report, rivals
from benchmarks.selection.search import search
from benchmarks.selection.worlds import SETTINGS, World


@pytest.mark.parametrize("name", SETTINGS)
def test_true_accuracy_is_what_many_items_show(name):
    world = World(SETTINGS[name], seed=1, proposals=4, test=20_000)
    for parent in range(4):
        world.propose(parent)
    assert np.mean(world.scores, axis=1) == pytest.approx(world.accuracies(), abs=0.015)


def test_every_method_meets_the_same_proposals():
    worlds = [World(SETTINGS["medium"], seed=1) for _ in range(3)]
    assert search(worlds[0], "paper").episodes == 1300
    assert search(worlds[1], "race").episodes <= 433
    assert rivals.run_gepa(worlds[2]).episodes >= 50 + 20 * 6
    assert worlds[0].scores == worlds[1].scores == worlds[2].scores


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


def test_the_report_has_a_row_a_world_and_a_plot(tmp_path, monkeypatch):
    monkeypatch.setitem(measure.METHODS, "WilcoxonPruner", rivals.run_gepa)  # The pruner's exact tests take minutes.
    measurements = {name: measure.measure(name, range(3)) for name in ("narrow", "no-gain")}
    assert "| No real gain | 0.00 ± 0.00 (1300) |" in report.tables(measurements)
    report.plot(measurements, tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
