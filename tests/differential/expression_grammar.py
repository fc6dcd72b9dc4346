"""A table of awkward values, and a seeded generator of typed expressions over it."""

import random
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    name: str
    sql_type: str
    kind: str
    literals: tuple[str, ...]


def column(name: str, sql_type: str, kind: str, literals: str) -> Column:
    return Column(name, sql_type, kind, tuple(literals.split("|")))


COLUMNS = [
    column("tiny", "TINYINT", "small", "0|1|2|3|-1|-2|5|7|12|-13|40"),
    column("whole", "INT", "int", "0|1|-1|15|-25|1250|99999|2147483647|-2147483648|20240229"),
    column("big", "BIGINT", "int", "0|3|-7|9007199254740993|9223372036854775807|-9223372036854775807|123456"),
    column("plus", "INT UNSIGNED", "int", "0|1|4|255|4294967295|1700000000"),
    column("huge", "BIGINT UNSIGNED", "int", "0|2|10|9223372036854775808|18446744073709551615"),
    column("price", "DECIMAL(10,2)", "decimal", "0.00|0.50|-0.50|2.50|19.99|-2.35|99999999.99|3.00|0.01"),
    column("fine", "DECIMAL(18,5)", "decimal", "0.00000|1.00500|-0.00001|2.00000|1234567890123.45678|-7.49999"),
    column("wide", "DOUBLE", "double", "0e0|2.5e0|-2.5e0|3.5e0|0.1e0|1e15|1.5e-7|-123456.789e0|1e30|7e0"),
    column("narrow", "FLOAT", "double", "0e0|1.5e0|0.1e0|-2.25e0|16777216e0|3e0"),
    column(
        "word",
        "VARCHAR(40)",
        "text",
        "''|'a'|'oak'|'Oak '|'  a b  '|'élan'|'木林a'|'a,b,,c'|'www.example.org'|'50%'|'a_b'|'aaa'|'it''s'|'ß🌳'",
    ),
    column("numeral", "VARCHAR(30)", "numeral", "'0'|'7'|'010'|'-3'|'1.5'|'2.50'|' 4'|'12abc'|'1e2'|'abc'|''|'-.5'"),
    column("raw", "VARBINARY(20)", "bytes", "BINARY ''|BINARY 'a'|BINARY 'oak'|BINARY 'élan'|BINARY '12'"),
    column(
        "day",
        "DATE",
        "date",
        "DATE '2024-02-29'|DATE '2023-12-31'|DATE '2021-01-03'|DATE '1970-01-01'|DATE '9999-12-31'"
        "|DATE '1000-01-01'|DATE '2024-01-31'|DATE '2018-12-31'",
    ),
    column(
        "moment",
        "DATETIME",
        "datetime",
        "TIMESTAMP '2024-02-29 00:00:00'|TIMESTAMP '2023-12-31 23:59:59'|TIMESTAMP '1969-07-20 20:17:40'"
        "|TIMESTAMP '2024-01-31 12:30:05'|TIMESTAMP '9999-12-31 23:59:59'",
    ),
    column(
        "instant",
        "DATETIME(3)",
        "datetime",
        "TIMESTAMP '2024-03-10 02:30:00.500'|TIMESTAMP '1999-12-31 23:59:59.999'|TIMESTAMP '2024-02-29 00:00:00.000'",
    ),
    column(
        "stamp",
        "TIMESTAMP NULL",
        "datetime",
        "TIMESTAMP '2024-02-29 00:00:00'|TIMESTAMP '2001-09-09 01:46:40'|TIMESTAMP '2037-12-31 23:00:00'",
    ),
    column(
        "clock", "TIME", "time", "TIME '00:00:00'|TIME '10:30:05'|TIME '-01:15:00'|TIME '838:59:59'|TIME '25:00:01'"
    ),
    column("lap", "TIME(2)", "time", "TIME '00:00:00.50'|TIME '12:00:59.99'|TIME '-00:00:01.25'"),
    column(
        "spelled",
        "VARCHAR(30)",
        "datetext",
        "'2024-02-29'|'2024-01-31 10:00:00'|'2023-1-5'|'20240131'|'2024-01-31T23:59:59.25'|'99-12-31 1:2:3'",
    ),
    column("size", "ENUM('small','medium','large')", "label", "'small'|'medium'|'large'"),
    column("flags", "SET('x','y','z')", "label", "''|'x'|'x,z'|'y'"),
    column("vintage", "YEAR", "year", "2024|1999|1901|2155"),
    column("mask", "BIT(8)", "bit", "0|1|65|97"),
    column(
        "doc",
        "JSON",
        "json",
        """'1'|'2.5'|'"oak"'|'null'|'true'|'[]'|'{}'|'[1, [2, 3], "a", {"a": 1}]'|'[3, 1]'"""
        """|'{"b": [1, 2], "a": {"a": "x", "c d": null}, "aa": 1.5}'|'{"a": 2}'""",
    ),
]

# Kinds that stand for one of several.
UNIONS = {
    "number": "small int int decimal decimal double truth",
    "loose": "number number number number numeral label year bit",
    "string": "text text text text numeral label",
    "printable": "string string string number bytes when time year",
    "when": "date datetime date datetime datetext",
    "scalar": "number string when time",
}

# The kind of value that is stored in each kind of column.
WRITTEN_FROM = {
    "small": "loose",
    "decimal": "loose",
    "double": "loose",
    "text": "string",
    "bytes": "string",
    "label": "small",
    "date": "when",
    "datetime": "when",
    "time": "time",
    "json": "json",
}

# Kinds that are only ever written out.
WORDS = {
    "compare": "=|<>|<|<=|>|>=|<=>",
    "sum": "+|-|*",
    "unit": "MICROSECOND|SECOND|MINUTE|HOUR|DAY|WEEK|MONTH|QUARTER|YEAR",
    "dayunit": "DAY|WEEK|MONTH|QUARTER|YEAR",
    "span": "YEAR_MONTH|DAY_HOUR|DAY_MINUTE|DAY_SECOND|HOUR_MINUTE|HOUR_SECOND|MINUTE_SECOND|SECOND_MICROSECOND",
    "spantext": "'1 2'|'-1:30'|'5'|'2 03:04:05'|'1.5'",
    "digits": "0|1|2|3|6",
    "places": "-2|-1|0|1|2|4|8",
    "position": "1|1|2",
    "side": "LEADING|TRAILING|BOTH",
    "pattern": r"'%a%'|'a%'|'%a'|'_'|'%'|'_a%'|'a\_b'|'%\%'|'%1%0%'|'2024-%'|''|'%林_'",
    "regex": r"'a'|'^[a-z]+$'|'[0-9]+'|'(a)(k)?'|'\\s+'|'[[:upper:]]'|'.$'|'a*'|'\\bb'",
    "format": "'%Y-%m-%d %H:%i:%s.%f'|'%a %b %c %D %e %j'|'%h %I %k %l %p %r %T'|'%U %u %V %v %X %x'|'%W %w %M %y %%'",
    "timeformat": "'%H:%i:%s.%f'|'%h %k %l %p %r %T'",
    "readable": "'%Y-%m-%d %H:%i:%s'|'%W %M %D %Y'|'%d/%b/%y %r'|'%x %v %a'|'%Y %j %T.%f'",
    "zone": "'+00:00'|'+05:30'|'-08:00'",
    "path": "'$'|'$.a'|'$[0]'|'$[1]'|'$[last]'|'$.b[1]'|'$.a.a'|'$[1][0]'|'$.z'|'$[7]'|'$.a.\"c d\"'",
    "anypath": "'$.*'|'$[*]'|'$**.a'|'$[0 to 1]'|'$[last-1 to last]'|'$.b[*]'|'$.a'|'$[1]'",
    "howmany": "'one'|'all'",
}

# What gives each kind. `{kind}` is an operand, and `[A B]` one of several names. The forms keep clear of the
# differences that docs/functions.md lists.
FORMS = {
    "small": [
        "SIGN({loose})",
        "[LENGTH CHAR_LENGTH]({printable})",
        "[LOCATE INSTR STRCMP FIND_IN_SET]({string}, {string})",
        "LOCATE({string}, {string}, {small})",
        "FIELD({number}, {number}, {number})",
        "FIELD({text}, {string}, {string})",
        "INTERVAL({number}, 0, 2.5, 100)",
        "BIT_COUNT({loose})",
        "[MONTH DAY QUARTER WEEKDAY DAYOFWEEK WEEK WEEKOFYEAR]({when})",
        "WEEK({when}, {small})",
        "[MINUTE SECOND]({time})",
        "[HOUR MINUTE SECOND]({datetime})",
        "REGEXP_INSTR({text}, {regex})",
        "[JSON_LENGTH JSON_DEPTH]({json})",
        "JSON_LENGTH({json}, {path})",
    ],
    "int": [
        "({int} {sum} {int})",
        "({int} [% DIV] {int})",
        "({loose} [DIV & | ^] {loose})",
        "({int} [<< >>] {small})",
        "([- ~] {int})",
        "[ABS FLOOR CEIL ROUND]({int})",
        "[FLOOR CEIL]({decimal})",
        "[ROUND TRUNCATE]({int}, {places})",
        "CAST({printable} AS [SIGNED UNSIGNED])",
        "CAST({json} AS SIGNED)",
        "[GREATEST LEAST COALESCE NULLIF IFNULL]({int}, {int})",
        "[ASCII ORD CRC32 BIT_LENGTH]({printable})",
        "[YEAR DAYOFYEAR YEARWEEK TO_DAYS TO_SECONDS]({when})",
        "YEARWEEK({when}, {small})",
        "EXTRACT({unit} FROM {datetime})",
        "EXTRACT({span} FROM {datetime})",
        "EXTRACT([HOUR MINUTE_SECOND HOUR_MICROSECOND] FROM {time})",
        "DATEDIFF({when}, {when})",
        "TIMESTAMPDIFF({unit}, {when}, {when})",
        "[HOUR MICROSECOND TIME_TO_SEC]({time})",
        "({date} [+ -] {small})",
        "({year} {sum} {small})",
    ],
    "decimal": [
        "({decimal} [+ - * / %] {decimal})",
        "({decimal} [+ - * / %] {int})",
        "({int} / {int})",
        "(- {decimal})",
        "[ABS ROUND]({decimal})",
        "[ROUND TRUNCATE]({decimal}, {places})",
        "[ROUND TRUNCATE]({decimal}, {small})",
        "CAST({loose} AS DECIMAL(12,{digits}))",
        "[GREATEST LEAST COALESCE NULLIF]({decimal}, {int})",
        "(IF({truth}, {decimal}, {decimal}) + 0)",
        "UNIX_TIMESTAMP({when})",
        "({datetime} + 0)",
        "({time} + 0)",
    ],
    "double": [
        "({double} [+ - * / %] {loose})",
        "({loose} [+ - * / %] {loose})",
        "[ABS ROUND FLOOR CEIL SQRT LN LOG2 LOG10 LOG EXP ATAN ASIN ACOS DEGREES RADIANS]({double})",
        "[SQRT SIN COS TAN]({small})",
        "[ROUND FLOOR ABS]({numeral})",
        "[ROUND TRUNCATE]({double}, {places})",
        "[POW LOG ATAN2]({number}, {small})",
        "CAST({printable} AS [DOUBLE FLOAT])",
        "[GREATEST COALESCE]({double}, {number})",
        "({json} + 0)",
    ],
    "truth": [
        "({loose} {compare} {loose})",
        "({number} {compare} {number})",
        "({string} {compare} {string})",
        "({bytes} {compare} {text})",
        "({when} {compare} {when})",
        "({time} {compare} {time})",
        "({json} {compare} {json})",
        "({json} {compare} [{small} {decimal} {double}])",
        "({json} {compare} {text})",
        "({loose} [BETWEEN NOT~BETWEEN] {loose} AND {loose})",
        "({date} BETWEEN {when} AND {when})",
        "({string} BETWEEN {string} AND {string})",
        "({loose} [IN NOT~IN] ({loose}, {loose}, {loose}))",
        "({string} IN ({string}, {string}))",
        "({date} IN ({when}, {when}))",
        "(({number}, {text}) {compare} ({number}, {text}))",
        "({loose} [AND OR XOR] {loose})",
        "(NOT {loose})",
        "({loose} IS [TRUE FALSE NOT~TRUE NULL NOT~NULL])",
        "({printable} [LIKE NOT~LIKE] {pattern})",
        "({string} LIKE {string})",
        "({text} REGEXP {regex})",
        "REGEXP_LIKE({text}, {regex}, 'i')",
        "[JSON_CONTAINS JSON_OVERLAPS]({json}, {json})",
        "JSON_CONTAINS_PATH({json}, {howmany}, {path}, {anypath})",
        "JSON_VALID([{text} {numeral}])",
    ],
    "text": [
        "CONCAT({string}, {scalar})",
        "CONCAT_WS({string}, {scalar}, {string})",
        "[UPPER LOWER REVERSE TRIM LTRIM RTRIM QUOTE SOUNDEX]({string})",
        "[HEX TO_BASE64]({printable})",
        "[LEFT RIGHT SUBSTRING REPEAT]({scalar}, {small})",
        "[COALESCE IFNULL]({scalar}, {string})",
        "IF({loose}, {string}, {scalar})",
        "(CASE {small} WHEN {number} THEN {scalar} WHEN {number} THEN {string} END)",
        "SUBSTRING({string}, {small}, {small})",
        "SUBSTRING_INDEX({string}, [{string} '.' ','], {small})",
        "[LPAD RPAD]({string}, {small}, {string})",
        "REPLACE({string}, [{string} 'a'], {string})",
        "INSERT({numeral}, {small}, {small}, {string})",
        "TRIM({side} [{string} 'a'] FROM {string})",
        "[ELT MAKE_SET]({small}, {string}, {string})",
        "[BIN OCT]({loose})",
        "CONV({numeral}, [10 16 -10], [2 36 -10])",
        "FORMAT({loose}, {places})",
        "SHA2({printable}, [224 256 384 512])",
        "CAST({printable} AS [CHAR CHAR(3)])",
        "[GREATEST LEAST NULLIF]({string}, {string})",
        "DATE_FORMAT({when}, {format})",
        "TIME_FORMAT({time}, {timeformat})",
        "[DAYNAME MONTHNAME]({when})",
        "REGEXP_SUBSTR({text}, {regex}, 1, {position})",
        "REGEXP_REPLACE({text}, {regex}, ['#' '<$0>' ''])",
        "[JSON_TYPE JSON_UNQUOTE JSON_PRETTY]({json})",
        "JSON_QUOTE({string})",
        "INET_NTOA({int})",
    ],
    "bytes": [
        "CAST({printable} AS [BINARY BINARY(4)])",
        "UNHEX(HEX({string}))",
        "FROM_BASE64(TO_BASE64({string}))",
        "[UPPER REVERSE TRIM]({bytes})",
        "[LEFT RIGHT SUBSTRING]({bytes}, {small})",
        "CONCAT({bytes}, [{number} {bytes}])",
    ],
    "date": [
        "[DATE LAST_DAY]({when})",
        "CAST([{when} {int}] AS DATE)",
        "({date} [+ -] INTERVAL {small} {dayunit})",
        "[ADDDATE SUBDATE]({date}, {small})",
        "MAKEDATE({year}, {small})",
        "FROM_DAYS(730000 + {small})",
        "[GREATEST LEAST COALESCE]({date}, {date})",
    ],
    "datetime": [
        "CAST({when} AS DATETIME({digits}))",
        "TIMESTAMP({when})",
        "TIMESTAMP({when}, {time})",
        "([{date} {datetime}] [+ -] INTERVAL [{small} {decimal}] {unit})",
        "DATE_ADD({datetime}, INTERVAL {spantext} {span})",
        "TIMESTAMPADD({unit}, {small}, {datetime})",
        "[ADDTIME SUBTIME]({datetime}, {time})",
        "FROM_UNIXTIME({number})",
        "CONVERT_TZ({when}, {zone}, {zone})",
        "[GREATEST LEAST COALESCE]({datetime}, {date})",
        *(f"STR_TO_DATE(DATE_FORMAT({{datetime}}, {form}), {form})" for form in WORDS["readable"].split("|")),
    ],
    # Never an operand.
    "mixed": [
        "[COALESCE IFNULL]({scalar}, {scalar})",
        "JSON_OBJECT('k', {scalar})",
        "(CASE WHEN {truth} THEN {string} ELSE {scalar} END)",
        "[CONCAT REPLACE](CHAR(10), {label}, CHAR(65, 66))",
        "HEX(CAST({string} AS BINARY(3)) [& | ^] CAST({string} AS BINARY(3)))",
        "HEX(~ {bytes} [<< >>] {small})",
        "({date} {compare} {label})",
        "({time} {compare} [{numeral} '10:30:05' '9:00'])",
        "IF({json} [AND OR] {truth}, 1, 2)",
    ],
    "datetext": ["({datetext} [+ -] INTERVAL {small} {unit})"],
    "time": [
        "CAST([{time} {datetime} {decimal}] AS TIME({digits}))",
        "TIME([{time} {datetime}])",
        "SEC_TO_TIME({number})",
        "MAKETIME({small}, {small}, [{small} {decimal}])",
        "TIMEDIFF({time}, {time})",
        "TIMEDIFF({datetime}, {datetime})",
        "[ADDTIME SUBTIME GREATEST COALESCE]({time}, {time})",
        "({time} + INTERVAL {small} [HOUR MINUTE SECOND])",
    ],
    "json": [
        "JSON_EXTRACT({json}, [{path} {anypath}])",
        "JSON_EXTRACT({json}, {path}, {path})",
        "JSON_ARRAY([{int} {text} {double} {truth} {date}], {json})",
        "JSON_OBJECT('k', [{int} {double} {string}], 'a', {json})",
        "[JSON_SET JSON_INSERT JSON_REPLACE JSON_ARRAY_APPEND JSON_ARRAY_INSERT]({json}, {path}, [{json} {small}])",
        "JSON_REMOVE({json}, ['$.a' '$.a.a' '$.z'])",
        "[JSON_MERGE_PATCH JSON_MERGE_PRESERVE COALESCE]({json}, {json})",
        "JSON_KEYS({json})",
    ],
}

AGGREGATES = [
    "[SUM AVG STD VAR_SAMP BIT_OR BIT_XOR]({loose})",
    "[SUM AVG COUNT](DISTINCT {number})",
    "[MIN MAX COUNT]({printable})",
    "[ROUND TRUNCATE](AVG([{small} {decimal}]), {places})",
    "(AVG({small}) [+ * / > =] {decimal})",
    "GROUP_CONCAT({printable} ORDER BY id)",
    "GROUP_CONCAT(DISTINCT [{int} {text}])",
]


@dataclass(frozen=True)
class Expression:
    """`form` has a `{}` for each operand."""

    form: str
    operands: tuple["Expression", ...] = ()

    @property
    def sql(self) -> str:
        return self.form.format(*(operand.sql for operand in self.operands)) if self.operands else self.form


class Generator:
    """Draws expressions whose leaves are columns in `column_share` of cases, and otherwise literals."""

    def __init__(self, seed: int, column_share: float) -> None:
        self.random = random.Random(seed)
        self.column_share = column_share

    def expression(self, depth: int) -> Expression:
        return self.fill(self.random.choice([form for forms in FORMS.values() for form in forms]), depth)

    def aggregate(self) -> Expression:
        return self.fill(self.random.choice(AGGREGATES), 1)

    def fill(self, form: str, depth: int) -> Expression:
        form = re.sub(r"\[(.*?)\]", lambda names: self.name(names[1]), form)
        operands: list[Expression] = []

        def operand(hole: re.Match[str]) -> str:
            if hole[1] in WORDS:
                return self.random.choice(WORDS[hole[1]].split("|"))
            operands.append(self.operand(hole[1], depth - 1))
            return "{}"

        form = re.sub(r"\{(\w+)\}", operand, form)
        return Expression(form, tuple(operands))

    def name(self, names: str) -> str:
        """A tilde within a name stands for a space."""
        return re.sub(r"(?<=\w)~", " ", self.random.choice(names.split()))

    def operand(self, kind: str, depth: int) -> Expression:
        while kind in UNIONS:
            kind = self.random.choice(UNIONS[kind].split())
        columns = [column for column in COLUMNS if column.kind == kind]
        if not columns or (depth > 0 and kind in FORMS and self.random.random() < 0.6):
            return self.fill(self.random.choice(FORMS[kind][: None if depth > 0 else 2]), depth)
        chosen = self.random.choice(columns)
        if self.random.random() < self.column_share:
            return Expression(chosen.name)
        literal = "NULL" if self.random.random() < 0.03 else self.random.choice(chosen.literals)
        return Expression(f"CAST({literal} AS JSON)" if kind == "json" else f"({literal})")


def table_statements(seed: int, row_count: int) -> list[str]:
    """Makes `samples`, in which each column holds each of its literals and NULL, and its empty twin `written`."""
    shuffler = random.Random(seed)
    cells = [shuffler.sample(([*c.literals, "NULL"] * row_count)[:row_count], row_count) for c in COLUMNS]
    rows = ", ".join(f"({number}, {', '.join(row)})" for number, row in enumerate(zip(*cells, strict=True)))
    definitions = ", ".join(f"{c.name} {c.sql_type}" for c in COLUMNS)
    tables = [f"CREATE TABLE {name} (id INT PRIMARY KEY, {definitions})" for name in ("samples", "written")]
    return [*tables, f"INSERT INTO samples VALUES {rows}"]
