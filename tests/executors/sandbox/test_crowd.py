"""The bound on all sandboxes' memory together."""

import asyncio
from types import SimpleNamespace

import pytest

from strategy_search.executors.agent import Job, run_episode
from strategy_search.executors.calls import Model
from strategy_search.executors.framing import Setup, pin
from strategy_search.executors.sandbox.crowd import Crowd, CrowdedOut
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.item import Item
from strategy_search.kernel.strategy import Strategy

TIGHT = SandboxSettings(memory_mib=200, total_memory_mib=250)


def holding(mib):
    return f"held = np.ones({mib} << 20, np.uint8)"


@pytest.fixture
def tight(sandboxes, monkeypatch):
    sandboxes.settings = TIGHT
    monkeypatch.setattr(sandboxes, "crowd", Crowd(TIGHT))
    return sandboxes


def test_the_largest_makes_room_even_while_it_waits(tight):
    async def crowd():
        async with tight.session() as large, tight.session() as small:
            await large.run(holding(160))
            await small.run(holding(110))
            assert (await small.run("held.size >> 20")).text == "110"
            with pytest.raises(CrowdedOut):
                await large.run("held.size")

    asyncio.run(crowd())


def test_a_crowd_changes_no_result_and_greed_still_fails(tight):
    setup, item = Setup(reasoner=Model(provider="local")), Item(id="", question="", answer="")

    async def opened(mib):
        strategy = pin(Strategy(name="x", opening=f"{holding(mib)}\nimport time\ntime.sleep(0.5)\n'kept'"), setup)
        job = Job(setup=setup, strategy=strategy, item=item, opening_only=True)
        return (await run_episode(SimpleNamespace(sandboxes=tight), job)).steps[0].observation

    async def crowd():
        return await asyncio.gather(*map(opened, (300, 150, 150, 150, 1)))

    greedy, *others = asyncio.run(crowd())
    assert "limit of 200 MiB" in greedy
    assert others == ["'kept'"] * 4
    assert not tight.crowd.members


def test_processes_on_one_machine_share_the_total():
    assert Crowd(TIGHT.shared_by(2)).total_mib == 125
