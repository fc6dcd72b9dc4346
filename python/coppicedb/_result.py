"""The result of a statement."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from . import _frames
from ._display import ROWS_SHOWN, Grid, counted
from ._errors import ProgrammingError
from ._native import Reader, Reply, Rows

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]

_ROWS_AT_A_TIME = 1024


def rows_of(reader: Reader) -> Iterator[Row]:
    return chain.from_iterable(iter(lambda: reader.fetch(_ROWS_AT_A_TIME), []))


class Result:
    """A statement's rows. However late or often it is read, it shows the tables as they were when the statement ran.

    Iterating gives tuples. DuckDB, PyArrow, Polars and whatever else reads Arrow streams take it as it is.
    """

    def __init__(self, reply: Reply) -> None:
        self._rows = reply.rows or Rows.none()
        self._affected_rows = reply.affected_rows

    @property
    def columns(self) -> list[str]:
        """The names of the columns; none if the statement was no query."""
        return [name for name, _, _ in self._rows.columns]

    @property
    def affected_rows(self) -> int:
        """How many rows the statement inserted, changed or deleted."""
        return self._affected_rows

    def __iter__(self) -> Iterator[Row]:
        return rows_of(self._rows.reader())

    def scalar(self) -> Any:
        """The value of a result that has exactly one row and one column."""
        match list(islice(self, 2)):
            case [(value,)]:
                return value
        raise ProgrammingError(f"scalar() needs one row and one column, but the result has {self._size()}")

    def to_arrow(self) -> pyarrow.Table:
        """All the rows. Needs PyArrow, which cannot filter or sort the engine's string views, so text is copied."""
        return _frames.needed("pyarrow").table(self._rows.collect(keeps_views=False))

    def to_polars(self) -> polars.DataFrame:
        """All the rows. Needs Polars."""
        frame: polars.DataFrame = _frames.needed("polars").DataFrame(self._rows.collect(keeps_views=True))
        return frame

    def to_pandas(self) -> pandas.DataFrame:
        """All the rows, in dtypes that lose no digit. Needs pandas and PyArrow."""
        return _frames.to_pandas(self.to_arrow())

    def __arrow_c_schema__(self) -> object:
        return self._rows.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def _first_rows(self) -> list[Row]:
        return list(islice(rows_of(self._rows.peek()), ROWS_SHOWN))

    def _size(self) -> str:
        count = self._rows.count
        rows = "more than 10,000 rows" if count is None else counted(count, "row")
        return f"{rows} and {counted(len(self.columns), 'column')}"

    def _grid(self) -> Grid:
        if not self.columns:
            return Grid([], [], note=f"{counted(self.affected_rows, 'row')} affected")
        rows = self._first_rows()
        shown = "" if len(rows) == self._rows.count else f"the first {len(rows)} of "
        return Grid(self.columns, rows, note=shown + self._size())

    def __repr__(self) -> str:
        return self._grid().text()

    def _repr_html_(self) -> str:
        return self._grid().html()
