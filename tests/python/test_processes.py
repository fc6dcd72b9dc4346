"""Threads, signals, forks, and the command that pip installs."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import coppicedb
import pytest

TIMEOUT_SECONDS = 120
ENDLESS = "SELECT max((a.i * b.i + c.i) % 1000003) FROM n a, n b, n c"
# Gives the rows that a result keeps at once, and the next one never.
STALLING = f"SELECT i FROM n UNION ALL {ENDLESS}"
COMMAND = [sys.executable, "-m", "coppicedb"]


@contextmanager
def started(*words, **options):
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options) as process:
        watchdog = threading.Timer(TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


@pytest.mark.parametrize(
    ("work", "raised"),
    [
        (f"db.sql({ENDLESS!r})", "KeyboardInterrupt"),
        (f"db.sql('DO 1; INSERT INTO price (id) {ENDLESS}; DROP TABLE price')", "KeyboardInterrupt"),
        ("db.sql('SELECT sleep(1000)')", "KeyboardInterrupt"),
        ("db.sql('DELETE FROM price WHERE id = 1')", "KeyboardInterrupt"),
        ("coppicedb.connect('shop').cursor().executemany('DO sleep(?)', [[1]] * 1000)", "KeyboardInterrupt"),
        ("list(stalling)", "KeyboardInterrupt"),
        ("stalling.to_arrow()", "KeyboardInterrupt"),
        ("db.write('copy', stalling)", "KeyboardInterrupt"),
        ("pyarrow.table(stalling)", "the query was interrupted"),
    ],
)
def test_ctrl_c_stops_the_work_and_spares_the_session(large, work, raised):
    script = f"""
import coppicedb, pyarrow, sys, threading, time
db, other = coppicedb.open("shop"), coppicedb.connect("shop")
other.execute("SELECT * FROM price FOR UPDATE")
pyarrow.table(db.table("price"))  # So that no import is left for the signal to meet.
earlier, stalling = db.table("n"), {f"db.sql({STALLING!r})" if "stalling" in work else None}
threading.Timer(0.3, print, ["working"], dict(flush=True)).start()
try:
    {work}
except BaseException as error:
    print(repr(error))
print(len(list(earlier)), db.sql("SELECT count(*) FROM price").scalar(), len(list(db.sql("SHOW TABLES"))))
"""
    with started(sys.executable, "-c", script) as process:
        assert process.stdout.readline() == "working\n", process.stderr.read()
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
    assert raised in output and output.endswith("50000 3 2\n"), errors


def test_other_threads_run_during_a_query(large):
    other = coppicedb.open("shop")
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(large.sql, ENDLESS)
        while not (
            running := list(other.sql("SELECT id FROM information_schema.processlist WHERE info = ?", [ENDLESS]))
        ):
            time.sleep(0.01)
        other.sql("KILL QUERY ?", running[0])
        assert endless.exception().code == 1317


@pytest.mark.parametrize("is_shared", [True, False])
def test_concurrent_increments_all_count(db, is_shared):
    def increment(_):
        own = db if is_shared else coppicedb.open("shop")
        for _ in range(25):
            own.sql("UPDATE price SET cents = cents + ? WHERE id = 1", [1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(4)))
    assert db.sql("SELECT cents FROM price WHERE id = 1").scalar() == 400


def test_an_open_repository_sees_another_processs_writes(db, binary):
    subprocess.run([binary, "sql", "-q", "DELETE FROM price"], cwd="shop", check=True, capture_output=True)
    assert list(db.table("price")) == []


def test_a_fork_is_refused_only_after_use(large):
    script = """
import coppicedb, multiprocessing
def total():
    return coppicedb.open("shop").sql("SELECT sum(i) FROM n").scalar()
for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply(total))
        except coppicedb.InterfaceError as error:
            print("spawn" in str(error))
    total()
"""
    with started(sys.executable, "-c", script) as process:
        assert process.communicate()[0] == "1249975000\nTrue\n"


def test_python_exits_cleanly_in_the_middle_of_queries(large):
    script = f"""
import coppicedb, threading, time
paused = coppicedb.open("shop").sql({STALLING!r})
threading.Thread(target=coppicedb.open("shop").sql, args=[{ENDLESS!r}], daemon=True).start()
time.sleep(0.2)
"""
    with started(sys.executable, "-c", script) as process:
        assert (process.communicate(), process.returncode) == (("", ""), 0)


@pytest.mark.parametrize(
    "words", [["--help"], ["version"], ["nonsense"], [], ["log"], ["sql", "-q", "SELECT nope"], ["ls", b"\xff"]]
)
def test_the_command_answers_as_the_binary_does(db, binary, words):
    ours, its = (subprocess.run([*program, *words], cwd="shop", capture_output=True) for program in (COMMAND, [binary]))
    assert (ours.returncode, ours.stdout, ours.stderr) == (its.returncode, its.stdout, its.stderr)


def test_the_command_ends_quietly_when_its_reader_leaves(large):
    with started(*COMMAND, "sql", "-r", "csv", "-q", "SELECT * FROM n a, n b", cwd="shop") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_ctrl_c_ends_the_command(large):
    with started(*COMMAND, "sql", "-r", "csv", "-q", f"SELECT 1; {ENDLESS}", cwd="shop") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (-signal.SIGINT, "")


def test_ctrl_c_stops_the_commands_server_in_good_order(db):
    with started(*COMMAND, "sql-server", "--port", "0", cwd="shop") as process:
        assert process.stderr.readline().startswith("Listening on")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
