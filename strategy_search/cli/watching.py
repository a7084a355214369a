"""The live view of a run, on stderr."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar

from strategy_search.cli.output import err, plain, say
from strategy_search.cli.views import leaderboard_table, spend_line
from strategy_search.reports.summary import Report, report
from strategy_search.running.driver import GRACE_SECONDS, drive
from strategy_search.storage.store import Store

REFRESH_SECONDS = 1
_LEADERS_SHOWN = 8


def drive_in_view(store: Store, run_id: str, ray_address: str | None) -> None:
    with (
        # Ray announces a dead worker on stdout, which is kept for the result.
        redirect_stdout(sys.stderr),
        _interrupt_on_signals() as interrupt,
        ThreadPoolExecutor(1) as thread,
        live_view(report(store, run_id)) as show,
    ):
        driving = thread.submit(drive, store, run_id, ray_address=ray_address, interrupt=interrupt)
        while not wait([driving], REFRESH_SECONDS).done:
            show(report(store, run_id))
    driving.result()


@contextmanager
def live_view(first: Report) -> Iterator[Callable[[Report], None]]:
    """On a terminal it is redrawn in place; elsewhere each stage gets a line."""
    said = set(first.notes)
    mark: tuple[float, int] | None = None

    def show(run: Report) -> None:
        nonlocal mark
        done, planned = _episodes_done(run), max(run.plan.search_episodes + run.plan.test_episodes, 1)
        progress = f"{done} of up to {planned} episodes"
        if _episodes_done(first) < done < planned:
            # The pace is taken from the first new episode on, which leaves out the start-up.
            since, before = mark = mark or (time.monotonic(), done)
            if done > before:
                seconds = (time.monotonic() - since) / (done - before) * (planned - done)
                progress += f", about {timedelta(seconds=round(seconds))} left"
        stage = f"Run {run.run}: {run.stage or run.status}"
        for note in (note for note in run.notes if note not in said):
            say(f"Note: {note}", "yellow")
        if err.is_terminal:
            heading: list[RenderableType] = [
                plain(stage, "bold"),
                ProgressBar(planned, done, width=60),
                plain(f"\n{progress}. {spend_line(run)}"),
            ]
            leaders = [leaderboard_table(run.leaderboard[:_LEADERS_SHOWN], run.metric)] if run.kind == "search" else []
            live.update(Group(*heading, "", *leaders), refresh=True)
        elif stage not in said:
            say(f"{stage}. {progress}. {spend_line(run)}")
        said.update([stage, *run.notes])

    with Live(console=err, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield show


def _episodes_done(run: Report) -> int:
    searched = run.plan.search_episodes if run.winner and run.winner.final else run.episodes.search
    return searched + run.episodes.test


@contextmanager
def _interrupt_on_signals() -> Iterator[threading.Event]:
    interrupt = threading.Event()

    def handle(*_: object) -> None:
        interrupt.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        say(f"Stopping. Calls in flight get {GRACE_SECONDS} s to be recorded; Ctrl-C leaves at once.", "yellow")

    # Under nohup a closed terminal must not stop the run.
    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *hangup)}
    try:
        yield interrupt
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
