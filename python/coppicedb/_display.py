"""Draws rows as text and as HTML.

Invariant: a name or value reaches the HTML only through `_escaped`, so that it stays text.
"""

import decimal
import html
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

ROWS_SHOWN = 20
_COLUMNS_SHOWN = 50
_CHARACTERS_SHOWN = 80

# Translucent, so that they suit light and dark themes.
_REMOVED = "background:rgba(248,81,73,0.2)"
_ADDED = "background:rgba(46,160,67,0.2)"
# These tell the versions of MathJax that notebooks use to leave text between dollar signs alone.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


class Removed(NamedTuple):
    value: object


class Added(NamedTuple):
    value: object


class Changed(NamedTuple):
    old: object
    new: object


class Grid(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""
    note: str = ""

    def text(self) -> str:
        header, *rows = self._cut()
        texts = [[_text(cell) for cell in row] for row in (header, *rows)]
        widths = [max(map(_width, column)) for column in zip(*texts, strict=True)]
        lines = ["  ".join(map(_padded, *cells, widths)) for cells in zip((header, *rows), texts, strict=True)]
        lines.insert(1, "  ".join("-" * width for width in widths))
        return "\n".join(line.rstrip() for line in (_visible(self.title), *lines, self.note) if line)

    def html(self) -> str:
        header, *rows = self._cut()
        head = "".join(f"<th>{_html(name)}</th>" for name in header)
        body = "".join(f"<tr>{''.join(map(_html_cell, row))}</tr>" for row in rows)
        title = self.title and f"<p><b>{_escaped(self.title)}</b></p>"
        table = head and f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        note = self.note and f"<p>{_escaped(self.note)}</p>"
        return f'<div class="{_NO_MATHEMATICS}">{title}{table}{note}</div>'

    def _cut(self) -> list[list[object]]:
        """The header and the rows."""
        more = ["…"] if len(self.columns) > _COLUMNS_SHOWN else []
        return [[*row[:_COLUMNS_SHOWN], *more] for row in (self.columns, *self.rows)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _visible(text: str) -> str:
    """Control characters could move a terminal's cursor, or reorder what follows them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _escaped(text: str) -> str:
    return html.escape(_visible(text))


def _text(cell: object) -> str:
    match cell:
        case Removed(value) | Added(value):
            return _text(value)
        case Changed(old, new):
            return f"{_text(old)} → {_text(new)}"
        case None:
            return "NULL"
        case bytes():
            text = f"0x{cell[:_CHARACTERS_SHOWN].hex().upper()}"
        case decimal.Decimal():
            text = f"{cell:f}"
        case _:
            text = str(cell)
    return _visible(text if len(text) <= _CHARACTERS_SHOWN else f"{text[: _CHARACTERS_SHOWN - 1]}…")


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _padded(cell: object, text: str, width: int) -> str:
    padding = " " * (width - _width(text))
    value = cell[-1] if isinstance(cell, tuple) else cell
    return padding + text if isinstance(value, int | float | decimal.Decimal) else text + padding


def _html(value: object) -> str:
    return "<i>NULL</i>" if value is None else _escaped(_text(value))


def _html_cell(cell: object) -> str:
    match cell:
        case Removed(value):
            return f'<td style="{_REMOVED}">{_html(value)}</td>'
        case Added(value):
            return f'<td style="{_ADDED}">{_html(value)}</td>'
        case Changed(old, new):
            return f'<td><del style="{_REMOVED}">{_html(old)}</del> → <ins style="{_ADDED}">{_html(new)}</ins></td>'
    return f"<td>{_html(cell)}</td>"
