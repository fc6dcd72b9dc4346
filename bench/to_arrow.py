#!/usr/bin/env python3
"""Time whole tables into PyArrow, from coppicedb and from DuckDB: to_arrow.py DATA [--keep FOLDER]

Each engine reads its own storage on all cores, in this process. They take turns, and the best of --runs counts.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import coppicedb
import duckdb
import pyarrow
from driver import KEYS

FILES = ["tpch/lineitem.parquet", "tpch/orders.parquet", "web/hits.parquet"]


def load(files: list[Path], home: Path) -> None:
    with (
        coppicedb.init(home / "ours", name="bench", email="bench@example.com") as db,
        duckdb.connect(str(home / "peer")) as peer,
    ):
        for file in files:
            db.write(file.stem, file, primary_key=KEYS[file.stem].split(","))
            peer.execute(f"CREATE TABLE {file.stem} AS FROM read_parquet(?)", [str(file)])
        db.commit("Load")


def seconds(read: Callable[[], pyarrow.Table]) -> float:
    start = time.perf_counter()
    table = read()
    elapsed = time.perf_counter() - start
    del table
    return elapsed


def compare(db: coppicedb.Repository, peer: duckdb.DuckDBPyConnection, name: str, runs: int) -> dict[str, float]:
    readers: dict[str, Callable[[], pyarrow.Table]] = {
        "coppice_s": lambda: db.table(name).to_arrow(),
        "duckdb_s": lambda: peer.execute(f"FROM {name}").to_arrow_table(),
    }
    turns = [[seconds(read) for read in readers.values()] for _ in range(runs)]
    ours, theirs = (
        peer.from_arrow(read()).aggregate("count(*), sum(hash(columns(*)))").fetchall() for read in readers.values()
    )
    if ours != theirs:
        raise SystemExit(f"the rows of {name} differ from DuckDB's")
    return {engine: round(min(times), 3) for engine, *times in zip(readers, *turns, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the loaded tables between runs")
    args = parser.parse_args()
    files = [args.data / file for file in FILES]
    with tempfile.TemporaryDirectory() as scratch:
        home = args.keep or Path(scratch)
        if not (home / "ours").exists():
            load(files, home)
        with coppicedb.open(home / "ours") as db, duckdb.connect(str(home / "peer")) as peer:
            peer.execute("SET enable_progress_bar = false")
            for file in files:
                print(json.dumps({"table": file.stem, **compare(db, peer, file.stem, args.runs)}), flush=True)


if __name__ == "__main__":
    main()
