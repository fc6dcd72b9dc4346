"""Runs generated joins, subqueries, groupings, windows and set operations on MySQL and on both of Coppice's paths.

    python tests/differential/queries.py MYSQL_PORT COPPICE_PORT [--seed N] [--count N] [--depth N] [--rows N]

Both servers listen on 127.0.0.1 and let root in with no password. The run makes a database of its own in each,
and drops it afterwards.
"""

import argparse
import re
import sys
import uuid
from collections import Counter

import pymysql
from expressions import REFUSED, Server
from query_grammar import Generator, table_statements

# MySQL's own rewrites give some wrong answers, so a difference is put to it again without them.
PLAIN_PLANS = (
    "semijoin=off,materialization=off,derived_merge=off,derived_condition_pushdown=off,block_nested_loop=off,"
    "hash_set_operations=off"
)

Rows = list[tuple[str, ...]]


def ask(server: Server, query: str, is_ordered: bool) -> Rows | pymysql.MySQLError:
    cursor = server.connection.cursor()
    try:
        cursor.execute(query)
    except pymysql.MySQLError as error:
        if not server.connection.open:
            raise ConnectionError(query) from error
        return error
    rows = [tuple(map(shown, row)) for row in cursor.fetchall()]
    return rows if is_ordered else sorted(rows)


def shown(cell: str | None) -> str:
    """Zero and minus zero are one group, which either may stand for."""
    return "NULL" if cell is None else re.sub(r"^-0$", "0", cell)


def describe(expected: Rows, found: Rows | pymysql.MySQLError) -> str:
    if isinstance(found, pymysql.MySQLError):
        return str(found)
    missing, extra = Counter(expected) - Counter(found), Counter(found) - Counter(expected)
    return f"lacks {list(missing.elements())[:4]}, adds {list(extra.elements())[:4]} of {len(expected)} rows"


def compare(mysql: Server, coppice: Server, seed: int, depth: int) -> str:
    """Names the outcome, and prints a difference."""
    (query, is_ordered), (spelled_out, _) = (Generator(seed, flag).statement(depth) for flag in (False, True))
    expected = ask(mysql, spelled_out, is_ordered)
    if isinstance(expected, pymysql.MySQLError):
        return f"MySQL's error {expected.args[0]}"
    outcome = "same"
    for path in ("ANALYTIC", "AUTO"):
        coppice.connection.query(f"SET coppice_query_path = '{path}'")
        found = ask(coppice, query, is_ordered)
        if found == expected:
            continue
        if isinstance(found, pymysql.MySQLError) and found.args[0] == REFUSED:
            return "refused by name"
        mysql.connection.query(f"SET optimizer_switch = '{PLAIN_PLANS}'")
        plain = ask(mysql, spelled_out, is_ordered)
        mysql.connection.query("SET optimizer_switch = DEFAULT")
        if found != plain:
            print(f"seed {seed}, {path}: {describe(expected, found)}\n    {query}", flush=True)
            return "different"
        outcome = "same without MySQL's rewrites"
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare generated queries on MySQL and Coppice.")
    parser.add_argument("mysql_port", type=int)
    parser.add_argument("coppice_port", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--depth", type=int, default=2, help="levels of subqueries")
    parser.add_argument("--rows", type=int, default=12, help="of the largest table; 40000 brings in more cores")
    options = parser.parse_args()

    database, setup = f"queries_{uuid.uuid4().hex}", table_statements(options.seed, options.rows)
    mysql = Server(options.mysql_port, database, [*setup, "SET max_execution_time = 1000"])
    coppice = Server(options.coppice_port, database, setup)
    try:
        seeds = range(options.seed, options.seed + options.count)
        tally = Counter(compare(mysql, coppice, seed, options.depth) for seed in seeds)
    finally:
        mysql.close()
        coppice.close()
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    return 1 if tally["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
