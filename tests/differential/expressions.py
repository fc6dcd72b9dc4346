"""Runs generated expressions on MySQL and on Coppice, and reports where their answers differ.

    python tests/differential/expressions.py MYSQL_PORT COPPICE_PORT [--seed N] [--count N] [--depth N]

Both servers listen on 127.0.0.1 and let root in with no password. The run makes a database of its own in each,
and drops it afterwards.
"""

import argparse
import math
import sys
import uuid
from collections import Counter
from dataclasses import dataclass

import pymysql
from expression_grammar import COLUMNS, WRITTEN_FROM, Expression, Generator, table_statements
from pymysql.constants import FIELD_TYPE

ROW_COUNT = 16
PATHS = ("ROWS", "ANALYTIC")
REFUSED = 1235
COLLATION_ERRORS = (1267, 1270, 1271, 3995)
FLOATS = (FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE)

Cell = str | bytes | None


@dataclass(frozen=True)
class Answer:
    """The last column of a result, or an error."""

    cells: tuple[Cell, ...] = ()
    is_float: bool = False
    error: tuple[int, str] | None = None


class Server:
    def __init__(self, port: int, database: str, setup: list[str]) -> None:
        self.connection = pymysql.connect(
            host="127.0.0.1", port=port, user="root", conv={}, autocommit=True, collation="utf8mb4_0900_bin"
        )
        self.database = database
        for statement in [f"CREATE DATABASE {database}", f"USE {database}", *setup]:
            self.run(statement)

    def run(self, statement: str) -> None:
        self.connection.cursor().execute(statement)

    def ask(self, query: str) -> Answer:
        """`query` may be several statements on lines of their own, of which the last answers."""
        cursor = self.connection.cursor()
        try:
            for statement in query.splitlines():
                cursor.execute(statement)
        except pymysql.MySQLError as error:
            if not self.connection.open:
                raise
            return Answer(error=(error.args[0], error.args[1]))
        return Answer(tuple(row[-1] for row in cursor.fetchall()), cursor.description[-1][1] in FLOATS)

    def close(self) -> None:
        self.run(f"DROP DATABASE {self.database}")


def same_cell(expected: Cell, found: Cell, is_float: bool) -> bool:
    if is_float and expected is not None and found is not None:
        return math.isclose(float(expected), float(found), rel_tol=1e-11)
    return expected == found


def difference(expected: Answer, found: Answer) -> str | None:
    if expected.error or found.error:
        if expected.error and found.error:
            return None
        return f"MySQL {expected.error or expected.cells[:3]}, Coppice {found.error or found.cells[:3]}"
    if len(expected.cells) != len(found.cells):
        return f"MySQL {expected.cells}, Coppice {found.cells}"
    for row, (wanted, given) in enumerate(zip(expected.cells, found.cells, strict=True)):
        if not same_cell(wanted, given, expected.is_float and found.is_float):
            return f"row {row}: MySQL {wanted!r}, Coppice {given!r}"
    return None


class Comparison:
    def __init__(self, mysql: Server, coppice: Server) -> None:
        self.mysql, self.coppice = mysql, coppice
        self.tally: Counter[str] = Counter()

    def check(self, shape: str, expression: Expression) -> None:
        """Puts the expression in the query `shape`, and prints it if the answers differ."""
        query = shape.replace("{}", expression.sql)
        expected, found = self.mysql.ask(query), self.coppice.ask(query)
        report = difference(expected, found)
        if report is None:
            self.tally["both fail" if expected.error else "same"] += 1
        elif found.error and found.error[0] == REFUSED:
            self.tally["refused by name"] += 1
        elif expected.error and expected.error[0] in COLLATION_ERRORS:
            self.tally["mixing MySQL's collations"] += 1
        elif (culprit := self.innermost(expression)) and self.agrees_once_stored(culprit):
            self.tally["same once MySQL stores the operands"] += 1
        else:
            self.tally["different"] += 1
            if culprit:
                query, report = scan(culprit.sql), self.scan_difference(culprit)
            print(f"{query}\n    {report}")

    def scan_difference(self, expression: Expression) -> str | None:
        expected, found = self.mysql.ask(scan(expression.sql)), self.coppice.ask(scan(expression.sql))
        is_aggregate = not expected.error and len(expected.cells) != ROW_COUNT
        return None if is_aggregate else difference(expected, found)

    def innermost(self, expression: Expression) -> Expression | None:
        """The smallest part of an expression on which a scan differs."""
        inner = next(filter(None, map(self.innermost, expression.operands)), None)
        return inner or (expression if self.scan_difference(expression) else None)

    def agrees_once_stored(self, expression: Expression) -> bool:
        """MySQL passes some values between operators in another form than their type says, but never stores them so."""
        stored = {f"operand{place}": part.sql for place, part in enumerate(expression.operands) if part.operands}
        if not stored:
            return False
        names = [f"operand{place}" if part.operands else part.sql for place, part in enumerate(expression.operands)]
        columns = ", ".join(f"{sql} AS {name}" for name, sql in stored.items())
        query = scan(expression.form.format(*names), f"(SELECT *, {columns} FROM samples LIMIT {ROW_COUNT}) AS kept")
        return difference(self.mysql.ask(query), self.coppice.ask(scan(expression.sql))) is None


def scan(sql: str, table: str = "samples") -> str:
    return f"SELECT {sql} FROM {table} ORDER BY id"


def queries(seed: int, depth: int) -> list[tuple[str, Expression]]:
    """Constants, a scan, a lookup by key, a filter, a grouping, and a write in strict mode."""
    over_columns = Generator(seed, 0.7)
    # MySQL's TIMESTAMP has a narrower range.
    targets = [column for column in COLUMNS if column.kind in WRITTEN_FROM and "TIMESTAMP" not in column.sql_type]
    target = over_columns.random.choice(targets)
    write = f"REPLACE INTO written (id, {target.name}) SELECT 0, {{}} FROM samples WHERE id = {seed % ROW_COUNT}"
    return [
        ("SELECT {}", Generator(seed, 0).expression(depth)),
        (scan("{}"), over_columns.expression(depth)),
        (f"SELECT {{}} FROM samples WHERE id = {seed % ROW_COUNT}", over_columns.expression(depth)),
        ("SELECT id FROM samples WHERE {} ORDER BY id", over_columns.operand("truth", depth)),
        ("SELECT id % 3 AS part, {} FROM samples GROUP BY part ORDER BY part", over_columns.aggregate()),
        (f"{write}\nSELECT {target.name} FROM written", over_columns.operand(WRITTEN_FROM[target.kind], depth - 1)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare generated expressions on MySQL and Coppice.")
    parser.add_argument("mysql_port", type=int)
    parser.add_argument("coppice_port", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000, help="rounds of six queries on each path")
    parser.add_argument("--depth", type=int, default=2, help="levels of operators in an expression")
    options = parser.parse_args()

    database, setup = f"expressions_{uuid.uuid4().hex}", table_statements(options.seed, ROW_COUNT)
    mysql, coppice = Server(options.mysql_port, database, setup), Server(options.coppice_port, database, setup)
    comparison = Comparison(mysql, coppice)
    try:
        for seed in range(options.seed, options.seed + options.count):
            for path in PATHS:
                coppice.run(f"SET coppice_query_path = '{path}'")
                for shape, expression in queries(seed, options.depth):
                    comparison.check(shape, expression)
    finally:
        mysql.close()
        coppice.close()
    print(", ".join(f"{count} {outcome}" for outcome, count in comparison.tally.items()))
    return 1 if comparison.tally["different"] else 0


if __name__ == "__main__":
    sys.exit(main())
