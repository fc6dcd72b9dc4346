"""The build backend: maturin's, but with the real `coppice` program in the wheel.

maturin builds a module or a program, never both. Its wheel's `coppice` is `python -m coppicedb`, which pays for
Python's start and cannot have jemalloc.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import build_editable, build_sdist

__all__ = ["build_editable", "build_sdist", "build_wheel"]

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        name: str = maturin.build_wheel(scratch, config_settings, metadata_directory)
        run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, Path(scratch, name))
        (metadata,) = Path(scratch).glob("*/*.dist-info")
        (metadata / "entry_points.txt").unlink()
        (scripts := metadata.with_suffix(".data") / "scripts").mkdir(parents=True)
        run("strip", "-o", scripts / "coppice", build_program())
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel_directory, metadata.parent)
    return name


def build_program() -> str:
    # Naming the module's package too keeps the features that maturin built with, so only the last link is left.
    packages = ["--package=coppice", "--package=coppice-python", "--bin=coppice"]
    messages = run("cargo", "build", "--release", "--locked", *packages, "--message-format=json-render-diagnostics")
    (program,) = filter(None, (json.loads(line).get("executable") for line in messages.splitlines()))
    return str(program)


def run(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
