"""A strategy that an earlier release pinned still sends what it sent then, or its recorded calls are paid for again.

The release that had revision 1 wrote `revision-1.json`: the strategies as it pinned them, their identities, and the
keys of their requests given the replies below.
"""

import asyncio
import json
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Model, Reply
from strategy_search.executors.framing import Setup, pin
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.item import Item
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import strategy_from

RECORDED = Path(__file__).with_name("revision-1.json")
SETUP = Setup(reasoner=Model(provider="local", model="any"))
STRIP = Picture.from_image(Image.new("RGB", (20, 1600), "red"))
BLOCKS = [
    "display((image_1, [1]))\n(image_1, [2])",
    "display(np.array([[0, 1, 2]]))",
    "Image.open('image_1.png')",
    "import IPython",
    "plan_drawing('turtle', [{'draw': 'a line'}]).forward(50)",
]
REPLIES = [*(f"```python\n{block}\n```" for block in BLOCKS), "Then I will TERMINATE.\n```python\n1\n```"]


def keys_sent(strategy, sandboxes):
    keys = []

    async def call(request, purpose, patience):
        keys.append(request.key)
        return SimpleNamespace(reply=Reply(text=REPLIES[len(keys) - 1]), cost_usd=Decimal(0), seconds=0, tier=None)

    bench = SimpleNamespace(sandboxes=sandboxes, gateway=SimpleNamespace(call=call))
    job = Job(setup=SETUP, strategy=strategy, item=Item(id="1", question="Which?", answer="", images=(STRIP,)))
    asyncio.run(run_episode(bench, job))
    return keys


@pytest.mark.parametrize("name", ["with tools", "without tools"])
def test_an_old_strategy_keeps_its_identity_and_its_requests(shared_sandboxes, name):
    recorded = json.loads(RECORDED.read_text())[name]
    strategy = pin(strategy_from(recorded["strategy"], None, "faulty"), SETUP)
    assert (strategy.model_dump(mode="json"), strategy.identity) == (recorded["strategy"], recorded["identity"])
    assert keys_sent(strategy, shared_sandboxes) == recorded["keys"]


def test_a_later_releases_strategy_asks_for_an_upgrade():
    fields = json.loads(RECORDED.read_text())["with tools"]["strategy"]
    with pytest.raises(BadInput, match="upgrade"):
        strategy_from(fields | {"framing": fields["framing"] | {"revision": 99}}, None, "faulty")
