#!/usr/bin/env python3
"""Measure how queries scale with cores, history and data: scaling.py DATA BINARY [--scale N]

The large groupings and sorts of `web` run on one core and on two, and as two copies on a core each,
which shows the most that the machine can gain. All of `web` runs on a copy that has had
100 scattered commits, at its head and AS OF an old commit. Then TPC-H runs at scale 1 and at a larger scale,
there also under a memory limit, which must not change an answer.
"""

import argparse
import copy
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import tpch
from driver import Repository, read_queries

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


def seconds_of(cursor: Any, sql: str) -> float:
    return timed(cursor, sql, 1)[0]


def in_turns(queries: list[tuple[Any, str]], runs: int) -> list[float]:
    """The best time of each cursor's query. All must give the same rows."""
    rounds = [[timed(cursor, sql, 1) for cursor, sql in queries] for _ in range(runs)]
    if any(rows != rounds[0][0][1] for _, rows in rounds[0]):
        raise SystemExit(f"the answers differ: {queries[0][1]}")
    return [min(seconds for seconds, _ in results) for results in zip(*rounds, strict=True)]


def core_gains(repository: Repository) -> dict[str, float]:
    queries = dict(read_queries())
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as servers:
        cursors = []
        for own in (cores[:1], cores[1:2], cores[:2]):
            os.sched_setaffinity(0, own)  # The server inherits it.
            cursors.append(servers.enter_context(repository.served()))
        os.sched_setaffinity(0, cores)
        first, second, both = cursors
        pool = servers.enter_context(ThreadPoolExecutor(2))
        figures: dict[str, float] = {}
        for name in LARGE:
            sql = queries[name]
            rounds = [
                (seconds_of(first, sql), seconds_of(both, sql), max(pool.map(seconds_of, [first, second], [sql] * 2)))
                for _ in range(11)
            ]
            one, two, pair = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
            figures |= {f"{name}_ms": 1e3 * two, f"{name}_gain": one / two, f"{name}_most": 2 * one / pair}
    return figures


def history_costs(repository: Repository) -> dict[str, float]:
    """The geometric means of (time + 10 ms) over (time + 10 ms) before the commits."""
    repository.run("commit", "-Am", "load")
    changed = copy.copy(repository)
    changed.home = shutil.copytree(repository.home, repository.home.with_name("changed"))
    with repository.served() as before, changed.served() as after:
        # Each commit rewrites a ten-thousandth of the rows, in a column that no query reads.
        for step in range(100):
            after.execute(f"UPDATE hits SET ClientIP = {step} WHERE WatchID % 10000 = {step}")
            after.execute("CALL coppice_commit('-am', 'scatter')")
        seconds = [
            in_turns([(before, sql), (after, sql), (after, sql.replace("FROM hits", "FROM hits AS OF 'HEAD~10'"))], 3)
            for _, sql in read_queries()
        ]
    return {
        name: statistics.geometric_mean((times[place] + 0.01) / (times[0] + 0.01) for times in seconds)
        for name, place in [("after_commits", 1), ("as_of", 2)]
    }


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
        web = loaded(args.binary, Path(scratch, "web"), args.data / "web")
        figures = core_gains(web) | history_costs(web)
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
