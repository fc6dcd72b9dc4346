"""MySQL's own client and mysqldump, and the behaviour that is checked against a real MySQL."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pymysql
import pytest
import samples
from servers import HOST, TIMEOUT_SECONDS, Server, output_of, program, query

SHOP = [
    samples.CREATE,
    "CREATE TABLE parent (id INT AUTO_INCREMENT PRIMARY KEY, name VARCHAR(9) NOT NULL DEFAULT 'it''s', UNIQUE (name))",
    """CREATE TABLE child (parent_id INT, bits BIT(9), tags SET('a','b'), price DECIMAL(5,2) CHECK (price > 0),
       twice DECIMAL(6,2) AS (price * 2), FOREIGN KEY (parent_id) REFERENCES parent (id) ON DELETE CASCADE)""",
    "CREATE VIEW priced AS SELECT name, price FROM parent JOIN child ON id = parent_id WHERE price > 1",
    "INSERT INTO parent VALUES (NULL, DEFAULT), (7, 'elm')",
    "INSERT INTO child (parent_id, bits, tags, price) VALUES (1, 300, 'a,b', 1.5), (7, NULL, '', 0.5)",
]


@pytest.fixture(scope="module")
def mysqld(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    folder = tmp_path_factory.mktemp("mysql")
    words = [program("mysqld"), "--no-defaults", "--user=root", f"--datadir={folder}/data", f"--log-error={folder}/log"]
    output_of(*words, "--initialize-insecure")
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words += [f"--bind-address={HOST}", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF", "--skip-log-bin"]
    words += ["--local-infile", "--collation-server=utf8mb4_0900_bin", "--default-time-zone=+00:00"]
    with subprocess.Popen(words, text=True) as process:
        try:
            server, deadline = Server(port, folder, process), time.monotonic() + TIMEOUT_SECONDS
            while time.monotonic() < deadline and process.poll() is None:
                with suppress(pymysql.OperationalError):
                    server.run("SELECT 1", database=None)
                    break
                time.sleep(0.1)
            yield server
        finally:
            process.kill()


@pytest.fixture
def mysql(mysqld: Server) -> Server:
    mysqld.run("DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop", database=None)
    return mysqld


def run_program(name: str, server: Server, *words: str, given: bytes = b"") -> bytes:
    return output_of(program(name), "--no-defaults", f"-h{HOST}", f"-P{server.port}", "-uroot", *words, given=given)


@pytest.mark.parametrize(
    "flag", ["--ssl-mode=REQUIRED", "--ssl-mode=DISABLED", "--compress", "--compression-algorithms=zstd"]
)
def test_the_client_connects_in_every_way(server: Server, flag: str) -> None:
    server.run("CREATE USER ann IDENTIFIED BY 'pw'", "GRANT SELECT ON shop.* TO ann")
    script = f"use shop;\nSELECT DATABASE(), '{'x' * 200_000}' AS long_text;\n".encode()
    printed = run_program("mysql", server, flag, "-uann", "-ppw", "-N", given=script)
    assert printed == b"shop\t" + b"x" * 200_000 + b"\n"
    assert b"Uptime:" in run_program("mysqladmin", server, flag, "status")


@pytest.mark.parametrize("flags", [[], ["--single-transaction", "--routines", "--events", "--databases"]])
@pytest.mark.parametrize("direction", ["from MySQL", "to MySQL"])
def test_a_dump_moves_a_database(server: Server, mysql: Server, direction: str, flags: list[str]) -> None:
    source, target = (mysql, server) if direction == "from MySQL" else (server, mysql)
    source.run(*SHOP)
    source.connect().cursor().executemany(samples.INSERT, samples.ROWS)
    dump = run_program("mysqldump", source, "--set-gtid-purged=OFF", *flags, "shop")
    run_program("mysql", target, "shop", given=dump)
    for table in ["sample", "parent", "child", "priced"]:
        assert target.run(f"SELECT * FROM {table} ORDER BY 1") == source.run(f"SELECT * FROM {table} ORDER BY 1")
    assert target.run("INSERT INTO parent (name) VALUES ('oak')", "SELECT MAX(id) FROM parent") == [(8,)]
    assert target.run("DELETE FROM parent", "SELECT COUNT(*) FROM child") == [(0,)]


@pytest.mark.parametrize(
    ("contents", "clauses"),
    [
        (b"1\ta\\tb\\\\\t\\N\n2\t\\\n\\Nx\t2024-01-01", "INTO TABLE t"),
        (
            b'n,s\r\n1,"a,""b""\r\nc",NULL\r\n2,"NULL",2024-01-01\r\n3,a"b,"2024-01-02"',
            r"""INTO TABLE t FIELDS
            TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' LINES TERMINATED BY '\r\n' IGNORE 1 LINES""",
        ),
        (
            b"junk>1::a;;no prefix;;>2::;;",
            "INTO TABLE t FIELDS TERMINATED BY '::' LINES STARTING BY '>' TERMINATED BY ';;' (n, s)",
        ),
        (b"1\tfirst\n1\tsecond\n", "INTO TABLE t (n, s)"),
        (b"1\tfirst\n1\tsecond\n", "REPLACE INTO TABLE t (n, s)"),
        (b"1\n2\ta\t2024-01-01\textra\n", "INTO TABLE t"),
        (b"x\t1\t25/12/2024\n", "INTO TABLE t (@unused, n, @day) SET d = STR_TO_DATE(@day, '%d/%m/%Y'), s = n + 1"),
        (b"1\tcaf\xe9\n", "INTO TABLE t CHARACTER SET latin1 (n, s)"),
        (b"".join(b"%d\t\\t%d\n" % (n, n) for n in range(30_000)), "INTO TABLE t (n, s)"),
    ],
    ids=range(9),
)
def test_load_data_agrees_with_mysql(
    server: Server, mysql: Server, tmp_path: Path, contents: bytes, clauses: str
) -> None:
    (file := tmp_path / "rows.txt").write_bytes(contents)

    def load(into: Server) -> object:
        with into.connect(local_infile=True) as connection:
            query(connection, "CREATE TABLE t (n INT PRIMARY KEY, s VARCHAR(20), d DATE)")
            count = connection.cursor().execute(f"LOAD DATA LOCAL INFILE '{file}' {clauses}")
            return count, query(connection, "SELECT * FROM t ORDER BY n")

    assert load(server) == load(mysql)
