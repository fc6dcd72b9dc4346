"""DB-API 2.0 (PEP 249), for libraries that expect it."""

import datetime
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

from ._errors import InterfaceError, ProgrammingError, warn
from ._native import Reader, Reply, Session
from ._parameters import listed
from ._result import Row, rows_of
from ._session import StrPath, execute, open_session, quoted

apilevel = "2.0"
threadsafety = 2
paramstyle = "qmark"

_ROWS_PER_CALL = 1024

Description = tuple[str, str, None, None, int | None, int | None, bool]


def connect(
    path: StrPath | None = None,
    *,
    revision: str | None = None,
    autocommit: bool = False,
    memory_limit: str | None = None,
) -> "Connection":
    """Like `open`, but gives a DB-API connection, whose changes wait for its `commit` unless `autocommit` is set."""
    session = open_session(path, revision, memory_limit)
    execute(session, f"SET autocommit = {int(autocommit)}")
    return Connection(session)


class Connection:
    """A SQL session. As a context manager it commits, or after an exception rolls back, and then closes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_closed = False

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def execute(self, operation: str, parameters: Iterable[object] | None = None) -> "Cursor":
        """Runs a statement in a new cursor."""
        return self.cursor().execute(operation, parameters)

    def commit(self) -> None:
        """Ends the SQL transaction. A version commit is `CALL coppice_commit(...)`."""
        execute(self._session, "COMMIT")

    def rollback(self) -> None:
        execute(self._session, "ROLLBACK")

    def close(self) -> None:
        """Rolls back what was not committed."""
        self._is_closed = True
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and not self._is_closed:
                self.commit()
        finally:
            self.close()


class Cursor:
    """Runs statements, and streams the last one's rows."""

    description: list[Description] | None
    rowcount: int
    lastrowid: int | None
    _reader: Reader | None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.arraysize = 1
        self._is_closed = False
        self._forget()
        self._session()

    def execute(self, operation: str, parameters: Iterable[object] | None = None) -> Self:
        self._forget()
        self._take(execute(self._session(), operation, parameters))
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Iterable[object]]) -> Self:
        session, rows, affected_rows = self._session(), map(listed, seq_of_parameters), 0
        self._forget()
        while some := list(islice(rows, _ROWS_PER_CALL)):
            reply = session.execute_many(operation, some)
            warn(reply.warnings)
            affected_rows += reply.affected_rows
            self.lastrowid = reply.last_insert_id or None
        self.rowcount = affected_rows
        return self

    def callproc(self, procname: str, parameters: Iterable[object] = ()) -> list[object]:
        """Procedures have no output parameters; their result is fetched as a query's is."""
        arguments = listed(parameters)
        self.execute(f"CALL {quoted(procname)}({', '.join('?' * len(arguments))})", arguments)
        return arguments

    def fetchone(self) -> Row | None:
        return next(iter(self._open_reader().fetch(1)), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        reader, size = self._open_reader(), self.arraysize if size is None else size
        rows: list[Row] = []
        while len(rows) < size and (more := reader.fetch(min(size - len(rows), _ROWS_PER_CALL))):
            rows += more
        return rows

    def fetchall(self) -> list[Row]:
        return list(rows_of(self._open_reader()))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if (row := self.fetchone()) is None:
            raise StopIteration
        return row

    def setinputsizes(self, sizes: object) -> None:
        """Does nothing, as DB-API allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as DB-API allows."""

    def close(self) -> None:
        """Stops a query whose rows were not all fetched."""
        self._is_closed, self._reader = True, None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _forget(self) -> None:
        self.description, self.rowcount, self.lastrowid, self._reader = None, -1, None, None

    def _take(self, reply: Reply) -> None:
        if (rows := reply.rows) is None:
            self.rowcount, self.lastrowid = reply.affected_rows, reply.last_insert_id or None
        else:
            self.description = [_described(*column) for column in rows.columns]
            self.rowcount = -1 if rows.count is None else rows.count
            self._reader = rows.reader()

    def _session(self) -> Session:
        if self._is_closed or self.connection._is_closed:
            raise InterfaceError(f"the {'cursor' if self._is_closed else 'connection'} is closed")
        return self.connection._session

    def _open_reader(self) -> Reader:
        self._session()
        if self._reader is None:
            raise ProgrammingError("there are no rows to fetch: the cursor's last statement was no query")
        return self._reader


def _described(name: str, sql_type: str, is_nullable: bool) -> Description:
    digits = re.fullmatch(r"decimal\((\d+),(\d+)\)", sql_type)
    precision, scale = map(int, digits.groups()) if digits else (None, None)
    return name, sql_type, None, None, precision, scale, is_nullable


class _TypeGroup:
    """Equal to the type code, such as `varchar(20)`, of each column whose type is in the group."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern

    def __eq__(self, other: Any) -> bool:
        return other is self or (isinstance(other, str) and re.match(rf"({self._pattern})\b", other) is not None)

    def __hash__(self) -> int:
        return hash(self._pattern)


STRING = _TypeGroup(r"(var)?char|\w*text|enum|set|json")
BINARY = _TypeGroup(r"(var)?binary|\w*blob")
NUMBER = _TypeGroup(r"\w*int|bit|year|float|double|decimal")
DATETIME = _TypeGroup("date|time|datetime|timestamp")
ROWID = _TypeGroup("rowid")

Binary = bytes
Date = datetime.date
Time = datetime.time
Timestamp = datetime.datetime
DateFromTicks = datetime.date.fromtimestamp
TimestampFromTicks = datetime.datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> datetime.time:
    return TimestampFromTicks(ticks).time()
