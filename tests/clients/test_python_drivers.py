"""PyMySQL, mysql-connector and SQLAlchemy with pandas."""

import io
from decimal import Decimal

import mysql.connector
import pandas as pd
import pytest
import samples
import sqlalchemy as sa
from pymysql.constants import CLIENT
from servers import HOST, Server, query, refused


def test_pymysql_keeps_every_type(server: Server) -> None:
    with server.connect(autocommit=False) as connection:
        query(connection, samples.CREATE)
        assert connection.cursor().executemany(samples.INSERT, samples.ROWS) == 2
        assert server.run("SELECT COUNT(*) FROM sample") == [(0,)]
        connection.commit()
        connection.ping(reconnect=False)
    assert server.run("SELECT * FROM sample ORDER BY c0") == samples.ROWS
    assert server.run("SELECT * FROM sample WHERE c0 = 1") == samples.ROWS[1:]


def test_counts_and_generated_keys(server: Server) -> None:
    server.run("CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, n INT)")
    for flags, unchanged_count in [(0, 0), (CLIENT.FOUND_ROWS, 1)]:
        cursor = server.connect(client_flag=flags).cursor()
        cursor.execute("INSERT INTO t (n) VALUES (5)")
        assert cursor.execute("UPDATE t SET n = 5 WHERE id = %s", [cursor.lastrowid]) == unchanged_count


def test_several_statements_run_until_one_fails(server: Server) -> None:
    with refused(1064):
        server.run("SELECT 1; SELECT 2")
    cursor = server.connect(client_flag=CLIENT.MULTI_STATEMENTS).cursor()
    cursor.execute("SELECT ';'; CREATE TABLE a (n INT); SELECT * FROM absent; CREATE TABLE b (n INT);")
    assert cursor.fetchall() == ((";",),)
    assert cursor.nextset()
    with refused(1146):
        cursor.nextset()
    assert server.run("SHOW TABLES") == [("a",)]


def test_a_value_longer_than_one_frame(server: Server) -> None:
    text = "tree" * (5 << 20)
    assert query(server.connect(max_allowed_packet=1 << 26), "SELECT %s AS t", [text]) == [(text,)]


@pytest.mark.parametrize("compress", [True, False])
def test_connector_prepares_statements(server: Server, compress: bool) -> None:
    connection = mysql.connector.connect(host=HOST, port=server.port, user="root", database="shop", compress=compress)
    connection.cursor().execute(samples.CREATE)
    cursor = connection.cursor(prepared=True)
    cursor.executemany(samples.INSERT, samples.ROWS)
    connection.commit()
    cursor.execute("SELECT * FROM sample WHERE c0 <= %s ORDER BY c0", (1,))
    # As from MySQL, this driver gives a prepared statement's JSON as bytes.
    assert [tuple(row)[:-1] for row in cursor.fetchall()] == [row[:-1] for row in samples.ROWS]
    connection.cursor().execute("SET @kept = 1")
    connection.reset_session()
    cursor = connection.cursor(prepared=True)
    cursor.execute("SELECT @kept IS NULL, DATABASE()")
    assert cursor.fetchall() == [(1, "shop")]


def test_connector_sends_long_data_and_changes_user(server: Server) -> None:
    server.run("CREATE TABLE t (b LONGBLOB)", "CREATE USER ann IDENTIFIED BY 'pw'", "GRANT SELECT ON shop.* TO ann")
    connection = mysql.connector.connect(host=HOST, port=server.port, user="root", database="shop", use_pure=True)
    blob = bytes(range(256)) * 1000
    connection.cursor(prepared=True).execute("INSERT INTO t VALUES (%s)", (io.BytesIO(blob),))  # type: ignore[arg-type]
    connection.commit()
    connection.cmd_change_user("ann", "pw", "shop")
    cursor = connection.cursor()
    cursor.execute("SELECT CURRENT_USER(), b FROM t")
    assert cursor.fetchall() == [("ann@%", blob)]


def test_pandas_writes_and_reads_a_frame(server: Server) -> None:
    engine = sa.create_engine(f"mysql+pymysql://root@{HOST}:{server.port}/shop")
    frame = pd.DataFrame({"n": [1, 2], "x": [0.1, None], "s": ["é", None], "ok": [True, False]})
    frame["at"] = pd.to_datetime(["2024-01-01 10:00:00", "1999-12-31 00:00:00"])
    for _ in range(2):
        frame.to_sql("frame", engine, if_exists="replace")
    pd.testing.assert_frame_equal(pd.read_sql_table("frame", engine).drop(columns="index"), frame, check_dtype=False)
    assert pd.read_sql("SELECT SUM(n) AS total FROM frame", engine)["total"].tolist() == [3]


def test_sqlalchemy_reflects_what_it_created(server: Server) -> None:
    engine = sa.create_engine(f"mysql+pymysql://root@{HOST}:{server.port}/shop")
    tables = sa.MetaData()
    parent = sa.Table("parent", tables, sa.Column("id", sa.Integer, primary_key=True))
    sa.Table(
        "child",
        tables,
        sa.Column("parent_id", sa.ForeignKey("parent.id", ondelete="CASCADE"), nullable=False),
        sa.Column("price", sa.Numeric(8, 2), server_default="1.50"),
        sa.Column("code", sa.String(5), unique=True),
        sa.CheckConstraint("price > 0", name="positive"),
    )
    tables.create_all(engine)
    inspector = sa.inspect(engine)
    assert inspector.get_table_names() == ["child", "parent"]
    assert [key["options"] for key in inspector.get_foreign_keys("child")] == [{"ondelete": "CASCADE"}]
    assert [key["column_names"] for key in inspector.get_unique_constraints("child")] == [["code"]]
    assert [check["name"] for check in inspector.get_check_constraints("child")] == ["positive"]
    child = sa.Table("child", sa.MetaData(), autoload_with=engine)
    with engine.begin() as connection:
        assert connection.execute(parent.insert()).inserted_primary_key == (1,)
        connection.execute(child.insert().values(parent_id=1))
        assert connection.execute(sa.select(child)).all() == [(1, Decimal("1.50"), None)]
    tables.drop_all(engine)
