"""The live view of a run, on stderr."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from typing import TypeVar

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from strategy_search.cli.output import err, note, plain, say, table
from strategy_search.cli.views import batch_line, leaderboard_row, spend_line
from strategy_search.reports.summary import Report, report
from strategy_search.reports.wording import counted
from strategy_search.running.driver import GRACE_SECONDS
from strategy_search.storage.store import Store

T = TypeVar("T")

REFRESH_SECONDS = 1
QUIET_SECONDS = 10
"""The longest that a log goes without a line while something is happening."""
_LEADERS_SHOWN = 8
_EPISODES_FOR_A_PACE = 3


def in_view(store: Store, run_id: str, work: Callable[[], T], interrupt: threading.Event) -> T:
    with (
        # Ray announces a dead worker on stdout, which is kept for the result.
        redirect_stdout(sys.stderr),
        interrupt_on_signals(interrupt),
        ThreadPoolExecutor(1) as thread,
        live_view(report(store, run_id)) as show,
    ):
        working = thread.submit(work)
        while not wait([working], REFRESH_SECONDS).done:
            show(report(store, run_id))
    return working.result()


@contextmanager
def live_view(first: Report) -> Iterator[Callable[[Report], None]]:
    """On a terminal it is redrawn in place. Elsewhere each stage gets a line, and a long one a line now and then."""
    said, said_at = set(first.notes), time.monotonic()
    mark: tuple[object, float, int] | None = None

    def show(run: Report) -> None:
        nonlocal mark, said_at
        done, planned = run.progress
        work = counted(planned, "input") if run.kind == "predict" else f"up to {planned} episodes"
        counts = f"{done} of {work}, {counted(run.calls, 'call')}"
        left, to_come, step = "", run.episodes_left, (run.stage, done + run.episodes_left)
        if first.progress.done < done and to_come:
            # The pace is taken from a step's first new episode on, which leaves out the start-up.
            _, since, before = mark = mark if mark and mark[0] == step else (step, time.monotonic(), done)
            if done >= before + _EPISODES_FOR_A_PACE:
                took = timedelta(seconds=round((time.monotonic() - since) / (done - before) * to_come))
                step_only = " in this step" if run.step_episodes_left else ""
                left = f", {'up to' if run.winner else 'about'} {took} left{step_only}"
        stage = f"Run {run.run}: {run.stage or run.status}"
        trouble = run.trouble and f"The provider is failing, and calls are being tried again: {run.trouble}"
        jobs = [batch_line(job) for job in run.batches if job.id]
        if run.plan.batch:
            left, trouble = "", "" if jobs else trouble
        note(*(text for text in run.notes if text not in said))
        if err.is_terminal:
            heading: list[RenderableType] = [
                plain(stage, "bold"),
                ProgressBar(max(planned, 1), done, width=60),
                plain(f"\n{counts}{left}. {spend_line(run)}"),
                *map(plain, jobs),
                plain(trouble, "yellow"),
            ]
            leaders = [leaderboard_row(one, run.metric) for one in run.leaderboard[:_LEADERS_SHOWN]]
            live.update(Group(*heading, table(leaders if run.kind == "search" else [])), refresh=True)
        else:
            is_due = time.monotonic() - said_at > QUIET_SECONDS
            if stage not in said or (trouble and "trouble" not in said) or (is_due and (trouble or counts not in said)):
                say(f"{stage}. {counts}{left}. {spend_line(run)} {trouble}".strip())
                said_at = time.monotonic()
                said.update([counts, "trouble"] if trouble else [counts])
            for job in (job for job in jobs if job not in said):
                say(job)
        said.update([stage, *jobs, *run.notes])

    with Live(console=err, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show


@contextmanager
def counting_rows() -> Iterator[Callable[[int, int | None], None]]:
    """A sign of life while a large table is read. A small one is done before anything shows."""
    due, has_shown = time.monotonic() + 2 * REFRESH_SECONDS, False

    def show(read: int, total: int | None) -> None:
        nonlocal due, has_shown
        if read == total and has_shown:
            say(f"Read {read:,} items. Checking and sampling them takes about as long again.")
        elif time.monotonic() > due:
            has_shown = True
            text = f"Reading the items: {read:,}" + (f" of {total:,}" if total else "")
            live.update(plain(text), refresh=True) if err.is_terminal else say(text)
            due = time.monotonic() + (0.2 if err.is_terminal else QUIET_SECONDS / 2)

    with Live(console=err, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show


@contextmanager
def interrupt_on_signals(interrupt: threading.Event) -> Iterator[None]:
    def handle(*_: object) -> None:
        interrupt.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say(f"Stopping. Calls in flight get {GRACE_SECONDS} s to be recorded; Ctrl-C leaves at once.", "yellow")

    # Under nohup a closed terminal must not stop the run.
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *hangup)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
