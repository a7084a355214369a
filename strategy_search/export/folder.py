"""Writes the export's folder."""

from pathlib import Path

from strategy_search.reports.summary import report
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store


def check_destination(out: Path, run_id: str | None, force: bool = False) -> None:
    out.mkdir(parents=True, exist_ok=True)


def export_run(store: Store, run_id: str, out: Path, candidate: str | None = None, force: bool = False) -> list[str]:
    journal, summary = Journal(store, run_id), report(store, run_id)
    assert summary.winner
    strategy = journal.strategy(journal.candidates()[candidate or summary.winner.name])
    (out / "images").mkdir(parents=True, exist_ok=True)
    for picture in strategy.pictures:
        (out / picture.path).write_bytes(picture.data)
    (out / "strategy.json").write_text(strategy.model_dump_json(indent=2), encoding="utf-8")
    return []
