"""Files that other programs write and read: ClickHouse, pyarrow and openpyxl."""

import datetime
import json
import subprocess
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import chdb.session
import openpyxl
import pyarrow
import pyarrow.feather
import pytest
from servers import BINARY, output_of

# Each is an expression of `number`. Both programs must show it as the same text.
CLICKHOUSE_VALUES = [
    *(f"to{sign}Int{bits}(number * 7 - {5 * (not sign)})" for sign in ["", "U"] for bits in [8, 16, 32, 64, 128, 256]),
    "18446744073709551615 - number",
    "toFloat32(number / 4)",
    "number / 3",
    *(f"toDecimal{bits}(number * 10 + 1, 2) / -100" for bits in [32, 64, 128, 256]),
    "toDate('2024-12-25') + number % 1000",
    "toDate32('1925-12-25') + number",
    "toDateTime('2024-12-25 13:05:00', 'UTC') + number",
    *(
        f"toDateTime64('1965-12-25 13:05:00.123456789', {digits}, 'UTC') + toIntervalSecond(number)"
        for digits in [3, 6, 9]
    ),
    "repeat('é', number % 150)",
    "''",
    "toFixedString(toString(100 + number % 900), 3)",
    "if(number % 3 = 0, NULL, toString(number))",
    "if(number % 3 = 0, NULL, number)",
    "toLowCardinality(toString(number % 300))",
    "toLowCardinality(if(number % 3 = 0, NULL, repeat('x', number % 20)))",
    "CAST(if(number % 3 = 0, NULL, number % 3), 'Nullable(Enum8(\\'a, (b\\' = 1, \\'c = d\\' = 2))')",
    "toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0')",
    "toIPv4(toUInt32(number * 65537))",
    "toIPv6('2001:db8::ff00:42:8329')",
    "NULL",
]
ROWS = 70_000  # More than one block.
COLUMNS = ", ".join(f"{value} AS c{position}" for position, value in enumerate(CLICKHOUSE_VALUES))
TABLE = """CREATE TABLE t (id INT PRIMARY KEY, s TEXT, d DECIMAL(6,2), big BIGINT UNSIGNED, day DATE, at DATETIME(3),
    size ENUM('small', 'large'));
INSERT INTO t VALUES (1, '=1+1', -2.50, 18446744073709551615, '2024-12-25', '2024-12-25 13:05:00.125', 'large'),
    (2, '007', NULL, NULL, NULL, NULL, NULL)"""


@pytest.fixture
def clickhouse(tmp_path: Path) -> Iterator[chdb.session.Session]:
    with chdb.session.Session(str(tmp_path / "clickhouse")) as session:
        yield session


def rows_of(repository: Path, query: str) -> list[dict[str, str | None]]:
    lines = output_of(BINARY, "sql", "-r", "jsonl", "-q", query, folder=repository).splitlines()
    return [json.loads(line, parse_int=str, parse_float=str) for line in lines]


def clickhouse_rows(session: chdb.session.Session, query: str) -> list[list[str | None]]:
    query = f"SELECT * APPLY (x -> CAST(x, 'Nullable(String)')) FROM ({query})"
    return [json.loads(line) for line in session.query(query, "JSONCompactEachRow").bytes().splitlines()]


def test_native_files_go_from_clickhouse_and_back_with_equal_values(repository, clickhouse) -> None:
    theirs, ours = repository / "theirs.native", repository / "ours.native"
    theirs.write_bytes(clickhouse.query(f"SELECT number AS id, {COLUMNS} FROM numbers({ROWS})", "Native").bytes())
    output_of(BINARY, "table", "import", "-c", "--pk", "id", "t", theirs, folder=repository)
    output_of(BINARY, "table", "export", "t", ours, folder=repository)
    expected = clickhouse_rows(clickhouse, f"SELECT * FROM file('{theirs}') WHERE id % 97 = 0 ORDER BY id")
    assert [list(row.values()) for row in rows_of(repository, "SELECT * FROM t WHERE id % 97 = 0")] == expected
    assert clickhouse_rows(clickhouse, f"SELECT * FROM file('{ours}') WHERE id % 97 = 0 ORDER BY id") == expected
    assert clickhouse_rows(clickhouse, f"SELECT count() FROM file('{ours}')") == [[str(ROWS)]]


@pytest.mark.parametrize("method", ["lz4", "zstd", "none"])
def test_compressed_frames_are_clickhouses_own(repository, clickhouse, tmp_path, method) -> None:
    # A table of the Join engine is kept on disk as Native blocks in frames, and read again when it is attached.
    clickhouse.query("CREATE TABLE kept (id Int32, s String) ENGINE = Join(ANY, LEFT, id)")
    clickhouse.query("INSERT INTO kept SELECT number, repeat('text', number % 50) FROM numbers(30000)")
    [stored] = {path.resolve() for path in (tmp_path / "clickhouse").rglob("1.bin")}
    summary = "SELECT count(*), sum(id), sum(length(s)) FROM "
    expected = clickhouse_rows(clickhouse, summary + "kept")
    output_of(BINARY, "sql", "-q", "CREATE TABLE t (id INT PRIMARY KEY, s TEXT NOT NULL)", folder=repository)
    output_of(BINARY, "table", "import", "-a", "--file-type", "native", "t", stored, folder=repository)
    assert [list(row.values()) for row in rows_of(repository, summary + "t")] == expected
    clickhouse.query("DETACH TABLE kept")
    stored.unlink()
    output_of(BINARY, "table", "export", "--file-type", "native", "--frames", method, "t", stored, folder=repository)
    clickhouse.query("ATTACH TABLE kept")
    assert clickhouse_rows(clickhouse, summary + "kept") == expected


def test_clickhouse_reads_our_types(repository, clickhouse) -> None:
    output_of(BINARY, "sql", "-q", f"{TABLE}; ALTER TABLE t ADD took TIME(3) DEFAULT '-100:00:01.5'", folder=repository)
    output_of(BINARY, "table", "export", "t", "t.native", folder=repository)
    expected = [list(row.values()) for row in rows_of(repository, "SELECT * FROM t")]
    expected[0][2] = "-2.5"  # ClickHouse shows no trailing zeros.
    assert clickhouse_rows(clickhouse, f"SELECT * FROM file('{repository}/t.native')") == expected


def test_nested_columns_are_refused_by_name_and_the_others_can_be_read(repository, clickhouse) -> None:
    nested = "[toLowCardinality('a')] AS tags, map('k', [1]) AS pairs, CAST((1, 'x'), 'Tuple(n UInt8, s String)') AS t"
    query = f"SELECT {nested}, unhex('ff') AS raw, number AS id FROM numbers(2)"
    (repository / "t.native").write_bytes(clickhouse.query(query, "Native").bytes())
    assert rows_of(repository, "SELECT id, raw FROM 't.native'") == [{"id": n, "raw": "0xFF"} for n in "01"]
    refused = subprocess.run([BINARY, "table", "import", "-c", "t", "t.native"], cwd=repository, capture_output=True)
    assert b"column 'tags' has the type Array(LowCardinality(String)), which cannot be stored" in refused.stderr


def test_arrow_files_go_to_pyarrow_and_back(repository) -> None:
    output_of(BINARY, "sql", "-q", TABLE, folder=repository)
    output_of(BINARY, "table", "export", "t", "t.arrow", folder=repository)
    table = pyarrow.feather.read_table(repository / "t.arrow")
    assert (table["d"].to_pylist(), table["big"].to_pylist()) == ([Decimal("-2.50"), None], [2**64 - 1, None])
    pyarrow.feather.write_feather(table, repository / "t.feather", compression="lz4")
    assert b"Had No Effect: 2\n" in output_of(BINARY, "table", "import", "-r", "t", "t.feather", folder=repository)


def test_text_in_a_workbook_is_never_a_formula(repository) -> None:
    output_of(BINARY, "sql", "-q", TABLE, folder=repository)
    output_of(BINARY, "table", "export", "t", "t.xlsx", folder=repository)
    workbook = openpyxl.load_workbook(repository / "t.xlsx")
    _, first, second = workbook.active.rows
    day, at = datetime.datetime(2024, 12, 25), datetime.datetime(2024, 12, 25, 13, 5, 0, 125_000)
    assert [cell.value for cell in first] == [1, "=1+1", -2.5, "18446744073709551615", day, at, "large"]
    assert [(cell.data_type, cell.value) for cell in (first[1], second[1])] == [("s", "=1+1"), ("s", "007")]
    workbook.active["C3"] = "=C2*2"
    workbook.save(repository / "edited.xlsx")
    read = subprocess.run([BINARY, "sql", "-q", "SELECT d FROM 'edited.xlsx'"], cwd=repository, capture_output=True)
    assert b"formulas that have no saved result, such as that in C3" in read.stderr
