"""Finds pictures that have gone from the home before any money is spent, and brings back those that it can."""

from contextlib import suppress

from strategy_search.kernel.errors import BadInput
from strategy_search.spec import RunSpec
from strategy_search.storage import calls, runs
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store

_ITEMS_AT_A_TIME = 32
_MOST_NAMED = 5


def check_pictures(store: Store, run_id: str, for_replay: bool = True) -> None:
    """Generated pictures matter only to a run that will go through its recorded calls again."""
    journal = Journal(store, run_id)
    pictures = {row.id: row.files for row in journal.items()}
    if lacking := [item for item, paths in pictures.items() if not all(map(store.holds, paths))]:
        _restore(store, RunSpec.model_validate(runs.get(store, run_id).spec), lacking)
    examples = [example for row in journal.candidates().values() for example in row.strategy["examples"]]
    needed = [
        *(path for paths in pictures.values() for path in paths),
        *(path for example in examples for part in (example, *example["turns"]) for path in part["images"]),
        *(calls.drawn_pictures(store, run_id) if for_replay else ()),
    ]
    if missing := [str(store.home / path) for path in dict.fromkeys(needed) if not store.holds(path)]:
        more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
        raise BadInput(
            f"run {run_id} needs pictures that are gone from the home, and that the task's own files do not hold: "
            f"{', '.join(missing[:_MOST_NAMED])}{more}. Put them back from a backup, or start a new run"
        )


def _restore(store: Store, spec: RunSpec, items: list[str]) -> None:
    """Pictures are stored by their content, so an original that has changed since fills no gap."""
    with suppress(BadInput):
        if task := spec.load_task():
            there = sorted({entry.id for entry in task.entries}.intersection(items))
            for start in range(0, len(there), _ITEMS_AT_A_TIME):
                store.keep(
                    picture for item in task.load(there[start : start + _ITEMS_AT_A_TIME]) for picture in item.files
                )
