"""A new repository named `shop` for each test, and a server in it."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from servers import BINARY, Server, output_of, serving


@pytest.fixture
def repository(tmp_path: Path) -> Path:
    (folder := tmp_path / "shop").mkdir()
    output_of(BINARY, "init", "--name", "test", "--email", "test@example.com", folder=folder)
    return folder


@pytest.fixture
def server(repository: Path) -> Iterator[Server]:
    with serving(repository) as running:
        yield running
