#!/usr/bin/env bash
# Installs what the tests and the linters need into .venv. Quick when that is done already.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -d .venv ] || python3 -m venv .venv
.venv/bin/pip install --quiet --requirement tests/requirements.txt

# The tests of mysql and mysqldump are skipped where those programs are neither on the PATH nor installable.
if ! command -v mysqld >/dev/null && [ ! -d .venv/mysql ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/.venv/mysql" --channel conda-forge mysql-server=9 mysql-client=9
fi

# Likewise the test of S3 remotes, which runs SeaweedFS on loopback.
if ! command -v weed >/dev/null && [ ! -d .venv/s3 ] && command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/.venv/s3" --channel conda-forge seaweedfs=4
fi
