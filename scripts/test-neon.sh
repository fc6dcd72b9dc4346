#!/bin/sh
# Runs the codec's tests as aarch64 code under qemu-user, so that its NEON loops are tested on an x86-64 machine.
# Arguments go to the test binary. On Debian the tools come from:
#
#     apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
#     rustup target add aarch64-unknown-linux-gnu
set -eu
cd "$(dirname "$0")/.."

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu"

# Unoptimised code is too slow under emulation.
exec cargo test --target aarch64-unknown-linux-gnu --config 'profile.dev.package.coppice-codec.opt-level=2' \
    --package coppice-codec --test codec -- "$@"
