"""Kills real command-line searches at chosen moments, and checks what is left."""

import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import psutil


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


def query(home, sql):
    with closing(sqlite3.connect(home / "runs.sqlite", timeout=30)) as database:
        return database.execute(sql).fetchall()


def descendants(process):
    """Each with its name, parent and command in `info`, read now, since sandboxes come and go."""
    pids = {child.pid for child in psutil.Process(process.pid).children(recursive=True)}
    return [one for one in psutil.process_iter(["name", "ppid", "cmdline"]) if one.pid in pids]


def end_after(process, provider, calls, how=signal.SIGKILL):
    """Signal the process in the last of so many further calls. Returns the processes that it had started."""
    last = len(provider.calls) + calls - 1
    provider.hold = lambda call: call.number == last
    wait_for(lambda: len(provider.calls) > last or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    children = descendants(process)
    process.send_signal(how)
    provider.hold = lambda call: False
    process.wait(60)
    return children


def kill_in_batch_step(process, provider, step, jobs=0, delay=None):
    """kill -9 the process in a step of a batch API, once so many jobs exist: before it hears back, or `delay` later.

    Returns the processes that it had started.
    """
    reached, dead = threading.Event(), threading.Event()

    def before_reply(name):
        if name == step and len(provider.batches.jobs) >= jobs:
            reached.set()
            return delay is None and dead.wait(60)
        return False

    provider.batches.before_reply = before_reply
    try:
        children = []
        while not reached.wait(0.5):
            assert process.poll() is None, process.communicate()
            children = descendants(process)
        time.sleep(delay or 0)
        process.kill()
        process.wait(60)
    finally:
        dead.set()
        provider.batches.before_reply = lambda name: False
    return children


def survivors(children, seconds=60):
    """The processes that outlive their run. They are ended, so that no test leaves any behind."""
    deadline = time.monotonic() + seconds

    def living():
        for child in children:
            with suppress(psutil.NoSuchProcess):
                if child.status() != psutil.STATUS_ZOMBIE:
                    yield child, " ".join(child.cmdline())

    while (alive := list(living())) and time.monotonic() < deadline:
        time.sleep(0.1)
    for child, _ in alive:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    return [command for _, command in alive]


def is_rays_agent(process):
    """These take a minute to notice that their Ray was killed."""
    return "agent" in " ".join((process.info["cmdline"] or [])[:3]).lower()


def repeated_calls(provider):
    return sum(count - 1 for count in Counter(call.digest for call in provider.calls if call.digest).values())


def crash_and_resume(cli, provider, arguments, moments, resumes_on_ray=True):
    """kill -9 the search at each moment, a number of calls. Returns its final summary and the calls lost in flight."""
    process, recorded = cli.start(*arguments), set()
    for calls in moments:
        children = end_after(process, provider, max(calls - len(provider.calls), 1))
        assert survivors([child for child in children if not is_rays_agent(child)]) == []
        survivors(children, seconds=0)
        now = set(query(cli.home, "select id, key, reply from calls where state = 'completed'"))
        now |= set(query(cli.home, "select candidate, item_id, score from episodes where score is not null"))
        now |= set(query(cli.home, "select name, strategy from candidates"))
        assert recorded <= now, "something that was recorded is gone"
        recorded = now
        ((run,),) = query(cli.home, "select id from runs")
        if calls != moments[-1]:
            process = cli.start("resume", run, on_ray=resumes_on_ray)

    summary = cli.json("resume", run)
    ((in_flight,),) = query(cli.home, "select count(*) from calls where state = 'unknown'")
    assert query(cli.home, "select key from calls where state = 'completed' group by key having count(*) > 1") == []
    assert repeated_calls(provider) <= in_flight, "a recorded call was paid for again"
    assert summary["spent_usd"] - summary["unconfirmed_usd"] <= float(provider.spent) + 1e-9
    assert float(provider.spent) <= summary["spent_usd"] + 1e-9
    return summary, in_flight


def outcome_of(run):
    """All that a kill must leave as it was. Latency is measured, so it differs between any two runs."""
    return [line | {"seconds_per_item": None} for line in run["leaderboard"]], run["test"]
