#!/usr/bin/env bash
# Installs the last commit in two new virtual environments, from its wheel and from its git URL, and runs the main job
# in each: with the `coppice` command, and with the manual's Python. It builds a release, so CI leaves it out.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$checkout/target}"
scratch="$(mktemp -d)"
trap 'rm -rf "$scratch"' EXIT

install_and_run() {
  mkdir "$scratch/$1" && cd "$scratch/$1"
  python3 -m venv venv
  venv/bin/pip install --quiet "$2"
  venv/bin/coppice demo
  venv/bin/pip install --quiet --constraint "$checkout/tests/requirements.txt" duckdb pandas polars pyarrow
  venv/bin/python "$checkout/tests/python/manual.py"
  echo "The main job ran from the $1."
}

python3 -m pip wheel --quiet --wheel-dir "$scratch" "$checkout"
install_and_run wheel "$scratch"/coppicedb-*.whl
install_and_run url "git+file://$checkout"
