"""A table with every type, and a row of values as Python's drivers give them."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

COLUMNS: list[tuple[str, Any]] = [
    ("BIGINT PRIMARY KEY", -(2**63)),
    ("BOOLEAN", 1),
    ("SMALLINT", -300),
    ("MEDIUMINT UNSIGNED", 2**24 - 1),
    ("BIGINT UNSIGNED", 2**64 - 1),
    ("FLOAT", 1.5),
    ("DOUBLE", 0.1),
    ("DECIMAL(30,4)", Decimal("-12345678901234567890123456.7800")),
    ("DATE", date(9999, 12, 31)),
    ("DATETIME(6)", datetime(1969, 12, 31, 23, 59, 59, 1)),
    ("TIMESTAMP", datetime(2024, 2, 29, 12)),
    ("TIME(3)", timedelta(hours=100, milliseconds=5)),
    ("CHAR(3)", ""),
    ("VARCHAR(20)", 'it\'s \\ "é" 🌳\n\0'),
    ("TEXT", "long " * 100),
    ("VARBINARY(4)", b"\x00\xff'\\"),
    ("BLOB", bytes(range(256))),
    ("ENUM('ash','elm')", "elm"),
    ("JSON", '{"a": [1, "b"]}'),
]
CREATE = f"CREATE TABLE sample ({', '.join(f'c{position} {ty}' for position, (ty, _) in enumerate(COLUMNS))})"
INSERT = f"INSERT INTO sample VALUES ({', '.join(['%s'] * len(COLUMNS))})"
ROWS = [tuple(value for _, value in COLUMNS), (1, *[None] * (len(COLUMNS) - 1))]
