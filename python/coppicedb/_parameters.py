"""Parameters as analysts have them: NumPy's and pandas' scalars, enums, and the like."""

import datetime
import decimal
import enum
import os
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

from ._errors import DataError, ProgrammingError


def listed(parameters: Iterable[object] | None) -> list[object]:
    if parameters is None:
        return []
    if type(parameters) in (list, tuple) or (
        isinstance(parameters, Iterable) and not isinstance(parameters, str | bytes | bytearray | Mapping | Set)
    ):
        return list(parameters)
    raise ProgrammingError(f"give parameters as a list with a value for each ?, not as {type(parameters).__name__}")


def plainer(value: Any) -> object:
    """The same value in a type that is nearer to those that the engine takes."""
    pandas, numpy, uuid = map(sys.modules.get, ["pandas", "numpy", "uuid"])
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.generic):
        return _of_numpy(value)
    if uuid and isinstance(value, uuid.UUID):
        return str(value)
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise _too_fine(value)
    match value:
        case enum.Enum():
            return value.value
        case str():
            return str.__str__(value)
        case os.PathLike():
            return os.fsdecode(value)
        case bytes() | bytearray() | memoryview():
            return bytes(memoryview(value))
        case int():
            return int(value)
        case float():
            return float(value)
        case decimal.Decimal():
            return decimal.Decimal(value)
        case datetime.datetime():
            return datetime.datetime.combine(value.date(), value.timetz())
        case datetime.date():
            return datetime.date(value.year, value.month, value.day)
        case datetime.timedelta():
            return datetime.timedelta(value.days, value.seconds, value.microseconds)
        case datetime.time(tzinfo=None):
            return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
        case list() | tuple() | set() | dict():
            raise ProgrammingError(
                f"a parameter cannot be a {type(value).__name__}: write a ? for each item, or pass json.dumps(value)"
            )
    raise ProgrammingError(f"no SQL type holds the parameter {value!r}")


def _of_numpy(value: Any) -> object:
    if value.dtype.kind not in "mM":
        # A long double is its own item.
        return float(value) if value.dtype.kind == "f" else value.item()
    # Where Python's type cannot hold it, as with nanoseconds, the item is a bare count.
    if not isinstance(value.item(), int):
        return value.item()
    micros = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(micros.item(), int):
        raise DataError(f"the parameter {value} is out of range")
    if micros != value:
        raise _too_fine(value)
    return micros.item()


def _too_fine(value: object) -> DataError:
    return DataError(f"the parameter {value} has nanoseconds, and SQL's times end at microseconds")
