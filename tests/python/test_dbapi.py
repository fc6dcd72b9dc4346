"""DB-API 2.0, by itself and under the libraries that use it."""

import time

import coppicedb
import pandas as pd
import polars as pl
import pytest


@pytest.fixture
def connection(db):
    with coppicedb.connect("shop") as connection:
        yield connection


def count(db):
    return db.sql("SELECT count(*) FROM price").scalar()


def test_changes_wait_for_commit(db, connection):
    connection.execute("DELETE FROM price WHERE id = ?", (1,))
    assert count(db) == 3
    connection.commit()
    connection.execute("DELETE FROM price")
    connection.rollback()
    connection.execute("DELETE FROM price")
    connection.close()
    assert count(db) == 2


def test_a_with_block_commits_unless_it_fails(db):
    with pytest.raises(ZeroDivisionError), coppicedb.connect("shop") as connection:
        connection.execute("DELETE FROM price")
        raise ZeroDivisionError
    with coppicedb.connect("shop") as connection:
        connection.execute("DELETE FROM price WHERE id = 1")
    coppicedb.connect("shop", autocommit=True).execute("DELETE FROM price WHERE id = 2")
    assert count(db) == 1


def test_the_ways_to_fetch_share_one_position(large, connection):
    cursor = connection.execute("SELECT i FROM n")
    cursor.arraysize = 2
    rows = [cursor.fetchone(), *cursor.fetchmany(), next(cursor), *cursor.fetchmany(0)]
    assert (len(rows), cursor.rowcount) == (4, -1)
    rows += cursor.fetchmany(20_000)
    assert len(rows) == 20_004
    connection.execute("DELETE FROM n")
    assert rows + cursor.fetchall() == [(i,) for i in range(50_000)]
    assert (cursor.fetchone(), cursor.fetchmany(), cursor.fetchall()) == (None, [], [])


def test_counts_and_descriptions(connection):
    cursor = connection.cursor()
    assert (cursor.rowcount, cursor.description) == (-1, None)
    cursor.execute("CREATE TABLE t (id SERIAL, d DECIMAL(9,2), s TINYTEXT, b VARBINARY(2), at DATETIME(3))")
    cursor.executemany("INSERT INTO t (d) VALUES (?)", ([i] for i in range(2500)))
    assert (cursor.rowcount, cursor.lastrowid, cursor.description) == (2500, 2500, None)
    cursor.execute("SELECT * FROM t LIMIT 2")
    assert (cursor.rowcount, cursor.description[1]) == (2, ("d", "decimal(9,2)", None, None, 9, 2, True))
    groups = [coppicedb.NUMBER, coppicedb.STRING, coppicedb.BINARY, coppicedb.DATETIME, coppicedb.ROWID]
    found = [[place for place, group in enumerate(groups) if code == group] for _, code, *_ in cursor.description]
    assert found == [[0], [0], [1], [2], [3]]


def test_constructors_make_parameters(connection):
    ticks = time.mktime((2024, 2, 29, 1, 2, 3, 0, 0, -1))
    values = [coppicedb.DateFromTicks(ticks), coppicedb.TimeFromTicks(ticks), coppicedb.Binary(b"a")]
    row = connection.execute("SELECT timestamp(?, ?), ?", values).fetchone()
    assert row == (coppicedb.TimestampFromTicks(ticks), b"a")


def test_a_procedure_gives_rows(db, connection):
    cursor = connection.execute("DELETE FROM price")
    cursor.callproc("coppice_commit", ["-am", "Close the shop"])
    assert cursor.fetchall() == [next(iter(db.log()))[:1]]


def test_misuse_is_refused(connection):
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        with pytest.raises(coppicedb.ProgrammingError, match="syntax"):
            cursor.execute("SELEC 2")
        with pytest.raises(coppicedb.ProgrammingError, match="no rows to fetch"):
            cursor.fetchone()
    with pytest.raises(coppicedb.InterfaceError, match="cursor is closed"):
        cursor.execute("SELECT 1")
    cursor = connection.execute("SELECT 1")
    connection.close()
    for use in [cursor.fetchall, connection.cursor, connection.commit]:
        with pytest.raises(coppicedb.InterfaceError, match="connection is closed"):
            use()


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_and_polars_read_through_it(connection):
    query = "SELECT item, cents / 100 AS price FROM price WHERE id < ?"
    assert pd.read_sql(query, connection, params=[3]).to_dict("list") == {"item": ["tea", "cake"], "price": [3, 4.5]}
    assert [len(frame) for frame in pd.read_sql("SELECT * FROM price", connection, chunksize=2)] == [2, 1]
    assert pl.read_database("SELECT item, cents FROM price", connection).rows()[1:] == [("cake", 450), ("soup", None)]
