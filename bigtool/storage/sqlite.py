"""The default database: one SQLite file in the data folder."""

import asyncio
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import Op, Result
from langgraph.store.sqlite import SqliteStore

from bigtool.errors import BigtoolError, ConfigError
from bigtool.storage.database import CLOSED, Database, Row, storable
from bigtool.storage.migrations import SQLITE, migrate
from bigtool.storage.serializer import Serializer

FILE_NAME = "bigtool.sqlite"


class _Store(SqliteStore):
    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)


class SqliteDatabase(Database):
    now = "((julianday('now') - 2440587.5) * 86400)"

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._lock = threading.RLock()
        self._connections: list[sqlite3.Connection] = []
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Switching a new file to WAL doesn't wait for other processes as other writes do.
            with FileLock(folder / "setup.lock"):
                self._set_up()
        except (sqlite3.DatabaseError, OSError) as error:
            raise ConfigError(f"Can't open {self._path}: {error}. Check data_dir, or restore a backup.") from error

    def _set_up(self) -> None:
        self._connect("FULL").create_function("LOWER", 1, str.lower, deterministic=True)  # SQLite's knows only ASCII
        migrate(self, SQLITE)
        # A checkpoint counts once our tables name it, and that commit flushes the whole log.
        self.checkpoints = saver = SqliteSaver(self._connect("NORMAL"), serde=Serializer())
        self.store = store = _Store(self._connect("FULL"))
        saver.setup()
        store.setup()

    @property
    def _connection(self) -> sqlite3.Connection:
        """Ours is the first. The others are LangGraph's."""
        if not self._connections:
            raise BigtoolError(CLOSED)
        return self._connections[0]

    def _connect(self, synchronous: str) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)
        self._connections.append(connection)
        connection.executescript(
            f"""PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous};
            PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576; PRAGMA secure_delete = ON;"""
        )
        return connection

    def rows(self, sql: str, *params: Any) -> list[Row]:
        with self._lock:
            cursor = self._connection.execute(sql, storable(params))
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def execute(self, sql: str, *params: Any) -> int:
        with self._lock:
            return self._connection.execute(sql, storable(params)).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        with self.transaction():
            self._connection.executemany(sql, map(storable, rows))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            with self._connection:
                yield

    def reclaim_space(self) -> None:
        with self._lock:
            self._connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        with self._lock:
            while self._connections:
                self._connections.pop().close()
