"""Coppice in Python: a SQL database that branches, diffs and merges like Git.

`init`, `open` and `clone` give a `Repository`. `connect` gives a DB-API 2.0 `Connection`.
"""

from ._dbapi import (
    BINARY,
    DATETIME,
    NUMBER,
    ROWID,
    STRING,
    Binary,
    Connection,
    Cursor,
    Date,
    DateFromTicks,
    Time,
    TimeFromTicks,
    Timestamp,
    TimestampFromTicks,
    apilevel,
    connect,
    paramstyle,
    threadsafety,
)
from ._diff import Diff
from ._errors import (
    DatabaseError,
    DataError,
    Error,
    IntegrityError,
    InterfaceError,
    InternalError,
    MergeConflictError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    Warning,
)
from ._native import VERSION as __version__
from ._repository import Repository, WriteCounts, clone, init, open, sql
from ._result import Result

__all__ = [
    "BINARY",
    "DATETIME",
    "NUMBER",
    "ROWID",
    "STRING",
    "Binary",
    "Connection",
    "Cursor",
    "DataError",
    "DatabaseError",
    "Date",
    "DateFromTicks",
    "Diff",
    "Error",
    "IntegrityError",
    "InterfaceError",
    "InternalError",
    "MergeConflictError",
    "NotSupportedError",
    "OperationalError",
    "ProgrammingError",
    "Repository",
    "Result",
    "Time",
    "TimeFromTicks",
    "Timestamp",
    "TimestampFromTicks",
    "Warning",
    "WriteCounts",
    "__version__",
    "apilevel",
    "clone",
    "connect",
    "init",
    "open",
    "paramstyle",
    "sql",
    "threadsafety",
]
