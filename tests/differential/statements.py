"""Runs generated writes and changes of schema on MySQL and on Coppice, and reports where they part.

    python tests/differential/statements.py MYSQL_PORT COPPICE_PORT [--seed N] [--rounds N] [--steps N]

After each statement it compares the error code, the affected rows and every table. A round ends at its first
difference. Both servers listen on 127.0.0.1 and let root in with no password; the run makes a database of its own.
"""

import argparse
import sys
import uuid
from collections import Counter

import pymysql
from statement_grammar import TABLES, Generator

# Which fault a statement meets first depends on the order in which it visits rows, and on how ALTER copies them.
DATA_FAULTS = {1048, 1062, 1138, 1264, 1265, 1292, 1364, 1366, 1406, 1451, 1452, 1690, 1761, 1762, 3819}


class Server:
    def __init__(self, port: int) -> None:
        self.connection = pymysql.connect(
            host="127.0.0.1", port=port, user="root", conv={}, autocommit=True, collation="utf8mb4_0900_bin"
        )

    def run(self, statement: str) -> tuple[int, str]:
        """The error code and message, or 0 and the count of affected rows."""
        cursor = self.connection.cursor()
        try:
            count = cursor.execute(statement)
        except pymysql.MySQLError as error:
            if not self.connection.open:
                raise
            return error.args[0], error.args[1]
        return 0, "" if statement.startswith(("ALTER", "CREATE", "DROP")) else str(count)

    def contents(self) -> Counter[str]:
        cursor = self.connection.cursor()
        rows: Counter[str] = Counter()
        for table in TABLES:
            cursor.execute(f"SELECT * FROM {table}")
            rows.update(f"{table} {row}" for row in cursor.fetchall())
            cursor.execute(f"SHOW COLUMNS FROM {table}")
            rows.update(f"{table} column {row[:3]} default {row[4]}" for row in cursor.fetchall())
        return rows


def difference(mysql: Server, coppice: Server, statement: str, tally: Counter[str]) -> str | None:
    expected, found = mysql.run(statement), coppice.run(statement)
    tally["refused" if expected[0] else "accepted"] += 1
    are_alike = expected[0] == found[0] or {expected[0], found[0]} <= DATA_FAULTS
    if not are_alike or (expected[0] == 0 and expected != found):
        return f"MySQL {expected}\n  Coppice {found}"
    if statement.startswith("CREATE TABLE"):
        return None
    theirs, ours = mysql.contents(), coppice.contents()
    return None if theirs == ours else f"only in MySQL {list(theirs - ours)}\n  only in Coppice {list(ours - theirs)}"


def run_round(mysql: Server, coppice: Server, seed: int, steps: int, tally: Counter[str]) -> bool:
    database, generator = f"statements_{uuid.uuid4().hex[:8]}", Generator(seed)
    for server in (mysql, coppice):
        server.run(f"CREATE DATABASE {database} COLLATE utf8mb4_0900_bin")
        server.run(f"USE {database}")
    try:
        setup = generator.tables()
        for statement in [*setup, *(generator.statement() for _ in range(steps))]:
            if report := difference(mysql, coppice, statement, tally):
                print(f"seed {seed}", *setup, f"{statement}\n  {report}\n", sep="\n", flush=True)
                return False
        return True
    finally:
        for server in (mysql, coppice):
            server.run(f"DROP DATABASE {database}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mysql_port", type=int)
    parser.add_argument("coppice_port", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    mysql, coppice = Server(args.mysql_port), Server(args.coppice_port)
    tally: Counter[str] = Counter()
    seeds = range(args.seed, args.seed + args.rounds)
    failures = sum(not run_round(mysql, coppice, seed, args.steps, tally) for seed in seeds)
    print(f"{failures} of {args.rounds} rounds differ; {tally['accepted']} accepted, {tally['refused']} refused")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
