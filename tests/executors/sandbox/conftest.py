import asyncio

import pytest

from strategy_search.executors.sandbox.settings import SandboxSettings


@pytest.fixture
def sandboxes(shared_sandboxes):
    """One fork server serves all tests, so the settings that one changes are put back."""
    yield shared_sandboxes
    shared_sandboxes.settings = SandboxSettings()


@pytest.fixture
def run(sandboxes):
    """The outputs of cells run in one session."""

    def run_cells(*cells, settings=None, **options):
        async def episode():
            async with sandboxes.session(**options) as session:
                return [await session.run(cell) for cell in cells]

        sandboxes.settings = SandboxSettings(**settings or {})
        return asyncio.run(episode())

    return run_cells
