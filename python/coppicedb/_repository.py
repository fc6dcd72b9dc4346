"""A repository: SQL, data frames and version control. Each operation is a statement of one SQL session."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple, Self

from . import _native
from ._diff import Diff
from ._errors import MergeConflictError, OperationalError, ProgrammingError, warn
from ._frames import ArrowStream, path_or_stream
from ._native import Session
from ._result import Result
from ._session import StrPath, execute, open_session, quoted

Side = Literal["ours", "theirs"]


def init(path: StrPath, *, name: str | None = None, email: str | None = None, branch: str | None = None) -> Repository:
    """Makes an empty repository, and its folder if need be. What is left out comes from `coppice config --global`."""
    _native.create(os.path.expanduser(path), name, email, branch)
    return open(path)


def open(path: StrPath | None = None, *, revision: str | None = None, memory_limit: str | None = None) -> Repository:
    """Opens the repository in `path`, or else the one around the current folder.

    `revision` is the branch to work on in place of the checked-out one, or a tag or commit to read. Queries spill to
    disk beyond `memory_limit`, such as "2GiB".
    """
    return Repository(open_session(path, revision, memory_limit))


def clone(
    url: StrPath, path: StrPath, *, branch: str | None = None, depth: int | None = None, lazy: bool = False
) -> Repository:
    """Copies a remote into a new repository. `depth` limits the history; a `lazy` clone fetches data as it is read."""
    if depth is not None and depth < 1:
        raise ProgrammingError("the depth is at least 1")
    _native.clone(os.path.expanduser(url), os.path.expanduser(path), branch, depth, lazy)
    return open(path)


def sql(query: str, parameters: Iterable[object] | None = None) -> Result:
    """Runs SQL as `coppice sql` would in the current folder. It needs no repository to query files."""
    with Repository(Session.here()) as here:
        return here.sql(query, parameters)


class WriteCounts(NamedTuple):
    """What a write did to the table's rows."""

    added: int
    modified: int
    removed: int
    unchanged: int


class Repository:
    """An open repository, with a current branch of its own. Outside `transaction`, each change is saved at once."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def path(self) -> Path:
        return self._session.folder

    def close(self) -> None:
        """Rolls back an open transaction. Results stay readable."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<coppicedb.Repository {str(self.path)!r}>"

    def sql(self, query: str, parameters: Iterable[object] | None = None) -> Result:
        """Runs a statement, with a parameter for each `?`; or runs a script, and gives its last statement's rows."""
        return Result(execute(self._session, query, parameters))

    def table(self, name: str, revision: str | None = None) -> Result:
        """All of a table or view, as it is now or at `revision`."""
        if revision is None:
            return self.sql(f"SELECT * FROM {quoted(name)}")
        return self.sql(f"SELECT * FROM {quoted(name)} AS OF ?", [revision])

    def write(
        self,
        table: str,
        data: ArrowStream | StrPath,
        *,
        mode: Literal["create", "recreate", "replace", "upsert", "append"] = "create",
        primary_key: str | Sequence[str] = (),
    ) -> WriteCounts:
        """Imports a data frame, any Arrow stream, or a file. Only the rows that differ are stored.

        "create" makes the table, and "recreate" does so in place of any of that name. The others keep its columns:
        "replace" leaves it with these rows alone, "upsert" adds rows and updates those whose key it has, and
        "append" refuses a key that it has.
        """
        key = [primary_key] if isinstance(primary_key, str) else list(primary_key)
        added, modified, removed, unchanged, warnings = self._session.write(table, path_or_stream(data), mode, key)
        warn(warnings)
        return WriteCounts(added, modified, removed, unchanged)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Saves the block's changes together, or after an exception none of them."""
        if self._session.in_transaction():
            raise ProgrammingError("a transaction is open already; to nest one, use SAVEPOINT")
        try:
            self.sql("START TRANSACTION")
            yield
            self.sql("COMMIT")
        except BaseException:
            self.sql("ROLLBACK")
            raise

    @property
    def current_branch(self) -> str | None:
        """`None` if a tag or commit was opened."""
        branch: str | None = self.sql("SELECT active_branch()").scalar()
        return branch

    def status(self) -> Result:
        """The tables that have uncommitted changes."""
        return self.sql("SELECT * FROM coppice_status")

    def log(self, revision: str = "HEAD") -> Result:
        """The commits of a revision or a range, newest first."""
        columns = "commit_hash, author, author_email AS email, author_date AS date, message"
        return self.sql(f"SELECT {columns} FROM coppice_log(?)", [revision])

    def commit(self, message: str, *, author: str | None = None, allow_empty: bool = False) -> str:
        """Commits all changes, new tables too, and gives the hash. `author` is written "Name <email>"."""
        return str(self._call("commit", ALL=True, message=message, author=author, allow_empty=allow_empty).scalar())

    def branch(self, name: str, start: str = "HEAD") -> None:
        """Makes a branch, and stays on the current one."""
        self._call("branch", "--", name, start)

    def checkout(self, branch: str, *, create: bool = False) -> None:
        """Switches this object, and nobody else, to a branch. Uncommitted changes stay on the branch that has them."""
        if create:
            self.branch(branch)
        # The procedure may take any other name for a table, and discard its changes.
        elif not self.sql("SELECT count(*) FROM coppice_branches WHERE name = ?", [branch]).scalar():
            names = (name for (name,) in self.sql("SELECT name FROM coppice_remote_branches"))
            match [name for name in names if name.split("/", 2)[2] == branch]:
                case [only]:
                    self.branch(branch, only)
                case _:
                    raise OperationalError(f"no branch named '{branch}' is here or on one remote; create=True makes it")
        self._call("checkout", branch)

    def tag(self, name: str, revision: str = "HEAD", *, message: str | None = None) -> None:
        self._call("tag", "--", name, revision, message=message)

    def diff(self, old: str = "HEAD", new: str | None = None, *, table: str | None = None) -> Diff:
        """The changes from `old` to `new`, or to the working tables. `old` may also be a range, as "main...fix"."""
        return Diff(self.sql, [old] if new is None and ".." in old else [old, "WORKING" if new is None else new], table)

    def merge(self, revision: str, *, message: str | None = None, prefer: Side | None = None) -> str:
        """Merges a revision into the current branch, and gives the hash of the branch's head.

        Conflicting cells go to the side that `prefer` names. Otherwise they raise `MergeConflictError` and nothing
        changes, except inside `transaction`, where the merge stays open for you to resolve and `commit`.
        """
        return self._merge_by("merge", [revision], message, prefer)

    def add_remote(self, name: str, url: StrPath) -> None:
        """`url` is a folder, or starts with s3://, http:// or https://."""
        self._call("remote", "add", "--", name, os.path.expanduser(url))

    def fetch(self, remote: str | None = None) -> None:
        """Brings a remote's branches, as revisions such as "origin/main"."""
        self._call("fetch", "--", *_remote_and_branch(remote, None))

    def push(self, remote: str | None = None, branch: str | None = None, *, force: bool = False) -> None:
        """Sends a branch, or else the current one. `force` overwrites commits that only the remote has."""
        self._call("push", "--", *_remote_and_branch(remote, branch), force=force)

    def pull(self, remote: str | None = None, branch: str | None = None, *, prefer: Side | None = None) -> str:
        """Fetches a branch, or else the one that the current one follows, and merges it as `merge` does."""
        return self._merge_by("pull", _remote_and_branch(remote, branch), None, prefer)

    def _merge_by(self, procedure: str, words: list[str], message: str | None, prefer: Side | None) -> str:
        if prefer not in (None, "ours", "theirs"):
            raise ProgrammingError(f"prefer is 'ours' or 'theirs', not {prefer!r}")
        # Only a transaction can hold a merge open.
        with nullcontext() if self._session.in_transaction() else self.transaction():
            ((*_, is_open, _),) = self._call(procedure, "--", *words, message=message)
            if is_open:
                self._settle(prefer)
        return str(self.sql("SELECT coppice_hashof('HEAD')").scalar())

    def _settle(self, prefer: Side | None) -> None:
        schemas = self.table("coppice_schema_conflicts")
        conflicts = {"coppice_schema_conflicts": schemas} if list(schemas) else {}
        if prefer and not conflicts:
            self._call("conflicts_resolve", f"--{prefer}", ".", cells=True)
        for kind in ("coppice_conflicts", "coppice_constraint_violations"):
            names = [f"{kind}_{table}" for table, count in self.table(kind) if count]
            conflicts |= {name: self.table(name) for name in names}
        if conflicts:
            raise MergeConflictError(f"the merge has conflicts, listed in: {', '.join(conflicts)}", conflicts)
        self._call("commit")

    def _call(self, procedure: str, *words: str, **options: str | bool | None) -> Result:
        """Each option that is set becomes a flag of the same name."""
        flags = [
            f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
            for name, value in options.items()
            if value not in (None, False)
        ]
        arguments = [*flags, *words]
        return self.sql(f"CALL coppice_{procedure}({', '.join('?' * len(arguments))})", arguments)


def _remote_and_branch(remote: str | None, branch: str | None) -> list[str]:
    if branch is not None:
        return [remote or "origin", branch]
    return [] if remote is None else [remote]
