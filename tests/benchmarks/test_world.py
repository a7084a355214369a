"""The scripted world that the benchmarks of whole searches share."""

import pytest

from benchmarks.world import models, prepare
from tests.support.provider import Provider


@pytest.mark.slow
def test_a_search_of_it_finishes_and_its_books_match_the_meter(tmp_path):
    with Provider(models()) as provider:
        search = {"rounds": 1, "train": 4, "dev": 4, "test": 6}
        cli, arguments = prepare(tmp_path, provider, 16, "openai", generator=None, search=search)
        run = cli.json(*arguments[:-1])
    assert (run["status"], run["candidates"]) == ("finished", 5) and 0 < run["test"]["winner"] < 1
    assert run["spent_usd"] == pytest.approx(float(provider.spent))
