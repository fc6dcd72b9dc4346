"""`coppice cache`, as a process that is run, warmed, purged and killed."""

import random
import re
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from servers import BINARY, HOST, TIMEOUT_SECONDS, output_of, program

NOISE = random.Random(0).randbytes(3 << 20)
LENGTHS = [700, 9000, 70_000, 400_000, 1_500_000]


def content(number):
    return NOISE[number * 1009 :][: LENGTHS[number % len(LENGTHS)]]


class Origin(BaseHTTPRequestHandler):
    """Serves `/N` and `/N?anything`, with ranges."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if not (number := re.fullmatch(r"/(\d+)(\?.*)?", self.path)):
            return self.send_error(404)
        body, asked = content(int(number[1])), re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        self.send_response(206 if asked else 200)
        if asked:
            first, last = int(asked[1]), min(int(asked[2] or len(body)), len(body) - 1)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        for name, value in {"Cache-Control": "max-age=3600", "ETag": '"1"', "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving_origin(tls=None):
    with ThreadingHTTPServer((HOST, 0), Origin) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"{'https' if tls else 'http'}://{HOST}:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def origin():
    with serving_origin() as url:
        yield url


@contextmanager
def edge(origin, folder, size="64MiB", launcher=()):
    flags = ["--origin", origin, "--listen", f"{HOST}:0", "--metrics", f"{HOST}:0", "--dir", folder, "--size", size]
    with subprocess.Popen([*launcher, BINARY, "cache", "serve", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            process.address, process.metrics = (process.stderr.readline().split()[-1] for _ in range(2))
            yield process
        finally:
            process.terminate()
            complaints = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert "panicked" not in complaints, complaints


def get(address, path, **headers):
    with closing(HTTPConnection(address, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.headers["Cache-Status"] == "coppice; hit", response.read()


def cache(*words, given=b""):
    done = subprocess.run([BINARY, "cache", *words], input=given, capture_output=True, timeout=600, check=False)
    return done.returncode, (done.stdout + done.stderr).decode()


def test_kill_9_under_load_never_leads_to_wrong_bytes(origin, tmp_path):
    def check(address, number, first):
        is_hit, body = get(address, f"/{number}", **({"Range": f"bytes={first}-"} if first else {}))
        assert body == content(number)[first:], (number, first)
        return is_hit

    def load(address, seed, started):
        chance = random.Random(seed)
        with suppress(OSError, HTTPException):
            while True:
                number = chance.randrange(20)
                check(address, number, chance.choice([0, chance.randrange(len(content(number)))]))
                started.release()

    hits = 0
    for life in range(6):
        with edge(origin, tmp_path, "6MiB") as running, ThreadPoolExecutor() as pool:
            hits += sum(check(running.address, number, 0) for number in range(20))
            started = threading.Semaphore(0)
            clients = [pool.submit(load, running.address, life * 4 + client, started) for client in range(4)]
            is_loaded = all(started.acquire(timeout=TIMEOUT_SECONDS) for _ in range(10))
            time.sleep(life / 200)
            running.kill()
            for client in clients:
                client.result()
            assert is_loaded
    assert hits > 0
    assert sum(file.stat().st_size for file in tmp_path.glob("cache.*")) <= 6 << 20


def test_what_a_client_has_received_survives_kill_9(origin, tmp_path):
    for expects_hit in (False, True):
        with edge(origin, tmp_path) as running:
            assert [get(running.address, f"/{n}") for n in range(5)] == [(expects_hit, content(n)) for n in range(5)]
            running.kill()


def test_a_full_disk_costs_hits_and_no_response(origin, tmp_path):
    small_disk = ["sh", "-c", 'trap "" XFSZ; ulimit -f 200; exec "$@"', "sh"]
    with edge(origin, tmp_path, launcher=small_disk) as running:
        assert all(get(running.address, f"/{number}")[1] == content(number) for number in [*range(5)] * 2)
        assert re.search(rb"\ncoppice_cache_write_errors_total [1-9]", get(running.metrics, "/metrics")[1])


def test_an_https_origin_must_be_trusted(tmp_path):
    for name in ("origin", "stranger"):
        request = f"req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        extensions = f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=critical,CA:FALSE"
        output_of(program("openssl"), *request.split(), *extensions.split(), folder=tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "origin.pem", tmp_path / "origin.key")
    with serving_origin(tls) as origin:
        for trusted, expected in [("origin", content(2)), ("stranger", b"the origin cannot be reached")]:
            with edge(
                origin, tmp_path / trusted, launcher=["env", f"SSL_CERT_FILE={tmp_path / trusted}.pem"]
            ) as running:
                assert get(running.address, "/2")[1].startswith(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_warming_takes_a_list_as_people_save_it(origin, tmp_path, encoding):
    lines = f"# Morning\r\n/0\r\n\r\n  {origin}/1?name=é#top \r\n/4\t100-199\r\n/3  bytes=399000-"
    with edge(origin, tmp_path) as running:
        warmed = cache("warm", f"http://{running.address}", "--list", "-", given=lines.encode(encoding))
        assert warmed == (0, "Loaded 4 items, 10.5 KiB\n")
        assert get(running.address, "/1?name=%C3%A9") == (True, content(1))
        assert get(running.address, "/4", Range="bytes=100-199") == (True, content(4)[100:200])


def test_warm_purge_and_metrics(origin, tmp_path):
    folder = tmp_path / ("long" * 40)
    with edge(origin, folder) as running:
        assert cache("warm", f"http://{running.address}", "/0", "/5", "/10", "/none?token=secret") == (
            1,
            "Loaded 3 items, 2.1 KiB\nError: could not load 1 item:\n  /none: 404 Not Found\n",
        )
        assert cache("purge", "--dir", folder, f"{origin}/0") == (0, "Purged 1 URL\n")
        assert [get(running.address, path)[0] for path in ("/0", "/5")] == [False, True]
        assert b'coppice_cache_requests_total{outcome="hit"} 1\n' in get(running.metrics, "/metrics")[1]
        assert (folder / "edge.sock").stat().st_mode & 0o777 == 0o600
        assert (
            "another process is using"
            in cache("serve", "--origin", origin, "--listen", f"{HOST}:0", "--dir", folder)[1]
        )
    assert running.returncode == 0
    assert cache("purge", "--dir", folder, "--prefix", "/1") == (0, "Purged 1 URL\n")
    assert cache("purge", "--dir", folder, "--all") == (0, "Purged 2 URLs\n")


def test_bad_input_is_named(origin, tmp_path):
    serve = ["serve", "--listen", f"{HOST}:0", "--dir", tmp_path, "--origin"]
    for words, given, cause in [
        ([*serve, origin.replace("//", "//user:secret@")], b"", "cannot hold a user or a password"),
        ([*serve, origin.removeprefix("http://")], b"", "must start with http:// or https://"),
        ([*serve, f"http://{HOST}:99999"], b"", "has no valid host and port"),
        ([*serve, origin, "--size", "4"], b"", "Give `--size` a unit"),
        (["purge", "--dir", tmp_path, "--all"], b"", "holds no edge cache"),
        (["purge", "--dir", tmp_path, "a.bin"], b"", "a path that starts with /"),
        (["warm", origin], b"", "nothing to load"),
        (["warm", origin, "/0"], b"", "the server is not a cache"),
        (["warm", origin, "--list", "-"], b"/0\n/1 9-5\n", "line 2: expected a range"),
    ]:
        status, output = cache(*words, given=given)
        assert (status, cause in output, "secret" in output) == (1, True, False), output
