#!/usr/bin/env python3
"""Time a 1 GB CSV import beside DuckDB, and Native strings beside ClickHouse: files.py DATA BINARY [csv|native]

The CSV is TPC-H's lineitem, repeated to 7.8 million rows. It is imported with its key in file order, with a key in no
order, and with none. DuckDB loads it into a table with no key, in memory and in a database file.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from driver import Repository

LINEITEM = """COPY (SELECT * FROM '{0}' UNION ALL
(SELECT * REPLACE (l_orderkey + 6000000 AS l_orderkey) FROM '{0}' LIMIT 1900000)) TO '{1}'"""
KEYS = {
    "key_in_order": ["--pk", "l_orderkey,l_linenumber"],
    "key_unsorted": ["--pk", "l_partkey,l_orderkey,l_linenumber"],
    "no_key": [],
}
# How many strings, and each as ClickHouse computes it.
STRINGS = {
    "empty": (100_000_000, "''"),
    "short": (40_000_000, "substring(hex(cityHash64(number)), 1, 1 + cityHash64(number, 1) % 15)"),
    "long": (2_000_000, "repeat(hex(cityHash64(number)), 4 + cityHash64(number, 1) % 20)"),
}
RUNS = 3


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def duckdb_seconds(database: str, sql: str) -> float:
    """In a process of its own, since a child's peak memory starts at its parent's. Its start is not timed."""
    program = """import duckdb, sys, time
start, connection = time.perf_counter(), duckdb.connect(sys.argv[1])
connection.execute('SET enable_progress_bar = false; ' + sys.argv[2]).close()
print(time.perf_counter() - start)"""
    return float(subprocess.check_output([sys.executable, "-c", program, database, sql]))


def time_csv(data: Path, binary: Path, scratch: Path) -> dict[str, float]:
    file = data / "lineitem-1gb.csv"
    if not file.exists():
        duckdb_seconds(":memory:", LINEITEM.format(data / "tpch/lineitem.parquet", file))
    figures = {"csv_mb": file.stat().st_size / 1e6}
    for name, database in [("duckdb_in_memory_s", ":memory:"), ("duckdb_on_disk_s", str(scratch / "peer.db"))]:
        figures[name] = duckdb_seconds(database, f"CREATE TABLE t AS FROM '{file}'")
    for name, key in KEYS.items():
        repository, start = Repository(binary, scratch / name), time.perf_counter()
        figures[f"{name}_mib"] = repository.peak_mebibytes("table", "import", "-c", *key, "t", str(file))
        figures[f"{name}_s"] = time.perf_counter() - start
    return figures


def time_native(data: Path, binary: Path, scratch: Path) -> dict[str, float]:
    import chdb.session  # Late, to keep it out of the imports' peak memory.

    figures, peer = {}, chdb.session.Session()
    with Repository(binary, scratch / "native").served("--allow-files", str(data)) as cursor:
        for name, (count, string) in STRINGS.items():
            file = data / f"strings-{name}.native"
            if not file.exists():
                peer.query(
                    f"INSERT INTO FUNCTION file('{file}') SELECT materialize({string}) AS s FROM numbers({count})"
                )
            ours, theirs = (f"SELECT sum(length(s)) FROM {source}" for source in [f"'{file}'", f"file('{file}')"])
            cursor.execute(ours)
            if int(cursor.fetchone()[0]) != int(peer.query(theirs).bytes()):
                raise SystemExit(f"the {name} strings differ from ClickHouse's")
            for label, run, query in [(name, cursor.execute, ours), (f"{name}_clickhouse", peer.query, theirs)]:
                figures[f"{label}_s"] = min(seconds_of(partial(run, query)) for _ in range(RUNS))
    return figures


def main() -> None:
    parts = {"csv": time_csv, "native": time_native}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("binary", type=Path)
    parser.add_argument("only", nargs="?", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in [args.only] if args.only else parts:
            figures = parts[name](args.data, args.binary, Path(scratch))
            print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
