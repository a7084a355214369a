"""Label Studio's exports: the full JSON, and the flat JSON-MIN, CSV and TSV, which have a row for each annotation."""

import base64
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import Cells, column_key, is_picture_name, list_of, looks_like_picture, parsed
from strategy_search.tasks.fields import ANSWER_COLUMNS, FIELDS, IMAGE_COLUMNS, ItemReader
from strategy_search.tasks.rows import Row

COLUMNS = ("annotations", "annotation_id")
_BOOKKEEPING = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_LONGEST_ADDRESS = 4000

Annotation = dict[str, Any]
"""What one person gave, by the name of the control that they gave it in."""


class _Choice(str):
    """One of a fixed set of labels, where other text was typed."""


class _SeveralChoices(tuple[str, ...]):
    """The labels that were ticked together."""


class _Task(NamedTuple):
    row: Row
    """Without an answer."""
    annotations: list[Annotation]


def is_export(cells: Cells) -> bool:
    is_full = isinstance(cells.get("data"), Mapping) and isinstance(cells.get("annotations"), list)
    return (is_full and "answer" not in cells) or {"annotation_id", "annotator"} <= cells.keys()


def plain_rows(rows: Iterable[Row], reader: ItemReader) -> Iterator[Row]:
    """A row for each task."""
    grouped = groupby(rows, key=lambda row: row.cells.get("id") or row.where)
    tasks = [_task(list(some), reader) for _, some in grouped]
    optional = _optional_controls(tasks, reader)
    for task in tasks:
        row = task.row
        if task.annotations:
            try:
                row = _answered(row, _agreed([_without(one, optional) for one in task.annotations]), reader)
            except BadInput as error:
                row = _faulty(row, str(error), reader)
        if task.annotations or row.fault or not reader.needs_answer:
            yield row
    if unlabelled := reader.needs_answer and sum(not (task.annotations or task.row.fault) for task in tasks):
        reader.remarks["unlabelled"] = f"Tasks that have no annotation are left out ({unlabelled:,} of them)."


def _task(rows: Sequence[Row], reader: ItemReader) -> _Task:
    if rows[0].fault:
        return _Task(rows[0], [])
    row = Row(rows[0].where, _data(rows[0].cells, reader))
    try:
        return _Task(row, _annotations([row.cells for row in rows], reader))
    except BadInput as error:
        return _Task(_faulty(row, str(error), reader), [])
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        return _Task(_faulty(row, "its annotations are not in the form that Label Studio exports", reader), [])


def _faulty(row: Row, cause: str, reader: ItemReader) -> Row:
    """A picture can be asked about whatever is wrong with its annotations."""
    return Row(row.where, fault=cause) if reader.needs_answer else row


def _optional_controls(tasks: Sequence[_Task], reader: ItemReader) -> set[str]:
    """Those that most annotations leave empty, as they do a box for comments."""
    annotations = [annotation for task in tasks for annotation in task.annotations]
    filled = Counter(name for annotation in annotations for name in annotation)
    optional = {name for name, count in filled.items() if 2 * count < len(annotations)} - {*reader.renamed, *FIELDS}
    if optional == filled.keys():
        return set()
    if optional:
        names = ", ".join(sorted(optional))
        reader.remarks["optional"] = f"Controls that most tasks leave empty are not part of the answer: {names}."
    return optional


def _without(annotation: Annotation, controls: set[str]) -> Annotation:
    if kept := {name: value for name, value in annotation.items() if name not in controls}:
        return kept
    raise BadInput(f"its annotation has only {', '.join(annotation)}, and not what the others have")


def _data(cells: Cells, reader: ItemReader) -> dict[str, Any]:
    data: dict[str, Any]
    if isinstance(cells.get("data"), Mapping):
        data = {"id": cells.get("id")} | {column_key(name): cell for name, cell in cells["data"].items()}
    else:
        data = {name: cell for name, cell in cells.items() if name not in _BOOKKEEPING}
    # A project names its picture as it likes.
    shown = [name for name in IMAGE_COLUMNS if name in data] or [name for name in data if _is_picture(data[name])]
    for name in shown:
        data[name] = [_located(one, reader) for one in (data[name] if isinstance(data[name], list) else [data[name]])]
    return data | ({"images": [one for name in shown for one in data.pop(name)]} if shown else {})


def _is_picture(cell: object) -> bool:
    is_address = isinstance(cell, str) and len(cell) <= _LONGEST_ADDRESS
    return looks_like_picture(cell) or (is_address and is_picture_name(_stored_at(str(cell))))


def _located(address: object, reader: ItemReader) -> object:
    """An export holds the address at which the server showed a picture. The file is looked for beside the export."""
    if not isinstance(address, str) or len(address) > _LONGEST_ADDRESS or address.startswith("data:"):
        return address
    if not address.strip() or reader.pictures.is_file(address):
        return address
    parts = unquote(_stored_at(address)).replace("\\", "/").split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]
    original = _UPLOAD_PREFIX.sub("", parts[-1])
    for name in (f"{folder}{tail}" for tail in (*tails, original) for folder in ("", "images/")):
        if reader.pictures.is_file(name):
            return name
    return f"images/{parts[-1]}"


def _stored_at(address: str) -> str:
    """Local storage names a file in `d`. Cloud storage names it in `fileuri`, mostly in base64."""
    path, _, query = address.partition("?")
    given = {name: values[0] for name, values in parse_qs(query.replace("+", "%2B")).items()}
    with suppress(KeyError, ValueError):
        if "://" not in given["fileuri"]:
            return base64.urlsafe_b64decode(given["fileuri"] + "==").decode()
    return given.get("d") or given.get("fileuri") or path


def _annotations(rows: Sequence[Cells], reader: ItemReader) -> list[Annotation]:
    if "data" not in rows[0]:
        if "annotation_id" not in rows[0]:
            return []
        name = _answer_column(rows[0], reader)
        return [{name: _flat_value(row[name], name)} for row in rows if row.get(name) not in (None, "")]
    done = [one for row in rows for one in row.get("annotations") or () if not one.get("was_cancelled")]
    trusted = [one for one in done if one.get("ground_truth")] or done
    results = [one["result"] for one in trusted if one.get("result")]
    return [({} if reader.answer_column else _transcribed(some)) or _controls(some) for some in results]


def _answer_column(cells: Cells, reader: ItemReader) -> str:
    """A flat export does not tell what was annotated from what was imported."""
    if reader.answer_column:
        return reader.answer_column
    known = {*_BOOKKEEPING, *FIELDS, *IMAGE_COLUMNS, *reader.renamed, ""}
    others = [name for name, cell in cells.items() if name not in known and not _is_picture(cell)]
    names = [name for name in ("transcription", *ANSWER_COLUMNS, "choice") if name in cells][:1] or others
    if len(names) > 1:
        raise BadInput(
            f"the answer may be any of {', '.join(names)}. "
            f'Name it in the config, as in [task] columns = {{ answer = "{names[0]}" }}, or export the full JSON'
        )
    return names[0] if names else "answer"


def _flat_value(cell: Any, name: str) -> Any:
    if isinstance(cell, str) and cell.startswith(("{", "[{")):
        cell = parsed(cell)
    if name == "transcription" and isinstance(cell, list | str):
        return "\n".join(map(str, list_of(cell, "")))
    regions = cell if isinstance(cell, list) else [cell]
    if regions and all(isinstance(region, Mapping) for region in regions):
        with suppress(BadInput):
            return _controls([{**region, "from_name": "", "value": region} for region in regions]).popitem()[1]
    return _Choice(cell) if name == "choice" and isinstance(cell, str) else cell


def _controls(results: Sequence[Mapping[str, Any]]) -> Annotation:
    values: dict[str, list[Any]] = {}
    # A relation between two regions has no value.
    for result in (result for result in results if "value" in result):
        values.setdefault(column_key(result["from_name"]), []).append(_value(result))
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _transcribed(results: Sequence[Mapping[str, Any]]) -> Annotation:
    """The OCR template gives each region a box, a label and a text. The answer is the texts, under their labels."""
    regions: dict[object, dict[str, Any]] = {}
    for result in results:
        if result.get("value", {}).keys() & {"x", "points"}:
            regions.setdefault(result.get("id"), {}).update(result["value"])
    lines: dict[str, list[str]] = {}
    for region in sorted(regions.values(), key=lambda region: (region.get("y", 0), region.get("x", 0))):
        if "text" in region:
            label = next(iter(region.get("labels") or region.get("rectanglelabels") or ["text"]))
            lines.setdefault(label, []).extend(region["text"])
    return {"answer": {label: "\n".join(texts) for label, texts in lines.items()}} if lines else {}


def _value(result: Mapping[str, Any]) -> Any:
    match result["value"]:
        case {"choices": [choice]} | {"taxonomy": [[*_, choice]]}:
            return _Choice(choice)
        case {"choices": [*several]}:
            return _SeveralChoices(sorted(several))
        case {"labels": [label]} if result.get("type") == "labels" and "x" in result["value"]:
            return _Choice(label)
        case {"text": [*lines]}:
            return "\n".join(lines)
        case {"number": value} | {"rating": value} | {"datetime": value}:
            return value
        case {"x": x, "y": y, "width": width, "height": height} if not result["value"].get("rotation"):
            # Fractions still hold when a photo is scaled down for the model.
            return [round(min(max(percent / 100, 0), 1), 4) for percent in (x, y, x + width, y + height)]
    raise BadInput(
        f"its annotation of type {str(result.get('type'))[:40]!r} cannot be an answer. "
        "Choices, text, numbers, ratings and upright rectangles can"
    )


def _agreed(annotations: Sequence[Annotation]) -> Annotation:
    texts = [repr(sorted(annotation.items())) for annotation in annotations]
    ((commonest, votes),) = Counter(texts).most_common(1)
    if 2 * votes <= len(annotations):
        raise BadInput(f"its {len(annotations)} annotations disagree. Mark one as ground truth, or delete the others")
    return annotations[texts.index(commonest)]


def _answered(row: Row, annotation: Annotation, reader: ItemReader) -> Row:
    """Several controls make an object, unless one of them is the question and another the answer."""
    cells = {**row.cells, **annotation}
    values = {name: value for name, value in annotation.items() if name != "question"}
    answer = values.get("answer", next(iter(values.values())) if len(values) == 1 else values)
    if isinstance(answer, _Choice):
        return Row(row.where, cells | {"answer": str(answer)}, classes=(str(answer),))
    if isinstance(answer, _SeveralChoices):
        return Row(row.where, cells | {"answer": list(answer)}, classes=answer)
    return Row(row.where, cells | {"answer": answer})
