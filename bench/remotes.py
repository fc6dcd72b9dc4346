#!/usr/bin/env python3
"""Measure clones and pushes of TPC-H lineitem through a proxy that counts and delays: remotes.py DATA BINARY"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from driver import Repository

DELAY_SECONDS = 0.03
QUERY = "SELECT sum(l_quantity) FROM lineitem"
SMALL_PUSHES = 100


class Proxy:
    """Forwards connections to a port, counting all bytes, headers included, and delaying each request."""

    def __init__(self, origin_port: int) -> None:
        self.origin_port, self.delay_seconds = origin_port, 0.0
        self.counts = dict.fromkeys(["requests", "sent_bytes", "received_bytes"], 0)
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.forward, "127.0.0.1", 0, limit=1 << 20))
        self.port = server.sockets[0].getsockname()[1]
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        origin_reader, origin_writer = await asyncio.open_connection("127.0.0.1", self.origin_port, limit=1 << 20)
        await asyncio.gather(
            self.pipe(reader, origin_writer, "sent_bytes"), self.pipe(origin_reader, writer, "received_bytes")
        )

    async def pipe(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, count: str) -> None:
        with suppress(ConnectionError):
            while piece := await reader.read(1 << 20):
                self.counts[count] += len(piece)
                if count == "sent_bytes" and piece.startswith((b"GET /", b"PUT /", b"HEAD /")):
                    self.counts["requests"] += 1
                    await asyncio.sleep(self.delay_seconds)
                writer.write(piece)
                await writer.drain()
        writer.close()

    def measure(self, binary: Path, folder: Path, *words: str) -> tuple[dict[str, float], str]:
        before, start = dict(self.counts), time.perf_counter()
        output = subprocess.run([binary, *words], cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
        seconds = round(time.perf_counter() - start, 2)
        return {"seconds": seconds} | {name: count - before[name] for name, count in self.counts.items()}, output


@contextmanager
def served(binary: Path, folder: Path) -> Iterator[Proxy]:
    words = [str(binary), "remote", "serve", str(folder), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            yield Proxy(int(server.stderr.readline().rpartition(":")[2]))
        finally:
            server.terminate()


def bytes_in(folder: Path) -> int:
    """On disk, or by their length where that is more."""
    sizes = (file.stat() for file in folder.rglob("*") if file.is_file())
    return sum(max(size.st_size, size.st_blocks * 512) for size in sizes)


def measure(source: Repository, scratch: Path, proxy: Proxy) -> Iterator[tuple[str, dict[str, float]]]:
    binary, url = source.binary, f"http://127.0.0.1:{proxy.port}"
    source.run("remote", "add", "origin", url)
    yield "first push", proxy.measure(binary, source.home, "push")[0] | {"remote_bytes": bytes_in(scratch / "hub")}
    proxy.delay_seconds = DELAY_SECONDS
    yield "full clone", proxy.measure(binary, scratch, "clone", url, "full")[0]
    yield "lazy clone", proxy.measure(binary, scratch, "clone", "--lazy", url, "lazy")[0]
    for name, sql in [
        ("lazy sum", QUERY),
        ("lazy sum again", QUERY),
        ("lazy lookup", "SELECT * FROM lineitem WHERE l_orderkey = 3000000"),
    ]:
        figures, output = proxy.measure(binary, scratch / "lazy", "sql", "-q", sql)
        if output != source.run("sql", "-q", sql):
            raise SystemExit(f"the lazy clone's answer differs: {sql}")
        yield name, figures | {"stored_bytes": bytes_in(scratch / "lazy")}
    proxy.delay_seconds, sizes = 0, []
    for number in range(SMALL_PUSHES):
        source.run("sql", "-q", f"UPDATE lineitem SET l_tax = 1 WHERE l_orderkey = {number * 32000 + 1} LIMIT 1")
        source.run("commit", "-am", "one row")
        sizes.append(proxy.measure(binary, source.home, "push")[0]["sent_bytes"])
    summary = {"first": sizes[0], "median": statistics.median(sizes), "mean": statistics.mean(sizes), "max": max(sizes)}
    yield "bytes sent by one-row pushes", summary | {"over_32_kb": sum(size > 32_000 for size in sizes)}
    proxy.delay_seconds = DELAY_SECONDS
    yield "lazy clone after those", proxy.measure(binary, scratch, "clone", "--lazy", url, "later")[0]
    yield "its sum", proxy.measure(binary, scratch / "later", "sql", "-q", QUERY)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("binary", type=Path)
    args = parser.parse_args()
    os.environ["COPPICE_REMOTE_TOKEN"] = "bench"
    with tempfile.TemporaryDirectory() as scratch:
        source = Repository(args.binary, Path(scratch, "source"))
        source.load(args.data / "tpch/lineitem.parquet")
        source.run("commit", "-Am", "Load")
        with served(source.binary, Path(scratch, "hub")) as proxy:
            for name, figures in measure(source, Path(scratch), proxy):
                print(json.dumps({"step": name} | figures), flush=True)


if __name__ == "__main__":
    main()
