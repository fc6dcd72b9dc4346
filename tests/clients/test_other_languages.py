"""Go's driver and JDBC. Each program checks its own results, and fails if one is wrong."""

from pathlib import Path

import pytest
from servers import HOST, Server, output_of, program

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def account(server: Server) -> None:
    server.run("CREATE USER ann IDENTIFIED BY 'pw'", "GRANT ALL ON shop.* TO ann")


@pytest.fixture(scope="module")
def jdbc_driver(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("jdbc")
    artifact = "-Dartifact=com.mysql:mysql-connector-j:9.4.0"
    output_of(program("mvn"), "-q", "-B", "dependency:copy", artifact, f"-DoutputDirectory={folder}", folder=folder)
    return next(folder.glob("*.jar"))


@pytest.mark.parametrize("options", ["tls=false", "tls=skip-verify&compress=true&interpolateParams=true"])
def test_go(server: Server, options: str) -> None:
    address = f"ann:pw@tcp({HOST}:{server.port})/shop?parseTime=true&{options}"
    assert output_of(program("go"), "run", ".", address, folder=HERE / "go") == b"ok\n"


@pytest.mark.parametrize(
    "options",
    [
        "rewriteBatchedStatements=true",
        "useServerPrepStmts=true&useCursorFetch=true&defaultFetchSize=1&useCompression=true&sslMode=DISABLED",
    ],
)
def test_jdbc(server: Server, jdbc_driver: Path, options: str) -> None:
    address = f"jdbc:mysql://{HOST}:{server.port}/shop?user=ann&password=pw&{options}"
    assert output_of(program("java"), "-cp", jdbc_driver, HERE / "jdbc/Check.java", address) == b"ok\n"
