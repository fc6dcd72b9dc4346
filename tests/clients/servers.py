"""Starts servers for the tests, and talks to them."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pymysql
import pytest

BINARY = Path(os.environ.get("COPPICE_BINARY", Path(__file__).parents[2] / "target/debug/coppice")).resolve()
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 60
SLOW_QUERY = """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900)
    SELECT MAX((a.i * b.i + c.i) % d.i) FROM n a, n b, n c, n d"""

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Server:
    port: int
    folder: Path
    process: "subprocess.Popen[str]"

    def connect(self, **options: Any) -> "pymysql.Connection[Any]":
        defaults: dict[str, Any] = {"user": "root", "database": "shop", "autocommit": True}
        return pymysql.connect(host=HOST, port=self.port, read_timeout=TIMEOUT_SECONDS, **(defaults | options))

    def run(self, *statements: str, **options: Any) -> Rows:
        """Runs the statements on a new connection, and gives the rows of the last."""
        with self.connect(**options) as connection:
            return [query(connection, statement) for statement in statements][-1]


def query(connection: "pymysql.Connection[Any]", sql: str, parameters: Any = None) -> Rows:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


@contextmanager
def refused(code: int) -> Iterator[None]:
    with pytest.raises(pymysql.MySQLError) as raised:
        yield
    assert raised.value.args[0] == code, raised.value


def program(name: str) -> str:
    """The path of a program, or else the test is skipped."""
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def output_of(*words: str | Path, folder: Path | None = None, given: bytes = b"") -> bytes:
    done = subprocess.run(words, cwd=folder, input=given, capture_output=True, timeout=600, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout


@contextmanager
def serving(folder: Path, *flags: str | Path) -> Iterator[Server]:
    words = [BINARY, "sql-server", "--port", "0", *flags]
    with subprocess.Popen(words, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            announcement = process.stderr.readline()
            port = re.search(r"Listening on .*:(\d+)", announcement)
            assert port, announcement
            yield Server(int(port[1]), folder, process)
        finally:
            process.terminate()
            complaints = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert "panicked" not in complaints, complaints
