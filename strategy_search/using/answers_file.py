"""The file that `predict` writes: a row for each input, as CSV or JSON lines."""

import codecs
import csv
import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.spreadsheet import cell
from strategy_search.reports.prediction import Prediction
from strategy_search.storage import predictions, runs
from strategy_search.storage.predictions import Stored
from strategy_search.storage.store import Store
from strategy_search.storage.tables import RunRow
from strategy_search.tasks.inputs import Inputs, files_of

_COLUMNS = (
    *("id", "images", "question", "answer", "cost_usd", "problem"),
    *("confidence", "accepted", "answered_by", "checked", "choice", "choices", "predicted"),
)
_NOT_REACHED = "the run stopped before this input was answered"
_MOST_FIELD_COLUMNS = 200

Line = dict[str, Any]


def check_answers_file(store: Store, out: Path, inputs: Inputs, force: bool) -> None:
    """Only a file that is just as `predict` wrote it is replaced without `force`, and an input never is."""
    if out.suffix.lower() not in (".csv", ".jsonl"):
        raise BadInput(f"the file for the answers should end in .csv or .jsonl, and {out} does not")
    sources = {(inputs.folder / Path(path).expanduser()).resolve() for path in inputs.paths}
    if out.resolve() in sources or (out.resolve().parent in sources and out.stem in ("items", "metadata")):
        raise BadInput(f"{out} is read as an input, so the answers need another file")
    try:
        if out.exists() and not (out.is_file() and (force or _author_of(store, out))):
            raise BadInput(
                f"{out} is there already, and `predict` did not write it as it now is: name another file, or force it"
            )
        TemporaryFile(dir=next(filter(Path.exists, out.resolve().parents))).close()
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from error


def write_answers(store: Store, run_id: str, out: Path, force: bool) -> list[str]:
    """The file appears whole, and the run's result says what it holds. Returns warnings."""
    run, counts, fields = runs.get(store, run_id), Counter[str](), dict[str, None]()
    scores = 0.0
    for stored in predictions.inputs(store, run_id):
        line = _line(stored, store.home, out.parent)
        counts.update(inputs=1, answered=line["answer"] is not None, accepted=line["accepted"])
        counts.update(problems=bool(stored.problem), scored=stored.score is not None)
        counts.update(grouped=bool(line["group"]))
        scores += stored.score or 0
        fields |= dict.fromkeys(islice(line["fields"] or (), _MOST_FIELD_COLUMNS - len(fields)))
    result = Prediction(
        file=None,
        score=scores / counts["scored"] if counts["scored"] else None,
        **{name: counts[name] for name in ("inputs", "answered", "accepted", "problems", "scored")},
    )
    # A corrected row that lost its group could be learnt from while its group-mates are tested on.
    columns = [*_COLUMNS, "group"] if counts["grouped"] else _COLUMNS
    aside, warnings = out.with_stem(f"{out.stem}.{run_id}"), []
    try:
        (folder := out.resolve().parent).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder, prefix=".predict-") as scratch:
            lines = (_line(stored, store.home, out.parent) for stored in predictions.inputs(store, run_id))
            draft = Path(scratch, "rows")
            draft = _csv(lines, columns, list(fields), draft) if out.suffix.lower() == ".csv" else _jsonl(lines, draft)
            if aside.is_file() and _author_of(store, aside):
                aside.unlink()
            target: Path | None = out
            if why := _why_it_stays(store, out, run, result, force):
                target = aside if (result.answered or run.status == "finished") and not aside.exists() else None
                warnings = [f"{out} is left as it was, since {why}."]
            if target:
                result = result.model_copy(update={"file": str(target), "sha256": _digest(draft)})
                draft.replace(target.resolve())
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from error
    # A file that an earlier attempt of this run wrote must still be known as unedited.
    earlier = {"sha256": run.result.get("sha256")} if run.result and not result.file else {}
    runs.change(store, run_id, result=result.model_dump(mode="json") | earlier)
    return warnings


def _why_it_stays(store: Store, out: Path, run: RunRow, result: Prediction, force: bool) -> str:
    if not out.exists():
        return ""
    if not result.answered and run.status != "finished":
        return "the run stopped before its first answer"
    if force:
        return ""
    if (author := _author_of(store, out)) is None:
        return "it was changed while the run went on"
    answered = (author.result or {})["answered"]
    if run.status != "finished" and author.id != run.id and (author.status == "finished" or answered > result.answered):
        return f"it holds {answered:,} answers and this run has not finished"
    return f"it holds {answered:,} answers and this run has none" if answered and not result.answered else ""


def _author_of(store: Store, file: Path) -> RunRow | None:
    return predictions.run_that_wrote(store, _digest(file))


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _line(stored: Stored, home: Path, folder: Path) -> Line:
    """Pictures are named so that the file can be read as a task: from its own folder, or else in full."""
    given, told, has_run = stored.item["details"]["input"], stored.told, stored.outcome is not None
    files = [file.relative_to(folder) if file.is_relative_to(folder) else file for file in files_of(stored.item, home)]
    told = told if has_run else {}
    return {
        "id": given["id"],
        "images": [os.fsencode(file).decode(errors="replace") for file in files] or given["images"],
        "question": stored.item["question"],
        "answer": stored.answer,
        "cost_usd": stored.cost_usd or Decimal(0),
        "problem": stored.problem or None if has_run else _NOT_REACHED,
        "confidence": told.get("confidence"),
        "accepted": told.get("accepted", stored.answer is not None and not stored.problem),
        "answered_by": None if stored.answer is None else stored.answered_by,
        "checked": None,
        "choice": told.get("choice"),
        "choices": stored.item["choices"],
        "predicted": stored.answer,
        "group": stored.item.get("group"),
        "fields": told.get("fields"),
    }


def _jsonl(lines: Iterable[Line], path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line, default=float)}\n" for line in lines)
    return path


def _csv(lines: Iterable[Line], columns: Sequence[str], fields: Sequence[str], path: Path) -> Path:
    """Excel needs the byte order mark only beyond ASCII, and other programs are better off without it."""
    is_ascii = True
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        sheet = csv.writer(file)
        for values in _rows(lines, columns, fields):
            sheet.writerow(cells := [cell(_flat(value)) for value in values])
            is_ascii = is_ascii and all(str(text).isascii() for text in cells)
    if is_ascii:
        return path
    with path.open("rb") as plain, (marked := path.with_name("marked")).open("wb") as copy:
        copy.write(codecs.BOM_UTF8)
        shutil.copyfileobj(plain, copy)
    return marked


def _rows(lines: Iterable[Line], columns: Sequence[str], fields: Sequence[str]) -> Iterator[list[object]]:
    yield [*columns, *(f"answer.{name}" for name in fields)]
    for line in lines:
        images, confidence = line["images"], line["confidence"]
        line |= {"images": images[0] if len(images) == 1 else images or None, "choices": line["choices"] or None}
        line["confidence"] = confidence and round(confidence, 4)
        yield [*(line[name] for name in columns), *map((line["fields"] or {}).get, fields)]


def _flat(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else value
