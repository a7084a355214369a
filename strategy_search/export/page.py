"""report.html: one file that needs no network and runs no script."""

from strategy_search.budget.money import usd
from strategy_search.export.provenance import Provenance, cheapest_within_noise, without_places
from strategy_search.kernel.display import render
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.showcase import showcase
from strategy_search.reports.summary import Report
from strategy_search.spec import RunSpec
from strategy_search.storage import runs
from strategy_search.storage.costs import spend_by
from strategy_search.storage.journal import Journal


def report_page(journal: Journal, run: Report, strategy: Strategy, provenance: Provenance) -> str:
    order = list(journal.candidates())
    return _page(
        "report.html",
        journal,
        run,
        strategy=strategy,
        provenance=provenance,
        cheapest=cheapest_within_noise(run, run.leader),
        history=sorted(run.leaderboard, key=lambda line: order.index(line.name)),
        rounds=journal.rounds(),
        shown=showcase(journal.store, run.run, strategy.name),
    )


def evaluation_page(journal: Journal, run: Report) -> str:
    return _page(
        "evaluation.html",
        journal,
        run,
        spec=RunSpec.model_validate(runs.get(journal.store, run.run).spec),
        strategies=[journal.strategy(row) for row in journal.candidates().values() if row.origin != "noop"],
        shown=showcase(journal.store, run.run),
    )


def _page(template: str, journal: Journal, run: Report, **facts: object) -> str:
    spends = spend_by(journal.store, "role", "model", runs=[run.run])
    return render(f"export/templates/{template}", run=run, spends=spends, usd=usd, private=without_places, **facts)
