"""Temporary Redis and PostgreSQL servers on free ports."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import redis

from testkit.processes import (
    MissingProgramError,
    Process,
    accepts_connections,
    reserve_port,
    wait_until,
)


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    homebrew = sorted(Path("/opt/homebrew/opt").glob("postgresql*/bin"), reverse=True)
    directories = os.pathsep.join(map(str, [*debian, os.environ["PATH"], *homebrew]))
    if not (path := shutil.which(name, path=directories)):
        raise MissingProgramError(f"{name} is not installed")
    return path


class Redis:
    def __init__(self):
        program = find_program("redis-server")
        self._directory = Path(tempfile.mkdtemp(prefix="doxa-redis-"))
        self._port = reserve_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self.client = redis.Redis.from_url(self.url)
        command = [program, "--port", self._port, "--bind", "127.0.0.1", "--save", ""]
        self._process = Process(command, self._directory / "log", cwd=self._directory)
        wait_until(lambda: accepts_connections(self._port))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._directory)

    def stop(self):
        self._process.kill()

    def start(self):
        self._process.start()
        wait_until(lambda: accepts_connections(self._port))


class PostgreSQL:
    """A temporary server. `data_parent_directory` puts its tables on a disk that can be filled."""

    def __init__(self, data_parent_directory=None):
        initdb, postgres = find_program("initdb"), find_program("postgres")
        self._directory = Path(tempfile.mkdtemp(prefix="doxa-postgresql-"))
        self._port = reserve_port()
        data = (data_parent_directory or self._directory) / "data"
        data.mkdir(mode=0o700)
        options = {"cwd": self._directory}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            options["user"] = "nobody"
            for directory in (self._directory, data):
                shutil.chown(directory, "nobody")
        subprocess.run(
            [
                *(initdb, "-D", data, "--waldir", self._directory / "wal", "-U", "doxa"),
                *("--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"),
            ],
            check=True,
            capture_output=True,
            **options,
        )
        command = [postgres, "-D", data, "-p", self._port, "-h", "127.0.0.1", "-k", self._directory]
        self._process = Process(command, self._directory / "log", **options)
        wait_until(self._accepts_queries)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self._directory)

    def create_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def crash(self):
        """Stop without a checkpoint, so that the next start must recover from the WAL."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def start(self):
        if not self._process.is_running:
            self._process.start()
        wait_until(self._accepts_queries)

    def _build_url(self, database):
        return f"postgresql://doxa@127.0.0.1:{self._port}/{database}"

    def _accepts_queries(self):
        try:
            psycopg.connect(self._build_url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True
