"""Zip files, in both directions. One from the other side of the network is never trusted."""

import io
import shutil
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from strategy_search.kernel.errors import BadInput

MAX_FILES = 50_000
_NAME_IS_UTF8 = 0x800
_DAMAGE = (BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class TooLarge(BadInput):
    pass


def zipped(files: Mapping[str, bytes]) -> bytes:
    with ZipFile(buffer := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(data: bytes, max_bytes: int) -> dict[str, bytes]:
    with _opened(io.BytesIO(data), max_bytes) as (archive, members):
        return {str(name): archive.read(member) for name, member in members.items()}


def unzip(source: Path, folder: Path, max_bytes: int) -> None:
    """Only plain files are made, and only inside the folder."""
    with _opened(source, max_bytes) as (archive, members):
        for name, member in members.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, (folder / name).open("wb") as file:
                shutil.copyfileobj(packed, file)


@contextmanager
def _opened(source: Path | IO[bytes], max_bytes: int) -> Iterator[tuple[ZipFile, dict[PurePosixPath, ZipInfo]]]:
    try:
        with ZipFile(source) as archive:
            yield archive, _checked([member for member in archive.infolist() if not member.is_dir()], max_bytes)
    except _DAMAGE as error:
        raise BadInput(f"the zip cannot be unpacked: {getattr(error, 'strerror', None) or error}") from error


def _name_of(member: ZipInfo) -> str:
    """`zip` and Finder write UTF-8 without saying so, and zipfile then reads it as code page 437."""
    if not member.flag_bits & _NAME_IS_UTF8:
        with suppress(UnicodeError):
            return member.filename.encode("cp437").decode()
    return member.filename


def _checked(members: list[ZipInfo], max_bytes: int) -> dict[PurePosixPath, ZipInfo]:
    if len(members) > MAX_FILES:
        raise TooLarge(f"the zip is over the limit of {MAX_FILES:,} files")
    if sum(member.file_size for member in members) > max_bytes:
        raise TooLarge(f"the zip unpacks to more than the limit of {max_bytes >> 20} MiB")
    # With these two methods, and not with the others, zipfile inflates no more of a member than it declares.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise BadInput("the zip uses bzip2, LZMA or the like: pack it with the usual Deflate")
    named = {PurePosixPath(_name_of(member).replace("\\", "/")): member for member in members}
    for name in named:
        if name.is_absolute() or ".." in name.parts:
            raise BadInput(f"the zip holds {name.name!r} under a path that points outside it")
    # Finder adds a hidden twin of every file.
    return {name: member for name, member in named.items() if {"__MACOSX", ".DS_Store"}.isdisjoint(name.parts)}
