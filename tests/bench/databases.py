"""Real databases that hold the records. Each has put(records) and checkpoint(destination)."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from namespaces import NOBODY
from support import arguments, deps, run, wait_until

POSTGRES = Path("/usr/lib/postgresql/15/bin")


def feed(command, lines):
    """Runs a command on input that may be too large to hold in memory."""
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(arguments(command), **options) as process:
        process.stdin.writelines(lines)
    assert process.returncode == 0, command


class Database(contextlib.ExitStack):
    """Lives in a temporary directory for the length of a `with` block."""

    def __enter__(self):
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def serve(self, command, stop_signal, probe, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = self.enter_context(subprocess.Popen(arguments(command), **quiet, **options))
        self.callback(server.send_signal, stop_signal)
        wait_until(lambda: run(*probe, check=False).returncode == 0, command[0], interval=0.05)


class RocksDB(Database):
    def start(self):
        deps("deps_apt", "rocksdb-tools")
        self.ldb = ("ldb", f"--db={self.directory}")

    def put(self, records):
        lines = (f"{key} ==> {value}\n" for key, value in records)
        feed([*self.ldb, "--create_if_missing", "load", "--disable_wal"], lines)

    def checkpoint(self, destination):
        run(*self.ldb, "checkpoint", f"--checkpoint_dir={destination}")


class SQLite(Database):
    def start(self):
        deps("deps_apt", "sqlite3")
        self.path = self.directory / "live.db"
        self.connection = self.enter_context(contextlib.closing(sqlite3.connect(self.path)))
        self.connection.execute("CREATE TABLE state (key PRIMARY KEY, value) WITHOUT ROWID")

    def put(self, records):
        upsert = "INSERT INTO state VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        with self.connection:
            self.connection.executemany(upsert, records)

    def checkpoint(self, destination):
        destination.mkdir()
        run("sqlite3", self.path, f".backup '{destination}/state.db'")


class Redis(Database):
    def start(self):
        programs = Path(deps("deps_conda", "redis", "redis-server")) / "bin"
        socket = self.directory / "socket"
        self.cli = (programs / "redis-cli", "-e", "-s", socket)
        settings = ("--port", 0, "--unixsocket", socket, "--save", "", "--dir", self.directory)
        self.serve([programs / "redis-server", *settings], signal.SIGKILL, [*self.cli, "ping"])

    def put(self, records):
        feed([*self.cli, "--pipe"], (f"SET {key} '{value}'\r\n" for key, value in records))

    def checkpoint(self, destination):
        run(*self.cli, "save")
        destination.mkdir()
        shutil.move(self.directory / "dump.rdb", destination)


class Postgres(Database):
    """Starts empty, or from a copy of a base backup."""

    def __init__(self, backup=None):
        super().__init__()
        self.backup = backup

    def start(self):
        deps("deps_apt", "postgresql-15")
        data = self.directory / "data"
        self.login = ("--host", self.directory, "--username=postgres")
        self.psql = (POSTGRES / "psql", *self.login, "-XAtq", "--set=ON_ERROR_STOP=1")
        if self.backup:
            shutil.copytree(self.backup, data)
            data.chmod(0o700)
        owner = {"cwd": self.directory}
        if os.geteuid() == 0:  # the server refuses to run as root
            run("chown", "-R", f"{NOBODY}:{NOBODY}", self.directory)
            owner |= {"user": NOBODY, "group": NOBODY}
        if not self.backup:
            run(POSTGRES / "initdb", "--no-sync", "--no-locale", "-U", "postgres", data, **owner)
        server = [POSTGRES / "postgres", "-F", "-D", data, "-k", self.directory, "-h", ""]
        self.serve(server, signal.SIGQUIT, [*self.psql, "-c", "SELECT"], **owner)
        self.query("CREATE TABLE IF NOT EXISTS state (key text PRIMARY KEY, value text)")

    def query(self, sql):
        return run(*self.psql, "-c", sql).stdout

    def put(self, records):
        statements = (
            "CREATE TEMP TABLE batch (LIKE state)",
            "COPY batch FROM STDIN",
            "INSERT INTO state TABLE batch ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        )
        lines = (f"{key}\t{value}\n" for key, value in records)
        feed([*self.psql, *(f"--command={sql}" for sql in statements)], lines)

    def checkpoint(self, destination):
        run(POSTGRES / "pg_basebackup", *self.login, "--checkpoint=fast", "--pgdata", destination)
