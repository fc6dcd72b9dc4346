"""What `Repository` and `Connection` share: opening a session, and running a statement in it."""

import os
from collections.abc import Iterable

from ._errors import warn
from ._native import Reply, Session
from ._parameters import listed

StrPath = str | os.PathLike[str]


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def open_session(path: StrPath | None, revision: str | None, memory_limit: str | None) -> Session:
    session = Session.open(None if path is None else os.path.expanduser(path), memory_limit)
    if revision is not None:
        # USE would call a wrong revision an unknown database.
        execute(session, "SELECT coppice_hashof_db(?)", [revision])
        execute(session, f"USE {quoted(f'{session.database}/{revision}')}")
    return session


def execute(session: Session, query: str, parameters: Iterable[object] | None = None) -> Reply:
    reply = session.execute(query, listed(parameters))
    warn(reply.warnings)
    return reply
