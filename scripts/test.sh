#!/usr/bin/env bash
# Runs every test: the crates' own, then real clients against the binary.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
cargo test --workspace --locked
COPPICE_BINARY="${CARGO_TARGET_DIR:-$PWD/target}/debug/coppice" PATH="$PATH:$PWD/.venv/mysql/bin:$PWD/.venv/s3/bin" .venv/bin/pytest
