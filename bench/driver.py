"""A repository, driven through the command line as a user would."""

import csv
import io
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pymysql

WEB_QUERIES = Path(__file__).with_name("web.sql")
KEYS = {
    "lineitem": "l_orderkey,l_linenumber",
    "orders": "o_orderkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey,ps_suppkey",
    "supplier": "s_suppkey",
    "nation": "n_nationkey",
    "region": "r_regionkey",
    "hits": "CounterID,EventDate,UserID,EventTime,WatchID",
}


def read_queries(file: Path = WEB_QUERIES) -> list[tuple[str, str]]:
    return re.findall(r"^-- name: (\w+)\n(.*?);$", file.read_text(), re.S | re.M)


@dataclass
class Repository:
    binary: Path
    home: Path

    def __post_init__(self) -> None:
        self.binary = self.binary.resolve()
        self.home.mkdir(exist_ok=True)
        self.run("init", "--name", "bench", "--email", "bench@example.com")

    def run(self, *words: str) -> str:
        return subprocess.run(
            [self.binary, *words], cwd=self.home, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def rows(self, sql: str) -> list[list[str]]:
        return list(csv.reader(io.StringIO(self.run("sql", "-r", "csv", "-q", sql))))[1:]

    def load(self, file: Path) -> None:
        self.run(
            "table", "import", "-c", *(["--pk", KEYS[file.stem]] if file.stem in KEYS else []), file.stem, str(file)
        )

    def seconds(self, *commands: tuple[str, ...]) -> float:
        start = time.perf_counter()
        for words in commands:
            self.run(*words)
        return time.perf_counter() - start

    def peak_mebibytes(self, *words: str) -> float:
        process = subprocess.Popen([self.binary, *words], cwd=self.home, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"{words} failed")
        return usage.ru_maxrss / 1024

    def kilobytes(self) -> float:
        """After collecting garbage."""
        self.run("gc")
        return sum(file.stat().st_size for file in self.home.rglob("*") if file.is_file()) / 1e3

    @contextmanager
    def served(self, *flags: str) -> Iterator[Any]:
        """A cursor on a server of this repository."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        server = subprocess.Popen(
            [self.binary, "sql-server", "--port", str(port), *flags], cwd=self.home, stdout=subprocess.DEVNULL
        )
        try:
            for attempts_left in reversed(range(500)):
                try:
                    connection = pymysql.connect(
                        host="127.0.0.1", port=port, user="root", database=self.home.name, autocommit=True
                    )
                    break
                except pymysql.OperationalError:
                    if not attempts_left:
                        raise
                    time.sleep(0.02)
            yield connection.cursor()
        finally:
            server.terminate()
            server.wait()
