#!/usr/bin/env bash
# Installs what the tests and the linters need into .venv. Quick when that is done already.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install --quiet --requirement tests/requirements.txt
