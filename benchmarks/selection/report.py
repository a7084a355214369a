"""The measurements as Markdown tables and as a plot."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import sem

from benchmarks.selection.measure import METHODS, REDUCED, Runs
from benchmarks.selection.worlds import SETTINGS
from strategy_search.selection.scoreboard import Floats

Measurements = dict[str, dict[str, Runs]]
"""By world, then by method."""

STYLES = {
    "race": ("#0072b2", "o"),
    "paper": ("#444444", "s"),
    "WilcoxonPruner": ("#009e73", "^"),
    "GEPA": ("#d55e00", "D"),
}


def tables(measurements: Measurements) -> str:
    def table(title: str, methods: Sequence[str], cell: Callable[[Runs, Runs], str]) -> str:
        rows = [["World", *methods], ["---"] * (len(methods) + 1)]
        rows += [
            [SETTINGS[world].title, *(cell(runs[method], runs["paper"]) for method in methods)]
            for world, runs in measurements.items()
            if set(methods) <= set(runs)
        ]
        return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows)])

    def with_episodes(values: Floats, runs: Runs, sign: str = "") -> str:
        return f"{values.mean():{sign}.2f} ± {sem(values):.2f} ({runs.episodes.mean():.0f})"

    return "\n\n".join(
        [
            table("Regret in points (episodes)", list(METHODS), lambda runs, _: with_episodes(runs.regret, runs)),
            table("True gain in points (episodes)", list(METHODS), lambda runs, _: with_episodes(runs.gain, runs)),
            table(
                "Regret above paper's, paired by seed (episodes)",
                ["race", *REDUCED],
                lambda runs, paper: with_episodes(runs.regret - paper.regret, runs, "+"),
            ),
            table(
                'Most episodes, most slots, verdict "better", winner inside its interval',
                ["paper", "race"],
                lambda runs, _: (
                    f"{runs.episodes.max():.0f}, {runs.slots.max():.0f}, "
                    f"{runs.better.mean():.1%}, {runs.covered.mean():.0%}"
                ),
            ),
        ]
    )


def plot(measurements: Measurements, path: Path) -> None:
    """A panel for each world in which there is regret to be had, and one for the legend."""
    worlds = [world for world, runs in measurements.items() if runs["paper"].regret.any()]
    figure = Figure(figsize=(12, 6), layout="constrained")
    *panels, key = (figure.add_subplot(2, len(worlds) // 2 + 1, place + 1) for place in range(len(worlds) + 1))
    for world, panel in zip(worlds, panels, strict=True):
        for family, (colour, marker) in STYLES.items():
            efforts = [runs for method, runs in measurements[world].items() if method.startswith(family)]
            points = sorted((runs.episodes.mean(), runs.regret.mean(), 1.96 * sem(runs.regret)) for runs in efforts)
            episodes, regret, margin = np.transpose(points)
            panel.errorbar(episodes, regret, margin, color=colour, marker=marker, linestyle=":", label=family)
        panel.axhline(measurements[world]["paper"].regret.mean(), color="#cccccc", linewidth=1, zorder=0)
        panel.set(title=SETTINGS[world].title, xlim=(0, None), ylim=(0, None))
        panel.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    if panels:
        title = "Simulated. Bars are 95% intervals;\ndotted lines join reduced efforts."
        key.legend(*panels[0].get_legend_handles_labels(), title=title, loc="center", frameon=False)
    figure.supxlabel("Episodes a search")
    figure.supylabel("Mean regret (points of accuracy)")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
