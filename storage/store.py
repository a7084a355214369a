"""One home folder: the database, the pictures and the locks."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from pydantic import BaseModel, ValidationError
from sqlalchemy import URL, Connection, Executable, Row, Select, create_engine, event, inspect
from sqlalchemy.exc import DatabaseError, OperationalError
from sqlalchemy.orm import Session

from strategy_search.kernel.errors import BadInput, RunStopped, explain
from strategy_search.kernel.home import default_home as default_home
from strategy_search.kernel.item import StoredFile
from strategy_search.storage.tables import Table

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

DATABASE = "runs.sqlite"
_BUSY_SECONDS = 120
_CANNOT_WRITE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")


class Store:
    """Any number of processes and threads may share a home."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = (home or default_home()).absolute()
        database = self.home / DATABASE
        self.engine = create_engine(
            URL.create("sqlite", database=str(database)), connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1
        )
        event.listen(self.engine, "connect", _configure)
        event.listen(self.engine, "begin", _begin)
        # A writer that began as a reader is refused at once when the file is busy, instead of waiting its turn.
        self._writer = self.engine.execution_options(begin="BEGIN IMMEDIATE")
        self._lone_queries = self.engine.execution_options(begin=None)
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in ("images", "locks"):
                (self.home / folder).mkdir(exist_ok=True)
            with FileLock(self.home / "locks" / "schema"), self.engine.begin() as connection:
                if inspect(connection).has_table("runs"):
                    command.upgrade(migrations(connection), "head")
                else:
                    Table.metadata.create_all(connection)
                    command.stamp(migrations(connection), "head")
        except CommandError as error:
            raise BadInput(f"{database} was written by a newer release of strategy-search: upgrade it") from error
        except (OSError, DatabaseError) as error:
            cause = getattr(error, "orig", error)
            raise BadInput(f"cannot use {self.home} (STRATEGY_SEARCH_HOME) as the home: {cause}") from error

    def reading(self) -> Session:
        """For queries that must see the same moment."""
        return Session(self.engine)

    def all(self, query: Select[T]) -> Sequence[T]:
        with Session(self._lone_queries) as session:
            return session.scalars(query).all()

    def first(self, query: Select[T]) -> T | None:
        return next(iter(self.all(query.limit(1))), None)

    def mapping(self, query: Select[Any, T]) -> dict[Any, T]:
        """The second column by the first."""
        return {row[0]: row[1] for row in self.rows(query)}

    def rows(self, query: Executable, **parameters: object) -> Sequence[Row[*tuple[Any, ...]]]:
        """One query, which needs no transaction around it."""
        with self._lone_queries.connect() as connection:
            return connection.execute(query, parameters).all()

    @contextmanager
    def writing(self, pictures: Iterable[StoredFile] = ()) -> Iterator[Session]:
        with self.transaction(pictures) as connection, Session(connection, expire_on_commit=False) as session:
            yield session
            session.flush()

    @contextmanager
    def transaction(self, pictures: Iterable[StoredFile] = ()) -> Iterator[Connection]:
        """`writing` without the ORM, for the hot paths. The pictures that it will name are on disk before it begins."""
        pictures = list(pictures)
        with self.keeping_files() if pictures else nullcontext():
            self.keep(pictures)
            with self._stopping_when_full(), self._writer.begin() as connection:
                yield connection

    @contextmanager
    def keeping_files(self, alone: bool = False) -> Iterator[None]:
        """Held from storing or finding a file until a record names it. A sweep of unused files holds it `alone`."""
        folder = os.open(self.home / "images", os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
            yield
        finally:
            os.close(folder)

    def keep(self, pictures: Iterable[StoredFile]) -> None:
        for picture in pictures:
            path = self.home / picture.path
            if not self.holds(picture.path):
                with self._stopping_when_full(), self.keeping_files(), TemporaryDirectory(dir=path.parent) as scratch:
                    draft = Path(scratch, path.name)
                    draft.write_bytes(picture.data)
                    draft.replace(path)

    def revive(self, kind: type[M], fields: Any) -> M:
        """A record from its stored JSON, with its pictures read back."""
        try:
            return kind.model_validate(fields, context={"folder": self.home})
        except ValidationError as error:
            raise BadInput(f"a stored {kind.__name__.lower()} cannot be read back:\n{explain(error)}") from error

    def holds(self, picture_path: str) -> bool:
        """A power cut can leave a new file empty."""
        return (path := self.home / picture_path).is_file() and path.stat().st_size > 0

    def pages(self, run_id: str) -> Path:
        """The folder for a run's report page, when no other is asked for."""
        return self.home / "reports" / run_id

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _stopping_when_full(self) -> Iterator[None]:
        try:
            yield
        except (OSError, OperationalError) as error:
            cause = getattr(error, "orig", error)
            if isinstance(cause, sqlite3.Error) and not cause.sqlite_errorname.startswith(_CANNOT_WRITE):
                raise
            raise RunStopped(f"cannot write to {self.home} ({cause}): free some disk space", "disk") from error


@contextmanager
def home_if_any() -> Iterator[Store | None]:
    """For planning, since a dry run must not make a home."""
    with closing(Store()) if (default_home() / DATABASE).is_file() else nullcontext() as store:
        yield store


def migrations(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "strategy_search.storage:migrations")
    return config


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    # With these two, readers never wait, and a commit outlives the process without waiting for the disk.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin(connection: Connection) -> None:
    if statement := connection.get_execution_options().get("begin", "BEGIN"):
        connection.exec_driver_sql(statement)
