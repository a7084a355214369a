"""Finds a benchmark's files: downloads them, or looks in the copy that `--data` names, zipped or not."""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from strategy_search.kernel.errors import BadInput
from strategy_search.kernel.pictures import Picture, check_bytes
from strategy_search.tasks.cells import PictureReader
from strategy_search.tasks.registry import Request
from strategy_search.tasks.rows import Row
from strategy_search.tasks.tables import check_size, json_rows, read_table


def locate(request: Request, repository: str, patterns: Sequence[str]) -> Path:
    """The user's copy, or else a folder with the hub's files that match the patterns."""
    if request.data is not None:
        data = request.data.expanduser().absolute()
        if not data.exists():
            raise BadInput(f"--data {request.data} does not exist")
        return data

    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repository, repo_type="dataset", allow_patterns=list(patterns)))
        if not any(any(folder.glob(pattern)) for pattern in patterns):
            raise FileNotFoundError("it has no such files")
    except Exception as error:  # The hub's client passes on the errors of each of its transports.
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise BadInput(
            f"The download of {repository} from the Hugging Face hub failed ({cause}). "
            f"Get {', '.join(patterns)} from that data set another way, and give the copy with --data PATH"
        ) from error
    return folder


def files_in(data: Path, *patterns: str) -> list[Path]:
    """The file itself, or what the first pattern that matches anything finds in the folder."""
    if data.is_file():
        return [data]
    for pattern in patterns:
        if files := sorted(file for file in data.glob(pattern) if not file.name.startswith(".")):
            return files
    raise BadInput(f"{data} holds no {patterns[0]}. Give --data the benchmark's folder, or that file")


def rows_in(files: Sequence[Path], header: Sequence[str]) -> Callable[[], Iterator[Row]]:
    return lambda: (row for file in files for row in read_table(file, header=header))


def choose(variant: str, known: Iterable[str], family: str) -> str:
    """The variant in its published spelling. Case, hyphens and spaces do not matter."""
    by_key = {"".join(filter(str.isalnum, name.lower())): name for name in known}
    if name := by_key.get("".join(filter(str.isalnum, variant.lower()))):
        return name
    raise BadInput(f"{family}:{variant} is not a task. After `{family}:` comes one of {', '.join(by_key.values())}")


class Copy:
    """A folder and the archives in it, read alike. Nothing is unpacked."""

    def __init__(self, data: Path, archives: Sequence[str], confine_to: Path | None) -> None:
        self._loose = PictureReader(data if data.is_dir() else data.parent, confine_to)
        paths = [data] if data.suffix == ".zip" else [self._loose.folder / name for name in archives]
        self._members: dict[str, tuple[zipfile.ZipFile, zipfile.ZipInfo]] = {}
        for path in filter(Path.is_file, paths):
            try:
                archive = zipfile.ZipFile(path)
            except (zipfile.BadZipFile, OSError) as error:
                raise BadInput(f"{path} cannot be read as a zip archive: {error}") from error
            self._members |= {member.filename: (archive, member) for member in archive.infolist()}

    def picture(self, *places: str) -> Picture:
        place = self._first(places)
        if place not in self._members:
            return self._loose.pages(place)[0]
        check_bytes(self._members[place][1].file_size)
        return Picture.from_bytes(self._unzip(place))

    def rows(self, *places: str) -> Iterator[Row]:
        """The rows of a JSON file."""
        place = self._first(places)
        path = self._loose.folder / place
        zipped = self._members.get(place)
        check_size(path, zipped[1].file_size if zipped else path.stat().st_size)
        try:
            return json_rows(path, json.loads(self._unzip(place) if zipped else path.read_bytes()))
        except (OSError, ValueError, RecursionError) as error:
            raise BadInput(f"{path} cannot be read as JSON: {error}") from error

    def _first(self, places: Sequence[str]) -> str:
        for place in places:
            if place in self._members or self._loose.path(place).is_file():
                return place
        raise BadInput(f"{self._loose.folder} holds no {places[0]}, loose or in an archive")

    def _unzip(self, place: str) -> bytes:
        archive, member = self._members[place]
        try:
            return archive.read(member)
        except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError) as error:
            raise BadInput(f"{archive.filename} is damaged at {place}: {error}") from error
