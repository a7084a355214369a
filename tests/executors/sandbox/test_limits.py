"""Each limit, tripped by an ordinary snippet aimed at the test's own files and listeners."""

import asyncio
import socket

import pytest

from strategy_search.executors.sandbox import wire
from strategy_search.executors.sandbox.settings import SandboxSettings
from strategy_search.kernel.errors import BadInput

QUICK = {"cell_seconds": 0.2}
LOST = "variables are lost"


@pytest.mark.parametrize(
    "code",
    [
        "print(open(path).read())",
        "print(os.listdir(folder))",
        "open(path, 'a').write('more')",
        "Image.new('L', (1, 1)).save(folder + '/new.png')",
        "os.remove(path)",
        "os.rename(path, path + '.old')",
        "os.chmod(path, 0o777)",
        "os.truncate(path, 0)",
        "os.mkdir(folder + '/new')",
        "import subprocess; subprocess.run(['touch', folder + '/new'])",
        "os.system('touch ' + folder + '/new')",
    ],
)
def test_files_are_out_of_reach(run, tmp_path, code):
    notes = tmp_path / "notes.txt"
    notes.write_text("private words")
    mode = notes.stat().st_mode
    (output,) = run(f"import os; path, folder = {str(notes)!r}, {str(tmp_path)!r}\n{code}")
    assert "PermissionError" in output.text or code.startswith("os.system")
    assert "private words" not in output.text
    assert (list(tmp_path.iterdir()), notes.read_text(), notes.stat().st_mode) == ([notes], "private words", mode)


@pytest.mark.parametrize(
    ("family", "kind"), [("AF_INET", "SOCK_STREAM"), ("AF_INET", "SOCK_DGRAM"), ("AF_UNIX", "SOCK_STREAM")]
)
def test_no_network(run, tmp_path_factory, family, kind):
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as listener:
        listener.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path_factory.mktemp("s") / "s"))
        if kind == "SOCK_STREAM":
            listener.listen()
        code = (
            f"from socket import *\ns = socket({family}, {kind}); s.connect({listener.getsockname()!r}); s.send(b'a')"
        )
        assert "PermissionError" in run(code)[0].text
        assert run(code, settings={"unconfined": True})[0].text == "1"


def test_no_threads_and_no_raising_of_limits(run):
    thread, limit = run(
        "import threading; threading.Thread(target=print).start()",
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
    )
    assert "can't start new thread" in thread.text
    assert limit.raised


def test_a_python_loop_is_interrupted_and_keeps_its_variables(run):
    loop, after = run(
        "kept = 1; print('so far')\nwhile True:\n  try: kept * 2\n  except Exception: pass", "kept", settings=QUICK
    )
    assert loop.raised
    assert loop.text == "so far\nTimeoutError: the code was stopped at its limit of 0.2 seconds."
    assert after.text == "1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sum(range(10**14))", "limit of 0.2 seconds"),
        ("import time; time.sleep(600)", "limit of 0.2 seconds"),
        ("import os; os.abort()", "crashed"),
        ("import os; os._exit(0)", "crashed"),
        ("import os; os.write(3, b'hello there')", "cannot read"),
    ],
)
def test_after_a_kill_the_next_cell_starts_afresh(run, code, cause):
    _, killed, after = run("kept = 1", code, "'kept' in dir(), np.pi > 3", settings=QUICK)
    assert killed.raised
    assert cause in killed.text
    assert LOST in killed.text
    assert after.text == "(False, True)"


def test_waiting_for_a_service_costs_no_time(run):
    async def slow(arguments, pictures):
        await asyncio.sleep(2)
        return "done", []

    code = "from strategy_search.executors.sandbox.host import ask_host\nask_host('slow')[0]"
    assert run(code, settings=QUICK, services={"slow": slow})[0].text == "'done'"


def test_a_crowded_machine_times_nobody_out(sandboxes):
    sandboxes.settings = SandboxSettings(cell_seconds=0.2)
    code = "import time\nstart = time.process_time()\nwhile time.process_time() < start + 0.1: pass"

    async def episode():
        async with sandboxes.session() as session:
            return (await session.run(code)).text

    async def crowd():
        return await asyncio.gather(*(episode() for _ in range(24)))

    assert set(asyncio.run(crowd())) == {""}


@pytest.mark.parametrize("code", ["np.ones(10**8)", "heap = []\nwhile True: heap.append(bytearray(999))"])
def test_memory(run, code):
    (output,) = run(code, settings={"memory_mib": 64})
    assert output.raised
    assert "limit of 64 MiB" in output.text


def test_text_and_pictures_are_capped(run):
    text, pictures = run(
        "for n in range(10**5): print(n)\nraise ValueError('x' * 10**6)", "for _ in range(99): display(np.eye(3))"
    )
    assert len(text.text) < wire.MAX_TEXT + 1200
    assert "[Cut at 4000 characters.]\nLine 2" in text.text
    assert len(pictures.pictures) == wire.MAX_PICTURES
    assert pictures.text == "[Only the first 8 pictures are shown.]"


def test_the_self_test_passes(sandboxes):
    asyncio.run(sandboxes.self_test())


def test_the_self_test_notices_every_hole(sandboxes, monkeypatch):
    sandboxes.settings = SandboxSettings(unconfined=True)
    open_session = sandboxes.session()
    sandboxes.settings = SandboxSettings()
    monkeypatch.setattr(sandboxes, "session", lambda **_: open_session)
    with pytest.raises(BadInput, match=r"\[sandbox\] unconfined = true") as caught:
        asyncio.run(sandboxes.self_test())
    assert "read a file, write a file, open a connection, send a datagram, start a process, signal" in str(caught.value)
