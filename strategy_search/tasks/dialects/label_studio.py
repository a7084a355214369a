"""Label Studio's exports: the full JSON, and the flat JSON-MIN, CSV and TSV, which have a row for each annotation."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from strategy_search.kernel.errors import BadInput
from strategy_search.tasks.cells import PictureReader, is_picture_name, looks_like_picture
from strategy_search.tasks.fields import ANSWER_COLUMNS, FIELDS, IMAGE_COLUMNS, Cells, ItemReader
from strategy_search.tasks.rows import Row
from strategy_search.tasks.tables import column_key

COLUMNS = ("annotations", "annotation_id")
_BOOKKEEPING = {"annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_LONGEST_ADDRESS = 4000

Annotation = dict[str, Any]
"""What one person gave, by the name of the control that they gave it in."""


class _Choice(str):
    """One of a fixed set of labels, where other text was typed."""


def is_export(cells: Cells) -> bool:
    is_full = isinstance(cells.get("data"), Mapping) and isinstance(cells.get("annotations"), list)
    return (is_full and "answer" not in cells) or {"annotation_id", "annotator"} <= cells.keys()


def plain_rows(rows: Iterable[Row], reader: ItemReader) -> Iterator[Row]:
    """A row for each task."""
    unlabelled = 0
    for _, grouped in groupby(rows, key=lambda row: row.cells.get("id") or row.where):
        first, *more = grouped
        try:
            if first.fault:
                raise BadInput(first.fault)
            data = _data(first.cells, reader.pictures)
            if not reader.needs_answer:
                yield Row(first.where, data)
            elif annotations := _annotations([row.cells for row in (first, *more)], reader):
                yield _answered(first.where, data, _agreed(annotations))
            else:
                unlabelled += 1
        except BadInput as error:
            yield Row(first.where, fault=str(error))
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            yield Row(first.where, fault="its annotations are not in the form that Label Studio exports")
    if unlabelled:
        reader.remarks["unlabelled"] = f"Tasks that have no annotation are left out ({unlabelled:,} of them)."


def _data(cells: Cells, pictures: PictureReader) -> dict[str, Any]:
    data: dict[str, Any]
    if isinstance(cells.get("data"), Mapping):
        data = {"id": cells.get("id")} | {column_key(name): cell for name, cell in cells["data"].items()}
    else:
        data = {name: cell for name, cell in cells.items() if name not in _BOOKKEEPING}
    # A project names its picture as it likes.
    shown = [name for name in IMAGE_COLUMNS if name in data] or [name for name in data if _is_picture(data[name])]
    for name in shown:
        data[name] = [_located(one, pictures) for one in (data[name] if isinstance(data[name], list) else [data[name]])]
    return data | ({"images": [one for name in shown for one in data.pop(name)]} if shown else {})


def _is_picture(cell: object) -> bool:
    return looks_like_picture(cell) or (isinstance(cell, str) and any(map(is_picture_name, cell.split("?", 1))))


def _located(address: object, pictures: PictureReader) -> object:
    """An export holds the address at which the server showed a picture. The file is looked for beside the export."""
    if not isinstance(address, str) or len(address) > _LONGEST_ADDRESS or address.startswith("data:"):
        return address
    if not address.strip() or pictures.is_file(address):
        return address
    parts = unquote(address.partition("?d=")[2] or address.partition("?")[0]).replace("\\", "/").split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]
    original = _UPLOAD_PREFIX.sub("", parts[-1])
    for name in (f"{folder}{tail}" for tail in (*tails, original) for folder in ("", "images/")):
        if pictures.is_file(name):
            return name
    return f"images/{parts[-1]}"


def _annotations(rows: Sequence[Cells], reader: ItemReader) -> list[Annotation]:
    if "data" not in rows[0]:
        name = _answer_column(rows[0], reader)
        return [{name: _flat_value(row[name], name)} for row in rows if row.get(name) not in (None, "")]
    done = [one for row in rows for one in row.get("annotations") or () if not one.get("was_cancelled")]
    trusted = [one for one in done if one.get("ground_truth")] or done
    return [_controls(one["result"]) for one in trusted if one.get("result")]


def _answer_column(cells: Cells, reader: ItemReader) -> str:
    """A flat export does not tell what was annotated from what was imported."""
    mapped = [theirs for theirs, ours in reader.renamed.items() if ours == "answer"]
    known = {*_BOOKKEEPING, *FIELDS, *IMAGE_COLUMNS, *reader.renamed, ""}
    others = [name for name, cell in cells.items() if name not in known and not _is_picture(cell)]
    names = mapped or [name for name in (*ANSWER_COLUMNS, "choice") if name in cells][:1] or others
    if len(names) > 1:
        raise BadInput(
            f"the answer may be any of {', '.join(names)}. "
            f'Name it in the config, as in [task] columns = {{ answer = "{names[0]}" }}, or export the full JSON'
        )
    return names[0] if names else "answer"


def _flat_value(cell: Any, name: str) -> Any:
    if isinstance(cell, str) and cell.startswith(("{", "[{")):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    regions = cell if isinstance(cell, list) else [cell]
    if regions and all(isinstance(region, Mapping) for region in regions):
        with suppress(BadInput):
            return _controls([{**region, "from_name": "", "value": region} for region in regions])[""]
    return _Choice(cell) if name == "choice" and isinstance(cell, str) else cell


def _controls(results: Sequence[Mapping[str, Any]]) -> Annotation:
    values: dict[str, list[Any]] = {}
    for result in results:
        # A relation between two regions has no value.
        if "value" in result:
            values.setdefault(column_key(result["from_name"]), []).append(_value(result))
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}


def _value(result: Mapping[str, Any]) -> Any:
    match result["value"]:
        case {"choices": [choice]} | {"taxonomy": [[*_, choice]]}:
            return _Choice(choice)
        case {"choices": [*several]}:
            return ", ".join(sorted(several))
        case {"text": [*lines]}:
            return "\n".join(lines)
        case {"number": value} | {"rating": value} | {"datetime": value}:
            return value
        case {"x": x, "y": y, "width": width, "height": height} if not result["value"].get("rotation"):
            across, down = result["original_width"] / 100, result["original_height"] / 100
            return [round(edge, 2) for edge in (x * across, y * down, (x + width) * across, (y + height) * down)]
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


def _answered(where: str, data: Cells, annotation: Annotation) -> Row:
    """Several controls make an object, unless one of them is the question and another the answer."""
    cells = {**data, **annotation}
    values = {name: value for name, value in annotation.items() if name != "question"}
    answer = values.get("answer", next(iter(values.values())) if len(values) == 1 else values)
    if isinstance(answer, _Choice):
        return Row(where, cells | {"answer": str(answer)}, classes=(str(answer),))
    return Row(where, cells | {"answer": answer})
