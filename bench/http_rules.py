#!/usr/bin/env python3
"""Run the npm package http-cache-tests against `coppice cache serve`: http_rules.py BINARY

Needs node and npm on PATH. Prints each failure, then the count of passes beside those that the package records.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path


def main() -> None:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        install = ["npm", "install", "--silent", "--ignore-scripts", "--prefer-offline", "http-cache-tests@0.4.5"]
        subprocess.run([*install, "--prefix", str(scratch)], check=True)
        suite = scratch / "node_modules/http-cache-tests"

        # As shipped, the suite's server listens on every interface.
        source = (script := suite / "server/server.mjs").read_text()
        if source.count("server.listen(port)") != 1:
            raise SystemExit("cannot bind the suite's server to the loopback address")
        script.write_text(source.replace("server.listen(port)", "server.listen(port, '127.0.0.1')"))

        def settings(**values: str) -> dict[str, str]:
            return os.environ | {f"npm_package_config_{name}": value for name, value in values.items()}

        def serve(*words: str | Path, **values: str) -> str:
            pipe, both = subprocess.PIPE, subprocess.STDOUT
            server = subprocess.Popen(words, cwd=suite, env=settings(**values), stdout=pipe, stderr=both, text=True)
            stack.enter_context(server)
            stack.callback(server.terminate)
            assert server.stdout is not None
            if not (address := re.search(r"127\.0\.0\.1:\d+", line := server.stdout.readline())):
                raise SystemExit(line)
            return f"http://{address[0]}"

        origin = serve("node", script, protocol="http", port="0", pidfile="server.pid")
        flags = ["--origin", origin, "--listen", "127.0.0.1:0", "--dir", str(scratch / "cache"), "--size", "64MiB"]
        edge = serve(Path(sys.argv[1]).resolve(), "cache", "serve", *flags)
        client = ["node", "--no-warnings", "cli.mjs"]
        results = {"coppice": json.loads(subprocess.check_output(client, cwd=suite, env=settings(base=edge, id="")))}
        for peer in ("nginx", "varnish", "apache", "squid"):
            results[peer] = json.loads((suite / f"results/{peer}.json").read_text())
    for name, result in results["coppice"].items():
        if result is not True:
            print(f"{name}: {result[1]}")
    for cache, tests in results.items():
        print(f"{cache}: {sum(result is True for result in tests.values())} of {len(tests)}")


if __name__ == "__main__":
    main()
