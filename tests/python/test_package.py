"""What the package promises: its manual, and its types."""

import re
import subprocess
import sys
from pathlib import Path

import coppicedb
from manual import MANUAL


def test_the_manuals_examples_print_what_it_says():
    ran = subprocess.run([sys.executable, Path(__file__).with_name("manual.py")], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")


def test_the_manual_names_every_public_member():
    classes = [coppicedb.Repository, coppicedb.Result, coppicedb.Diff]
    members = {name for kind in classes for name in vars(kind) if not name.startswith("_")}
    assert members - set(re.findall(r"`(\w+)", MANUAL.read_text())) == set()


def test_the_stub_matches_the_built_module():
    ran = subprocess.run([sys.executable, "-m", "mypy.stubtest", "coppicedb._native"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
