#!/usr/bin/env python3
"""Measure what history costs on TPC-H lineitem: history.py DATA BINARY [--commits N]

First the growth on disk of single operations, after `gc`. Then everyday commands, as whole processes,
before and after many commits that each change ten rows at random.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from driver import Repository

COMMIT = ("commit", "-Am", "step")
TEN_ROWS = "UPDATE lineitem SET l_quantity = l_quantity + 1 WHERE l_orderkey IN %s AND l_linenumber = 1"
APPEND = """INSERT INTO lineitem SELECT l_orderkey + 100000000, {} FROM lineitem
ORDER BY l_orderkey, l_linenumber LIMIT 1000000"""


def growth(repository: Repository) -> dict[str, float]:
    def grown(*commands: tuple[str, ...]) -> float:
        before = repository.kilobytes()
        repository.seconds(*commands)
        return repository.kilobytes() - before

    def committed(sql: str) -> float:
        return grown(("sql", "-q", sql), COMMIT)

    figures = {"table_kb": repository.kilobytes(), "branch_kb": grown(("checkout", "-b", "altered"))}
    figures["add_column_kb"] = committed("ALTER TABLE lineitem ADD COLUMN flag INT NOT NULL DEFAULT 1")
    figures["rename_column_kb"] = committed("ALTER TABLE lineitem RENAME COLUMN l_tax TO tax")
    figures["drop_column_kb"] = committed("ALTER TABLE lineitem DROP COLUMN l_shipmode")
    figures["rewrite_column_kb"] = committed("UPDATE lineitem SET l_quantity = l_quantity + 1")
    repository.run("checkout", "-b", "appended", "main")
    figures["append_million_kb"] = committed(
        APPEND.format(", ".join(row[0] for row in repository.rows("DESCRIBE lineitem")[1:]))
    )
    repository.run("checkout", "-b", "merged", "main")
    committed("UPDATE lineitem SET l_tax = 0 WHERE l_orderkey = 1")
    figures["merge_million_kb"] = grown(("merge", "appended"))
    repository.run("checkout", "main")
    return figures


def commit_ten_rows(repository: Repository, keys: list[int], count: int) -> float:
    """Returns the milliseconds for each commit, through a server."""
    with repository.served() as cursor:
        start = time.perf_counter()
        for _ in range(count):
            cursor.execute(TEN_ROWS, [random.sample(keys, 10)])
            cursor.execute("CALL coppice_commit('-am', 'ten rows')")
        return 1e3 * (time.perf_counter() - start) / count


def everyday(repository: Repository, keys: list[int], label: str) -> dict[str, float]:
    def update(key: int) -> tuple[str, ...]:
        return ("sql", "-q", f"UPDATE lineitem SET l_comment = '{label}' WHERE l_orderkey = {key} AND l_linenumber = 1")

    def best(*words: str) -> float:
        return 1e3 * min(repository.seconds(words) for _ in range(5))

    hashes = [line[:32] for line in repository.run("log", "--oneline").splitlines() if line.endswith("ten rows")]
    diffs = [best("diff", f"{commit}~", commit) for commit in random.sample(hashes, min(100, len(hashes)))]
    figures = {"median_diff_ms": statistics.median(diffs), "slowest_diff_ms": max(diffs)}
    figures |= {"status_ms": best("status"), "log_ms": best("log", "-n", "20")}
    commits = [repository.seconds(update(key), COMMIT) for key in random.sample(keys, 21)]
    figures["commit_ms"] = 1e3 * statistics.median(commits)
    return {f"{label}_{name}": value for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("binary", type=Path)
    parser.add_argument("--commits", type=int, default=10_000)
    args = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory() as scratch:
        repository = Repository(args.binary, Path(scratch, "shop"))
        repository.load(args.data / "tpch/lineitem.parquet")
        repository.run(*COMMIT)
        figures, size = growth(repository), repository.kilobytes()
        keys = [int(row[0]) for row in repository.rows("SELECT l_orderkey FROM lineitem WHERE l_linenumber = 1")]
        commit_ten_rows(repository, keys, 20)
        figures |= everyday(repository, keys, "before")
        figures["served_commit_ms"] = commit_ten_rows(repository, keys, args.commits)
        figures |= everyday(repository, keys, "after")
        figures["history_kb"] = repository.kilobytes() - size
        for table, key in [
            ("history", "l_orderkey = {} AND l_linenumber = 1"),
            ("diff", "to_l_orderkey = {} AND to_l_linenumber = 1"),
        ]:
            sql = f"SELECT * FROM coppice_{table}_lineitem WHERE {key.format(keys[0])}"
            figures[f"row_{table}_ms"] = 1e3 * repository.seconds(("sql", "-r", "csv", "-q", sql))
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
