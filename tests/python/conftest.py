"""Makes `coppicedb` importable from its sources and the module that cargo built beside the binary."""

import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("COPPICE_BINARY", ROOT / "target/debug/coppice")).resolve()

package = BINARY.parent / "python/coppicedb"
shutil.rmtree(package, ignore_errors=True)
shutil.copytree(ROOT / "python/coppicedb", package)
(package / "_native.abi3.so").symlink_to(BINARY.with_name("libcoppice_python.so"))
sys.path.insert(0, str(package.parent))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")]))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def binary():
    return BINARY


@pytest.fixture
def db(in_own_folder):
    """A repository named `shop`, with one committed table."""
    import coppicedb

    with coppicedb.init("shop", name="Ann", email="ann@example.com") as db:
        db.sql("CREATE TABLE price (id INT PRIMARY KEY, item VARCHAR(40), cents INT)")
        db.sql("INSERT INTO price VALUES (1, 'tea', 300), (2, 'cake', 450), (3, 'soup', NULL)")
        db.commit("Set prices")
        yield db


@pytest.fixture
def large(db):
    """`db` with a table `n` of the numbers below 50,000: more than a result keeps."""
    import pyarrow as pa

    db.write("n", pa.table({"i": range(50_000)}), primary_key="i")
    return db
