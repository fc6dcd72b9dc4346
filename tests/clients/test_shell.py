"""`coppice sql` at a terminal."""

import fcntl
import os
import pty
import select
import subprocess
import termios
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from servers import BINARY, SLOW_QUERY, TIMEOUT_SECONDS

PROMPT = "shop> "
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.unread = descriptor, b""

    def type(self, keys: str, *awaited: str) -> None:
        """Types the keys, then waits for each of the texts in turn."""
        os.write(self.descriptor, keys.encode())
        for text in awaited:
            while text.encode() not in self.unread:
                assert select.select([self.descriptor], [], [], TIMEOUT_SECONDS)[0], self.unread
                self.unread += os.read(self.descriptor, 4096)
            self.unread = self.unread.partition(text.encode())[2]

    def interrupt_until(self, text: str) -> None:
        """A press that comes before the statement has started does not stop it."""
        presses = 0
        while text.encode() not in self.unread and presses < TIMEOUT_SECONDS:
            if select.select([self.descriptor], [], [], 1)[0]:
                self.unread += os.read(self.descriptor, 4096)
            else:
                os.write(self.descriptor, CTRL_C.encode())
                presses += 1
        self.type("", text, PROMPT)


@contextmanager
def shell(repository: Path) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [BINARY, "sql"],
        cwd=repository,
        env={"HOME": str(repository.parent), "TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        try:
            (terminal := Terminal(ours)).type("", PROMPT)
            yield terminal
            terminal.type(CTRL_D)
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_statements_span_lines_complete_and_are_remembered(repository: Path) -> None:
    with shell(repository) as terminal:
        terminal.type("CREATE TABLE orchard (height INT);\r", "\n", PROMPT)
        terminal.type("INSERT INTO orch\t\rVALUES (length('a;\rb') * 100);\r", "1 row affected", PROMPT)
        terminal.type("SELECT nothing;\r", "Unknown column", PROMPT)
        terminal.type("DROP TABLE orchard" + CTRL_C, "\n", PROMPT)
        terminal.type("sel\t hei\t + 1 FROM orchard;\r", "401", PROMPT)
        terminal.type("CREATE USER ann IDENTIFIED BY 'secret';\r", "\n", PROMPT)
    assert "secret" not in (repository.parent / ".coppice_history").read_text()
    with shell(repository) as terminal:
        terminal.type(UP + "\r", "401", PROMPT)


def test_ctrl_c_cancels_the_statement_and_not_the_shell(repository: Path) -> None:
    with shell(repository) as terminal:
        for _ in range(2):
            terminal.type(" ".join(SLOW_QUERY.split()) + ";\r")
            terminal.interrupt_until("interrupted")
        terminal.type("SELECT 6 * 7;\r", "42", PROMPT)
