"""A throwaway Postgres cluster on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from secrets import token_hex

from tests.support.ports import free_port
from tests.support.waiting import eventually

NOT_DURABLE = ["fsync=off", "full_page_writes=off", "autovacuum=off", "shared_buffers=32MB", "wal_level=minimal"]


def binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path).resolve()] if on_path else Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((initdb.parent for initdb in found), default=None)


def why_unavailable():
    if not all(find_spec(module) for module in ("psycopg", "procrastinate")):
        return 'The Postgres tests need the team extra: pip install ".[team]"'
    if binaries() is None:
        return "Postgres is not installed: there is no initdb on PATH or under /usr/lib/postgresql."
    return None


class Cluster:
    def __init__(self, *, durable=False):
        self.password = token_hex(8)
        self._settings = ["max_wal_senders=0", "unix_socket_directories=", *([] if durable else NOT_DURABLE)]
        self._numbers = itertools.count(1)
        self._server = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="bigtool-postgres-"))
        self._as_owner = {"cwd": self._folder}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(self._folder, "nobody")
            self._as_owner |= {"user": "nobody", "group": 65534, "extra_groups": []}
        (self._folder / "password").write_text(self.password)
        (self._folder / "password").chmod(0o644)
        locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        options = ["--username=bigtool", "--pwfile=password", "--auth=scram-sha-256", f"--locale={locale}", "--no-sync"]
        subprocess.run([binaries() / "initdb", *options, "data"], check=True, capture_output=True, **self._as_owner)
        self.port = free_port()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return self._server.pid

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), *(f"--{line}" for line in self._settings)]
        with (self._folder / "log").open("a") as log:
            self._server = subprocess.Popen([binaries() / "postgres", *options], stderr=log, **self._as_owner)
        eventually(self._is_ready)

    def stop(self, *, crash=False):
        self._server.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._server.wait()

    def restart(self):
        self.stop()
        self.start()

    def url(self, database):
        return f"postgresql://bigtool:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        import psycopg

        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _is_ready(self):
        from psycopg import pq

        assert self._server.poll() is None, (self._folder / "log").read_text()
        return pq.PGconn.ping(self.url("postgres").encode()) == pq.Ping.OK
