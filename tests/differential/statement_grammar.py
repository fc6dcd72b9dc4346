"""Generates tables, writes and changes of schema whose outcome MySQL defines."""

import random

TABLES = ("parent", "child", "heap")
NUMBERS = ["0", "1", "2", "3", "7", "-1", "100", "2.5", "'4'", "NULL"]
# Each type, with values that fit it and a few that do not.
TYPES = {
    "INT": [*NUMBERS, "2147483647"],
    "TINYINT": [*NUMBERS, "127", "300"],
    "SMALLINT UNSIGNED": NUMBERS,
    "DECIMAL(5,2)": [*NUMBERS, "1.005", "999.995"],
    "VARCHAR(3)": ["''", "'a'", "'A'", "'ab '", "'äöü'", "'5'", "12", "'abcd'", "NULL"],
    "CHAR(4)": ["''", "'a'", "'b '", "'7'", "1.5", "NULL"],
    "DOUBLE": [*NUMBERS, "1e10", "0.125"],
}
NUMERIC = ["INT", "TINYINT", "SMALLINT UNSIGNED", "DECIMAL(5,2)"]


class Generator:
    """`id` is the key of parent and child, `p` refers to a parent, and a, b and c take any type."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.types = {"a": self.pick(*NUMERIC), "b": self.pick(*NUMERIC), "c": self.pick(*TYPES)}

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def maybe(self, text: str, chance: float = 0.3) -> str:
        return text if self.random.random() < chance else ""

    def column(self, name: str, kind: str) -> str:
        return f"{name} {kind}{self.maybe(' NOT NULL', 0.2)}{self.maybe(' DEFAULT 1')}"

    def tables(self) -> list[str]:
        def columns() -> str:
            return ", ".join(self.column(name, kind) for name, kind in self.types.items())

        actions = ("CASCADE", "SET NULL", "RESTRICT")
        extras = (", UNIQUE (a)", ", KEY (b, a)", ", CHECK (a <> 3)", ", UNIQUE (b, c)", "")
        reference = f"REFERENCES parent (id) ON DELETE {self.pick(*actions)} ON UPDATE {self.pick(*actions)}"
        doubled = self.maybe(", g BIGINT AS (p * 2) VIRTUAL")
        return [
            f"CREATE TABLE parent (id INT PRIMARY KEY, p INT, {columns()}{self.pick(*extras)})",
            f"CREATE TABLE child (id INT PRIMARY KEY, p INT, {columns()}{doubled}, FOREIGN KEY (p) {reference})",
            f"CREATE TABLE heap (id INT, p INT, {columns()}{self.maybe(', g BIGINT AS (id * 2) STORED')})",
        ]

    def value(self, column: str) -> str:
        if column in ("id", "p"):
            return str(self.random.randrange(12))
        return self.maybe("DEFAULT", 0.1) or self.pick(*TYPES[self.types[column]])

    def condition(self, table: str) -> str:
        column, number = self.pick("id", "id", "p", "a", "b"), self.random.randrange(12)
        other = self.pick(*(name for name in TABLES if name != table))
        return self.pick(
            f"{table}.{column} {self.pick('=', '=', '<', '>=', '<>')} {number}",
            f"{table}.{column} IN ({number}, {number + 1})",
            f"{table}.{column} IS NULL",
            f"{table}.id {self.maybe('NOT ')}IN (SELECT p FROM {other} o)",
            f"EXISTS (SELECT 1 FROM {other} o WHERE o.id = {table}.p)",
        )

    def assignments(self, table: str, extra: tuple[str, ...] = ()) -> str:
        def one(column: str) -> str:
            computed = (f"{table}.a + 1", f"{table}.b", f"{table}.id - 2", f"COALESCE({table}.p, 0) * 3", *extra)
            is_plain = column == "c" or self.random.random() < 0.5
            return f"{column} = {self.value(column) if is_plain else self.pick(*computed)}"

        return ", ".join(one(column) for column in self.random.sample(["p", "a", "b", "c"], self.random.randint(1, 2)))

    def insert(self, table: str) -> str:
        columns = ["id", *self.random.sample(["p", "a", "b", "c"], self.random.randint(2, 4))]
        rows = ", ".join(f"({', '.join(map(self.value, columns))})" for _ in range(self.random.randint(1, 3)))
        summand = self.pick("a", "b", "p + child.a")
        target = f"INTO {table} ({', '.join(columns)})"
        source = f"SELECT {', '.join(columns)} FROM parent WHERE {self.condition('parent')} ORDER BY id"
        return self.pick(
            f"INSERT {target} VALUES {rows}",
            f"INSERT IGNORE {target} VALUES {rows}",
            # REPLACE deletes and inserts, but MySQL 9.6 runs no ON DELETE action for it.
            f"{'INSERT' if table == 'parent' else 'REPLACE'} {target} VALUES {rows}",
            f"INSERT {target} VALUES {rows} ON DUPLICATE KEY UPDATE {self.assignments(table, ('VALUES(a)',))}",
            f"INSERT {target} VALUES {rows} AS new ON DUPLICATE KEY UPDATE {self.assignments(table, ('new.b',))}",
            f"INSERT {self.maybe('IGNORE ')}{target} {source}",
            f"INSERT INTO child (id, a) SELECT id, 1 FROM parent s ORDER BY id ON DUPLICATE KEY UPDATE b = s.{summand}",
        )

    def change(self, table: str) -> str:
        order = f" ORDER BY id{self.maybe(' DESC')}, p, a, b, c"
        rows = f"WHERE {self.condition(table)}{order}{self.maybe(' LIMIT 2')}"
        joined = f"heap {self.maybe('LEFT ')}JOIN parent ON parent.id = heap.p"
        return self.pick(
            f"UPDATE {table} SET {self.assignments(table)} {rows}",
            f"UPDATE {self.maybe('IGNORE ')}{table} SET {self.assignments(table)} {rows}",
            f"UPDATE {table} SET id = id + {self.pick('1', '-1', '5')} {rows}",
            f"UPDATE {joined} SET heap.a = parent.b WHERE heap.id > {self.value('id')}",
            f"UPDATE heap SET b = (SELECT MAX(a) FROM child WHERE child.p = heap.p) WHERE {self.condition('heap')}",
            f"DELETE {self.maybe('IGNORE ')}FROM {table} {rows}",
            f"DELETE heap FROM {joined} WHERE parent.a IS NULL AND heap.id < {self.value('id')}",
        )

    def alter(self, table: str) -> str:
        column, added = self.pick("a", "b"), self.pick("x", "y")
        place = self.pick("", " FIRST", " AFTER a")
        return f"ALTER TABLE {table} " + self.pick(
            f"ADD {self.column(added, self.pick(*TYPES))}{place}",
            f"ADD {added} BIGINT AS (id + 1) STORED",
            f"DROP COLUMN {added}",
            f"MODIFY {added} {self.pick(*TYPES, 'BIGINT', 'TEXT', 'FLOAT')}",
            f"ADD {added} ENUM('5', '1') DEFAULT '1'",
            f"RENAME COLUMN {added} TO {self.pick('x', 'y')}",
            f"MODIFY {self.column(column, self.pick(*NUMERIC))}",
            f"ALTER {column} SET DEFAULT {self.pick('2', '-1', '2.5')}",
            f"ADD KEY by_{column} ({column})",
            f"ADD UNIQUE by_{column} ({column}, id)",
            f"DROP KEY by_{column}",
            f"ADD CONSTRAINT {table}_small CHECK ({column} < 100)",
            f"DROP CHECK {table}_small",
        )

    def statement(self) -> str:
        table, roll = self.pick(*TABLES, "parent"), self.random.random()
        if roll < 0.45:
            return self.insert(table)
        if roll < 0.82:
            return self.change(table)
        if roll < 0.9:
            return self.alter(table)
        return self.pick("BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT s", "ROLLBACK TO s", "RELEASE SAVEPOINT s")
