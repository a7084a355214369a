"""The file that `predict` writes: a row for each input, as CSV or JSON lines."""

import codecs
import csv
import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.spreadsheet import cell
from strategy_search.reports.prediction import Prediction
from strategy_search.spec import RunSpec
from strategy_search.storage import predictions, runs
from strategy_search.storage.store import Store
from strategy_search.tasks.inputs import Inputs

_NOT_REACHED = "the run stopped before this input was answered"


class _Line(NamedTuple):
    id: str
    images: list[str]
    question: str
    answer: str | None = None
    cost_usd: Decimal = Decimal(0)
    problem: str | None = _NOT_REACHED


def check_predictions_file(out: Path, inputs: Inputs, force: bool) -> None:
    """Only an earlier `predict`'s file is replaced without `force`, and an input never is."""
    if out.suffix.lower() not in (".csv", ".jsonl"):
        raise BadInput(f"the file for the answers should end in .csv or .jsonl, and {out} does not")
    sources = {(inputs.folder / Path(path).expanduser()).resolve() for path in inputs.paths}
    if out.resolve() in sources or (out.resolve().parent in sources and out.stem in ("items", "metadata")):
        raise BadInput(f"{out} is read as an input, so the answers need another file")
    try:
        if out.exists() and not (out.is_file() and (force or _holds_predictions(out))):
            raise BadInput(f"{out} is there already, and `predict` did not write it: name another file, or force it")
        TemporaryFile(dir=next(filter(Path.exists, out.resolve().parents))).close()
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from error


def write_predictions(store: Store, run_id: str, out: Path) -> None:
    """The file appears whole, and the run's result says what it holds."""
    run, counts, scores = runs.get(store, run_id), Counter[str](), 0.0
    inputs, is_finished = RunSpec.model_validate(run.spec).inputs, run.status == "finished"
    assert inputs, "only a prediction has them"

    def lines() -> Iterator[_Line]:
        nonlocal scores
        for item, answer, score, cost, problem in predictions.outcomes(store, run_id):
            line = _Line(**item["details"]["input"])
            counts.update(inputs=1, answered=answer is not None, problems=bool(problem), scored=score is not None)
            scores += score or 0
            yield line if cost is None else line._replace(answer=answer, cost_usd=cost, problem=problem or None)
        # What stopped the run may be that its inputs can no longer be read.
        with suppress(BadInput):
            for one in () if is_finished else islice(inputs.describe(), counts["inputs"], None):
                counts["inputs"] += 1
                yield _Line(one.id, list(one.images), one.question)

    try:
        (target := out.resolve()).parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".predict-") as scratch:
            draft = (_csv if out.suffix.lower() == ".csv" else _jsonl)(lines(), Path(scratch, "rows"))
            if is_written := bool(is_finished or counts["answered"] or not target.exists()):
                draft.replace(target)
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}") from error
    result = Prediction(
        file=str(out) if is_written else None,
        score=scores / counts["scored"] if counts["scored"] else None,
        **{name: counts[name] for name in ("inputs", "answered", "problems", "scored")},
    )
    runs.change(store, run_id, result=result.model_dump(mode="json"))


def _jsonl(lines: Iterable[_Line], path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(line._asdict(), default=float)}\n" for line in lines)
    return path


def _csv(lines: Iterable[_Line], path: Path) -> Path:
    """Excel needs the byte order mark only beyond ASCII, and other programs are better off without it."""
    is_ascii = True
    with path.open("w", encoding="utf-8", newline="") as file:
        (sheet := csv.writer(file)).writerow(_Line._fields)
        for line in lines:
            images = json.dumps(line.images, ensure_ascii=False) if len(line.images) > 1 else "".join(line.images)
            sheet.writerow(cells := [cell(value) for value in (line.id, images, *line[2:])])
            is_ascii = is_ascii and all(str(text).isascii() for text in cells)
    if is_ascii:
        return path
    with path.open("rb") as plain, (marked := path.with_name("marked")).open("wb") as copy:
        copy.write(codecs.BOM_UTF8)
        shutil.copyfileobj(plain, copy)
    return marked


def _holds_predictions(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(2**20).strip()
    with suppress(ValueError, TypeError, RecursionError):
        return first in ("", ",".join(_Line._fields)) or tuple(json.loads(first)) == _Line._fields
    return False
