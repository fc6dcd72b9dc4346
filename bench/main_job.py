#!/usr/bin/env python3
"""Check the main job against DuckDB, and weigh a large import: main_job.py DATA BINARY

The real flights are edited on two branches and merged; DuckDB makes the same edits to one table.
Then 15 million rows in random order are imported, and the process's peak memory is read.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from driver import Repository

KEY = "year, month, day, carrier, flight, origin"
EDITS = {
    "fix": "UPDATE flights SET dep_delay = 0 WHERE dep_delay < 0",
    "main": "UPDATE flights SET arr_delay = arr_delay + 5, tailnum = NULL WHERE carrier = 'UA'",
}
ALL_ROWS = f"SELECT {KEY}, dep_time, dep_delay, arr_delay, tailnum, dest FROM flights {{}} ORDER BY {KEY}"
UNSORTED = """COPY (SELECT o_orderkey * 10 + copy AS id, * EXCLUDE (o_orderkey, copy)
FROM '{}', range(10) AS copies(copy) ORDER BY hash(id)) TO '{}'"""


def check_flights(repository: Repository, file: Path) -> dict[str, float]:
    peer = duckdb.connect()
    peer.execute("CREATE TABLE flights AS FROM read_csv(?, nullstr = 'NA')", [str(file)])
    peer.execute("UPDATE flights SET tailnum = 'NA' WHERE tailnum IS NULL")  # In a column of text, NA is text.
    seconds = repository.seconds(
        ("table", "import", "-c", "--pk", KEY, "flights", str(file)),
        ("commit", "-Am", "Load 2013"),
        ("branch", "fix"),
        *(
            step
            for branch, sql in EDITS.items()
            for step in [("checkout", branch), ("sql", "-q", sql), ("commit", "-am", branch)]
        ),
        ("diff", "main", "fix", "--stat"),
        ("merge", "fix"),
    )
    for branch, revision in [("main", "AS OF 'HEAD~1'"), ("fix", "")]:
        peer.execute(EDITS[branch])
        wanted = [
            ["" if value is None else str(value) for value in row]
            for row in peer.execute(ALL_ROWS.format("")).fetchall()
        ]
        if repository.rows(ALL_ROWS.format(revision)) != wanted:
            raise SystemExit(f"the rows differ from DuckDB's after the edit on {branch}")
    return {"main_job_s": seconds, "rows_checked": len(wanted)}


def weigh_import(repository: Repository, orders: Path) -> dict[str, float]:
    file = repository.home.with_suffix(".csv")
    # In a process of its own, since a child's peak memory starts at its parent's.
    subprocess.run(
        [
            sys.executable,
            "-c",
            "import duckdb, sys; duckdb.sql('SET enable_progress_bar = false; ' + sys.argv[1])",
            UNSORTED.format(orders, file),
        ],
        check=True,
    )
    start = time.perf_counter()
    peak = repository.peak_mebibytes("table", "import", "-c", "--pk", "id", "orders", str(file))
    seconds, rows = time.perf_counter() - start, int(repository.rows("SELECT count(DISTINCT id) FROM orders")[0][0])
    return {
        "import_rows": rows,
        "import_csv_mb": file.stat().st_size / 1e6,
        "import_s": seconds,
        "import_peak_mib": peak,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("binary", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = weigh_import(Repository(args.binary, Path(scratch, "large")), args.data / "tpch/orders.parquet")
        figures |= check_flights(Repository(args.binary, Path(scratch, "flights")), args.data / "flights/flights.csv")
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
