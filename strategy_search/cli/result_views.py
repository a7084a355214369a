"""Results item by item, for a person to read and for a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from strategy_search.budget.money import usd
from strategy_search.cli.output import Row, line, note, print_json, print_table, say
from strategy_search.cli.views import shown
from strategy_search.export.provenance import without_places
from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen
from strategy_search.kernel.spreadsheet import csv_bytes
from strategy_search.reports.confusion import Confusion
from strategy_search.reports.results import ItemResult, Results, Totals
from strategy_search.reports.side_by_side import SharedItem, SideBySide
from strategy_search.spec import MetricFacts

Item = TypeVar("Item", ItemResult, SharedItem)

_ROWS_SHOWN = 200
_WIDEST_MATRIX = 78
_MISTAKES_SHOWN = 10
_CELL_CHARACTERS = 40
_NOT_IN_FILES = {"episode", "baseline_episode", "first_episode", "second_episode", "content", "unit", "inputs"}


def check_rows_file(path: Path | None) -> None:
    if path and path.suffix.lower() not in (".csv", ".jsonl"):
        raise BadInput(f"--out is a .csv or a .jsonl file, not {path}")


def print_results(found: Results, pictures: str, out: Path | None, as_json: bool) -> None:
    found = found.model_copy(update={"items": _placed(found.items, pictures)})
    if out:
        _write_rows(out, ItemResult, found.items)
    if as_json:
        print_json(found)
        note(*found.notes)
        return
    metric = found.metric
    line(f"Run {found.run} on {found.task}: {found.candidate}, on {len(found.items)} items ({found.split})", "bold")
    if found.items and not out:
        rows = sorted(found.items, key=lambda row: _interest(row, metric))
        _print_rows([_item_cells(row, found) for row in rows], text_columns=5)
    if found.confusion:
        _print_confusion(found.confusion)
    if found.by_field:
        _print_rows([{"Field": name, "Right": f"{share:.1%}"} for name, share in found.by_field.items()])
    if found.by_category:
        _print_rows([_category_cells(*one, metric) for one in found.by_category.items()])
    line()
    line(_in_words(found), "bold")
    for text in found.notes:
        line(f"Note: {text}", "yellow")


def print_side_by_side(both: SideBySide, pictures: str, out: Path | None, as_json: bool) -> None:
    both = both.model_copy(update={"items": _placed(both.items, pictures)})
    if out:
        _write_rows(out, SharedItem, both.items)
    if as_json:
        print_json(both)
        return
    first, sides = both.first, (both.first, both.second)
    differing = [row for row in both.items if row.change != "same"]
    if differing and not out:
        line("The items whose scores differ:" if both.gain is not None else "The shared items:")
        _print_rows(list(map(_shared_cells, sorted(differing, key=lambda row: row.change or ""))), text_columns=5)
        line()
    facts = [
        ["Run", *(side.run for side in sides)],
        ["Task", *(side.task for side in sides)],
        ["Strategy", *(side.candidate for side in sides)],
        ["Items shared", *(f"{both.shared} of {side.items}" for side in sides)],
        ["Score", *(side.metric.show(side.score) for side in sides)],
        *([f"  {name}", *(side.metric.show(side.by_category[name]) for side in sides)] for name in first.by_category),
        ["An item", *(f"{usd(side.cost_per_item_usd)}, {side.seconds_per_item:.1f} s" for side in sides)],
    ]
    print_table([{"": name, "First": one, "Second": other} for name, one, other in facts])
    line()
    if both.interval:
        line(f"{both.headline}. {both.in_words}", "bold")
    for text in both.notes:
        line(f"Note: {text}", "yellow")


def _placed(rows: Sequence[Item], pictures: str) -> list[Item]:
    """With paths that lead to the pictures from anywhere. `pictures` is their folder, or their address on a service."""
    paths = (
        tuple(f"{pictures}/{Path(path).name}" for path in row.images) or getattr(row, "inputs", ()) for row in rows
    )
    return [row.model_copy(update={"images": images}) for row, images in zip(rows, paths, strict=True)]


def _write_rows(path: Path, kind: type[Frozen], rows: Sequence[ItemResult | SharedItem]) -> None:
    if path.suffix.lower() == ".jsonl":
        content = "".join(f"{row.model_dump_json(exclude=_NOT_IN_FILES)}\n" for row in rows).encode()
    else:
        columns = [name for name in kind.model_fields if name not in _NOT_IN_FILES]
        cells = (dict(row) | {"images": ";".join(row.images)} for row in rows)
        content = csv_bytes([columns, *([row[name] for name in columns] for row in cells)])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error
    say(f"Wrote {len(rows)} rows to {path}.")


def _interest(row: ItemResult, metric: MetricFacts) -> tuple[bool, float, bool]:
    """What was broken comes first, then the worst scores, and among equals what was fixed."""
    badness = float("inf") if row.problem else (row.score or 0) * (-1 if metric.higher_is_better else 1)
    return row.change not in ("broken", "worsened"), -badness, row.change != "fixed"


def _item_cells(row: ItemResult, found: Results) -> Row:
    missed = found.metric.is_share and row.score is not None and row.score < 1
    return {
        "Id": row.id,
        "Gold": _short(row.gold),
        "Baseline": row.baseline_episode and _short(row.baseline_answer or "(no answer)"),
        "Answer": _short(row.answer or f"({without_places(row.problem) or 'no answer'})"),
        "Result": row.change if row.change not in ("same", None) else "missed" if missed else None,
        "Score": None if row.score is None else f"{row.score:.3g}",
        "Cost": usd(row.cost_usd) if found.totals.cost_per_item_usd else None,
    }


def _shared_cells(row: SharedItem) -> Row:
    return {
        "Id": row.first_id if row.first_id == row.second_id else f"{row.first_id} / {row.second_id}",
        "Gold": _short(row.gold),
        "First": _short(row.first_answer or "(no answer)"),
        "Second": _short(row.second_answer or "(no answer)"),
        "Result": row.change,
        "Scores": f"{row.first_score:.3g} to {row.second_score:.3g}",
    }


def _category_cells(name: str, totals: Totals, metric: MetricFacts) -> Row:
    paired = totals.baseline_score is not None
    return {
        "Category": name,
        "Items": totals.scored or totals.items,
        "Baseline": shown(totals.baseline_score, metric),
        "Score": shown(totals.score, metric),
        "Fixed": totals.fixed if paired else None,
        "Broken": totals.broken if paired else None,
    }


def _print_rows(rows: Sequence[Row], text_columns: int = 1) -> None:
    line()
    print_table(rows, text_columns, _ROWS_SHOWN, "--out FILE or --json")


def _print_confusion(matrix: Confusion) -> None:
    corner = "Gold \\ answer"
    widths = [max(map(len, [corner, *matrix.golds])), *(max(len(answer), 2) for answer in matrix.answers)]
    recalls = {gold: f"{recall:.0%}" for gold, recall in matrix.recall.items()}
    if sum(widths) + 3 * len(matrix.answers) + len("   Recall") <= _WIDEST_MATRIX:
        counts = (dict(zip(matrix.answers, (n or "." for n in row), strict=True)) for row in matrix.counts)
        rows = zip(matrix.golds, counts, strict=True)
        # The space keeps the heading apart from a class of that name.
        _print_rows([{corner: gold, **row, " Recall": recalls[gold]} for gold, row in rows])
    elif mistakes := matrix.mistakes[:_MISTAKES_SHOWN]:
        line("\nThe commonest confusions; --json has the whole matrix.")
        print_table([{"Gold": gold, "Taken for": answer, "Times": times} for gold, answer, times in mistakes], 2)
        weakest = sorted(recalls, key=matrix.recall.__getitem__)[:_MISTAKES_SHOWN]
        line("The lowest recalls: " + ", ".join(f"{_short(gold)} {recalls[gold]}" for gold in weakest) + ".")
    if matrix.balanced_accuracy is not None:
        line(f"The classes are uneven. The balanced accuracy, their mean recall, is {matrix.balanced_accuracy:.1%}.")


def _in_words(found: Results) -> str:
    totals, show = found.totals, found.metric.show
    if totals.score is None:
        said = [f"{found.candidate} has no scores here" + (": the items have no golds." if found.items else ".")]
    else:
        missed = "" if totals.missed is None else f", and missed {totals.missed}"
        said = [f"{found.candidate} scored {show(totals.score)} on {totals.scored} items{missed}."]
        if totals.wholly_right is not None and totals.wholly_right < totals.score:
            said.append(f"It was wholly right on {totals.wholly_right:.1%}.")
    if totals.baseline_score is not None:
        said.append(
            f"Against {found.baseline}, which scored {show(totals.baseline_score)} on the {totals.paired} items that "
            f"both ran, it fixed {totals.fixed} and broke {totals.broken}."
        )
    if totals.improved or totals.worsened:
        said.append(f"Of those that stay partly wrong, {totals.improved} improved and {totals.worsened} worsened.")
    if totals.unparsed:
        said.append(f"Items with no readable answer: {totals.unparsed}.")
    if totals.errored:
        said.append(f"Items with a problem and no score: {totals.errored}.")
    return " ".join(said)


def _short(text: str | None) -> str | None:
    flat = text and " ".join(text.split())
    return flat if not flat or len(flat) <= _CELL_CHARACTERS else f"{flat[: _CELL_CHARACTERS - 3]}..."
