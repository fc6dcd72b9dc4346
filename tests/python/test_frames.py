"""Results into pandas, Polars, PyArrow and DuckDB, and their data into tables."""

import random
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import coppicedb
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

COLUMNS = {
    "flag": ("BOOLEAN", True, False),
    "tiny": ("TINYINT", -128, 127),
    "big": ("BIGINT", 2**63 - 1, -(2**63)),
    "huge": ("BIGINT UNSIGNED", 2**64 - 1, 0),
    "single": ("FLOAT", 0.5, -1.25),
    "real_number": ("DOUBLE", 0.1, 1e300),
    "money": ("DECIMAL(12,2)", Decimal("0.30"), Decimal("-9999999999.99")),
    "exact": ("DECIMAL(38,4)", Decimal("1234567890123456789012345678901234.5678"), Decimal("0.0001")),
    "day": ("DATE", date(1000, 1, 1), date(9999, 12, 31)),
    "moment": ("DATETIME(6)", datetime(1900, 1, 1, 0, 0, 0, 1), datetime(9999, 12, 31, 23, 59, 59)),
    "span": ("TIME(6)", timedelta(hours=-800), timedelta(microseconds=1)),
    "words": ("VARCHAR(100)", "", "NA, and more than twelve bytes 🌳"),
    "label": ("ENUM('a','b')", "a", "b"),
    "document": ("JSON", '{"a": 1}', "[]"),
    "data": ("BLOB", b"", b"\xff" * 20),
}
ROWS = [(0, *(one for _, one, _ in COLUMNS.values())), (1, *(two for *_, two in COLUMNS.values()))]
ROWS.append((2, *[None] * len(COLUMNS)))

READERS = {
    "to_arrow": lambda result: result.to_arrow(),
    "to_polars": lambda result: result.to_polars(),
    "to_pandas": lambda result: result.to_pandas(),
    "pyarrow": pa.table,
    "polars": pl.DataFrame,
    "itself": lambda result: result,
}


@pytest.fixture
def typed(db):
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, {', '.join(f'{name} {ty}' for name, (ty, *_) in COLUMNS.items())})")
    for row in ROWS:
        db.sql(f"INSERT INTO t VALUES ({', '.join('?' * len(row))})", row)
    db.commit("Every type")
    return db


@pytest.mark.parametrize("path", ["ROWS", "ANALYTIC"])
def test_every_type_reaches_each_library(typed, path):
    typed.sql("SET coppice_query_path = ?", [path])
    result = typed.table("t")
    table = result.to_arrow()
    table.validate(full=True)
    assert [tuple(row.values()) for row in table.to_pylist()] == ROWS
    assert table["flag"].type == pa.bool_()
    assert result.to_polars().rows() == ROWS
    assert duckdb.sql("FROM result").fetchall() == ROWS


def test_pandas_gets_dtypes_that_lose_nothing(typed):
    frame = typed.table("t").to_pandas()
    dtypes = {"id": "int32", "flag": "boolean", "big": "Int64", "huge": "UInt64", "money": "float64", "exact": "object"}
    dtypes |= {"day": "datetime64[ms]", "moment": "datetime64[us]", "span": "timedelta64[us]", "words": "str"}
    assert {name: str(frame[name].dtype) for name in dtypes} == dtypes
    assert (frame.big[0], frame.money[0], frame.exact[0]) == (2**63 - 1, 0.3, COLUMNS["exact"][1])


@pytest.mark.parametrize("table", ["price", "n"])
def test_editing_a_frame_changes_nothing_else(large, table):
    result = large.table(table)
    before, frame = list(result), result.to_pandas()
    frame.iloc[0, 0] = -1
    assert list(result) == list(large.table(table)) == before


@pytest.mark.parametrize("reader", READERS)
def test_writing_back_what_was_read_changes_nothing(typed, reader):
    assert typed.write("t", READERS[reader](typed.table("t")), mode="replace") == (0, 0, 0, 3)
    assert not typed.diff()


@pytest.mark.parametrize("reader", ["to_arrow", "to_polars", "to_pandas", "pyarrow", "polars"])
def test_odd_shapes(typed, reader):
    read = READERS[reader]
    assert read(typed.sql("SELECT * FROM t WHERE id < 0")).shape == (0, len(ROWS[0]))
    assert read(typed.sql("SELECT NULL AS nothing, 1 < 2 AS truth")).shape == (1, 2)
    assert read(typed.sql("DO 1")).shape == (0, 0)


def test_pandas_takes_repeated_names(db):
    assert list(db.sql("SELECT id, id FROM price").to_pandas().columns) == ["id", "id"]


def test_duckdb_joins_two_revisions(large):
    large.commit("Count")
    large.sql("DELETE FROM n WHERE i % 1000 = 7")
    old, new = large.table("n", "HEAD"), large.table("n")  # noqa: F841
    for _ in range(2):
        assert duckdb.sql("SELECT count(*), min(i) FROM old ANTI JOIN new USING (i)").fetchall() == [(50, 7)]
    assert duckdb.sql("SELECT count(*) FROM old a JOIN old b USING (i) WHERE a.i > 9").fetchall() == [(49_990,)]


def test_a_result_too_large_to_hold_streams(large):
    reader = pa.RecordBatchReader.from_stream(large.sql("SELECT a.i, b.i AS j FROM n a, n b"))
    assert sum(reader.read_next_batch().num_rows for _ in range(20)) > 20_000


def test_arrow_shares_the_engines_buffers(db):
    result = db.table("price")
    first, second = (table["item"].chunk(0).buffers()[1].address for table in (pa.table(result), pa.table(result)))
    assert first == second


def test_pyarrow_can_compute_on_its_table(db):
    assert db.table("price").to_arrow().sort_by("item")["id"].to_pylist() == [2, 3, 1]


def test_a_reader_may_ask_for_other_types(db):
    schema = pa.schema({"id": pa.int64(), "item": pa.string()})
    assert pa.table(db.sql("SELECT id, item FROM price"), schema=schema).to_pydict()["item"] == ["tea", "cake", "soup"]
    with pytest.raises(pa.ArrowException, match="300"):
        pa.table(db.sql("SELECT cents FROM price"), schema=pa.schema({"cents": pa.int8()}))


def test_a_late_error_is_never_a_short_result(large):
    result = large.sql("SELECT i + 9223372036854735807 FROM n")
    for read in [list, READERS["to_arrow"], READERS["to_polars"]]:
        with pytest.raises(coppicedb.DataError, match="out of range"):
            read(result)
    with pytest.raises(pa.ArrowException, match="out of range"):
        pa.table(result)
    with pytest.raises(duckdb.Error, match="out of range"):
        duckdb.sql("FROM result").fetchall()


def test_a_boolean_that_is_no_truth_value_is_refused(db):
    db.sql("CREATE TABLE t (state TINYINT(1)); INSERT INTO t VALUES (1), (2)")
    with pytest.raises(coppicedb.DataError, match=r"holds 2; select `state` \+ 0"):
        db.table("t").to_pandas()
    assert db.sql("SELECT state + 0 AS state FROM t").to_polars()["state"].to_list() == [1, 2]


def test_writes_follow_a_model(db):
    chance, model = random.Random(8), {}
    db.write("t", pl.DataFrame(schema={"k": pl.Int64, "v": pl.String}), primary_key="k")
    makers = [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: duckdb.from_arrow(pa.table(columns))]
    for _ in range(40):
        mode = chance.choice(["replace", "upsert", "append"])
        rows = {chance.randrange(40): chance.choice(["a", "", "NA", None]) for _ in range(chance.randint(1, 12))}
        data = chance.choice(makers)({"v": list(rows.values()), "k": list(rows)})
        known = rows.keys() & model.keys()
        if mode == "append" and known:
            with pytest.raises(coppicedb.IntegrityError, match=r"row \d+"):
                db.write("t", data, mode=mode)
        else:
            same, gone = sum(rows[k] == model[k] for k in known), len(model) - len(known) if mode == "replace" else 0
            assert db.write("t", data, mode=mode) == (len(rows) - len(known), len(known) - same, gone, same)
            model = rows if mode == "replace" else model | rows
        assert dict(db.table("t")) == model


def test_a_pandas_index_is_written_only_if_it_has_a_name(db):
    frame = pd.DataFrame({"city": pd.Categorical(["Oslo", "Rome", "Oslo"]), 2024: [1.5, float("nan"), 2.5]})
    db.write("filtered", frame.iloc[[2, 1]])
    assert (db.table("filtered").columns, list(db.table("filtered"))) == (
        ["city", "2024"],
        [("Oslo", 2.5), ("Rome", None)],
    )
    db.write("grouped", frame.groupby("city").sum(), primary_key="city")
    assert list(db.table("grouped")) == [("Oslo", 4.0), ("Rome", 0.0)]


def test_a_slice_writes_its_own_rows(db):
    columns = {
        "i": list(range(20)),
        "odd": [i % 2 == 1 if i % 3 else None for i in range(20)],
        "s": ["x" * i for i in range(20)],
    }
    for make in [pa.table, pl.DataFrame]:
        db.write("t", make(columns).slice(11, 5), mode="recreate")
        assert list(db.table("t")) == list(zip(*columns.values(), strict=True))[11:16]


def test_a_file_is_written_by_the_rules_of_import(db):
    Path("cities.csv").write_text("city,people\nOslo,NA\nRome,3\n")
    with pytest.warns(coppicedb.Warning, match="missing values"):
        db.write("city", Path("cities.csv"), primary_key=["city"])
    assert list(db.table("city")) == [("Oslo", None), ("Rome", 3)]


def test_columns_that_do_not_match_are_warned_of(db):
    with pytest.warns(coppicedb.Warning) as caught:
        db.write("price", pd.DataFrame({"id": [1], "cents": [1], "colour": ["red"]}), mode="upsert")
    assert [str(warning.message).rpartition(": ")[2] for warning in caught] == ["colour", "item"]
    assert next(iter(db.table("price"))) == (1, "tea", 1)


def test_a_write_is_part_of_the_transaction(db):
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.write("copy", db.table("price"))
        with pytest.raises(coppicedb.IntegrityError):
            db.write("copy", pa.table({"id": [1, 1]}), mode="recreate", primary_key="id")
        assert list(db.table("copy")) == list(db.table("price"))
        raise ZeroDivisionError
    assert not db.diff()


def failing_stream():
    def batches():
        yield pa.record_batch({"id": [7]})
        raise ValueError("the source broke")

    return pa.RecordBatchReader.from_batches(pa.schema({"id": pa.int64()}), batches())


@pytest.mark.parametrize(
    ("table", "data", "options", "kind", "message"),
    [
        ("price", pa.table({"id": [9]}), {}, coppicedb.ProgrammingError, "already exists; use the mode"),
        ("new", pa.table({"id": [9]}), {"mode": "upsert"}, coppicedb.ProgrammingError, "the mode 'create' makes it"),
        ("new", pa.table({"id": [9]}), {"mode": "merge"}, coppicedb.ProgrammingError, "not 'merge'"),
        ("", pa.table({"id": [9]}), {}, coppicedb.ProgrammingError, "table name"),
        ("price", pa.table({"id": [9]}), {"mode": "upsert", "primary_key": "id"}, coppicedb.ProgrammingError, "keeps"),
        ("new", pa.table({"id": [9]}), {"primary_key": "key"}, coppicedb.DataError, "no column 'key'"),
        ("new", [1, 2], {}, coppicedb.ProgrammingError, "not list"),
        ("new", pl.Series([1]), {}, coppicedb.DataError, "cannot read the data"),
        ("new", "absent.csv", {}, coppicedb.OperationalError, "absent.csv"),
        ("new", pa.table({"tags": [[1]]}), {}, coppicedb.DataError, "column 'tags'"),
        ("new", pd.DataFrame({"mixed": [1, "a"]}), {}, coppicedb.DataError, "column 'mixed'"),
        ("new", pd.DataFrame({"month": [pd.Period("2024-01")]}), {}, coppicedb.DataError, "column 'month'"),
        ("new", pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, coppicedb.DataError, "named 'a'"),
        ("new", pd.DataFrame({("a", "b"): [1]}), {}, coppicedb.DataError, "several levels"),
        (
            "price",
            pa.table({"id": [1, 2], "cents": [1.0, 1.5]}),
            {"mode": "replace"},
            coppicedb.DataError,
            "row 2, column 'cents'",
        ),
        ("price", failing_stream(), {"mode": "replace"}, coppicedb.DataError, "the source broke"),
    ],
)
def test_a_refused_write_changes_nothing(db, table, data, options, kind, message):
    with pytest.raises(kind, match=message):
        db.write(table, data, **options)
    assert not db.diff()


def test_no_library_is_needed_until_it_is_used(db):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "numpy", "polars", "duckdb"]))
import coppicedb
db = coppicedb.open("shop")
db.write("copy", db.table("price"))
print(list(db.table("copy"))[0])
del sys.modules["polars"]
print(db.table("copy").to_polars().row(0))
db.table("copy").to_arrow()
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "(1, 'tea', 300)\n" * 2
    assert "pip install pyarrow" in ran.stderr
