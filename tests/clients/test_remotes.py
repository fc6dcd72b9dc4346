"""Remotes on real servers: S3, static HTTP and our own; and what a SQL client may reach."""

import datetime
import functools
import http.client
import http.server
import ipaddress
import json
import os
import random
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from servers import BINARY, HOST, TIMEOUT_SECONDS, program, refused, serving
from test_cache import edge

KEYS = {"AWS_ACCESS_KEY_ID": "test-key-id", "AWS_SECRET_ACCESS_KEY": "test-secret-key"}
TOKEN = {"COPPICE_REMOTE_TOKEN": "test-token-value"}
SUMS = ("sql", "-r", "csv", "-q", "SELECT count(*), sum(a), sum(b) FROM t")


def environment(variables):
    """Nothing of the caller's own cloud settings gets through."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "COPPICE_"))} | variables


def attempt(folder, *words, **variables):
    options = {"capture_output": True, "text": True, "timeout": 3 * TIMEOUT_SECONDS}
    done = subprocess.run([BINARY, *words], cwd=folder, env=environment(variables), **options)
    secrets = [value for name, value in variables.items() if "TOKEN" in name or "KEY" in name]
    assert not any(secret in done.stdout + done.stderr for secret in secrets), done.stderr
    return done


def run(folder, *words, **variables):
    done = attempt(folder, *words, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(folder, *words, **variables):
    done = attempt(folder, *words, **variables)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


@pytest.fixture
def shop(repository):
    draw = random.Random(0).getrandbits
    (repository / "t.csv").write_text("id,a,b\n" + "".join(f"{id},{draw(20)},{draw(50)}\n" for id in range(50_000)))
    run(repository, "table", "import", "-c", "--pk", "id", "t", "t.csv")
    run(repository, "commit", "-Am", "load")
    return repository


def check_sharing(shop, url, **variables):
    """Pushes, clones in every way, and races."""
    run(shop, "remote", "add", "origin", url)
    run(shop, "push", **variables)
    kinds = {"full": [], "lazy": ["--lazy"], "shallow": ["--depth", "1"]}
    clones = [shop.parent / name for name in kinds]
    for number, (clone, flags) in enumerate(zip(clones, kinds.values(), strict=True)):
        run(shop.parent, "clone", *flags, url, clone, **variables)
        assert run(clone, *SUMS, **variables) == run(shop, *SUMS)
        run(clone, "config", "--add", "user.name", "test")
        run(clone, "config", "--add", "user.email", "test@example.com")
        run(clone, "sql", "-q", f"INSERT INTO t VALUES (-{number + 1}, 1, 1)", **variables)
        run(clone, "commit", "-am", "one more", **variables)
    while clones:
        with ThreadPoolExecutor() as pool:
            pushes = list(pool.map(lambda clone: attempt(clone, "push", **variables), clones))
        losers = [clone for clone, push in zip(clones, pushes, strict=True) if "coppice pull" in push.stderr]
        assert [push.returncode for push in pushes].count(0) == 1 and len(losers) == len(clones) - 1, pushes
        clones = losers
        for clone in clones:
            run(clone, "pull", **variables)
    run(shop, "pull", **variables)
    assert "\n50003," in run(shop, *SUMS)


def request(port, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    answer = response.status, response.headers, response.read()
    connection.close()
    return answer


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """The endpoint of a SeaweedFS on loopback, with a bucket named `data`."""
    weed, folder = program("weed"), tmp_path_factory.mktemp("s3")
    names = [f"{service}.port{kind}" for service in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as stack:
        ports = {name: stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for name in names}
    credentials = {"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = ports | {
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "filer.localSocket": folder / "filer",
        "s3.localSocket": folder / "s3",
        "s3.port.iceberg": 0,
        "s3.config": folder / "s3.json",
    }
    words = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(words, cwd=folder, env=environment({}), stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 2 * TIMEOUT_SECONDS
            while True:
                try:
                    # Writing a file makes its bucket, and shows that a volume is ready.
                    if request(ports["filer.port"], "PUT", "/buckets/data/ready", b"x" * 2000)[0] == 201:
                        request(ports["s3.port"], "GET", "/")
                        break
                except OSError:
                    pass
                assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
                time.sleep(0.2)
            yield f"http://{HOST}:{ports['s3.port']}"
        finally:
            server.kill()


def test_s3(shop, s3):
    check_sharing(shop, f"s3://data/team/shop?endpoint={s3}", **KEYS)
    settings = KEYS | {"AWS_ENDPOINT_URL": s3}
    run(shop.parent, "clone", "s3://data/team/shop", "by-variable", **settings)
    assert "no Coppice remote" in refusal(shop.parent, "clone", "s3://data/absent", **settings)
    assert "denied" in refusal(shop, "fetch", **(settings | {"AWS_SECRET_ACCESS_KEY": "another-secret-key"}))


@contextmanager
def remote_server(folder, *flags, **variables):
    words = [BINARY, "remote", "serve", folder, "--listen", f"{HOST}:0", *flags]
    with subprocess.Popen(words, env=environment(variables), stderr=subprocess.PIPE, text=True) as process:
        try:
            announcement = process.stderr.readline()
            url = re.search(r"Listening on (\S+)", announcement)
            assert url, announcement
            yield url[1]
        finally:
            process.terminate()
            assert "panicked" not in process.communicate(timeout=TIMEOUT_SECONDS)[1]


def write_certificate(chain_file, key_file):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(names, False)
    pem = serialization.Encoding.PEM
    chain_file.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


def test_our_server_over_tls(shop, tmp_path):
    chain, key, token_file = tmp_path / "chain.pem", tmp_path / "key.pem", tmp_path / "token"
    write_certificate(chain, key)
    flags = ["--tls-cert", chain, "--tls-key", key, "--token-file", token_file, "--private"]
    with remote_server(tmp_path / "hub", *flags) as url:
        assert url.startswith("https://") and token_file.stat().st_mode & 0o077 == 0
        trust, token = {"SSL_CERT_FILE": str(chain)}, {"COPPICE_REMOTE_TOKEN": token_file.read_text().strip()}
        check_sharing(shop, f"{url}/team/shop", **trust, **token)
        assert "needs a token" in refusal(shop, "fetch", **trust)
        assert "does not accept the token" in refusal(shop, "fetch", **trust, **TOKEN)
        assert "certificate" in refusal(shop, "fetch", **token)


def test_our_server_lets_caches_share_and_takes_only_sound_files(shop, tmp_path):
    hub = tmp_path / "hub"
    with remote_server(hub, **TOKEN) as url:
        run(shop, "remote", "add", "origin", url)
        assert "needs a token" in refusal(shop, "push")
        assert "does not accept the token" in refusal(shop, "push", COPPICE_REMOTE_TOKEN="another-token")
        run(shop, "push", **TOKEN)
        run(tmp_path, "clone", url, "anonymous")
        ask = functools.partial(request, int(url.rpartition(":")[2]))
        pack, bearer = next(hub.glob("*.pack")), f"Bearer {TOKEN['COPPICE_REMOTE_TOKEN']}"
        status, headers, body = ask("GET", f"/{pack.name}", Range="bytes=-10")
        assert (status, body) == (206, pack.read_bytes()[-10:])
        assert headers["Cache-Control"] == "public, max-age=31536000, immutable"
        assert ask("GET", f"/{pack.name}", Range="bytes=99999999-")[0] == 416
        assert ask("GET", f"/{pack.name}", Range="bytes=0-1", If_Range='"other"')[0] == 200
        _, headers, refs = ask("GET", "/refs")
        assert headers["Cache-Control"] == "public, no-cache"
        assert ask("GET", "/refs", If_None_Match=headers["ETag"])[0] == 304
        assert ask("PUT", f"/{pack.name}", b"other bytes", Authorization=bearer)[0] == 400
        assert ask("PUT", "/refs", b"no refs", Authorization=bearer, If_Match=headers["ETag"])[0] == 400
        assert ask("PUT", "/refs", refs, Authorization=bearer)[0] == 428
        assert ask("PUT", "/refs", refs, Authorization=bearer, If_Match='"stale"')[0] == 412
        for path in [f"/../{pack.name}", f"/%2e%2e/{pack.name}", f"/{tmp_path}/{pack.name}", "/lock", "/"]:
            assert ask("GET", path)[0] == ask("PUT", path, b"", Authorization=bearer)[0] == 404
    with remote_server(hub) as url:
        run(shop, "remote", "set-url", "origin", url)
        assert "read-only" in refusal(shop, "push", "origin", "main:other", **TOKEN)


def test_a_warmed_edge_node_serves_a_lazy_clone_without_the_origins_files(shop, tmp_path):
    hub = tmp_path / "hub"
    run(shop, "remote", "add", "origin", hub / "shop")
    run(shop, "push")
    with remote_server(hub) as origin, edge(origin, tmp_path / "edge") as node:
        url = f"http://{node.address}/shop"
        run(tmp_path, "cache", "warm", url, "--revision", "main")
        for file in (hub / "shop").glob("*.*"):
            file.unlink()
        run(tmp_path, "clone", "--lazy", url, "reader")
        assert run(tmp_path / "reader", *SUMS) == run(shop, *SUMS)


def test_a_static_server_that_knows_no_ranges(shop, tmp_path):
    run(shop, "remote", "add", "origin", tmp_path / "site" / "shop")
    run(shop, "push")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer((HOST, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://{HOST}:{server.server_port}/shop"
        for name, flags in {"full": [], "lazy": ["--lazy"], "unread": ["--lazy"]}.items():
            run(tmp_path, "clone", *flags, url, name)
        with ThreadPoolExecutor() as pool:
            answers = set(pool.map(lambda name: run(tmp_path / name, *SUMS), ["full", "lazy", "lazy", "lazy"]))
        assert answers == {run(shop, *SUMS)}
        assert "read-only" in refusal(tmp_path / "full", "push", "origin", "main:other", **TOKEN)
        server.shutdown()
    assert re.search(f"left at its remote: {url}/\\w+.pack cannot be reached", refusal(tmp_path / "unread", *SUMS))


def test_a_sql_client_reaches_only_the_places_that_the_operator_allows(shop, tmp_path):
    allowed, outside = tmp_path / "allowed", tmp_path / "outside"
    allowed.mkdir()
    run(shop, "remote", "add", "outside", outside)
    run(shop, "push", "outside")
    (allowed / "link").symlink_to(outside)
    with serving(shop, "--allow-remote", allowed) as server:
        for place in [outside, allowed / "link", allowed / ".." / "outside", allowed / ".coppice", f"http://{HOST}:1"]:
            for call in [f"dolt_remote('add', 'other', '{place}')", f"dolt_clone('{place}', 'copy')"]:
                with refused(1290):
                    server.run(f"CALL {call}")
        for name in ["push", "pull", "fetch"]:
            with refused(1290):
                server.run(f"CALL dolt_{name}('outside')")
        server.run(f"CALL dolt_remote('add', 'origin', 'file://{allowed}/shop')", "CALL dolt_push('origin', 'main')")
        server.run(f"CALL dolt_clone('--lazy', '{allowed}/shop', 'copy')")
        assert server.run("SELECT sum(b) FROM copy.t") == server.run("SELECT sum(b) FROM t")
        with refused(1102):
            server.run(f"CALL dolt_clone('{allowed}/shop', '../copy')")
        server.run("CREATE USER reader IDENTIFIED BY 'x'", "GRANT SELECT ON shop.* TO reader")
        with refused(1142):
            server.run("CALL dolt_push('origin', 'main')", user="reader", password="x")
