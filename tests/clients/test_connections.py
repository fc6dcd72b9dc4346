"""How connections start and end: TLS, limits, bad packets, KILL and shutdown."""

import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pymysql
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from servers import BINARY, HOST, SLOW_QUERY, TIMEOUT_SECONDS, Server, output_of, query, refused, serving

PROTOCOL_41_LOGIN = (0x8200).to_bytes(4, "little") + bytes(28) + b"root\0\0"


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def runs_slow_query(server: Server) -> bool:
    return any(SLOW_QUERY in row for row in server.run("SHOW FULL PROCESSLIST"))


def frame(sequence: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([sequence]) + payload


def raw_connection(server: Server, logs_in: bool) -> socket.socket:
    connection = socket.create_connection((HOST, server.port), TIMEOUT_SECONDS)
    connection.recv(4096)
    if logs_in:
        connection.sendall(frame(1, PROTOCOL_41_LOGIN))
        assert connection.recv(4096)[4] == 0
    return connection


@pytest.mark.parametrize(
    ("logs_in", "sent", "code"),
    [
        pytest.param(False, frame(1, b"\x01\x02"), 1043, id="short login"),
        pytest.param(False, b"GET / HTTP/1.1\r\n\r\n", 1156, id="another protocol"),
        pytest.param(False, b"\xff\xff\xff\x01", 1153, id="huge login"),
        pytest.param(True, frame(0, b""), 1835, id="no command"),
        pytest.param(True, frame(0, b"\x17\x01"), 1835, id="short command"),
        pytest.param(True, frame(5, b"\x0e"), 1156, id="wrong sequence"),
    ],
)
def test_a_bad_packet_closes_only_its_connection(server: Server, logs_in: bool, sent: bytes, code: int) -> None:
    with server.connect() as other, raw_connection(server, logs_in) as connection:
        connection.sendall(sent)
        assert connection.makefile("rb").read()[4:7] == b"\xff" + code.to_bytes(2, "little")
        assert query(other, "SELECT 1") == [(1,)]


def test_a_packet_past_the_limit_is_refused(server: Server) -> None:
    [(limit,)] = server.run("SELECT @@max_allowed_packet")
    with raw_connection(server, logs_in=True) as connection:
        for sequence in range(limit // 0xFFFFFF):
            connection.sendall(frame(sequence, b"\x03" * 0xFFFFFF))
        connection.sendall(b"\xff\xff\xff" + bytes([limit // 0xFFFFFF]))
        assert b"max_allowed_packet" in connection.makefile("rb").read()


def test_a_query_stops_when_its_client_goes_away(server: Server) -> None:
    with raw_connection(server, logs_in=True) as connection:
        connection.sendall(frame(0, b"\x03" + SLOW_QUERY.encode()))
        wait_until(lambda: runs_slow_query(server))
    wait_until(lambda: len(server.run("SHOW PROCESSLIST")) == 1)


def test_kill_ends_a_query_or_a_connection(server: Server) -> None:
    with server.connect() as victim, ThreadPoolExecutor() as pool:
        [(victim_id,)] = query(victim, "SELECT CONNECTION_ID()")
        slow = pool.submit(query, victim, SLOW_QUERY)
        wait_until(lambda: runs_slow_query(server))
        server.run(f"KILL QUERY {victim_id}")
        with refused(1317):
            slow.result(timeout=30)
        assert query(victim, "SELECT 1") == [(1,)]
        server.run(f"KILL {victim_id}")
        wait_until(lambda: len(server.run("SHOW PROCESSLIST")) == 1)
        with pytest.raises(pymysql.OperationalError):
            query(victim, "SELECT 1")


def test_a_client_that_does_not_read_holds_up_nobody(server: Server) -> None:
    server.run("CREATE TABLE t (n INT PRIMARY KEY)", f"INSERT INTO t VALUES {','.join(f'({n})' for n in range(1000))}")
    with server.connect(cursorclass=pymysql.cursors.SSCursor) as slow, slow.cursor() as cursor:
        cursor.execute("SELECT REPEAT('x', 200), a.n FROM t a, t b WHERE b.n < 100")
        assert server.run("INSERT INTO t VALUES (-1)", "SELECT COUNT(*) FROM t") == [(1001,)]
        assert sum(1 for _ in cursor) == 100_000


def test_sigterm_keeps_commits_and_rolls_back_the_rest(server: Server) -> None:
    server.run("CREATE TABLE t (n INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    output_of(BINARY, "sql", "-q", "INSERT INTO t VALUES (2)", folder=server.folder)
    open_transaction = server.connect(autocommit=False)
    query(open_transaction, "INSERT INTO t VALUES (3)")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(server.run, SLOW_QUERY)
        wait_until(lambda: runs_slow_query(server))
        server.process.terminate()
        assert server.process.wait(timeout=30) == 0
        assert isinstance(slow.exception(), pymysql.MySQLError)
    assert output_of(BINARY, "sql", "-r", "csv", "-q", "SELECT n FROM t", folder=server.folder) == b"n\n1\n2\n"


def test_idle_and_surplus_connections_are_closed(repository: Path) -> None:
    with serving(repository, "--max-connections", "1") as server, raw_connection(server, logs_in=True) as only:
        with refused(1040):
            server.connect()
        only.sendall(frame(0, b"\x03SET wait_timeout = 1"))
        assert only.makefile("rb").read()[4] == 0


def test_a_given_certificate_can_be_verified_and_required(repository: Path, tmp_path: Path) -> None:
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now = datetime.now(UTC)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    chain_file, key_file, pem = tmp_path / "chain.pem", tmp_path / "key.pem", serialization.Encoding.PEM
    chain_file.write_bytes(certificate.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    with serving(repository, "--tls-cert", chain_file, "--tls-key", key_file, "--require-tls") as server:
        assert server.run("SELECT 1", ssl_ca=str(chain_file), ssl_verify_cert=True) == [(1,)]
        with refused(3159):
            server.connect(ssl_disabled=True)


def test_other_addresses_need_a_password(repository: Path) -> None:
    words = [str(BINARY), "sql-server", "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(words, cwd=repository, capture_output=True, text=True, timeout=30, check=False)
    assert done.returncode == 1
    assert "root has no password" in done.stderr
