"""An export: one strategy of a run, in each form that an agent can take it."""

from pathlib import Path
from typing import NamedTuple

from strategy_search.export.files import PROMPT, REPORT, STRATEGY, write_files
from strategy_search.export.page import evaluation_page, report_page
from strategy_search.export.prompt import prompt_text
from strategy_search.export.provenance import (
    Provenance,
    cheapest_within_noise,
    file_for,
    framed_for_each,
    provenance_of,
    seat,
)
from strategy_search.export.skill import skill_files
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture
from strategy_search.kernel.strategy import Strategy
from strategy_search.reports.summary import Report, report
from strategy_search.running.home_check import check_pictures
from strategy_search.storage.journal import Journal
from strategy_search.storage.store import Store

CHEAPEST = "cheapest"


class Export(NamedTuple):
    files: dict[str, bytes]
    """By path within the folder."""
    warnings: list[str]
    name: str
    provenance: Provenance


def default_folder(task: str, run_id: str) -> Path:
    return Path("strategies", f"{task}-{run_id}")


def export_run(store: Store, run_id: str, out: Path, candidate: str | None = None, force: bool = False) -> list[str]:
    """Write the winner, the best so far or the named candidate, and return the warnings."""
    export = build_export(store, run_id, candidate)
    write_files(export.files, out, run_id, force)
    return export.warnings


def export_evaluation(store: Store, run_id: str, out: Path, force: bool = False) -> None:
    """An evaluation has no winner, so its folder holds the report page alone."""
    write_files({REPORT: evaluation_page(Journal(store, run_id), report(store, run_id)).encode()}, out, run_id, force)


def build_export(store: Store, run_id: str, candidate: str | None = None) -> Export:
    run, journal = searched(store, run_id), Journal(store, run_id)
    check_pictures(store, run_id, for_replay=False)
    strategy, provenance = recipe_of(journal, run, candidate)
    recipe = _recipe_files(strategy, STRATEGY)
    files = recipe | skill_files(strategy, provenance, recipe)
    first, *others = framed_for_each(journal, strategy.name)
    for number in range(1, len(others) + 1) if any(one != first for one in others) else ():
        files |= _recipe_files(recipe_of(journal, run, strategy.name, number)[0], file_for(seat(number)))
    files[PROMPT] = prompt_text(strategy, provenance).encode()
    files[REPORT] = report_page(journal, run, strategy, provenance).encode()
    return Export(files, _warnings(strategy, provenance), strategy.name, provenance)


def recipe_of(journal: Journal, run: Report, name: str | None, reasoner: int = 0) -> tuple[Strategy, Provenance]:
    """The leader or the named candidate, as it is exported for one of the reasoners."""
    candidates, name = journal.candidates(), run.leader if name is None else name
    if name == CHEAPEST and CHEAPEST not in candidates and (cheapest := cheapest_within_noise(run, run.leader)):
        name = cheapest.name
    if name not in candidates:
        raise BadInput(f"run {run.run} has no candidate {name!r}: choose from {', '.join([*candidates, CHEAPEST])}")
    strategy = _with_pictures_as_sent(framed_for_each(journal, name)[reasoner])
    provenance = provenance_of(strategy, run, journal, reasoner)
    return strategy.model_copy(update={"provenance": provenance.model_dump(mode="json")}), provenance


def searched(store: Store, run_id: str) -> Report:
    run = report(store, run_id)
    if run.kind != "search":
        raise BadInput(f"run {run_id} is not a search, so it has no strategy to export")
    return run


def _recipe_files(strategy: Strategy, name: str) -> dict[str, bytes]:
    text = f"{strategy.model_dump_json(indent=2)}\n"
    return {file.path: file.data for file in strategy.files} | {name: text.encode()}


def _with_pictures_as_sent(strategy: Strategy) -> Strategy:
    """An example's original photo is larger than the model saw it, and may say where it was taken."""
    framing = strategy.framing
    assert framing, "stored candidates are pinned"

    def as_sent(pictures: tuple[Picture, ...]) -> dict[str, object]:
        return {"images": tuple(map(framing.as_sent, pictures))}

    examples = []
    for example in strategy.examples:
        turns = tuple(turn.model_copy(update=as_sent(turn.images)) for turn in example.turns)
        examples.append(example.model_copy(update=as_sent(example.images) | {"turns": turns}))
    return strategy.model_copy(update={"examples": tuple(examples)})


def _warnings(strategy: Strategy, provenance: Provenance) -> list[str]:
    warnings = []
    if not provenance.is_proven or any(other.verdict != "better" for other in provenance.transfer):
        warnings.append(provenance.summary)
    if strategy.learnt and strategy.learnt.carries_pictures:
        warnings.append(
            "This recipe shows similar pictures, so its export holds small copies of your labelled ones, "
            "with their answers and ids. Share it only as you would share those."
        )
    if provenance.non_commercial:
        held = "The strategy's examples and the report's pictures" if strategy.files else "The report's pictures"
        warnings.append(f"{held} come from {provenance.task}, whose data is non-commercial ({provenance.licence}).")
    return warnings
