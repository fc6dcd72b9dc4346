#!/usr/bin/env bash
# Runs every test: the crates' own, then real clients against the binary, and the Python package.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
cargo test --workspace --locked
# The Python modules, which no test of cargo's needs. With --tests, their dependencies have the features built above.
cargo build --workspace --locked --lib --tests
COPPICE_BINARY="${CARGO_TARGET_DIR:-$PWD/target}/debug/coppice" PATH="$PATH:$PWD/.venv/mysql/bin:$PWD/.venv/s3/bin" .venv/bin/pytest
