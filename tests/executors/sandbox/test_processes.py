"""Who starts with what, and who dies with whom."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from strategy_search.executors.sandbox import installation
from strategy_search.executors.sandbox.launcher import SandboxUnavailable
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.errors import BadInput

pytestmark = pytest.mark.real_processes

PID = "import os; os.getpid()"


def all_end(*processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not any(map(alive, processes))


async def process_of(session):
    return psutil.Process(int((await session.run(PID)).text))


def test_a_session_without_code_starts_nothing():
    async def episode():
        async with Sandboxes(SandboxSettings()).session():
            return psutil.Process().children()

    before = psutil.Process().children()
    assert set(asyncio.run(episode())) <= set(before)


def test_a_process_rests_between_cells_and_ends_with_its_session(sandboxes):
    async def episode():
        async with sandboxes.session() as session:
            process = await process_of(session)
            async with asyncio.timeout(30):
                while process.status() != psutil.STATUS_STOPPED:
                    await asyncio.sleep(0.01)
        assert not process.is_running()

    asyncio.run(episode())


def test_cancelling_a_cell_ends_its_process(sandboxes):
    async def episode():
        async with sandboxes.session() as session:
            process = await process_of(session)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.run("while True: pass"), 0.05)
            assert not process.is_running()
            assert (await session.run("1")).text == "1"

    asyncio.run(episode())


def test_cancelling_during_the_start_leaves_nothing(sandboxes):
    async def episodes():
        async with sandboxes.session() as witness:
            process = await process_of(witness)
            for delay in (0, 0.0005, 0.002, 0.005):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(sandboxes.session().run("while True: pass"), delay)
            assert process.parent().children() == [process]

    asyncio.run(episodes())


@pytest.mark.parametrize("victim", ["sandbox", "server"])
def test_a_kill_from_outside_is_not_the_codes_fault(sandboxes, victim):
    async def episode():
        async with sandboxes.session() as session:
            process = await process_of(session)
            asyncio.get_running_loop().call_later(0.05, (process if victim == "sandbox" else process.parent()).kill)
            with pytest.raises(SandboxUnavailable):
                await session.run("while True: pass")
            assert all_end(process)
            assert (await session.run("1")).text == "1"

    asyncio.run(episode())


OWNER = """
import asyncio, sys
from strategy_search.executors.sandbox.sandboxes import Sandboxes
from strategy_search.executors.sandbox.settings import SandboxSettings

async def main():
    async with Sandboxes(SandboxSettings()).session() as session:
        for code in sys.argv[1:]:
            print(repr((await session.run(code)).text), flush=True)

asyncio.run(main())
"""


def test_an_owner_shares_neither_keys_nor_its_folder_and_takes_all_with_it(tmp_path):
    (tmp_path / ".env").write_text("KEY=made-up-key")
    for name in ("storage", "executors"):
        (tmp_path / f"{name}.py").write_text("print('made-up-key')")
    cells = {
        "import os; 'made-up-key' in str(os.environ)": "False",
        "open(f'/proc/{os.getpid()}/environ')": "PermissionError",
        f"open({str(tmp_path / '.env')!r})": "PermissionError",
        f"open({__file__!r})": "PermissionError",
        "import storage": "ModuleNotFoundError",
        f"import sys; sys.path.append({str(tmp_path)!r}); import executors": "ModuleNotFoundError",
    }
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, *cells, "sum(range(10**14))"],
        cwd=tmp_path,
        env={**os.environ, "SOME_API_KEY": "made-up-key", "PYTHONPATH": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as owner:
        try:
            for expected in cells.values():
                assert expected in owner.stdout.readline()
            family = psutil.Process(owner.pid).children(recursive=True)
            assert len(family) == 2
            assert not any("SOME_API_KEY" in process.environ() for process in family)
        finally:
            owner.kill()
    assert all_end(*family)


def test_no_prefix_is_readable_as_a_whole():
    for folder in (Path(sys.prefix), Path.home(), Path(__file__).parent):
        assert not any(folder.resolve().is_relative_to(readable) for readable in installation.readable())


def test_without_confinement_no_code_runs(tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"
    packages.mkdir()
    (packages / "pyseccomp.py").write_text("raise RuntimeError('Unable to find libseccomp')")
    monkeypatch.syspath_prepend(packages)

    async def attempts():
        sandboxes = Sandboxes(SandboxSettings())
        try:
            with pytest.raises(BadInput, match=r"Unable to find libseccomp.*\[sandbox\] unconfined = true"):
                await sandboxes.self_test()
            with pytest.raises(BadInput):
                await sandboxes.session().run(f"open({str(tmp_path / 'ran')!r}, 'w')")
            sandboxes.settings = SandboxSettings(unconfined=True)
            await sandboxes.self_test()
        finally:
            await sandboxes.close()

    asyncio.run(attempts())
    assert not (tmp_path / "ran").exists()


def test_a_server_that_cannot_start_says_why(monkeypatch):
    monkeypatch.setattr(installation, "command", lambda *_: [sys.executable, "-c", "import no_such_library"])
    with pytest.raises(SandboxUnavailable, match="no_such_library"):
        asyncio.run(Sandboxes(SandboxSettings()).session().run("1"))
