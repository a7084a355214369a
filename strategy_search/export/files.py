"""Puts a set of files into a folder that may also hold the user's own.

A manifest in the folder says which files an export wrote, and what was in them. No other file is ever deleted, and
none is replaced without `force`.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.frozen import Frozen

MANIFEST = ".export.json"
STRATEGY, PROMPT, REPORT = "strategy.json", "prompt.md", "report.html"


class _Manifest(Frozen):
    run: str | None = None
    files: dict[str, list[str]] = {}
    """Each file's hash. While an export is being replaced, both the old and the new."""


def check_destination(out: Path, run_id: str | None, force: bool = False) -> None:
    """Raise `BadInput` if the run could not be exported there. A run that is yet to start has no id."""
    with _blamed_on(out):
        _check(out, dict.fromkeys([STRATEGY, PROMPT, REPORT, "images/any", "skills/any"]), run_id, force)
        with _scratch(out):
            pass


def write_files(files: Mapping[str, bytes], out: Path, run_id: str, force: bool = False) -> None:
    """`files` maps relative POSIX paths to contents. They need not be trusted: no name can lead out of the folder.

    A new folder appears whole. In one that exists, everything is on disk before the first file is swapped in, and
    `strategy.json` comes last.
    """
    if unsafe := [name for name in files if not _stays_inside(name)]:
        raise BadInput(f"an export cannot hold a file named {unsafe[0]!r}")
    files = {name: content for name, content in files.items() if name != MANIFEST}
    new = _Manifest(run=run_id, files={name: [_digest(content)] for name, content in files.items()})
    with _blamed_on(out):
        old = _check(out, files, run_id, force)
        with _scratch(out) as scratch:
            staged = scratch / "export"
            for name, content in {**files, MANIFEST: new.model_dump_json(indent=1).encode()}.items():
                _write(staged / name, content)
            if not out.exists():
                _move(staged, out)
                return
            both = {name: old.files.get(name, []) + new.files.get(name, []) for name in old.files | new.files}
            _write(scratch / MANIFEST, _Manifest(run=run_id, files=both).model_dump_json().encode())
            _move(scratch / MANIFEST, out / MANIFEST)
            for name in sorted(files, key=lambda name: name == STRATEGY):
                _move(staged / name, out / name)
            _remove(out, old.files.keys() - files.keys(), old)
            _move(staged / MANIFEST, out / MANIFEST)


def _check(out: Path, files: Mapping[str, bytes | None], run_id: str | None, force: bool) -> _Manifest:
    for path in (out / name for name in [*files, MANIFEST]):
        if path.is_dir():
            raise BadInput(f"{path} is a folder, where the export needs a file: choose another --out")
        if not (parent := _nearest_existing(path.parent)).is_dir():
            raise BadInput(f"{parent} is not a folder: choose another --out")
    old = _Manifest()
    with suppress(FileNotFoundError, ValidationError):
        old = _Manifest.model_validate_json((out / MANIFEST).read_bytes())
    if force:
        return old
    cure = "choose another --out, or replace it with --force"
    if old.run not in (None, run_id) and any((out / name).exists() for name in (STRATEGY, REPORT)):
        raise BadInput(f"{out} holds the export of run {old.run}: {cure}")
    for name, content in files.items():
        path = out / name
        if (
            path.exists()
            and not _is_as_written(out, name, old)
            and not (path.is_file() and path.read_bytes() == content)
        ):
            why = "has been edited since it was exported" if name in old.files else "is already there"
            raise BadInput(f"{path} {why}: {cure}")
    return old


def _remove(out: Path, names: Iterable[str], old: _Manifest) -> None:
    for name in names:
        if (
            _stays_inside(name)
            and (out / name).resolve().is_relative_to(out.resolve())
            and _is_as_written(out, name, old)
        ):
            (out / name).unlink()
            # Only an empty folder can be removed this way.
            with suppress(OSError):
                for parent in PurePosixPath(name).parents[:-1]:
                    (out / parent).rmdir()


def _is_as_written(out: Path, name: str, manifest: _Manifest) -> bool:
    path = out / name
    return name in manifest.files and path.is_file() and _digest(path.read_bytes()) in manifest.files[name]


def _stays_inside(name: str) -> bool:
    return name.isprintable() and "\\" not in name and {"", ".", ".."}.isdisjoint(name.split("/"))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


@contextmanager
def _scratch(out: Path) -> Iterator[Path]:
    """On the destination's own file system, since only there is a rename atomic."""
    with tempfile.TemporaryDirectory(prefix=".export-", dir=_nearest_existing(out)) as folder:
        yield Path(folder)


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


@contextmanager
def _blamed_on(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"cannot write the export to {out}: {error.strerror}") from error
