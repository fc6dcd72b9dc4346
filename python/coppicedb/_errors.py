"""The exceptions of DB-API 2.0, and which of them each SQL error is."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._result import Result


class Warning(UserWarning):
    """Something that a statement or a write decided, and that you should know."""


class Error(Exception):
    """The base of Coppice's exceptions. If the engine raised it, `code` and `sqlstate` are those of MySQL."""

    code: int | None = None
    sqlstate: str | None = None


class InterfaceError(Error):
    """The connection or cursor cannot be used any more."""


class DatabaseError(Error):
    """The database refused or failed."""


class DataError(DatabaseError):
    """A value does not fit where it was sent."""


class IntegrityError(DatabaseError):
    """A row would break a key, NOT NULL, a CHECK or a foreign key."""


class ProgrammingError(DatabaseError):
    """The statement or call is wrong: its syntax, a name or an argument."""


class NotSupportedError(DatabaseError):
    """MySQL has this, and Coppice does not."""


class InternalError(DatabaseError):
    """A fault in Coppice itself."""


class OperationalError(DatabaseError):
    """The repository's state, a lock, a file or a remote stands in the way."""


class MergeConflictError(OperationalError):
    """A merge left something open. `conflicts` has the rows of each system table that lists it, by name."""

    def __init__(self, message: str, conflicts: Mapping[str, Result]) -> None:
        super().__init__(message)
        self.conflicts = conflicts

    def __reduce__(self) -> tuple[Any, ...]:
        # Results cannot leave their process, but the error must reach a pool's parent.
        return type(self), (str(self), {})


_BY_CODE: dict[int, type[Error]] = {
    1235: NotSupportedError,
    1815: InternalError,
    **dict.fromkeys([1364, 3819], IntegrityError),
    **dict.fromkeys([1265, 1300, 1366], DataError),
    **dict.fromkeys([1052, 1111, 1193, 1210, 1221, 1288], ProgrammingError),
    1049: OperationalError,
}
_BY_STATE_CLASS: dict[str, type[Error]] = {
    "21": ProgrammingError,
    "22": DataError,
    "23": IntegrityError,
    "3D": ProgrammingError,
    "42": ProgrammingError,
}


def from_sql(message: str, code: int, sqlstate: str) -> Error:
    error = (_BY_CODE.get(code) or _BY_STATE_CLASS.get(sqlstate[:2], OperationalError))(message)
    error.code, error.sqlstate = code, sqlstate
    return error


def warn(messages: Iterable[str]) -> None:
    """Shows each at the line that called this package."""
    for message in messages:
        level = 1
        while sys._getframe(level - 1).f_globals.get("__package__") == __package__:
            level += 1
        warnings.warn(message, Warning, stacklevel=level)
