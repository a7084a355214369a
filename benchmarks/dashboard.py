"""How long the service's pages take with a large history, while a search is writing.

    python -m benchmarks.dashboard

The history is synthetic: one scripted search on the loopback provider, copied until there are enough runs and episodes.
The pages come from the real `serve` command, which drives a scripted search in the same process meanwhile.
"""

import argparse
import math
import os
import platform
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support import scenario
from tests.support.provider import Provider
from tests.support.service import TOKEN, Service, upload, wait_for, zipped_items

PROFILES = {
    "stored": {"rounds": 4, "candidates": 5, "train": 6, "dev": 10, "test": 14},
    "live": {"rounds": 4, "candidates": 5, "test": 100, "selection": "paper"},
}
EPISODES_A_RUN = 1000
DAYS = 30
CALL_SECONDS = 1


def copy_rows(database: sqlite3.Connection, table: str, where: str, **changed: str) -> None:
    """`changed` gives an SQL expression for each column that is not copied as it is."""
    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changed.get(column, f'"{column}"') for column in columns)
    database.execute(f"INSERT INTO {table} SELECT {values} FROM {table} WHERE {where}")


def grow_history(home: Path, seed_run: str, runs: int) -> int:
    """Returns the number of episodes that are then stored."""
    with closing(sqlite3.connect(home / "runs.sqlite", timeout=60)) as database, database:
        original = f"run_id = '{seed_run}'"
        (played,) = database.execute("SELECT max(id) FROM episodes").fetchone()
        (called,) = database.execute("SELECT max(id) FROM calls").fetchone()
        repeats = math.ceil(EPISODES_A_RUN / played)
        for sample in range(1, repeats):
            copy_rows(database, "episodes", f"id <= {played}", id=f"id + {sample * played}", sample=str(sample))
            copy_rows(database, "steps", f"episode_id <= {played}", episode_id=f"episode_id + {sample * played}")
            copy_rows(database, "calls", f"id <= {called}", id="NULL", key=f"key || {sample}")
        last = repeats * played
        for number in range(1, runs):
            run, shift, earlier = f"'copy{number}'", number * last, f"'-{number % DAYS} days'"
            copy_rows(database, "runs", f"id = '{seed_run}'", id=run, created_at=f"datetime(created_at, {earlier})")
            for table in ("items", "rounds", "candidates"):
                copy_rows(database, table, original, run_id=run)
            copy_rows(database, "episodes", original, run_id=run, id=f"id + {shift}")
            copy_rows(database, "steps", f"episode_id <= {last}", episode_id=f"episode_id + {shift}")
            copy_rows(database, "calls", original, run_id=run, id="NULL", key=f"key || {run}")
            copy_rows(database, "spend", original, run_id=run, day=f"date(day, {earlier})")
        return int(database.execute("SELECT count(*) FROM episodes").fetchone()[0])


def submit(service: Service, profile: str, seed: int) -> str:
    archive = zipped_items(service.cli.folder / f"dots-{seed}", count=200, seed=seed)
    submission = upload(service.http, archive, "dots.zip").json() | {"budget_usd": 500, "profile": profile}
    return str(service.http.post("/api/runs", json=submission).raise_for_status().json()["run"])


def milliseconds(service: Service, path: str) -> float:
    started = time.perf_counter()
    service.http.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def measure(service: Service, provider: Provider, runs: int, requests: int) -> None:
    finished = service.ended(submit(service, "stored", 0))
    assert finished["status"] == "finished", finished["message"]
    stored = f"/runs/{finished['run']}"
    episodes = grow_history(service.cli.home, finished["run"], runs)
    pages = {
        "Overview": "/",
        "A finished run": stored,
        "A candidate's traces": f"{stored}/candidates/0",
        "A trace": f"{stored}/episodes/1",
        "Baseline and winner": f"{stored}/compare",
        "Results by item": f"{stored}/results",
        "`/api/runs`": "/api/runs",
        "`/api/costs.csv`": "/api/costs.csv",
        "`/metrics`": "/metrics",
    }
    idle = {name: statistics.median(milliseconds(service, path) for _ in range(9)) for name, path in pages.items()}

    provider.latency = CALL_SECONDS
    live = submit(service, "live", 1)
    pages["The run that is writing"] = f"/runs/{live}"
    before, started = wait_for(lambda: service.run(live)["episodes"]["search"]), time.monotonic()
    busy: dict[str, list[float]] = {name: [] for name in pages}
    for _ in range(requests):
        for name, path in pages.items():
            busy[name].append(milliseconds(service, path))
    run = service.run(live)
    assert run["status"] == "running", "the search ended before the measurement did: ask for fewer --requests"
    pace = (run["episodes"]["search"] + run["episodes"]["test"] - before) / (time.monotonic() - started)

    print(f"{runs} runs and {episodes:,} episodes stored; the live search wrote {pace:.0f} episodes a second.")
    print(f"{os.cpu_count()} {platform.machine()} cores, load average {os.getloadavg()[0]:.1f}.\n")
    print("| Page | Idle, median ms | Writing, median ms | Writing, 95th percentile ms |\n|---|--:|--:|--:|")
    for name, times in busy.items():
        quiet = f"{idle[name]:.0f}" if name in idle else ""
        slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
        print(f"| {name} | {quiet} | {statistics.median(times):.0f} | {slow:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--requests", type=int, default=30, help="for each page, while the search is writing")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Provider(scenario.respond, keep_bodies=False) as provider:
        configs = [provider.write_config(Path(scratch, f"{name}.toml"), search=PROFILES[name]) for name in PROFILES]
        cli = scenario.Cli(Path(scratch), provider.env | {"STRATEGY_SEARCH_TOKEN": TOKEN})
        with Service(cli, *(f"--config={config}" for config in configs)) as service:
            measure(service, provider, arguments.runs, arguments.requests)


if __name__ == "__main__":
    main()
