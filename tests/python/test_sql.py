"""Opening repositories, running statements, and values in both directions."""

import enum
import pickle
import shutil
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import coppicedb
import numpy as np
import pandas as pd
import pytest


class Size(enum.Enum):
    LARGE = "L"


def test_open_finds_the_repository_around_the_current_folder(db, monkeypatch):
    (notebooks := db.path / "notebooks").mkdir()
    monkeypatch.chdir(notebooks)
    assert coppicedb.open().path == db.path
    assert coppicedb.sql("SELECT count(*) FROM price").scalar() == 3
    with pytest.raises(coppicedb.OperationalError, match="notebooks is not a Coppice repository"):
        coppicedb.open(notebooks)


def test_init_refuses_without_leaving_anything(db):
    with pytest.raises(coppicedb.OperationalError, match="already a Coppice repository"):
        coppicedb.init("shop", name="Bo", email="bo@example.com")
    with pytest.raises(coppicedb.OperationalError, match="a name and an email"):
        coppicedb.init("nameless")
    assert not Path("nameless").exists()
    assert coppicedb.init("a/b c", name="Bo", email="bo@example.com", branch="trunk").current_branch == "trunk"


def test_a_repository_made_in_place_of_an_open_one_is_new(db):
    shutil.rmtree("shop")
    assert list(coppicedb.init("shop", name="Bo", email="bo@example.com").sql("SHOW TABLES")) == []


def test_a_script_gives_its_last_rows_and_all_its_counts(db):
    result = db.sql("DELETE FROM price WHERE id = 1; UPDATE price SET item = 'a;?'; SELECT item FROM price; -- end")
    assert (result.columns, list(result), result.affected_rows) == (["item"], [("a;?",)] * 2, 3)


@pytest.mark.parametrize(
    ("sql_type", "value"),
    [
        ("BOOLEAN", True),
        ("BOOLEAN", 2),
        ("BIGINT", -(2**63)),
        ("BIGINT UNSIGNED", 2**64 - 1),
        ("DOUBLE", 0.1),
        ("DECIMAL(38,10)", Decimal("-1234567890123456789012345678.0123456789")),
        ("DATE", date(1, 1, 1)),
        ("DATETIME(6)", datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        ("DATETIME", datetime(9999, 12, 31)),
        ("TIME(6)", timedelta(hours=-838, microseconds=1)),
        ("TEXT", "'; DROP TABLE t; -- \\ \0 ? 🌳"),
        ("BLOB", bytes(range(256))),
        ("INT", None),
    ],
)
def test_a_value_comes_back_as_it_went(db, sql_type, value):
    db.sql(f"CREATE TABLE t (v {sql_type})")
    assert db.sql("INSERT INTO t VALUES (?)", [value]).affected_rows == 1
    for path in ["ROWS", "ANALYTIC"]:
        db.sql("SET coppice_query_path = ?", [path])
        assert repr(db.sql("SELECT v FROM t WHERE v <=> ?", [value]).scalar()) == repr(value)


@pytest.mark.parametrize(
    ("given", "seen"),
    [
        (10**30, Decimal(10**30)),
        (np.int32(7), 7),
        (np.float32(0.5), 0.5),
        (np.longdouble(0.5), 0.5),
        (np.True_, 1),
        (np.str_("a"), "a"),
        (np.datetime64("2024-02-29T01:02:03.000004", "ns"), datetime(2024, 2, 29, 1, 2, 3, 4)),
        (np.datetime64("2024-02-29"), date(2024, 2, 29)),
        (np.timedelta64(90_000, "ns"), timedelta(microseconds=90)),
        (np.datetime64("NaT", "ns"), None),
        (float("nan"), None),
        (pd.NA, None),
        (pd.NaT, None),
        (pd.Timestamp("2024-07-01 12:00", tz="Europe/Paris"), datetime(2024, 7, 1, 10)),
        (pd.Timedelta(minutes=-5), timedelta(minutes=-5)),
        (time(1, 2, 3), timedelta(seconds=3723)),
        (bytearray(b"a"), b"a"),
        (Size.LARGE, "L"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    ],
)
def test_other_types_become_the_nearest_sql_value(given, seen):
    assert repr(coppicedb.sql("SELECT ?", [given]).scalar()) == repr(seen)


def test_a_datetime_with_a_zone_is_the_same_instant_in_any_session(db):
    db.sql("CREATE TABLE t (at TIMESTAMP); SET time_zone = '+05:00'")
    db.sql("INSERT INTO t VALUES (?)", [datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=-1)))])
    assert db.sql("SELECT unix_timestamp(at) FROM t").scalar() == datetime(2024, 1, 1, 13, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("query", "parameters", "kind", "message"),
    [
        ("SELEC 1", None, coppicedb.ProgrammingError, "syntax"),
        ("SELECT * FROM nowhere", None, coppicedb.ProgrammingError, "nowhere"),
        ("SELECT ?, ?", [1], coppicedb.ProgrammingError, "takes 2 parameters, one for each ., but was given 1"),
        ("SELECT ?", None, coppicedb.ProgrammingError, "was given 0"),
        ("SELECT ?", "a", coppicedb.ProgrammingError, "as a list"),
        ("SELECT ?", {"a": 1}, coppicedb.ProgrammingError, "as a list"),
        ("SELECT 1 IN (?)", [[1, 2]], coppicedb.ProgrammingError, "cannot be a list"),
        ("SELECT ?", [1j], coppicedb.ProgrammingError, "no SQL type"),
        ("SELECT ?", [10**38], coppicedb.DataError, "38 digits"),
        ("SELECT ?", [Decimal("NaN")], coppicedb.DataError, "38 digits"),
        ("SELECT ?", [float("inf")], coppicedb.DataError, "not finite"),
        ("SELECT ?", ["\ud800"], coppicedb.DataError, "not Unicode"),
        ("SELECT ?", [timedelta.max], coppicedb.DataError, "longer than a TIME"),
        ("SELECT ?", [pd.Timestamp(1)], coppicedb.DataError, "nanoseconds"),
        ("SELECT ?", [np.datetime64(1, "ns")], coppicedb.DataError, "nanoseconds"),
        ("SELECT ?", [np.datetime64("12000-01-01")], coppicedb.DataError, "out of range"),
        ("SELECT DATE '0000-01-01' AS d", None, coppicedb.DataError, "column 'd' holds 0000-01-01"),
        ("INSERT INTO price VALUES (4, 'a', ?)", ["many"], coppicedb.DataError, "cents"),
        ("INSERT INTO price VALUES (1, 'a', 1)", None, coppicedb.IntegrityError, "Duplicate"),
        ("CREATE TRIGGER t BEFORE INSERT ON price FOR EACH ROW SET @a = 1", None, coppicedb.NotSupportedError, "not"),
        ("SELECT * FROM price AS OF 'never'", None, coppicedb.OperationalError, "unknown revision"),
    ],
)
def test_errors_have_types(db, query, parameters, kind, message):
    with pytest.raises(kind, match=message):
        list(db.sql(query, parameters))
    assert db.sql("SELECT count(*) FROM price").scalar() == 3


def test_an_error_has_mysqls_code_and_survives_pickling(db):
    with pytest.raises(coppicedb.Error) as caught:
        db.sql("INSERT INTO price (id) VALUES (1)")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (type(error), error.code, error.sqlstate) == (coppicedb.IntegrityError, 1062, "23000")


def test_a_warning_points_at_the_callers_line(db):
    with pytest.warns(coppicedb.Warning, match="Duplicate") as caught:
        db.sql("INSERT IGNORE INTO price (id) VALUES (1)")
    assert caught[0].filename == __file__


def test_scalar_needs_exactly_one_value(db):
    with pytest.raises(coppicedb.ProgrammingError, match="has 3 rows and 1 column"):
        db.sql("SELECT id FROM price").scalar()


def test_a_transaction_is_all_or_nothing(db):
    other = coppicedb.open("shop")
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.sql("DELETE FROM price")
        raise ZeroDivisionError
    with db.transaction():
        db.sql("DELETE FROM price WHERE id = 1")
        with pytest.raises(coppicedb.ProgrammingError, match="open already"), db.transaction():
            pass
        assert other.sql("SELECT count(*) FROM price").scalar() == 3
    assert other.sql("SELECT count(*) FROM price").scalar() == 2


def test_a_large_result_outlives_changes_collection_and_closing(large):
    result = large.table("n")
    large.sql("DROP TABLE n; CALL coppice_gc()")
    large.close()
    readers = [iter(result), iter(result)]
    assert list(zip(*readers, strict=True)) == [((i,), (i,)) for i in range(50_000)]
    with pytest.raises(coppicedb.InterfaceError, match="closed"):
        large.sql("SELECT 1")


def test_a_small_result_is_computed_once(large):
    sample = large.sql("SELECT i FROM n ORDER BY rand() LIMIT 100")
    assert list(sample) == list(sample)


def test_the_memory_limit_is_checked(db):
    with pytest.raises(coppicedb.ProgrammingError, match="the least is 16"):
        coppicedb.open("shop", memory_limit="1MiB")
    small = coppicedb.open("shop", memory_limit="16MiB")
    hoard = "WITH RECURSIVE n (i, s) AS (SELECT 1, repeat('a', 1000000) UNION ALL SELECT i + 1, s FROM n WHERE i < 40)"
    assert db.sql(f"{hoard} SELECT sum(length(s)) FROM n").scalar() == 40_000_000
    with pytest.raises(coppicedb.OperationalError, match="memory"):
        small.sql(f"{hoard} SELECT sum(length(s)) FROM n")


def test_files_are_queried_with_no_repository():
    pd.DataFrame({"a": [1, 2, 3]}).to_parquet("x.parquet")
    assert coppicedb.sql("SELECT sum(a) FROM 'x.parquet' WHERE a > ?", [1]).scalar() == 5
    assert [path.name for path in Path().iterdir()] == ["x.parquet"]
