"""Downloads each named benchmark and holds it against what `tasks list` says. `make live-benchmarks` runs these."""

import os

import pytest

from strategy_search.tasks import catalogue, load_task
from strategy_search.tasks.registry import GENERATED

pytestmark = [
    pytest.mark.skipif(
        not os.environ.get("STRATEGY_SEARCH_DOWNLOADS"), reason="it downloads: run `make live-benchmarks`"
    ),
    pytest.mark.timeout(3600),
]

ONE_OF_EACH_FAMILY = {"blink:<config>": "blink:Jigsaw", "mira:<kind>": "mira:billiards", "rope:<set>": "rope:AAAAB"}


@pytest.mark.parametrize("info", [info for info in catalogue() if info.source != GENERATED], ids=lambda info: info.name)
def test_a_benchmark_downloads_and_loads_whole(info):
    task = load_task(ONE_OF_EACH_FAMILY.get(info.name, info.name))
    assert task.entries
    assert info.size in (None, len(task.entries)), task.warnings
    for item in task.load([entry.id for entry in task.entries[::50]]):
        assert item.question and item.answer and item.images
        assert all(picture.open().size == (picture.width, picture.height) for picture in item.images)
