"""The C library and the Python module give what `eval` does, and follow the publisher."""

import json
import os
import subprocess
import sys

import coppice_experiments
import pytest
from shops import BINARY, FIELDS, PARAMETERS, ROOT, USERS


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "reader"
    header = ["-I", ROOT / "crates/experiments-c/include"]
    library = ["-L", BINARY.parent, "-lcoppice_experiments_c", f"-Wl,-rpath,{BINARY.parent}"]
    source = ROOT / "tests/experiments/reader.c"
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", *header, source, "-o", program, *library], check=True
    )
    return program


def test_c(shop, answers, c_program):
    refused = subprocess.run([c_program, shop.shm], capture_output=True, check=False)
    assert (refused.returncode, refused.stderr) == (1, b"no experiments are\n")
    shop.run("experiment", "publish")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([c_program, shop.shm], bufsize=0, **pipes) as process:

        def ask(line):
            process.stdin.write(line + b"\n")
            return json.loads(process.stdout.readline())

        for user, expected in zip(USERS, answers, strict=True):
            for name in PARAMETERS:
                assert ask(f"{name} {user['user_id']}".encode()) == [expected[name][field] for field in FIELDS]
        assert [ask(b"nothing 1"), ask(b"ranking \xff")] == ["unknown", "not UTF-8"]
        shop.set_default_color("red")
        revision = shop.run("experiment", "publish").split()[1]
        assert ask(b"button_color -")[0] == "red"
        shop.run("experiment", "publish", "HEAD~1")
        shop.damage_live_image()
        assert ask(b"button_color -")[0] == "red"
        assert process.communicate()[1].decode().startswith(f"keeping 2 ({revision}): ")
    assert process.returncode == 0


def test_python_answers(shop, answers):
    with pytest.raises(FileNotFoundError, match="no experiments are published"):
        coppice_experiments.Reader(shop.shm)
    shop.run("experiment", "publish")
    reader = coppice_experiments.Reader(shop.shm)
    assert reader.current().parameters == PARAMETERS
    for user, expected in zip(USERS, answers, strict=True):
        for name in PARAMETERS:
            answer = reader.evaluate(name, user)
            assert {field: getattr(answer, field) for field in FIELDS} == expected[name]
            assert type(answer.value) is type(expected[name]["value"])
    assert len({repr(reader.evaluate("ranking", {"user_id": user})) for user in [1, 1.0, "1"]}) == 1
    assert reader.evaluate("ranking", {"user_id": None}).source == "default"
    with pytest.raises(KeyError):
        reader.evaluate("nothing", {})
    with pytest.raises(TypeError, match="attribute 'country' must be"):
        reader.evaluate("ranking", {"country": ["CA"]})


def test_python_follows_the_publisher(shop):
    shop.run("experiment", "publish")
    reader = coppice_experiments.Reader(shop.shm)
    held = reader.current()
    shop.sql("UPDATE experiments SET ends_at = '2001-09-09 01:46:40'")
    shop.set_default_color("red")
    shop.run("experiment", "publish")
    assert [image.evaluate("button_color", {}).value for image in [held, reader]] == ["blue", "red"]
    assert [reader.evaluate("button_color", USERS[0], at=at).value for at in [1e9 - 0.5, 1e9]] == ["green", "red"]
    shop.run("experiment", "publish", "HEAD~1")
    shop.damage_live_image()
    assert reader.evaluate("button_color", {}).value == "red"
    assert reader.generation == 2 and "its checksum is wrong" in reader.rejection


def test_the_python_types_describe_the_module(tmp_path):
    paths = {
        "MYPYPATH": str(ROOT / "crates/experiments-python"),
        "PYTHONPATH": os.path.dirname(coppice_experiments.__file__),
    }
    command = [sys.executable, "-m", "mypy.stubtest", "coppice_experiments"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | paths, check=True)
