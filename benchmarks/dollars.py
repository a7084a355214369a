"""What whole searches cost at the paper's prices: python -m benchmarks.dollars

These are real searches through the command, metered by the loopback provider, with scripted models. Unlike the
selection benchmark they pay for the proposer's checks, and gain from openings and reuse. The test is left out.
"""

import tempfile
from pathlib import Path

from benchmarks.world import DRAFT_MODEL, models, prepare
from tests.support.provider import Provider

THINKING_TOKENS = 1100
"""Makes two turns of reasoning cost the paper's $0.04."""


def search(drafts, batch):
    provider = Provider(models("opening"), thinking_tokens=THINKING_TOKENS, keep_bodies=False)
    with provider, tempfile.TemporaryDirectory() as folder:
        cli, arguments = prepare(
            Path(folder),
            provider,
            reasoner={"model": "gemini-3.1-pro-preview"},
            generator={"model": "gemini-3-pro-image"},
            draft_generator={"model": DRAFT_MODEL} if drafts else None,
            search={"test": 1, "max_episode_usd": 3, "batch": batch},
        )
        run = cli.json(*arguments[:-1])
    assert abs(run["spent_usd"] - float(provider.spent)) < 1e-6, "the books differ from the provider's meter"
    return run


def main():
    print("| Search | Episodes | With a draft picture | Dollars | Saved by reuse |\n|---|--:|--:|--:|--:|")
    for label, drafts, batch in [("`race`", False, False), ("with drafts", True, False), ("and by batch", True, True)]:
        run = search(drafts, batch)
        episodes = f"{run['episodes']['search']} | {run['drafts']['episodes'] if drafts else 0}"
        print(f"| {label} | {episodes} | ${run['spent_usd']:.2f} | ${run['saved_usd']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
