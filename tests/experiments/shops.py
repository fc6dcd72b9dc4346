"""A repository with the example experiments, driven through the binary."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("COPPICE_BINARY", ROOT / "target/debug/coppice")).resolve()
PARAMETERS = ["button_color", "free_shipping_from", "one_click", "page_size", "ranking"]
FIELDS = ["value", "source", "layer", "experiment", "group", "bucket"]
# Between them, they get a value from every source.
USERS = [{"user_id": user, "country": "CA"} for user in ["tester", "Zoë", *map(str, range(1, 13))]]


@dataclass(frozen=True)
class Shop:
    folder: Path
    shm: Path

    def start(self, *words: str | Path) -> "subprocess.Popen[str]":
        settings = {"COPPICE_EXPERIMENTS_SHM": str(self.shm), "XDG_CONFIG_HOME": str(self.folder / "settings")}
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([BINARY, *words], cwd=self.folder, env=os.environ | settings, text=True, **pipes)

    def finish(self, status: int, *words: str | Path) -> tuple[str, str]:
        process = self.start(*words)
        output = process.communicate(timeout=600)
        assert process.returncode == status, output
        return output

    def run(self, *words: str | Path) -> str:
        return self.finish(0, *words)[0]

    def refusal(self, *words: str | Path) -> str:
        return self.finish(1, *words)[1]

    @contextmanager
    def running(self, *words: str | Path) -> Iterator["subprocess.Popen[str]"]:
        with self.start(*words) as process:
            try:
                yield process
            finally:
                process.kill()

    def sql(self, statements: str) -> str:
        return self.run("sql", "-r", "csv", "-q", statements)

    def commit(self, statements: str) -> None:
        self.sql(statements)
        self.run("commit", "-Am", "Edit")

    def set_default_color(self, color: str) -> None:
        self.commit(f"UPDATE experiment_parameters SET default_value = '{color}' WHERE name = 'button_color'")

    def explain(self, user: dict[str, str], *flags: str) -> Any:
        return json.loads(self.run("experiment", "eval", "--json", *flags, *map("=".join, user.items())))

    def damage_live_image(self) -> None:
        path = max(self.shm.glob("*.image"), key=lambda path: int(path.stem))
        contents = bytearray(path.read_bytes())
        contents[-1] ^= 1
        path.unlink()
        path.write_bytes(contents)
