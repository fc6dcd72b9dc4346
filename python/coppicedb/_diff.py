"""The changes between two revisions."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from ._display import Added, Changed, Grid, Removed, counted
from ._result import Result, Row

_COUNTS = (
    "coalesce(rows_added, 0) AS added, coalesce(rows_modified, 0) AS modified, coalesce(rows_deleted, 0) AS removed"
)


class Diff(Mapping[str, Result]):
    """For each table that differs, its rows that do, with the columns of SQL's `coppice_diff`."""

    def __init__(self, sql: Callable[[str, Sequence[object]], Result], ends: Sequence[str], table: str | None) -> None:
        def select(columns: str, function: str, table: str | None) -> Result:
            arguments = [*ends] if table is None else [*ends, table]
            return sql(f"SELECT {columns} FROM {function}({', '.join('?' * len(arguments))})", arguments)

        self._stat = select(f"table_name, {_COUNTS}", "coppice_diff_stat", table)
        self._rows: dict[str, Result] = {}
        self._titles: dict[str, str] = {}
        summary = select("from_table_name, to_table_name, diff_type, schema_change", "coppice_diff_summary", table)
        for old, new, kind, has_new_schema in summary:
            name = new or old
            self._rows[name] = select("*", "coppice_diff", name)
            kinds = {"added": "new table", "dropped": "dropped", "renamed": f"renamed from {old}"}
            remark = kinds.get(kind, "schema changed" if has_new_schema else None)
            self._titles[name] = f"{name} ({remark})" if remark else name

    @property
    def stat(self) -> Result:
        """For each `table_name` whose rows differ, how many were `added`, `modified` and `removed`."""
        return self._stat

    def __getitem__(self, table: str) -> Result:
        return self._rows[table]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _grids(self) -> list[Grid]:
        counts = {name: counts for name, *counts in self._stat}
        grids = [_grid(self._titles[name], rows, *counts.get(name, (0, 0, 0))) for name, rows in self.items()]
        return grids or [Grid([], [], note="no changes")]

    def __repr__(self) -> str:
        return "\n\n".join(grid.text() for grid in self._grids())

    def _repr_html_(self) -> str:
        return "".join(grid.html() for grid in self._grids())


def _grid(title: str, diff: Result, added: int, modified: int, removed: int) -> Grid:
    old, new = _side(diff.columns, "from_"), _side(diff.columns, "to_")
    names = list({**new, **old})

    def cells(row: Row) -> list[object]:
        before, after = ([row[side[name]] if name in side else None for name in names] for side in (old, new))
        match row[-1]:
            case "added":
                return list(map(Added, ["+", *after]))
            case "removed":
                return list(map(Removed, ["-", *before]))
        return [
            "~",
            *(is_now if was == is_now else Changed(was, is_now) for was, is_now in zip(before, after, strict=True)),
        ]

    rows = [cells(row) for row in diff._first_rows()]
    note = f"{counted(added, 'row')} added, {modified:,} modified, {removed:,} removed"
    if len(rows) < added + modified + removed:
        note += f"; the first {len(rows)} are shown"
    return Grid(["", *names] if rows else [], rows, title, note)


def _side(columns: list[str], prefix: str) -> dict[str, int]:
    """The positions of one revision's columns, without the commit and its date that follow them."""
    side = [(name.removeprefix(prefix), position) for position, name in enumerate(columns) if name.startswith(prefix)]
    return dict(side[:-2])
