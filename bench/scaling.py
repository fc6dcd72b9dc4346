#!/usr/bin/env python3
"""Measure how queries scale with cores and with data: scaling.py DATA BINARY [--scale N]

The large groupings and sorts of `web` run on one core and on two. Then TPC-H runs at scale 1 and at a
larger scale, there also under a memory limit, which must not change an answer.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import tpch
from driver import Repository

LARGE = [
    "users_per_region",
    "busiest_users",
    "nearly_unique_groups",
    "top_titles",
    "sort_random_integers",
    "sort_strings",
]


def loaded(binary: Path, home: Path, folder: Path) -> Repository:
    repository = Repository(binary, home)
    for file in folder.glob("*.parquet"):
        repository.load(file)
    return repository


def timed(cursor: Any, sql: str, runs: int) -> tuple[float, Any]:
    best = float("inf")
    for _ in range(runs):
        start = time.perf_counter()
        cursor.execute(sql)
        rows, best = cursor.fetchall(), min(best, time.perf_counter() - start)
    return best, rows


def core_gains(repository: Repository) -> dict[str, float]:
    queries = dict(
        re.findall(r"^-- name: (\w+)\n(.*?);$", Path(__file__).with_name("web.sql").read_text(), re.S | re.M)
    )
    cores, seconds = sorted(os.sched_getaffinity(0)), []
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])  # The server inherits it.
        with repository.served() as cursor:
            seconds.append({name: timed(cursor, queries[name], 5)[0] for name in LARGE})
    os.sched_setaffinity(0, cores)
    return {f"{name}_gain": seconds[0][name] / seconds[1][name] for name in LARGE}


def run_tpch(repository: Repository, runs: int, *flags: str) -> tuple[float, list[Any]]:
    with repository.served(*flags) as cursor:
        results = [timed(cursor, sql, runs) for _, sql in tpch.queries()]
    return sum(seconds for seconds, _ in results), [sorted(rows) for _, rows in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("binary", type=Path)
    parser.add_argument("--scale", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        figures = core_gains(loaded(args.binary, Path(scratch, "web"), args.data / "web"))
        print(json.dumps({name: round(value, 2) for name, value in figures.items()}), flush=True)
        figures = {"scale_1_s": run_tpch(loaded(args.binary, Path(scratch, "small"), args.data / "tpch"), 2)[0]}
        if not (folder := args.data / f"tpch-{args.scale}").exists():
            tpchgen = Path(sys.executable).with_name("tpchgen-cli")
            subprocess.run([tpchgen, "parquet", "-s", str(args.scale), "--output-dir", folder], check=True)
        large = loaded(args.binary, Path(scratch, "large"), folder)
        figures[f"scale_{args.scale}_s"], answers = run_tpch(large, 2)
        figures["limited_s"], limited_answers = run_tpch(large, 1, "--memory-limit", "2GiB")
        if limited_answers != answers:
            raise SystemExit("the answers differ under the memory limit")
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
