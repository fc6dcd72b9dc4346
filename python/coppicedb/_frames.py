"""To and from data frames. Their libraries are optional, and imported on first use."""

from __future__ import annotations

import importlib
import os
import sys
from typing import TYPE_CHECKING, Any, Protocol

from ._errors import DataError, ProgrammingError

if TYPE_CHECKING:
    import pandas
    import pyarrow

# A float64 gives back every number of this many digits, and holds the powers of ten up to the second exactly.
_FLOAT_DIGITS = 15
_FLOAT_EXPONENT_MAX = 22


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


def needed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        error.add_note(f"coppicedb needs it for this call: pip install {module.partition('.')[0]}")
        raise


def to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    make = needed("pandas").DataFrame
    columns = {position: _series(column) for position, column in enumerate(table.columns)}
    frame: pandas.DataFrame = make(columns, copy=False).set_axis(table.column_names, axis="columns")
    return frame


def _series(column: pyarrow.ChunkedArray) -> Any:
    pandas, types = needed("pandas"), needed("pyarrow").types
    if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
        # PyArrow would make floats of the integers, and objects of the booleans.
        name = "boolean" if types.is_boolean(column.type) else str(column.type).title().replace("Uint", "UInt")
        return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
    if types.is_decimal(column.type):
        column = _as_floats_if_exact(column)
    series = column.to_pandas(date_as_object=False)
    # A column of one chunk is a read-only view of the engine's buffer.
    return series.copy() if column.num_chunks == 1 else series


def _as_floats_if_exact(decimals: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    pyarrow, compute = needed("pyarrow"), needed("pyarrow.compute")
    whole = pyarrow.decimal128(decimals.type.precision, 0)
    digits = pyarrow.chunked_array([chunk.view(whole) for chunk in decimals.chunks], whole)
    bounds = compute.min_max(digits).as_py().values()
    if decimals.type.scale > _FLOAT_EXPONENT_MAX or any(abs(bound or 0) >= 10**_FLOAT_DIGITS for bound in bounds):
        return decimals
    return compute.divide(digits.cast("int64").cast("float64"), float(10**decimals.type.scale))


def path_or_stream(data: ArrowStream | str | os.PathLike[str]) -> object:
    """A file's path, or the capsule of an Arrow stream."""
    if isinstance(data, str | os.PathLike):
        return os.path.expanduser(data)
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return _of_pandas(data).__arrow_c_stream__()
    if not hasattr(data, "__arrow_c_stream__"):
        raise ProgrammingError(f"write takes a data frame, an Arrow stream or a path, not {type(data).__name__}")
    return data.__arrow_c_stream__()


def _of_pandas(frame: pandas.DataFrame) -> pyarrow.Table:
    """The levels of the index that have names come first, unless they are columns too. The others only count rows."""
    pyarrow = needed("pyarrow")
    if frame.columns.nlevels > 1:
        raise DataError("the data frame's columns have several levels; give each column one name")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names, arrays = [], []
    for name, values in [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]:
        names.append(str(name))
        try:
            arrays.append(pyarrow.array(values, from_pandas=True))
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise DataError(f"column '{name}' cannot be stored: {error}") from error
        # Arrow holds periods and intervals as plain numbers, which only pandas understands.
        if getattr(arrays[-1].type, "extension_name", "").startswith("pandas."):
            raise DataError(f"column '{name}' has the type {values.dtype}, which cannot be stored")
    return pyarrow.table(arrays, names=names)
