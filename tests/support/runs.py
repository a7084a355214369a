"""Drives runs of the scripted scenario inside the test process."""

from collections import Counter
from decimal import Decimal

from strategy_search.budget.ledger import RunLedger
from strategy_search.config import load_config
from strategy_search.reports.summary import report
from strategy_search.running.driver import DriverOptions, drive
from strategy_search.running.preparing import prepare_search
from strategy_search.running.resuming import requeue
from strategy_search.tasks import task_from_items
from tests.support.scenario import SMALL, dot_items


def config_for(provider, folder, monkeypatch, wire="openai", search=None, **sections):
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    return load_config(provider.write_config(folder / "config.toml", wire, search=SMALL | (search or {}), **sections))


def search(store, config, budget=100, task=None, **options):
    prepared = prepare_search(task or task_from_items(dot_items()), config, budget=Decimal(str(budget)), **options)
    run_id = prepared.save(store)
    drive(store, run_id)
    return report(store, run_id)


def resume(store, run, budget=None, **options):
    requeue(store, run.run, budget=budget and Decimal(budget), driving=DriverOptions(), **options)
    drive(store, run.run)
    return report(store, run.run)


def hold_until_a_run_stops(provider, monkeypatch):
    """No reply leaves before that, so the run cannot outrun what is meant to stop it."""
    stops, stop = [], RunLedger.stop
    monkeypatch.setattr(RunLedger, "stop", lambda ledger, reason: stop(ledger, reason) or stops.append(reason))
    monkeypatch.setattr(provider, "hold", lambda call: not stops)


def paid_twice(provider):
    return [digest for digest, count in Counter(c.digest for c in provider.calls if c.delivered).items() if count > 1]
