"""Gives each test the example experiments, committed, and makes the reader that cargo built importable."""

import shutil
import sys

import pytest
from shops import BINARY, USERS, Shop

module = BINARY.parent / "python-experiments/coppice_experiments.abi3.so"
module.parent.mkdir(exist_ok=True)
module.unlink(missing_ok=True)
module.symlink_to(BINARY.with_name("libcoppice_experiments_python.so"))
sys.path.insert(0, str(module.parent))


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("example"), tmp_path_factory.mktemp("shm"))
    shop.run("init", "--name", "Ann", "--email", "ann@example.com")
    shop.run("experiment", "init")
    shop.run("commit", "-Am", "Add experiments")
    return shop


@pytest.fixture(scope="session")
def answers(example):
    """For each of `USERS`, what `eval` says of each parameter."""
    answers = [example.explain(user)["parameters"] for user in USERS]
    sources = {answer["source"] for by_parameter in answers for answer in by_parameter.values()}
    assert sources == {"whitelist", "experiment", "launch", "default"}
    return answers


@pytest.fixture
def shop(example, tmp_path):
    return Shop(shutil.copytree(example.folder, tmp_path / "shop"), tmp_path / "shm")
