"""Small tables full of NULLs and duplicates, and a seeded generator of queries over them that have one right answer."""

import random
from collections.abc import Callable
from dataclasses import dataclass

LITERALS = {
    "int": ["0", "1", "2", "3", "4", "7", "-1"],
    "text": ["'a'", "'b'", "'ab'", "''", "'B'", "'a longer text than twelve bytes'"],
    "decimal": ["0.00", "1.00", "2.50", "3.00", "-0.25"],
    "double": ["0e0", "-0e0", "1e0", "2.5e0", "-4e0"],
    "date": ["DATE '2024-01-01'", "DATE '2024-01-02'", "DATE '2024-01-05'", "DATE '2024-03-01'"],
}
KINDS = ["int"] * 7 + ["text", "text", "decimal", "double", "date"]
COMPARISONS = ["=", "=", "=", "<", ">", "<=", ">=", "<>"]
COLUMNS = {"id": "int", "a": "int", "b": "int", "n": "int", "s": "text", "m": "decimal", "f": "double", "d": "date"}
DEFINITION = "id INT NOT NULL, a INT, b BIGINT, n SMALLINT NOT NULL, s VARCHAR(40), m DECIMAL(6,2), f DOUBLE, d DATE"
# Name, rows, keys. `main` comes only first in a query, so that it can be large.
TABLES = [
    ("main", 12, ", PRIMARY KEY (id)"),
    ("keyed", 8, ", PRIMARY KEY (id), KEY (a)"),
    ("pairs", 7, ", PRIMARY KEY (n, id), KEY (s, b)"),
    ("keyless", 6, ""),
    ("single", 1, ", PRIMARY KEY (id)"),
    ("vacant", 0, ", PRIMARY KEY (id)"),
]


def table_statements(seed: int, main_rows: int) -> list[str]:
    chance = random.Random(seed)

    def cell(name: str, row: int) -> str:
        if name == "id":
            return str(row)
        return "NULL" if name != "n" and chance.random() < 0.2 else chance.choice(LITERALS[COLUMNS[name]])

    statements = []
    for table, row_count, keys in TABLES:
        statements.append(f"CREATE TABLE {table} ({DEFINITION}{keys}) COLLATE utf8mb4_0900_bin")
        ids = range(main_rows if table == "main" else row_count)
        rows = [f"({', '.join(cell(name, row if keys else row // 2) for name in COLUMNS)})" for row in ids]
        if rows:
            statements.append(f"INSERT INTO {table} VALUES {', '.join(rows)}")
    return statements


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


@dataclass(frozen=True)
class Scope:
    """The columns of one SELECT, and of those around it."""

    own: list[Value]
    outer: list[Value]

    @property
    def all(self) -> list[Value]:
        return self.own + self.outer


class Generator:
    """With `for_mysql`, the same seed gives the same query with what MySQL lacks spelled out."""

    def __init__(self, seed: int, for_mysql: bool) -> None:
        self.random = random.Random(seed)
        self.for_mysql = for_mysql
        self.names = 0
        self.has_main = False
        self.common_tables: list[tuple[str, list[str]]] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *makers: Callable[[], str]) -> str:
        return self.random.choice(makers)()

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def kinds(self, most: int) -> list[str]:
        return self.random.choices(KINDS, k=self.random.randint(1, most))

    def statement(self, depth: int) -> tuple[str, bool]:
        """A query, and whether the order of its rows is fixed."""
        definitions = []
        while self.chance(0.15):
            name, kinds = self.name("w"), self.kinds(3)
            definitions.append(f"{name} AS ({self.common_table(name, kinds, depth - 1)})")
            self.common_tables.append((name, kinds))
        if not definitions and self.chance(0.1):
            return self.totals_of_join(), False
        kinds, is_ordered = self.kinds(4), self.chance(0.3)
        query = self.query(kinds, [], depth, may_limit=False) + (self.ending(kinds) if is_ordered else "")
        return (f"WITH RECURSIVE {', '.join(definitions)} " if definitions else "") + query, is_ordered

    def totals_of_join(self) -> str:
        """Sums one table by the columns of others, which allows it to be grouped before it is joined."""
        (facts, measures), (left, known), (right, added) = (self.table([], 0) for _ in range(3))
        joins = [self.random.choice(["JOIN", "LEFT JOIN", "RIGHT JOIN"]) for _ in range(2)]
        tables = f"{facts} {joins[0]} {left} ON {self.column('int', measures)} = {self.column('int', known)}"
        if self.chance(0.5):
            tables += f" {joins[1]} {right} ON {self.column('int', known)} = {self.column('int', added)}"
            known += added
        totals = [self.aggregate(kind, Scope(measures, []), 0) for kind in ["int", *self.kinds(1)]]
        key = self.random.choice(known).sql
        return f"SELECT {key}, COUNT(*), {', '.join(totals)} FROM {tables} GROUP BY {key}"

    def common_table(self, name: str, kinds: list[str], depth: int) -> str:
        self.has_main = True
        if self.chance(0.7):
            return self.query(kinds, [], depth)
        kinds[:] = ["int", "int"]
        union, column = self.random.choice(["UNION", "UNION ALL"]), self.random.choice(["a", "n"])
        step = f"SELECT k.{column}, r.c1 + 1 FROM {name} r JOIN keyed k ON k.id = r.c0 WHERE r.c1 < 3"
        return f"SELECT b AS c0, 0 AS c1 FROM keyless {union} {step}"

    def query(self, kinds: list[str], outer: list[Value], depth: int, may_limit: bool = True) -> str:
        """Its columns are c0, c1 and so on."""
        query = self.select(kinds, outer, depth)
        while self.chance(0.12):
            # MySQL gets INTERSECT and EXCEPT wrong if they are correlated, or if only their right side has NULLs.
            operator = self.random.choice(["UNION"] if outer else ["UNION", "INTERSECT", "EXCEPT"])
            if operator != "UNION":
                nulls = ", ".join("NULL" for _ in kinds)
                query = f"({query}) UNION ALL (SELECT {nulls} FROM vacant)"
            quantifier = self.random.choice(["", " ALL"])
            query = f"({query}) {operator}{quantifier} ({self.query(kinds, outer, depth - 1)})"
        return query + (self.ending(kinds) if may_limit and self.chance(0.12) else "")

    def ending(self, kinds: list[str], count: int | None = None) -> str:
        positions = self.random.sample(range(1, len(kinds) + 1), len(kinds))
        order = ", ".join(f"{position}{self.direction()}" for position in positions)
        count = count or self.random.choice([0, 1, 1, 2, 2, 3, 3, 5, 50, 50])
        return f" ORDER BY {order} LIMIT {count} OFFSET {self.random.choice([0, 0, 0, 1, 2])}"

    def direction(self) -> str:
        return self.random.choice(["", "", " DESC"])

    def select(self, kinds: list[str], outer: list[Value], depth: int) -> str:
        tables, own = self.joins(outer, depth)
        scope = Scope(own, outer)
        clauses = f" FROM {tables}"
        if self.chance(0.8 if outer else 0.55):
            clauses += f" WHERE {self.condition(scope, depth)}"
        shape = self.random.random()
        if shape < 0.25:
            items, grouping = self.grouped(kinds, scope, depth)
            clauses += grouping
        elif shape < 0.4:
            items = [self.window(kind, own) if self.chance(0.6) else self.column(kind, own) for kind in kinds]
        else:
            items = [self.value(kind, scope, depth) for kind in kinds]
        listed = ", ".join(f"{item} AS c{position}" for position, item in enumerate(items))
        return f"SELECT {'DISTINCT ' if self.chance(0.1) else ''}{listed}{clauses}"

    def grouped(self, kinds: list[str], scope: Scope, depth: int) -> tuple[list[str], str]:
        keys = self.random.sample(scope.own, min(len(scope.own), self.random.choice([0, 0, 1, 1, 2])))
        is_rollup = bool(keys) and not scope.outer and self.chance(0.15)
        totals = [Value(self.aggregate(kind, scope, depth), kind) for kind in [*kinds, "int"]]
        # MySQL rejects or misreads some subqueries over aggregates and rolled-up keys.
        results, inner = Scope(keys + totals, scope.outer), Scope([] if is_rollup else keys, scope.outer)
        items = [self.value(kind, inner, depth) if self.chance(0.2) else self.value(kind, results, 0) for kind in kinds]
        clauses = f" GROUP BY {', '.join(key.sql for key in keys)}" if keys else ""
        if is_rollup:
            clauses += " WITH ROLLUP"
        if self.chance(0.3):
            clauses += f" HAVING {totals[-1].sql} {self.random.choice(COMPARISONS)} {self.value('int', inner, 0)}"
        return items, clauses

    def aggregate(self, kind: str, scope: Scope, depth: int) -> str:
        # An aggregate with no column of its own SELECT would belong to another.
        own = self.random.choice(scope.own).sql
        if kind == "int" and self.chance(0.5):
            other = self.random.choice(scope.own).sql
            return f"COUNT({self.random.choice(['*', own, f'DISTINCT {own}', f'DISTINCT {own}, {other}'])})"
        argument = self.column(kind, scope.own)
        if self.chance(0.3):
            argument = f"IF({own} IS NULL, {self.value(kind, scope, min(depth, 1))}, {argument})"
        if kind == "text" and self.chance(0.3):
            joined = f"GROUP_CONCAT({self.random.choice(['', 'DISTINCT '])}{argument} ORDER BY 1)"
            return f"LEFT({joined}, 100)"
        sums = ["SUM(", "SUM(DISTINCT "] if kind in ("int", "decimal", "double") else []
        return f"{self.random.choice(['MIN(', 'MAX(', *sums])}{argument})"

    def window(self, kind: str, own: list[Value]) -> str:
        keys = self.random.sample(own, min(len(own), self.random.randint(0, 2)))
        partition = f"PARTITION BY {', '.join(key.sql for key in keys)} " if keys else ""
        key = self.random.choice(own)
        by_key = f"ORDER BY {key.sql}{self.direction()}"
        # Rows that tie on every column are alike, but two windows could number them in different orders.
        by_all = f"{by_key}, {', '.join(value.sql for value in own)}"
        argument = self.column(kind, own)
        totals = [f"MIN({argument})", f"MAX({argument})"]
        totals += [f"SUM({argument})"] if kind in ("int", "decimal", "double") else []
        totals += ["COUNT(*)", f"COUNT({key.sql})"] if kind == "int" else []
        picks = [f"FIRST_VALUE({argument})", f"LAST_VALUE({argument})", f"NTH_VALUE({argument}, 2)"]
        distance = "INTERVAL {} DAY" if key.kind == "date" else "{}"
        forms = [
            (self.random.choice(totals), self.random.choice(["", by_key])),
            (self.random.choice(totals), by_key + ("" if key.kind == "text" else self.frame("RANGE", distance))),
        ]
        if kind == "int":
            forms.append((self.random.choice(["RANK()", "DENSE_RANK()"]), by_key))
        if all(not value.sql.startswith("bag") for value in own):
            forms.append((self.random.choice(totals + picks), by_all + self.frame("ROWS", "{}")))
            forms.append((f"{self.random.choice(['LAG', 'LEAD'])}({argument}, {self.random.randint(0, 2)})", by_all))
            if kind == "int":
                forms.append((self.random.choice(["ROW_NUMBER()", "NTILE(3)"]), by_all))
        function, order = self.random.choice(forms)
        call = f"{function} OVER ({partition}{order})"
        return f"CAST({call} AS SIGNED)" if kind == "int" else call

    def frame(self, units: str, distance: str) -> str:
        near, far = distance.format(self.random.randint(0, 1)), distance.format(self.random.randint(1, 3))
        bounds = [f"{far} PRECEDING", f"{near} PRECEDING", "CURRENT ROW", f"{near} FOLLOWING", f"{far} FOLLOWING"]
        start, end = sorted(self.random.sample(["UNBOUNDED PRECEDING", *bounds, "UNBOUNDED FOLLOWING"], 2), key=rank)
        return f" {units} BETWEEN {start} AND {end}"

    def joins(self, outer: list[Value], depth: int) -> tuple[str, list[Value]]:
        sql, columns = self.table(outer, depth)
        for _ in range(self.random.choice([0, 0, 0, 1, 1, 2, 3] if depth > 0 else [0, 0, 0, 1])):
            join = self.random.choice(["JOIN", "JOIN", "LEFT JOIN", "LEFT JOIN", "RIGHT JOIN"])
            if depth > 0 and join != "RIGHT JOIN" and self.chance(0.15):
                right, added = self.derived(columns + outer, depth)
                right = f"LATERAL {right}"
            elif join != "RIGHT JOIN" and self.chance(0.06):
                right, added = self.json_table(columns + outer)
            elif self.chance(0.1):
                right, added = self.joins(outer, depth - 1)
                right = f"({right})" if " JOIN " in right else right
            else:
                right, added = self.table(outer, depth)
            on = self.condition(Scope(added, columns + outer), depth - 1 if self.chance(0.7) else depth)
            sql, columns = f"{sql} {join} {right} ON {on}", columns + added
        return sql, columns

    def table(self, outer: list[Value], depth: int) -> tuple[str, list[Value]]:
        if self.common_tables and self.chance(0.4):
            name, kinds = self.random.choice(self.common_tables)
            return self.aliased(name, kinds)
        if depth > 0 and self.chance(0.2):
            return self.derived(outer, depth)
        if depth > 0 and self.chance(0.05):
            return self.full_join(outer)
        name = self.random.choice(["keyed", "pairs", "keyless"] * 7 + ["single", "vacant"])
        if not self.has_main:
            name, self.has_main = "main", True
        # A `bag` may have equal rows.
        alias = self.name("bag" if name == "keyless" else "t")
        return f"{name} {alias}", [Value(f"{alias}.{column}", kind) for column, kind in COLUMNS.items()]

    def aliased(self, table: str, kinds: list[str]) -> tuple[str, list[Value]]:
        alias = self.name("bag")
        return f"{table} {alias}", [Value(f"{alias}.c{position}", kind) for position, kind in enumerate(kinds)]

    def derived(self, outer: list[Value], depth: int) -> tuple[str, list[Value]]:
        kinds = ["int", *self.kinds(2)]
        return self.aliased(f"({self.query(kinds, outer, depth - 1)})", kinds)

    def json_table(self, outer: list[Value]) -> tuple[str, list[Value]]:
        items = ", ".join(self.column("int", outer) for _ in range(self.random.randrange(4)))
        return self.aliased(f"JSON_TABLE(JSON_ARRAY({items}), '$[*]' COLUMNS (c0 INT PATH '$'))", ["int"])

    def full_join(self, outer: list[Value]) -> tuple[str, list[Value]]:
        self.has_main = True
        (left, left_columns), (right, right_columns) = self.table([], 0), self.table([], 0)
        on = self.condition(Scope(right_columns, left_columns + outer), 0)
        kinds, both = ["int", *self.kinds(3)], left_columns + right_columns
        items = ", ".join(f"{self.column(kind, both)} AS c{position}" for position, kind in enumerate(kinds))
        query = f"SELECT {items} FROM {left} FULL JOIN {right} ON {on}"
        if self.for_mysql:
            unmatched = f"FROM {right} LEFT JOIN {left} ON FALSE WHERE NOT EXISTS (SELECT 1 FROM {left} WHERE {on})"
            query = f"SELECT {items} FROM {left} LEFT JOIN {right} ON {on} UNION ALL SELECT {items} {unmatched}"
        return self.aliased(f"({query})", kinds)

    def column(self, kind: str, columns: list[Value]) -> str:
        """A column of that kind, or else something of that kind that reads one."""
        if alike := [column.sql for column in columns if column.kind == kind]:
            return self.random.choice(alike)
        first, second = self.random.sample(LITERALS[kind], 2)
        return f"IF({self.random.choice(columns).sql} IS NULL, {first}, {second})" if columns else first

    def value(self, kind: str, scope: Scope, depth: int) -> str:
        def column() -> str:
            return self.column(kind, scope.outer if scope.outer and self.chance(0.15) else scope.own)

        def literal() -> str:
            return self.random.choice(LITERALS[kind])

        makers: list[Callable[[], str]] = [column] * 8 + [literal, lambda: f"COALESCE({column()}, {literal()})"]
        makers.append(lambda: f"CASE WHEN {self.condition(scope, depth - 1)} THEN {column()} END")
        if kind == "int":
            makers += [lambda: f"({column()} + {column()})", lambda: f"({self.predicate(scope, depth)})"]
        if depth > 0:
            makers += [lambda: self.scalar_subquery(kind, scope, depth)] * 3
        return self.one_of(*makers)

    def scalar_subquery(self, kind: str, scope: Scope, depth: int) -> str:
        if self.chance(0.4):
            return f"({self.query([kind], scope.all, depth - 1, may_limit=False)}{self.ending([kind], 1)})"
        if self.chance(0.2):
            alias = self.name("t")
            item = self.column(kind, [Value(f"{alias}.{name}", kind) for name, kind in COLUMNS.items()])
            return f"(SELECT {item} FROM keyed {alias} WHERE {alias}.id = {self.column('int', scope.all)})"
        tables, own = self.joins(scope.all, depth - 1)
        inner = Scope(own, scope.all)
        return (
            f"(SELECT {self.aggregate(kind, inner, depth - 1)} FROM {tables} WHERE {self.condition(inner, depth - 1)})"
        )

    def condition(self, scope: Scope, depth: int) -> str:
        def predicate() -> str:
            return self.predicate(scope, depth)

        return self.one_of(
            *[predicate] * 5,
            lambda: f"{predicate()} AND {predicate()}",
            lambda: f"({predicate()} OR {predicate()})",
            lambda: "({0} AND {1} OR {0} AND {2})".format(self.predicate(scope, 0), predicate(), predicate()),
            lambda: f"NOT ({predicate()})",
        )

    def predicate(self, scope: Scope, depth: int) -> str:
        kind, negation = self.random.choice(KINDS), self.random.choice(["", "NOT "])
        comparison, own = self.random.choice(COMPARISONS), self.column(kind, scope.own)

        def link() -> str:
            operator = "<=>" if self.chance(0.1) else comparison
            return f"{own} {operator} {self.column(kind, scope.outer or scope.own)}"

        def rows(*kinds: str) -> str:
            # Within IN or ANY, MySQL allows no LIMIT directly, and overlooks a window's NULLs.
            alias = self.name("bag")
            query = self.query(list(kinds), scope.all, depth - 1)
            while " OVER " in query:
                query = self.query(list(kinds), scope.all, depth - 1)
            return f"(SELECT * FROM ({query}) {alias})" if " LIMIT " in query else f"({query})"

        makers: list[Callable[[], str]] = [link] * (6 if scope.outer else 0)
        makers += [
            lambda: f"{own} {comparison} {self.value(kind, scope, depth)}",
            lambda: f"{own} {comparison} {self.random.choice(LITERALS[kind])}",
            lambda: f"{self.value(kind, scope, depth)} IS {negation}NULL",
            lambda: f"{own} {negation}IN ({', '.join(self.random.sample([*LITERALS[kind], 'NULL'], 3))})",
        ]
        if depth > 0:
            makers += [
                lambda: f"{negation}EXISTS ({self.query([kind], scope.all, depth - 1)})",
                lambda: f"{own} {negation}IN {rows(kind)}",
                lambda: f"{own} {comparison} {self.random.choice(['ANY', 'ALL'])} {rows(kind)}",
                lambda: f"({own}, {self.column('int', scope.own)}) {negation}IN {rows(kind, 'int')}",
            ]
        return self.one_of(*makers)


def rank(bound: str) -> int:
    """Orders the bounds of a frame."""
    side = -1 if "PRECEDING" in bound else 1 if "FOLLOWING" in bound else 0
    return side * (100 if "UNBOUNDED" in bound else 1 + int("0" + "".join(filter(str.isdigit, bound))))
