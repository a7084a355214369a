"""What a whole search costs at the paper's prices, and what each saving is worth: python -m benchmarks.dollars

These are real searches, metered by the loopback provider, with scripted models. The held-out test is left out.
"""

import tempfile
from pathlib import Path

from benchmarks.world import models, prepare
from tests.support.provider import Provider

THINKING_TOKENS = 1100
"""Makes two turns of reasoning cost the paper's $0.04."""


def search(selection, picture, prefix_cache=False):
    provider = Provider(models(picture), thinking_tokens=THINKING_TOKENS, prefix_cache=prefix_cache, keep_bodies=False)
    with provider, tempfile.TemporaryDirectory() as folder:
        cli, arguments = prepare(
            Path(folder),
            provider,
            reasoner={"model": "gemini-3.1-pro-preview"},
            generator={"model": "gemini-3-pro-image"},
            search={"selection": selection, "test": 1, "max_episode_usd": 3},
        )
        run = cli.json(*arguments[:-1])
    assert abs(run["spent_usd"] - float(provider.spent)) < 1e-6, "the books differ from the provider's meter"
    return run


def main():
    paper, race, openings = search("paper", "turn"), search("race", "turn"), search("race", "opening")
    cached = search("race", "opening", prefix_cache=True)
    steps = [
        ("`paper`, the picture made in a turn, no reuse", paper, paper["spent_usd"] + paper["saved_usd"]),
        ("`race`", race, race["spent_usd"] + race["saved_usd"]),
        ("and the picture made in the opening", openings, openings["spent_usd"] + openings["saved_usd"]),
        ("and reuse", openings, openings["spent_usd"]),
        ("and the provider's prefix cache", cached, cached["spent_usd"]),
    ]
    saving = steps[0][2] - steps[-1][2]
    print("| Search | Episodes | Dollars | Share of the saving |\n|---|--:|--:|--:|")
    for (label, run, dollars), (_, _, before) in zip(steps, steps[:1] + steps[:-1], strict=True):
        share = f"{(before - dollars) / saving:.0%}" if before != dollars else ""
        print(f"| {label} | {run['episodes']['search']:,} | ${dollars:.0f} | {share} |")


if __name__ == "__main__":
    main()
