"""Users, their privileges, and the files that SQL may touch."""

import hashlib
import json
from pathlib import Path
from typing import Any

import pytest
from servers import HOST, Server, output_of, program, query, refused, serving

ANN: dict[str, Any] = {"user": "ann", "password": "pw"}
TABLE = "CREATE TABLE t (n INT PRIMARY KEY, s VARCHAR(20))"


def test_accounts_outlive_the_server(repository: Path) -> None:
    with serving(repository) as server:
        server.run("CREATE USER ann IDENTIFIED BY 'pw'", "GRANT SELECT, INSERT ON shop.* TO ann")
        server.run("ALTER USER 'root'@'%' IDENTIFIED BY 'top'")
    with serving(repository) as server:
        grants = [("GRANT USAGE ON *.* TO `ann`@`%`",), ("GRANT SELECT, INSERT ON `shop`.* TO `ann`@`%`",)]
        assert server.run("SHOW GRANTS", **ANN) == server.run("SHOW GRANTS FOR ann", password="top") == grants
        assert server.run("SELECT 1", ssl_disabled=True, **ANN) == [(1,)]
        for login in [{}, {"password": "pw"}, {"user": "ann"}, {"user": "nobody"}]:
            with refused(1045):
                server.connect(**login)
    with serving(repository, "--password", "given") as server:
        assert server.run("SELECT 1", password="given") == [(1,)]


def test_salted_passwords_are_checked_in_full_after_a_restart(repository: Path) -> None:
    with serving(repository) as server:
        server.run("CREATE USER ann IDENTIFIED BY 'pw', bo IDENTIFIED BY 'pw'")
        server.run("CREATE USER old IDENTIFIED WITH mysql_native_password BY 'x'", "ALTER USER old IDENTIFIED BY 'pw'")
        server.run("GRANT SELECT ON shop.* TO ann, bo, old")
    accounts = json.loads((repository / ".coppicecfg/accounts.json").read_text())["accounts"]
    ann, bo, old = (account["password"] for account in accounts[1:])
    assert ann["salt"] != bo["salt"]
    assert ann["hash"] == hashlib.pbkdf2_hmac("sha256", b"pw", bytes.fromhex(ann["salt"]), ann["iterations"]).hex()
    assert old == {"scheme": "sha1-sha1", "hash": hashlib.sha1(hashlib.sha1(b"pw").digest()).hexdigest()}
    with serving(repository) as server:
        with refused(1045):
            server.connect(user="ann", password="other")
        for user in ["ann", "ann", "old"]:
            assert server.run("SELECT 1", user=user, password="pw") == [(1,)]
        login = ["--no-defaults", "-h", HOST, f"-P{server.port}", "-ubo", "-ppw", "--ssl-mode=DISABLED"]
        assert output_of(program("mysql"), *login, "--get-server-public-key", "-Ne", "SELECT 1") == b"1\n"


@pytest.mark.parametrize(
    ("privileges", "statement"),
    [
        ("SELECT", "SELECT * FROM t"),
        ("SELECT", "SELECT * FROM dolt_log"),
        ("SELECT", "SELECT * FROM `shop/main`.t"),
        ("INSERT", "INSERT INTO t VALUES (2, 'b')"),
        ("SELECT, UPDATE", "UPDATE t SET s = 'c' WHERE n = 1"),
        ("SELECT, DELETE", "DELETE FROM t WHERE n = 1"),
        ("INSERT, DELETE", "REPLACE INTO t VALUES (1, 'b')"),
        ("INSERT, UPDATE", "INSERT INTO t VALUES (1, 'b') ON DUPLICATE KEY UPDATE s = 'c'"),
        ("CREATE", "CREATE TABLE u (n INT)"),
        ("ALTER", "ALTER TABLE t ADD COLUMN m INT"),
        ("DROP", "TRUNCATE t"),
        ("DROP", "DROP TABLE t"),
        ("INSERT, UPDATE, DELETE", "CALL dolt_commit('-Am', 'all')"),
    ],
)
def test_a_statement_needs_its_privilege(server: Server, privileges: str, statement: str) -> None:
    withheld = privileges.split(", ")[-1]
    server.run(TABLE, "INSERT INTO t VALUES (1, 'a')", "CREATE USER ann IDENTIFIED BY 'pw'")
    server.run("GRANT ALL ON shop.* TO ann", f"REVOKE {withheld} ON shop.* FROM ann")
    with server.connect(**ANN) as ann:
        with refused(1142):
            query(ann, statement)
        server.run("REVOKE ALL ON shop.* FROM ann", f"GRANT {privileges} ON shop.* TO ann")
        query(ann, statement)
        server.run("DROP USER ann")
        with refused(1044):
            query(ann, statement)


def test_a_user_sees_and_grants_only_what_is_theirs(server: Server) -> None:
    server.run("CREATE DATABASE other", "CREATE TABLE other.hidden (n INT)", "CREATE USER ann IDENTIFIED BY 'pw'")
    server.run("CREATE VIEW peek AS SELECT * FROM other.hidden", "GRANT ALL ON shop.* TO ann")
    assert ("other",) not in server.run("SHOW DATABASES", **ANN)
    assert server.run("SELECT * FROM information_schema.columns WHERE table_name = 'hidden'", **ANN) == []
    attempts = [
        ("USE other", 1044),
        ("SELECT * FROM other.hidden", 1044),
        ("SELECT * FROM peek", 1044),
        ("SHOW CREATE TABLE other.hidden", 1044),
        ("CREATE TABLE copy LIKE other.hidden", 1044),
        ("DROP DATABASE other", 1044),
        ("CREATE DATABASE third", 1044),
        ("GRANT SELECT ON shop.* TO root", 1227),
        ("CREATE USER bob", 1227),
        ("SET PASSWORD FOR root = 'mine'", 1227),
        ("SHOW GRANTS FOR root", 1227),
        ("SET GLOBAL wait_timeout = 1", 1227),
    ]
    for statement, code in attempts:
        with refused(code):
            server.run(statement, **ANN)
    with server.connect() as root, refused(1095):
        server.run(f"KILL {query(root, 'SELECT CONNECTION_ID()')[0][0]}", **ANN)
    server.run("SET PASSWORD = 'new'", **ANN)
    assert server.run("SELECT CURRENT_USER()", user="ann", password="new") == [("ann@%",)]


def test_a_read_only_server_changes_nothing(repository: Path) -> None:
    with serving(repository, "--readonly") as server:
        assert server.run("SHOW TABLES") == []
        for statement in [TABLE, "CREATE DATABASE other", "CALL dolt_branch('b')", "CREATE USER ann"]:
            with refused(1290):
                server.run(statement)


def test_server_files_are_touched_only_where_allowed(repository: Path, tmp_path: Path) -> None:
    (allowed := tmp_path / "allowed").mkdir()
    (outside := tmp_path / "outside.txt").write_text("9\tz\n")
    (allowed / "link.txt").symlink_to(outside)
    with serving(repository) as server:
        server.run(TABLE, "INSERT INTO t VALUES (1, 'a\\tb'), (2, NULL)")
        for statement in [f"LOAD DATA INFILE '{outside}' INTO TABLE t", f"SELECT 1 INTO OUTFILE '{allowed}/new'"]:
            with refused(1290):
                server.run(statement)
    with serving(repository, "--allow-files", allowed) as server:
        server.run(f"SELECT * FROM t INTO OUTFILE '{allowed}/t.txt'", "DELETE FROM t")
        assert (allowed / "t.txt").read_text() == "1\ta\\\tb\n2\t\\N\n"
        assert server.run(f"LOAD DATA INFILE '{allowed}/t.txt' INTO TABLE t", "SELECT * FROM t") == [
            (1, "a\tb"),
            (2, None),
        ]
        with refused(1086):
            server.run(f"SELECT 1 INTO OUTFILE '{allowed}/t.txt'")
        for path in [outside, allowed / "link.txt", allowed / "../outside.txt", tmp_path / "absent"]:
            with refused(1290):
                server.run(f"LOAD DATA INFILE '{path}' INTO TABLE t")
        server.run("CREATE USER ann IDENTIFIED BY 'pw'", "GRANT ALL ON shop.* TO ann")
        with refused(1227):
            server.run(f"LOAD DATA INFILE '{allowed}/t.txt' INTO TABLE t", **ANN)


def test_files_are_queried_only_where_allowed(repository: Path, tmp_path: Path) -> None:
    (allowed := tmp_path / "allowed").mkdir()
    (allowed / "in.csv").write_text("n\n1\n")
    (outside := tmp_path / "outside.csv").write_text("n\n9\n")
    (allowed / "link.csv").symlink_to(outside)
    with serving(repository) as server, refused(1290):
        server.run(f"SELECT * FROM '{allowed}/in.csv'")
    with serving(repository, "--allow-files", allowed) as server:
        assert server.run(f"SELECT * FROM '{allowed}/in.csv' UNION ALL SELECT * FROM '{allowed}/i*'") == [(1,), (1,)]
        for path in [
            outside,
            *(allowed / name for name in ["link.csv", "*", "../*", "*/../../x"]),
            tmp_path / "x*",
            "*",
        ]:
            with refused(1290):
                server.run(f"SELECT * FROM '{path}'")
        server.run(f"CREATE VIEW v AS SELECT * FROM '{allowed}/in.csv'")
        server.run("CREATE USER ann IDENTIFIED BY 'pw'", "GRANT ALL ON shop.* TO ann")
        for statement in ["SELECT * FROM v", f"SELECT * FROM read_file('{allowed}/in.csv')"]:
            with refused(1227):
                server.run(statement, **ANN)
